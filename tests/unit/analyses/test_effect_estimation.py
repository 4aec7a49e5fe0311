"""The signed effect maps against known effects, and their expectation without one."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.inverse_problems import (
    SOURCE_INDEX,
    get_normal_leadfield,
    get_problem,
    simulate_oscillations,
    simulate_responses,
)

from cuvee.analyses.effect import estimate_evoked_effect, estimate_power_effect

METHODS = "block-champagne", "eLORETA", "dSPM", "LCMV"
MAX_T = 3.5
seeds, trial_counts = st.integers(0, 1000), st.integers(10, 30)


def compute_t_value(values):
    return np.mean(values) / np.std(values, ddof=1) * np.sqrt(len(values))


def compute_source_amplitude(result, moment):
    """Return the norm of the filter's output for the simulated source, without noise."""
    weights = result.spatial_filter.kernel[SOURCE_INDEX] @ result.spatial_filter.whitener
    return np.linalg.norm(weights @ get_normal_leadfield()[:, SOURCE_INDEX] * moment)


def assert_zero_mean(maps):
    """Check (repetitions, sources, times) at the source, and averaged over the cortex."""
    assert abs(compute_t_value(np.mean(maps, axis=2)[:, SOURCE_INDEX])) < MAX_T
    assert abs(compute_t_value(np.mean(maps, axis=(1, 2)))) < MAX_T


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("polarity", [1, -1])
def test_evoked_effect_is_the_difference_of_amplitudes_at_either_polarity(method, polarity):
    rng = np.random.default_rng(0)
    trial_sets = [simulate_responses(rng, 200, polarity * moment) for moment in (1e-7, 4e-8)]
    result = estimate_evoked_effect(get_problem("eeg", method), trial_sets, 0)
    expected = compute_source_amplitude(result, 6e-8)
    assert result.arrays.effect[SOURCE_INDEX, 20] == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("scale", [1, 20])
