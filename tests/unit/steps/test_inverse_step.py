"""The steps of an evoked analysis: estimates, factors, condition averages and sidecars."""

import mne
import numpy as np
import pytest
from support.analysis_steps import run_step, write_inputs
from support.inverse_problems import (
    SOURCE_INDEX,
    compute_source_distance,
    get_problem,
    simulate_responses,
)

import cuvee
from cuvee.derivatives.enums import InverseMethod, Units
from cuvee.derivatives.schemas.denoise_arrays import EvokedDSSFile
from cuvee.derivatives.schemas.effect_arrays import EffectArrays
from cuvee.derivatives.schemas.inverse_arrays import EstimateFactors, EvokedSensorFields, NativeMaps
from cuvee.derivatives.schemas.inverse_sidecars import EstimateSidecar
from cuvee.steps import covariance, denoise, inverse

WINDOW = 0, 0.2


def simulate_trials(moment, modality="eeg", trial_count=30):
    return simulate_responses(np.random.default_rng(trial_count), trial_count, moment, modality)


def run_steps(directory, trial_sets, modality="eeg", window=WINDOW, **settings):
    """Run the covariance, denoise and inverse steps, and return the maps and the factors."""
    write_inputs(directory, trial_sets, modality)
    run_step(covariance, directory, emptyroom=[], window=window, baseline=None)
    run_step(denoise, directory, window=window)
    run_step(inverse, directory, priors=[], window=window, inverse=settings)
    maps = NativeMaps.load(directory / "native.npz")
    return maps, EstimateFactors.load(directory / "factors.npz")


def apply_mne(directory, method, orientation):
    """Return MNE's estimate from the files that the steps wrote."""
    average = mne.read_evokeds(directory / "x_ave.fif", "measured")
    forward = mne.read_forward_solution(directory / "x_fwd.fif")
    noise_cov = mne.read_cov(directory / "x_cov.fif")
    if method != "LCMV":
        loose = {"fixed": 0.0, "loose": 0.2, "free": 1.0}[orientation]
        operator = mne.minimum_norm.make_inverse_operator(average.info, forward, noise_cov, loose)
        return mne.minimum_norm.apply_inverse(average, operator, method=method)
    is_fixed = orientation == "fixed"
    beamformer = mne.beamformer.make_lcmv(
        average.info,
        mne.convert_forward_solution(forward, force_fixed=is_fixed),
        mne.read_cov(directory / "total_cov.fif"),
        noise_cov=noise_cov,
        reduce_rank=not is_fixed and "eeg" not in average,
    )
    return mne.beamformer.apply_lcmv(average, beamformer)


def test_response_is_in_the_factors_but_not_in_their_noise(tmp_path):
    maps, factors = run_steps(tmp_path, [simulate_trials(1e-7)])
    assert maps.detected[:, 20].sum() == pytest.approx(100, rel=0.3)
    for actual, kernel in [
        (maps.unthresholded, factors.unthresholded_kernel),
        (maps.detected, factors.patch_kernels.sum(axis=0)),
    ]:
        expected = 1e9 * np.linalg.norm(kernel @ factors.time_courses, axis=1)
        np.testing.assert_allclose(actual, expected, atol=0.01)
    filters = EvokedDSSFile.load(tmp_path / "dss.npz").to_result().filters
    standard_error = np.std(filters @ simulate_trials(0), axis=0, ddof=1) / np.sqrt(30)
    noise_rms = np.sqrt(np.mean(factors.noise_time_courses**2, axis=0))
    np.testing.assert_allclose(noise_rms, standard_error, rtol=1e-3)


def test_outputs_load_with_their_schemas_and_record_the_parameters(tmp_path):
    maps, _ = run_steps(tmp_path, [simulate_trials(1e-7)])
    effect = EffectArrays.load(tmp_path / "effect.npz")
    assert maps.units is effect.units is Units.NANOAMPERE_METRE
    assert effect.effect[:, 20].argmax() == SOURCE_INDEX
    effect_stc = mne.read_source_estimate(tmp_path / "effect_stc.h5")
    np.testing.assert_allclose(1e9 * effect_stc.data, effect.effect, rtol=1e-5)
    sensor_fields = EvokedSensorFields.load(tmp_path / "fields.npz")
    assert sensor_fields.modelled.shape == sensor_fields.measured.shape == (32, 41)
    sidecar = EstimateSidecar.load(tmp_path / "sidecar.json")
    assert sidecar.method is InverseMethod.BLOCK_CHAMPAGNE
    assert sidecar.parameters["GibbsParameters"]["seed"] == 0
    assert {"SpatialFilterParameters", "EffectMapParameters"} <= sidecar.parameters.keys()


@pytest.mark.parametrize("set_count", [1, 2])
def test_each_condition_is_averaged_over_the_whole_epoch(tmp_path, set_count):
    trial_sets = [simulate_trials(1e-7), simulate_trials(5e-8, trial_count=12)][:set_count]
    run_steps(tmp_path, trial_sets, window=(0.05, 0.15))
    averages = mne.read_evokeds(tmp_path / "conditions_ave.fif", proj=False)
    expected_labels = [("condition", 30), ("against", 12)][:set_count]
    assert [(average.comment, average.nave) for average in averages] == expected_labels
    for average, trials in zip(averages, trial_sets, strict=True):
        np.testing.assert_allclose(average.data, trials.mean(axis=0), atol=1e-11)


@pytest.mark.parametrize("method", ["eLORETA", "dSPM", "LCMV"])
@pytest.mark.parametrize(
    ("modality", "orientation"),
    [("eeg", "free"), ("eeg", "fixed"), ("meg", "free"), ("mag", "fixed"), ("meg+eeg", "loose")],
)
def test_dense_methods_equal_mne_on_the_average(tmp_path, method, modality, orientation):
    trial_sets = [simulate_trials(5e-8, modality), simulate_trials(0, modality, 20)]
    maps, factors = run_steps(
        tmp_path, trial_sets, modality, method=method, orientation=orientation
    )
    expected = apply_mne(tmp_path, method, orientation).data
    actual = mne.read_source_estimate(tmp_path / "unthresholded_stc.h5").data
    np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())

    detected = mne.read_source_estimate(tmp_path / "x_stc.h5").data
    is_detected = detected.any(axis=1)
    assert 0 < is_detected.sum() < len(is_detected)
    np.testing.assert_allclose(detected[is_detected], actual[is_detected], rtol=1e-5)
    np.testing.assert_array_equal(factors.patch_kernels.any(axis=(0, 2, 3)), is_detected)
    assert len(factors.time_courses) < 10
    assert compute_source_distance(get_problem(modality), maps.detected[:, 20].argmax()) < 30

    sidecar = EstimateSidecar.load(tmp_path / "sidecar.json")
    spatial_filter = cuvee.read_spatial_filter(tmp_path / "filter.npz")
    assert sidecar.method is spatial_filter.method is InverseMethod(method)
    assert {"MNEFilterParameters", "EffectMapParameters"} <= sidecar.parameters.keys()
    assert (sidecar.orientation == "loose") == (orientation == "loose" and method != "LCMV")
    units = {sidecar.units, maps.units, spatial_filter.units}
    if method == "eLORETA":
        assert units == {Units.AMPERE_METRE, Units.NANOAMPERE_METRE}
    else:
        assert units == {Units.NOISE_STANDARD_DEVIATIONS}
