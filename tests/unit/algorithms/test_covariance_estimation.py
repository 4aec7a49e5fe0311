"""Rank estimation, shrinkage and residuals."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuvee.algorithms.covariance import (
    Subspace,
    compute_residuals,
    compute_sample_covariance,
    estimate_shrunk_covariance,
)


def simulate_noise(rng, shape):
    """Return (n_trials, n_channels, n_times) noise and its true covariance."""
    n_channels = shape[1]
    rotation = np.linalg.qr(rng.standard_normal((n_channels, n_channels)))[0]
    mixing = rotation * np.geomspace(1, 0.1, n_channels)
    return mixing @ rng.standard_normal(shape), mixing @ mixing.T


@given(st.integers(0, 10_000))
def test_rank_counts_reference_and_interpolation_after_16_bit_quantization(seed):
    trials, _ = simulate_noise(np.random.default_rng(seed), (10, 32, 100))
    trials[:, 5] = trials[:, 6:9].mean(axis=1)
    trials -= trials.mean(axis=1, keepdims=True)
    quantized = 1e-6 * np.round(trials * 2000) / 2000
    assert len(Subspace.from_covariance(compute_sample_covariance(quantized)).variances) == 30


def test_mixed_units_and_one_high_variance_channel_preserve_rank():
    trials, _ = simulate_noise(np.random.default_rng(0), (10, 32, 100))
    trials[:, 3] *= 500
    channel_types = np.repeat(["mag", "eeg"], 16)
    covariance = compute_sample_covariance(
        trials * np.where(channel_types == "mag", 1e-13, 1e-5)[:, None]
    )
    whitener = Subspace.from_covariance(covariance, channel_types).whitener
    np.testing.assert_allclose(whitener @ covariance @ whitener.T, np.eye(32), atol=1e-6)


def test_shrinkage_reduces_loss_and_decreases_with_trial_count():
    trials, true_cov = simulate_noise(np.random.default_rng(1), (200, 32, 5))
    subspace = Subspace.from_covariance(compute_sample_covariance(trials))

    def compute_loss(estimate):
        return np.trace(np.linalg.solve(estimate, true_cov)) + np.linalg.slogdet(estimate)[1]

    small_sample_cov, small_sample_shrinkage = estimate_shrunk_covariance(trials[:10], subspace)
    assert (
        compute_loss(small_sample_cov) < compute_loss(compute_sample_covariance(trials[:10])) - 10
    )
    assert estimate_shrunk_covariance(trials, subspace)[1] < small_sample_shrinkage / 5


def test_residuals_preserve_noise_variance_and_remove_response():
    rng = np.random.default_rng(2)
    trials = rng.standard_normal((4, 8, 5000)) + 100 * rng.standard_normal((8, 5000))
    assert compute_residuals(trials).var() == pytest.approx(1, rel=0.02)
