"""DSS against mne-denoise."""

import numpy as np
from hypothesis import given
from mne_denoise.dss.linear import compute_dss
from support.random_matrices import SEEDS, compute_cosines, draw_covariance

from cuvee import fit_dss


@given(SEEDS)
def test_dss_agrees_with_mne_denoise(seed):
    rng = np.random.default_rng(seed)
    baseline_cov, biased_cov = draw_covariance(rng, 12), draw_covariance(rng, 12)
    filters, patterns, scores = compute_dss(baseline_cov, biased_cov)
    dss = fit_dss(baseline_cov, biased_cov)
    np.testing.assert_allclose(dss.scores, scores, rtol=1e-6)
    np.testing.assert_allclose(compute_cosines(dss.filters.T, filters.T), 1, atol=1e-6)
    np.testing.assert_allclose(compute_cosines(dss.patterns, patterns), 1, atol=1e-6)


@given(SEEDS)
def test_dss_is_invariant_to_channel_units_and_rank_deficiency(seed):
    rng = np.random.default_rng(seed)
    baseline_cov, biased_cov = draw_covariance(rng, 8), draw_covariance(rng, 8)
    mixing = rng.standard_normal((12, 8)) * np.repeat([1e-13, 1e-5], 6)[:, None]
    mixed_cov = mixing @ baseline_cov @ mixing.T
    dss = fit_dss(mixed_cov, mixing @ biased_cov @ mixing.T)
    np.testing.assert_allclose(dss.scores, fit_dss(baseline_cov, biased_cov).scores, rtol=1e-6)
    np.testing.assert_allclose(dss.filters @ mixed_cov @ dss.filters.T, np.eye(8), atol=1e-6)