def test_default_evoked_effect_is_near_the_true_difference_at_a_source_of_median_gain(scale):
    """The larger scale is far above the noise of one trial, where a beamformer would saturate."""
    rng, problem = np.random.default_rng(0), get_problem()
    noise_sets = [simulate_responses(rng, 1000, 0) for _ in range(2)]
    spatial_filter = estimate_evoked_effect(problem, noise_sets, 0).spatial_filter
    leadfield = get_normal_leadfield()
    outputs = np.einsum("voc,cv->vo", spatial_filter.kernel @ spatial_filter.whitener, leadfield)
    source = np.argsort(np.linalg.norm(outputs, axis=1))[len(outputs) // 2]
    trial_sets = [
        noise + scale * moment * np.outer(leadfield[:, source], np.arange(41) == 20)
        for noise, moment in zip(noise_sets, (5e-8, 3e-8), strict=True)
    ]
    effect = estimate_evoked_effect(problem, trial_sets, 0).arrays.effect
    assert effect[source, 20] == pytest.approx(20 * scale, rel=0.2)


@pytest.mark.parametrize(
    ("method", "counts", "noise_gain", "moment"),
    [
        ("block-champagne", (80, 15), 1, 0),
        ("block-champagne", (80, 15), 1, 3e-8),
        ("block-champagne", (30, 30), 2, 3e-8),
        ("block-champagne", (80, 15), 2, 3e-8),
        ("block-champagne", (20,), 1, 0),
        ("dSPM", (80, 15), 2, 3e-8),
        ("LCMV", (80, 15), 1, 3e-8),
        ("LCMV", (20,), 1, 0),
    ],
)
def test_evoked_effect_has_a_mean_of_zero_without_an_effect(method, counts, noise_gain, moment):
    maps = []
    for rng in np.random.default_rng(0).spawn(40):
        trial_sets = [
            gain * simulate_responses(rng, count, moment / gain)
            for count, gain in zip(counts, (1, noise_gain), strict=False)
        ]
        maps.append(estimate_evoked_effect(get_problem("eeg", method), trial_sets, 0).arrays.effect)
    assert_zero_mean(maps)


@pytest.mark.parametrize("counts", [(10,), (80,), (80, 15)])
def test_squared_amplitudes_are_unbiased_at_any_trial_count(counts):
    moments, errors = (2e-8, 1e-8)[: len(counts)], []
    for rng in np.random.default_rng(0).spawn(40):
        trial_sets = [simulate_responses(rng, *pair) for pair in zip(counts, moments, strict=True)]
        result = estimate_evoked_effect(get_problem(), trial_sets, 0)
        squares = [compute_source_amplitude(result, moment) ** 2 for moment in moments]
        expected = np.outer(squares, np.hanning(41) ** 2)
        errors.append(np.mean(result.arrays.squared_amplitudes[:, SOURCE_INDEX] - expected, axis=1))
    assert all(abs(compute_t_value(set_errors)) < MAX_T for set_errors in np.transpose(errors))


@pytest.mark.parametrize(
    ("method", "orientation"), [*((name, "fixed") for name in METHODS), ("block-champagne", "free")]
)
def test_power_effect_recovers_a_known_change(method, orientation):
    rng, problem = np.random.default_rng(0), get_problem("eeg", method, orientation)
    trial_sets = [simulate_oscillations(rng, 60, moment, 100) for moment in (2e-7, 1e-7)]
    effect = estimate_power_effect(problem, trial_sets).arrays.effect
    assert effect[SOURCE_INDEX, 0] == pytest.approx(20 * np.log10(2), abs=0.6)


@pytest.mark.parametrize("method", ["block-champagne", "dSPM", "LCMV"])
@pytest.mark.parametrize("shapes", [((80, 41), (15, 41)), ((30, 100), (30, 20))])
def test_power_effect_has_a_mean_of_zero_with_unequal_counts_or_durations(method, shapes):
    maps = []
    for rng in np.random.default_rng(0).spawn(40):
        trial_sets = [simulate_oscillations(rng, count, 3e-8, length) for count, length in shapes]
        maps.append(estimate_power_effect(get_problem("eeg", method), trial_sets).arrays.effect)
    assert_zero_mean(maps)


@given(seeds, trial_counts, trial_counts, st.floats(1e-2, 1e2))
def test_evoked_effect_is_antisymmetric_and_homogeneous(seed, count, against_count, scale):
    rng = np.random.default_rng(seed)
    trial_sets = [simulate_responses(rng, count, 5e-8), simulate_responses(rng, against_count, 0)]
    effect, swapped, scaled = (
        estimate_evoked_effect(get_problem(), sets, 0).arrays.effect
        for sets in (trial_sets, trial_sets[::-1], [scale * trials for trials in trial_sets])
    )
    np.testing.assert_allclose(swapped, -effect, atol=0.01)
    np.testing.assert_allclose(scaled / scale, effect, atol=0.01)


@given(seeds, trial_counts, st.integers(10, 60), st.floats(1e-2, 1e2))
def test_power_effect_is_antisymmetric_and_scale_invariant(seed, count, sample_count, scale):
    rng = np.random.default_rng(seed)
    trial_sets = [
        simulate_oscillations(rng, 20, 5e-8),
        simulate_oscillations(rng, count, 0, sample_count),
    ]
    effect, swapped, scaled = (
        estimate_power_effect(get_problem(), sets).arrays.effect
        for sets in (trial_sets, trial_sets[::-1], [scale * trials for trials in trial_sets])
    )
    np.testing.assert_allclose(swapped, -effect, atol=1e-3)
    np.testing.assert_allclose(scaled, effect, atol=1e-3)


def test_a_strong_rhythm_is_not_cancelled_by_an_error_in_the_lead_field():
    """LCMV, whose covariance is the data's own, loses most of the change."""
    rng = np.random.default_rng(0)
    channel_gains = rng.lognormal(0, 0.1, (32, 1))
    trial_sets = [channel_gains * simulate_oscillations(rng, 30, x, 100) for x in (1e-6, 3.16e-7)]
    default, beamformer = (
        estimate_power_effect(get_problem("eeg", method), trial_sets).arrays.effect.max()
        for method in ("block-champagne", "LCMV")
    )
    assert default == pytest.approx(10, abs=1.5)
    assert beamformer < default - 3
