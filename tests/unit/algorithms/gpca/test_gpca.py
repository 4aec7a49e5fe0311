"""GPCA and its variants, against dense definitions and simulated components."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.linalg import sqrtm
from scipy.sparse.linalg import aslinearoperator
from scipy.stats import ortho_group
from support.random_matrices import (
    SEEDS,
    build_ring_graph,
    compute_cosines,
    draw_covariance,
    draw_gpca_problem,
)

from cuvee import Penalty, fit_gpca, fit_sparse_gpca, learn_metrics
from cuvee.algorithms import metrics
from cuvee.algorithms.gpca.matrix_normal import fit_graphical_lasso
from cuvee.algorithms.gpca.rotation import compute_varimax_rotation
from cuvee.algorithms.gpca.shrinkage import smooth_time_course
from cuvee.errors import InputError
from cuvee.simulation.signals import make_gabor_pulse, simulate_ar1_noise

SHAPES = st.sampled_from([(9, 14), (14, 9), (40, 45)])


@given(SEEDS, SHAPES)
def test_gpca_is_the_svd_under_the_square_roots_of_the_metrics(seed, shape):
    X, M, A = draw_gpca_problem(seed, shape)
    u, d, vt = np.linalg.svd(sqrtm(M) @ X @ sqrtm(A), full_matrices=False)
    expected = np.linalg.inv(sqrtm(M)) @ (u[:, :3] * d[:3]) @ vt[:3] @ np.linalg.inv(sqrtm(A))
    fit = fit_gpca(X, 3, M, A)
    np.testing.assert_allclose(fit.d, d[:3])
    np.testing.assert_allclose(fit.reconstruct(), expected, atol=1e-8)
    np.testing.assert_allclose(fit.u.T @ M @ fit.u, np.eye(3), atol=1e-8)
    np.testing.assert_allclose(fit.v.T @ A @ fit.v, np.eye(3), atol=1e-8)
    np.testing.assert_allclose(fit.explained, d[:3] ** 2 / np.sum(d**2))


@given(SEEDS, SHAPES)
def test_centring_projection_and_reconstruction(seed, shape):
    X, M, A = draw_gpca_problem(seed, shape)
    fit, offset_fit = (fit_gpca(X + offset, 3, M, A, center=True) for offset in (0, 5 * X[0]))
    np.testing.assert_allclose(offset_fit.scores, fit.scores, atol=1e-7)
    np.testing.assert_allclose(M.sum(axis=0) @ (X - fit.mean), 0, atol=1e-9)
    np.testing.assert_allclose(fit.transform(X), fit.scores, atol=1e-8)
    np.testing.assert_allclose(fit.transform(fit.reconstruct([1, 2])), [1, 2, 0], atol=1e-8)
    np.testing.assert_allclose(fit_gpca(X, 99, M, A, center=True).reconstruct(), X, atol=1e-5)


@given(SEEDS, SHAPES)
def test_patterns_are_invariant_to_the_sign_units_and_order_of_rows(seed, shape):
    X = draw_gpca_problem(seed, shape)[0]
    np.testing.assert_allclose(fit_gpca(-1e-15 * X[::-1], 3).v, fit_gpca(X, 3).v, atol=1e-8)


@pytest.mark.parametrize("to_metric", [np.diag, sparse.diags_array, sparse.diags, list])
def test_integer_weights_equal_repeated_rows(to_metric):
    X, weights = draw_gpca_problem(0, (6, 9))[0], np.array([1.0, 0, 3, 1, 2, 1])
    fit = fit_gpca(X, 3, to_metric(weights))
    expected = fit_gpca(X.repeat(weights.astype(int), 0), 3)
    np.testing.assert_allclose(fit.v * fit.d, expected.v * expected.d, atol=1e-9)


@pytest.mark.parametrize("size", [30, 600])
@pytest.mark.parametrize("to_metric", [sparse.csr_array, aslinearoperator])
def test_singular_metrics_work_and_indefinite_ones_are_rejected_or_repaired(size, to_metric):
    X, adjacency = np.random.default_rng(0).standard_normal((5, size)), build_ring_graph(size)
    laplacian = metrics.build_graph_laplacian(adjacency)
    eigenvalues, eigenvectors = (factor[..., 1:] for factor in np.linalg.eigh(laplacian.toarray()))
    _, d, vt = np.linalg.svd(X @ eigenvectors * np.sqrt(eigenvalues), full_matrices=False)
    fit = fit_gpca(X, 2, col_metric=to_metric(laplacian))
    np.testing.assert_allclose(fit.d, d[:2])
    pseudo_inverse_v = eigenvectors / np.sqrt(eigenvalues) @ vt[:2].T
    np.testing.assert_allclose(abs(fit.v - fit.v.mean(axis=0)), abs(pseudo_inverse_v), atol=1e-8)

    for indefinite in (adjacency, laplacian - 0.001 * sparse.eye_array(size)):
        with pytest.raises(InputError, match="eigenvalue"):
            fit_gpca(X, 2, col_metric=to_metric(indefinite))
    fit = fit_gpca(X, 2, col_metric=to_metric(adjacency), repair=True)
    assert 2 - 1e-9 < fit.col_shift < 2.001 and fit.row_shift == 0
    repaired = adjacency + fit.col_shift * sparse.eye_array(size)
    np.testing.assert_allclose(fit.v.T @ repaired @ fit.v, np.eye(2), atol=1e-8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: fit_gpca(X * np.nan, 1), "X must be finite"),
        (lambda X: fit_gpca(X * 1j, 1), "X must be real"),
        (lambda X: fit_gpca(X[0], 1), r"matrix, got shape \(4,\)"),
        (lambda X: fit_gpca(X, 1.5), "positive integer, got 1.5"),
        (lambda X: fit_gpca(X, 1, np.ones(4)), "needs"),
        (lambda X: fit_gpca(X, 1, np.tri(3)), "symmetric"),
        (lambda X: fit_gpca(X, 1, [1, np.nan, 1]), "row_metric must be finite"),
        (lambda X: fit_gpca(X, 1, [1, -1, 1]), "eigenvalue"),
        (lambda X: fit_gpca(X, 1).transform(X.T), "4 columns"),
        (lambda X: fit_sparse_gpca(X, 1, rows=Penalty(sparsity=1)), "sparsity .* below 1"),
        (lambda X: fit_sparse_gpca(X, 1, rows=Penalty(group=2)), "divisor of the 3 entries"),
        (lambda X: learn_metrics(0 * X), "not all zero"),
    ],
)
def test_invalid_input_is_rejected(call, message):
    with pytest.raises(InputError, match=message):
        call(draw_gpca_problem(0, (3, 4))[0])


@pytest.mark.parametrize("fit_function", [fit_gpca, fit_sparse_gpca])
def test_rank_limits_the_component_count(fit_function):
    assert len(fit_function(np.outer([1, 2, 3], [4, 5, 6, 7]), 3).d) == 1
    assert fit_function(np.zeros((3, 4)), 2).reconstruct().tolist() == np.zeros((3, 4)).tolist()


@given(SEEDS, st.integers(2, 4))
def test_varimax_separates_disjoint_sources(seed, source_count):
    rng = np.random.default_rng(seed)
    supports = np.eye(source_count).repeat(10, axis=0)
    sources = supports[:, None] * rng.standard_normal((10 * source_count, 3, 1))
    sources /= np.linalg.norm(sources, axis=(0, 1))
    mixing = ortho_group.rvs(source_count, random_state=rng)
    rotation = compute_varimax_rotation(sources @ mixing)
    np.testing.assert_allclose(abs(mixing @ rotation).max(axis=0), 1, atol=1e-4)


def test_varimax_separates_the_sum_and_difference_of_mirrored_sources():
    mixed = np.array([[1, 1], [1, -1]]).repeat(8, axis=0)[:, None] / 4
    assert np.sum(abs(mixed @ compute_varimax_rotation(mixed)) > 1e-3) == 16


@pytest.mark.parametrize(
    "make_waveform",
    [
        lambda times: make_gabor_pulse(times, 0.2, 0.02),
        lambda times: np.sin(2 * np.pi * 40 * times),
        lambda times: 1.0 * (times > 0.2),
        lambda times: make_gabor_pulse(times, 0.1, 0.006) - make_gabor_pulse(times, 0.35, 0.08),
    ],
)
def test_smoothing_does_not_increase_the_error_of_any_waveform(make_waveform):
    waveform = make_waveform(np.arange(100) / 200)
    noise = simulate_ar1_noise(0.1 * np.eye(5), (5, 100), np.random.default_rng(0), 0.5)
    precision = 100 * metrics.ar_precision(100, 0.5).toarray()
    smoothed = [smooth_time_course(waveform + realization, precision)[0] for realization in noise]
    assert np.linalg.norm(smoothed - waveform) < 1.05 * np.linalg.norm(noise)


@settings(max_examples=8)
@given(SEEDS)
def test_penalized_components_meet_their_optimality_conditions(seed):
    X, M, A = draw_gpca_problem(seed, (9, 14))
    np.testing.assert_allclose(fit_sparse_gpca(X, 3, M, A).v, fit_gpca(X, 3, M, A).v, atol=1e-6)
    fit = fit_sparse_gpca(X, 1, M, A, rows=Penalty(smoothness=2), columns=Penalty(sparsity=0.3))
    u, v, differences = fit.u[:, 0], fit.v[:, 0], np.diff(np.eye(9), 2)
    penalized_metric = M + 2 * np.linalg.eigvalsh(M)[-1] * differences @ differences.T
    assert compute_cosines(penalized_metric @ u, M @ X @ A @ v) > 1 - 1e-6
    weighted_target = A @ X.T @ M @ u
    threshold = 0.3 * abs(weighted_target).max()
    scale = v @ weighted_target - threshold * abs(v).sum()
    subgradient = (weighted_target - scale * A @ v) / threshold
    np.testing.assert_allclose(subgradient[v != 0], np.sign(v[v != 0]), atol=1e-2)
    assert abs(subgradient).max() < 1.01


def test_automatic_penalties_adapt_to_each_component():
    rng = np.random.default_rng(0)
    u = np.linalg.qr(np.c_[np.sin(np.arange(60) / 6), rng.standard_normal(60)])[0]
    v = np.linalg.qr(np.c_[np.arange(150) < 8, rng.choice([-1, 1], 150) * (np.arange(150) >= 8)])[0]
    X = u * [45, 30] @ v.T + rng.standard_normal((60, 150))
    unpenalized = fit_gpca(X, 2)
    fit = fit_sparse_gpca(X, 2, rows=Penalty(smoothness="auto"), columns=Penalty(sparsity="auto"))
    assert 1 - compute_cosines(fit.u, u)[0] < (1 - compute_cosines(unpenalized.u, u)[0]) / 3
    assert fit.v[:8, 0].all() and np.mean(fit.v[8:, 0] == 0) > 0.8
    assert min(compute_cosines(fit.u, u)[1], compute_cosines(fit.v, v)[1]) > 0.85


@given(SEEDS, st.floats(0.01, 0.3))
def test_the_graphical_lasso_meets_its_optimality_conditions(seed, penalty):
    covariance = draw_covariance(np.random.default_rng(seed), 10)
    precision = fit_graphical_lasso(covariance, penalty)
    subgradient = (np.linalg.inv(precision) - covariance) / penalty
    is_nonzero = precision != 0
    np.testing.assert_allclose(subgradient[is_nonzero], np.sign(precision[is_nonzero]), atol=0.05)
    assert abs(subgradient).max() < 1.05


@pytest.mark.parametrize("is_sparse", [False, True])
def test_learned_metrics_are_the_precisions_of_separable_noise(is_sparse):
    rng = np.random.default_rng(0)
    spatial_cov = draw_covariance(rng, 6) + np.eye(6)
    noise = 1e-9 * simulate_ar1_noise(np.linalg.cholesky(spatial_cov), (400, 6, 20), rng, 0.6)
    learned = learn_metrics(noise.swapaxes(1, 2), sparse=is_sparse)
    expected = 1e18 * np.kron(metrics.ar_precision(20, 0.6).toarray(), np.linalg.inv(spatial_cov))
    error = np.kron(learned.row_metric, learned.col_metric) - expected
    assert np.linalg.norm(error) < 0.25 * np.linalg.norm(expected)
    assert np.all(np.diff(learned.costs) < 1e-6)
    assert (np.mean(learned.row_metric == 0) > 0.5) == is_sparse
