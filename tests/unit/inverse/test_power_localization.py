"""Localisation of changes in band power, on simulated oscillations."""

from functools import cache

import numpy as np
import pytest
from support.simulated_eeg import (
    LEFT_CENTRAL_MNI,
    RIGHT_OCCIPITAL_MNI,
    compute_localization_errors,
    get_head_model,
    make_patch_weights,
)

from cuvee.inverse.power import localize_power_change
from cuvee.inverse.source_model import SourceModel
from cuvee.preprocessing.channel_projection import ChannelProjection
from cuvee.simulation import signals


@cache
def get_sensors_and_source_model():
    info, forward = get_head_model()[:2]
    return ChannelProjection(info, info.ch_names), SourceModel.from_forward(
        forward, info.ch_names, "auto"
    )


def simulate_oscillations(seed, moments, sample_counts=(100, 100), trial_count=40):
    """Return two sets of trials, and the centres (mm) of a left and a right patch.

    `moments` holds each set's root mean square moments of the two patches, in nAm.
    """
    leadfield, cortex = get_head_model()[3:]
    rng = np.random.default_rng(seed)
    mixing = 2e-6 * signals.draw_background_mixing(leadfield, rng)
    weights = np.array(
        [make_patch_weights(position) for position in (LEFT_CENTRAL_MNI, RIGHT_OCCIPITAL_MNI)]
    )
    trial_sets = []
    for patch_moments, sample_count in zip(moments, sample_counts, strict=True):
        trial_gains = np.exp(0.2 * rng.standard_normal((trial_count, 2, 1)))
        amplitudes = 1e-9 * np.c_[list(patch_moments)] * trial_gains
        time_courses = amplitudes * rng.standard_normal((trial_count, 2, sample_count))
        noise = mixing @ rng.standard_normal((trial_count, len(leadfield), sample_count))
        trial_sets.append(leadfield @ weights.T @ time_courses + noise)
    return trial_sets, 1e3 * weights @ cortex.positions


@pytest.mark.parametrize(("is_paired", "sample_counts"), [(False, (100, 100)), (True, (150, 50))])
def test_increase_and_decrease_are_localized_with_their_signs(is_paired, sample_counts):
    trial_sets, centres = simulate_oscillations(0, [(10, 25), (25, 10)], sample_counts)
    estimate = localize_power_change(
        *trial_sets, is_paired, *get_sensors_and_source_model(), alpha=0.05
    )
    table = estimate.clusters.sort_values("hemi")
    assert list(table.sign) == [-1, 1]
    assert compute_localization_errors(table, centres).max() < 20
    np.testing.assert_allclose(table.amplitude_nAm, np.sqrt(25**2 - 10**2), rtol=0.6)
    assert estimate.stc.lh_data.sum() < 0 < estimate.stc.rh_data.sum()


@pytest.mark.parametrize(("is_paired", "sample_counts"), [(False, (40, 40)), (True, (60, 10))])
def test_strong_oscillation_of_constant_power_is_rarely_detected(is_paired, sample_counts):
    false_positive_count = 0
    for seed in range(12):
        trial_sets, _ = simulate_oscillations(seed, [(25, 25)] * 2, sample_counts, trial_count=15)
        estimate = localize_power_change(
            *trial_sets, is_paired, *get_sensors_and_source_model(), alpha=0.05
        )
        false_positive_count += bool(estimate.detected)
    assert false_positive_count <= 2
