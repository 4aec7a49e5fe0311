"""The metric builders and noise models, against their dense definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm, null_space, sqrtm, toeplitz
from scipy.signal import lfilter
from support.random_matrices import build_ring_graph, draw_gpca_problem

from cuvee.algorithms import metrics
from cuvee.algorithms.noise_models import fit_ar, fit_graph_noise
from cuvee.errors import InputError


def test_invalid_metric_parameters_are_rejected():
    with pytest.raises(InputError, match="between -1 and 1"):
        metrics.ar_precision(5, 1.0)
    with pytest.raises(InputError, match="strength"):
        metrics.graph_smoother(build_ring_graph(5), -1)


@given(st.just(0) | st.floats(0.001, 10))
def test_graph_filters_equal_their_dense_forms(strength):
    graph, identity = 0.003 * build_ring_graph(12), np.eye(12)
    precision = identity + strength * (2 * identity - build_ring_graph(12).toarray())
    smoother = np.linalg.inv(precision)
    bounded_precision = np.linalg.inv(2 * smoother + 3 * identity)
    for metric, expected in [
        (metrics.graph_precision(graph, strength), precision),
        (metrics.graph_smoother(graph, strength), smoother),
        (metrics.heat_kernel(graph, strength), expm(identity - precision)),
        (metrics.bounded_precision(graph, strength, 2, 3), bounded_precision),
    ]:
        np.testing.assert_allclose(metric @ identity, expected, atol=1e-9)


@given(st.floats(-0.9, 0.9), st.floats(-0.9, 0.9), st.integers(1, 12))
def test_ar_precision_inverts_the_yule_walker_correlations(rho_1, rho_2, size):
    correlations = [1, rho_1]
    while len(correlations) < size:
        correlations.append(rho_1 * (1 - rho_2) * correlations[-1] + rho_2 * correlations[-2])
    product = metrics.ar_precision(size, [rho_1, rho_2]) @ toeplitz(correlations[:size])
    np.testing.assert_allclose(product, np.eye(size), atol=1e-9)


def test_a_sample_of_weight_zero_is_excluded():
    _, covariance, _ = draw_gpca_problem(0, (8, 5))
    is_good = np.arange(8) != 3
    precision = metrics.weighted_precision(covariance, is_good)
    expected = np.linalg.inv(covariance[is_good][:, is_good])
    np.testing.assert_allclose(precision[is_good][:, is_good], expected)
    assert not precision[3].any()


def test_nuisances_are_regressed_out():
    X, M, _ = draw_gpca_problem(0, (8, 5))
    drifts = np.vander(np.arange(8), 2) * [1e-9, 1]
    residuals = metrics.regress_out(X, drifts, M)
    np.testing.assert_allclose(drifts.T @ M @ residuals, 0, atol=1e-9)
    np.testing.assert_allclose(null_space(drifts.T).T @ (X - residuals), 0, atol=1e-6)


def test_noise_parameters_are_recovered():
    rng, graph = np.random.default_rng(0), build_ring_graph(400)
    white_noise = rng.standard_normal((200, 400))
    assert len(fit_ar(white_noise)) == 0
    ar_noise = lfilter([1], [1, -0.8 * 1.5, 0.5], white_noise)[:, 100:]
    np.testing.assert_allclose(fit_ar(ar_noise), [0.8, -0.5], atol=0.01)
    smooth_noise = white_noise @ sqrtm(metrics.graph_smoother(graph, 6) @ np.eye(400))
    np.testing.assert_allclose(fit_graph_noise(graph, smooth_noise, False), [6, 1, 0], rtol=0.1)
    mixed_noise = 2 * smooth_noise + 0.5 * rng.standard_normal(white_noise.shape)
    np.testing.assert_allclose(fit_graph_noise(graph, mixed_noise), [6, 4, 0.25], rtol=0.2)
