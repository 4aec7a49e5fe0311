"""The array solver against the explicit block model and simulated sources."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from cuvee import fit_block_champagne
from cuvee.algorithms.champagne.blocks import make_blocks_by_distance, make_blocks_by_order
from cuvee.errors import InputError

VERTEX_COUNT = 60
PATH_GRAPH = sparse.diags_array([np.ones(VERTEX_COUNT - 1)] * 2, offsets=[-1, 1], format="csr")
seeds = st.integers(0, 10_000)


def simulate_problem(seed, sample_count=40, noise_std=0.3, orientation_shape=()):
    """Vertices 20 to 22 of a path graph have the same time course."""
    rng = np.random.default_rng(seed)
    gain = rng.standard_normal((24, VERTEX_COUNT, *orientation_shape))
    sources = np.zeros((VERTEX_COUNT, *orientation_shape, sample_count))
    sources[20:23] = rng.standard_normal((*orientation_shape, sample_count))
    data = np.tensordot(gain, sources, gain.ndim - 1)
    return gain, data + noise_std * rng.standard_normal(data.shape), sources


def compute_relative_error(estimate, expected):
    return np.linalg.norm(estimate - expected) / np.linalg.norm(expected)


@given(seeds, st.sampled_from([3, 40]), st.sampled_from([0.0, 0.5]))
def test_convex_update_never_increases_the_cost(seed, sample_count, damping):
    gain, data, _ = simulate_problem(seed, sample_count)
    fit = fit_block_champagne(
        gain, data, PATH_GRAPH, (1, 2), update="convex", damping=damping, noise_floor=0.01
    )
    assert len(fit.costs) > 10
    assert np.all(np.diff(fit.costs) <= 1e-9)


@pytest.mark.parametrize("orientation_shape", [(), (3,)])
@pytest.mark.parametrize("correlation", [0.7, "learn"])
def test_kernel_matches_explicit_block_model(orientation_shape, correlation):
    gain, data, _ = simulate_problem(1, orientation_shape=orientation_shape)
    fit = fit_block_champagne(gain, data, PATH_GRAPH, (1, 2), correlation=correlation)
    source_cov, r = np.zeros((VERTEX_COUNT, VERTEX_COUNT)), fit.correlation
    for block, variance in zip(fit.active_blocks, fit.variances, strict=True):
        order, centre = divmod(block, VERTEX_COUNT)
        members = np.flatnonzero(np.abs(np.arange(VERTEX_COUNT) - centre) <= order + 1)
        source_cov[np.ix_(members, members)] += variance * (r + (1 - r) * np.eye(len(members)))
    source_cov, gain_matrix = (
        np.kron(source_cov, np.eye(*orientation_shape or [1])),
        gain.reshape(24, -1),
    )
    kernel = (
        source_cov
        @ gain_matrix.T
        @ np.linalg.inv(gain_matrix @ source_cov @ gain_matrix.T + np.diag(fit.noise))
    )
    assert compute_relative_error(fit.kernel.reshape(kernel.shape), kernel) < 1e-9
    assert compute_relative_error(fit.sources, fit.kernel @ data) < 1e-12


@given(seeds, st.sampled_from([1e-13, 1e9]))
def test_estimate_is_scale_equivariant(seed, scale):
    gain, data, _ = simulate_problem(seed)
    fit = fit_block_champagne(gain, data, PATH_GRAPH)
    scaled = fit_block_champagne(gain, scale * data, PATH_GRAPH)
    assert compute_relative_error(scaled.sources / scale, fit.sources) < 1e-5
    assert np.array_equal(scaled.active_blocks, fit.active_blocks)
    assert (
        compute_relative_error(
            fit_block_champagne(scale * gain, data, PATH_GRAPH).sources * scale, fit.sources
        )
        < 1e-4
    )


@pytest.mark.parametrize(("noise_std", "max_error"), [(0.3, 0.1), (1e-3, 1e-2), (0, 1e-2)])
@pytest.mark.parametrize("orientation_shape", [(), (3,)])
def test_simulated_block_is_recovered(noise_std, max_error, orientation_shape):
    gain, data, true_sources = simulate_problem(
        2, noise_std=noise_std, orientation_shape=orientation_shape
    )
    assert (
        compute_relative_error(fit_block_champagne(gain, data, PATH_GRAPH).sources, true_sources)
        < max_error
    )


def test_noise_is_learned_for_each_channel():
    gain, data, _ = simulate_problem(3, sample_count=2000, noise_std=0)
    noise_stds = np.geomspace(0.1, 1, 24)
    data += noise_stds[:, None] * np.random.default_rng(0).standard_normal(data.shape)
    np.testing.assert_allclose(
        fit_block_champagne(gain, data, PATH_GRAPH).noise, noise_stds**2, rtol=0.25
    )


@pytest.mark.parametrize("correlation", [0.7, 0.99])
def test_correlation_is_learned(correlation):
    rng = np.random.default_rng(4)
    gain = rng.standard_normal((24, VERTEX_COUNT))
    source_cov = correlation + (1 - correlation) * np.eye(5)
    sources = rng.multivariate_normal(np.zeros(5), source_cov, 2000).T
    data = gain[:, 30:35] @ sources + 0.1 * rng.standard_normal((24, 2000))
    fit = fit_block_champagne(gain, data, PATH_GRAPH, (2,), correlation="learn")
    assert 1 - fit.correlation == pytest.approx(1 - correlation, rel=0.3)


def test_noisy_sensor_is_identified_after_whitening():
    gain, data, true_sources = simulate_problem(5, sample_count=200)
    rng = np.random.default_rng(0)
    data[7] += 5 * rng.standard_normal(200)
    whitener = np.linalg.qr(rng.standard_normal((24, 24)))[0]
    fit = fit_block_champagne(whitener @ gain, whitener @ data, PATH_GRAPH, sensors=whitener)
    assert fit.sensor_noise[7] == pytest.approx(25, rel=0.25)
    assert compute_relative_error(fit.sources, true_sources) < 0.1


def test_prior_block_learns_a_network_that_no_block_matches():
    rng = np.random.default_rng(6)
    gain, network = rng.standard_normal((24, VERTEX_COUNT)), np.arange(2, VERTEX_COUNT, 7)
    true_sources = np.zeros((VERTEX_COUNT, 40))
    true_sources[network] = np.outer(rng.choice([-1, 1], len(network)), rng.standard_normal(40))
    data = gain @ true_sources + 0.3 * rng.standard_normal((24, 40))
    assert (
        compute_relative_error(
            fit_block_champagne(gain, data, PATH_GRAPH, priors=[network]).sources, true_sources
        )
        < 0.2
    )
    assert (
        compute_relative_error(fit_block_champagne(gain, data, PATH_GRAPH).sources, true_sources)
        > 0.5
    )


def test_blocks_by_distance_match_those_by_order_on_a_uniform_mesh():
    by_distance = make_blocks_by_distance(2.0 * PATH_GRAPH, [2.5, 6.5]).toarray()
    assert np.array_equal(by_distance, make_blocks_by_order(PATH_GRAPH, (1, 3)).toarray())


def test_vertices_with_zero_leadfield_do_not_affect_recovery():
    gain, data, true_sources = simulate_problem(7)
    gain[:, 40:] = 0
    assert (
        compute_relative_error(fit_block_champagne(gain, data, PATH_GRAPH).sources, true_sources)
        < 0.1
    )


def test_invalid_arrays_are_rejected():
    gain, data, _ = simulate_problem(0)
    for arguments, message in [
        ((gain, data[1:], PATH_GRAPH), "row per channel"),
        ((gain[:, 1:], data, PATH_GRAPH), "adjacency"),
        ((gain, data * np.nan, PATH_GRAPH), "finite"),
        ((gain, data, PATH_GRAPH, ()), "orders"),
    ]:
        with pytest.raises(InputError, match=message):
            fit_block_champagne(*arguments)
