"""The GPCA summary and its step, on estimates with simulated sources."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.signal import butter, sosfiltfilt

from cuvee.config import SummaryConfig
from cuvee.derivatives.schemas.inverse_arrays import EstimateFactors
from cuvee.derivatives.schemas.summary_arrays import SummaryArrays
from cuvee.derivatives.schemas.summary_sidecars import SummarySidecar
from cuvee.errors import InputError
from cuvee.inverse.gpca_summary import summarize_currents
from cuvee.simulation.signals import make_gabor_pulse, simulate_ar1_noise
from cuvee.steps import summary as summary_step

VERTEX_COUNT, RANK = 120, 8
ADJACENCY = sparse.csr_array(
    sparse.eye_array(VERTEX_COUNT, k=1) + sparse.eye_array(VERTEX_COUNT, k=-1)
)
TIMES = np.arange(60) / 200


def simulate_estimate(seed, noise_level=1.0, is_white=False, source_count=2, times=TIMES):
    """Return the factors, patterns and waveforms of disjoint sources that overlap in time."""
    rng = np.random.default_rng(seed)
    profiles = np.array(
        [make_gabor_pulse(np.arange(VERTEX_COUNT), center, 4) for center in (30, 85)]
    )
    moments = profiles[..., None] * rng.standard_normal((2, 1, 3))
    patterns = moments.reshape(2, -1).T[:, :source_count]
    patterns /= np.linalg.norm(patterns, axis=0)
    waveforms = np.array(
        [1.2 * make_gabor_pulse(times, 0.13, 0.025), make_gabor_pulse(times, 0.17, 0.03)]
    )
    waveforms = waveforms[:source_count]
    noise_patterns = rng.standard_normal((3 * VERTEX_COUNT, RANK - source_count))
    kernel = np.linalg.qr(np.c_[patterns, noise_patterns])[0]
    if is_white:
        mixing, autocorrelation = np.eye(RANK), 0
    else:
        mixing, autocorrelation = rng.standard_normal((RANK, RANK)) * 0.45 ** np.arange(RANK), 0.8
    shape = 61, RANK, len(times)
    noise = 0.15 * noise_level * simulate_ar1_noise(mixing, shape, rng, autocorrelation)
    time_courses = kernel.T @ patterns @ waveforms + noise[0]
    factors = kernel.reshape(1, VERTEX_COUNT, 3, RANK), time_courses, noise[1:]
    return factors, patterns, waveforms.T


def run_summary(factors, **settings):
    return summarize_currents(*factors, ADJACENCY, SummaryConfig(**settings))


def compute_error(estimated, expected):
    """Return the mean sine of the angle from each expected column to the nearest estimated one."""
    estimated, expected = (array.reshape(len(expected), -1) for array in (estimated, expected))
    estimated, expected = (array / np.linalg.norm(array, axis=0) for array in (estimated, expected))
    cosines = np.abs(estimated.T @ expected).max(axis=0)
    return np.sqrt(1 - cosines.clip(max=1) ** 2).mean()


def compute_error_ratios(is_white, **settings):
    """Return the errors of patterns and of time courses, relative to those of PCA."""
    gpca_errors, pca_errors = [], []
    for seed in range(8):
        factors, patterns, waveforms = simulate_estimate(seed, is_white=is_white)
        result = run_summary(factors, **settings)
        u, _, vt = np.linalg.svd(factors[0].reshape(-1, RANK) @ factors[1], False)
        gpca_errors.append(
            [compute_error(result.patterns, patterns), compute_error(result.scores, waveforms)]
        )
        pca_errors.append([compute_error(u[:, :2], patterns), compute_error(vt[:2].T, waveforms)])
    return np.mean(gpca_errors, axis=0) / np.mean(pca_errors, axis=0)


@pytest.mark.parametrize(("is_white", "max_ratio"), [(False, 0.5), (True, 1.0)])
def test_default_settings_have_less_error_than_pca(is_white, max_ratio):
    assert compute_error_ratios(is_white).max() < max_ratio


@pytest.mark.parametrize("learning", ["ridge", "sparse"])
def test_learned_metrics_have_less_error_than_identities(learning):
    learned_ratios = compute_error_ratios(
        False, space="learned", time="learned", learning=learning, shrink=False
    )
    identity_ratios = compute_error_ratios(False, space="identity", time="identity", shrink=False)
    assert np.all(learned_ratios < identity_ratios)


@pytest.mark.parametrize("source_count", [1, 2])
def test_the_component_count_equals_the_source_count(source_count):
    estimates = [simulate_estimate(seed, source_count=source_count)[0] for seed in range(20)]
    results = [run_summary(factors, n_components=6, shrink=False) for factors in estimates]
    assert np.mean([len(result.explained) == source_count for result in results]) >= 0.85


@pytest.mark.parametrize("space", ["noise", "learned", "smoother", "heat", "precision", "bounded"])
def test_every_metric_recovers_noise_free_currents_in_their_units(space):
    (kernel, time_courses, noise), patterns, waveforms = simulate_estimate(0, noise_level=1e-3)
    result = run_summary((1e-9 * kernel, time_courses, noise), space=space)
    currents = result.patterns.reshape(3 * VERTEX_COUNT, -1) @ result.scores.T
    np.testing.assert_allclose(1e9 * currents, patterns @ waveforms.T, atol=2e-3)
    assert compute_error(result.patterns, patterns) < 0.01
    power_fractions = np.sum(waveforms**2, 0) / np.sum(waveforms**2)
    np.testing.assert_allclose(result.explained, power_fractions, atol=0.01)


def test_a_weak_fast_source_is_recovered_next_to_a_strong_slow_one():
    for seed in range(5):
        (kernel, _, noise), patterns, _ = simulate_estimate(seed, is_white=True)
        waveforms = np.array(
            [5 * make_gabor_pulse(TIMES, 0.15, 0.06), make_gabor_pulse(TIMES, 0.1, 0.02, 45)]
        )
        time_courses = kernel.reshape(-1, RANK).T @ patterns @ waveforms + noise[0]
        result = run_summary((np.r_[kernel, kernel] / 2, time_courses, noise[1:]))
        assert compute_error(result.scores[:, 1:], waveforms[1]) < 0.4


def test_the_summary_equals_pca_with_all_stages_disabled():
    factors = simulate_estimate(1)[0]
    disabled = dict.fromkeys(("select", "rotate", "shrink"), False)
    result = run_summary(factors, space="identity", time="identity", **disabled)
    d = np.linalg.svd(factors[1], compute_uv=False)
    np.testing.assert_allclose(np.linalg.norm(result.scores, axis=0), d[:3])
    np.testing.assert_allclose(result.explained, d[:3] ** 2 / np.sum(d**2))


def test_penalties_apply_per_component():
    factors = simulate_estimate(2, noise_level=0.1)[0]
    unpenalized = run_summary(factors)
    result = run_summary(factors, penalties={"sparsity": [0.5, 0], "course_smoothness": [0, 1000]})
    amplitudes = np.linalg.norm(unpenalized.patterns[..., 0], axis=1)
    expected_support = amplitudes > amplitudes.max() / 2
    np.testing.assert_array_equal(result.patterns[..., 0].any(axis=1), expected_support)
    np.testing.assert_allclose(result.patterns[..., 1], unpenalized.patterns[..., 1], atol=1e-6)
    roughness = [np.sum(np.diff(fit.scores[:, 1], 2) ** 2) for fit in (unpenalized, result)]
    assert roughness[1] < 0.7 * roughness[0]


def test_stability_is_low_for_components_that_depend_on_the_metric():
    def compute_min_cosine(noise_level):
        stability = run_summary(simulate_estimate(3, noise_level)[0]).stability
        return min(min(row["CourseCosines"]) for row in stability)

    assert compute_min_cosine(0.05) > 0.99 and compute_min_cosine(3) < 0.9


def test_the_temporal_model_handles_oversampled_noise():
    times = np.arange(420) / 1400
    factors, _, waveforms = simulate_estimate(4, noise_level=3, source_count=1, times=times)
    kernel, time_courses, noise = factors
    lowpass = butter(8, 40, fs=1400, output="sos")
    result = run_summary((kernel, sosfiltfilt(lowpass, time_courses), sosfiltfilt(lowpass, noise)))
    unsmoothed_error = compute_error(result.unsmoothed_scores, waveforms)
    assert compute_error(result.scores, waveforms) < min(unsmoothed_error, 0.15)
    with pytest.raises(InputError, match="up to 400 samples"):
        run_summary(factors, time="learned", learning="sparse")


@pytest.mark.parametrize(("patch_count", "trial_count"), [(1, 60), (1, 0), (0, 60)])
def test_the_step_writes_consistent_files(tmp_path, patch_count, trial_count):
    (kernel, time_courses, noise), _, waveforms = simulate_estimate(5, noise_level=0.01)
    factors_path, arrays_path, table_path, sidecar_path = (
        tmp_path / name for name in ("factors.npz", "gpca.npz", "gpca.tsv", "gpca.json")
    )
    edge_rows, edge_cols = ADJACENCY.nonzero()
    EstimateFactors(
        patch_kernels=kernel[:patch_count],
        unthresholded_kernel=kernel.sum(axis=0),
        time_courses=time_courses,
        noise_time_courses=noise[:trial_count],
        edge_rows=edge_rows,
        edge_columns=edge_cols,
        times=TIMES,
        **dict.fromkeys(("lh_vertices", "rh_vertices"), np.arange(VERTEX_COUNT // 2)),
    ).save(factors_path)
    summary_step.run(
        factors_path, arrays_path, table_path, sidecar_path, SummaryConfig().model_dump()
    )
    arrays, table = np.load(arrays_path), pd.read_csv(table_path, sep="\t")
    component_count, scores = 2 * patch_count, arrays["u"] * arrays["d"]
    assert json.loads(sidecar_path.read_text())["NumberOfComponents"] == component_count
    assert arrays["v"].shape == (VERTEX_COUNT, 3, component_count)
    np.testing.assert_allclose(table.filter(like="component"), scores, atol=1e-5)
    np.testing.assert_allclose(np.abs(scores), waveforms[:, :component_count], atol=0.02)
    np.testing.assert_array_equal(SummaryArrays.load(arrays_path).patterns, arrays["v"])
    assert "GPCASummaryParameters" in SummarySidecar.load(sidecar_path).parameters
