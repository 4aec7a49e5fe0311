"""Whitened inverse problems for the speed benchmark."""

from functools import cache

import numpy as np
from cases import make_forward

from cuvee.anatomy.cortex import Cortex
from cuvee.simulation import head_models, signals


@cache
def _make_leadfield(channel_count, spacing, is_spherical):
    info = (
        head_models.make_meg_info()
        if channel_count > 64
        else head_models.make_eeg_info(channel_count)
    )
    forward = make_forward(info, spacing, is_spherical, medial_wall=True)
    leadfield = head_models.compute_normal_leadfield(forward)[:channel_count]
    channel_types = np.array(info.get_channel_types()[:channel_count])
    for channel_type in set(channel_types):
        is_of_type = channel_types == channel_type
        leadfield[is_of_type] /= leadfield[is_of_type].std()
    return leadfield, Cortex.from_source_space(forward["src"]), forward


def make_whitened_problem(channel_count, spacing, is_spherical, seed, sample_count=100):
    """Return lead field, data and forward model: 1 to 3 patches at 0 to 10 dB in white noise."""
    leadfield, cortex, forward = _make_leadfield(channel_count, spacing, is_spherical)
    rng = np.random.default_rng(seed)
    leadfield = np.linalg.solve(signals.draw_background_mixing(leadfield, rng), leadfield)
    times = np.linspace(0, 0.5, sample_count)
    signal = np.zeros((channel_count, sample_count))
    for _ in range(1 + seed % 3):
        patch_weights = signals.make_patch_weights(
            cortex, rng.integers(leadfield.shape[1]), rng.uniform(2, 10)
        )
        time_course = signals.make_gabor_pulse(
            times, rng.uniform(0.15, 0.35), 0.06, rng.uniform(3, 12)
        )
        signal += np.outer(leadfield @ patch_weights, time_course)
    signal *= 10 ** (rng.uniform(0, 10) / 20) / np.sqrt(np.mean(signal**2))
    data = signal + rng.standard_normal(signal.shape)
    return leadfield, data - data.mean(axis=1, keepdims=True), forward
