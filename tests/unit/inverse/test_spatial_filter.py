"""The default filter against known sources, MNE's filters, and applying a saved filter."""

import mne
import numpy as np
import pytest
from support.inverse_problems import (
    SOURCE_INDEX,
    get_noise_mixing,
    get_normal_leadfield,
    get_problem,
    simulate_noise,
    simulate_responses,
)

import cuvee
from cuvee.algorithms.covariance import compute_sample_covariance
from cuvee.analyses.effect import estimate_evoked_effect, estimate_power_effect
from cuvee.errors import InputError
from cuvee.inverse.spatial_filter import fit_standardized_filter


def fit_default_filter(modality="eeg", orientation="free", scale=1.0):
    mixing, problem = get_noise_mixing(modality), get_problem(modality, orientation=orientation)
    return fit_standardized_filter(problem, scale * mixing @ mixing.T)


def compute_weights(spatial_filter):
    return spatial_filter.kernel @ spatial_filter.whitener


@pytest.mark.parametrize("modality", ["eeg", "meg", "meg+eeg"])
@pytest.mark.parametrize("orientation", ["free", "loose", "fixed"])
def test_default_filter_peaks_at_every_source_with_a_gain_near_one(modality, orientation):
    weights = compute_weights(fit_default_filter(modality, orientation))
    amplitudes = np.linalg.norm(weights @ (1e-9 * get_normal_leadfield(modality)), axis=1)
    # The floor on weak orientations can move the peak of an almost radial MEG source, and the
    # radial part of a current is missing from MEG's gain.
    is_peak = amplitudes.diagonal() > 0.99 * amplitudes.max(axis=0)
    assert is_peak.mean() >= (0.97 if modality == "meg" and orientation != "fixed" else 1)
    assert np.median(amplitudes.diagonal()) == pytest.approx(
        1, rel=0.35 if modality == "meg" else 0.25
    )


@pytest.mark.parametrize("modality", ["eeg", "meg+eeg"])
def test_default_filter_is_invariant_to_the_scale_of_the_covariance(modality):
    leadfield = 1e-9 * get_normal_leadfield(modality)
    expected, actual = (
        compute_weights(fit_default_filter(modality, scale=scale)) @ leadfield for scale in (1, 1e4)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("method", "modality", "expected_power"),
    [("dSPM", "eeg", 1), ("dSPM", "meg", 1), ("LCMV", "eeg", 3), ("LCMV", "meg", 2)],
)
@pytest.mark.parametrize("trial_count", [30, 120])
def test_normalized_filters_have_the_noise_of_one_trial(
    method, modality, expected_power, trial_count
):
    """dSPM normalises the sum over the orientations, and LCMV each one that is not silent."""
    trials = simulate_noise(np.random.default_rng(0), trial_count, modality=modality)
    result = estimate_evoked_effect(get_problem(modality, method), [trials], 0)
    weights = compute_weights(result.spatial_filter)
    power = np.sum(weights @ compute_sample_covariance(trials) * weights, axis=(1, 2))
    np.testing.assert_allclose(power, expected_power, rtol=0.15)


@pytest.mark.parametrize("method", ["eLORETA", "dSPM", "LCMV"])
def test_mne_filters_have_the_rank_of_quantized_data(method):
    problem, trials = get_problem("eeg", method), simulate_noise(np.random.default_rng(0), 30)
    trials[:, 0] = trials[:, 1:4].mean(axis=1)  # an interpolated channel
    trials = trials.round(9)
    for result in (
        estimate_evoked_effect(problem, [trials], 0),
        estimate_power_effect(problem, [trials[:15], trials[15:]]),
    ):
        assert result.spatial_filter.kernel.shape[2] == 30
        assert np.isfinite(result.arrays.effect).all()


@pytest.mark.parametrize("method", ["eLORETA", "dSPM", "LCMV"])
def test_mne_filters_localize_when_sensor_types_have_a_common_subspace(method):
    """As after Maxwell filtering, the rank is not the sum of the ranks of the sensor types."""
    problem, leadfield = get_problem("meg", method), get_normal_leadfield("meg")
    scales = problem.sensors.compute_channel_type_scales(leadfield)[:, None]
    axes = np.linalg.svd(leadfield / scales)[0][:, :40]
    trials = simulate_responses(np.random.default_rng(0), 60, 5e-8, "meg")
    result = estimate_evoked_effect(problem, [scales * axes @ axes.T @ (trials / scales)], 0)
    assert result.spatial_filter.kernel.shape[2] == 40
    amplitudes = result.arrays.effect[:, 20]
    assert amplitudes[SOURCE_INDEX] > 0.7 * amplitudes.max()


@pytest.mark.parametrize("orientation", ["free", "fixed"])
def test_saved_filter_applies_to_evoked_epochs_and_covariance(tmp_path, orientation):
    fitted, info = fit_default_filter(orientation=orientation), get_problem().info
    fitted.save(tmp_path / "filter.npz")
    spatial_filter = cuvee.read_spatial_filter(str(tmp_path / "filter.npz"))
    trials = simulate_noise(np.random.default_rng(0), 3)
    currents = 1e-9 * np.einsum("voc,nct->nvot", compute_weights(fitted), trials)
    expected = currents[:, :, 0] if orientation == "fixed" else currents
    reversed_names = info.ch_names[::-1]
    epochs = mne.EpochsArray(trials, info, tmin=-0.1).reorder_channels(reversed_names)

    stc = spatial_filter.apply(epochs.average())
    assert isinstance(stc, mne.VectorSourceEstimate) == (orientation == "free")
    np.testing.assert_allclose(stc.times, epochs.times, atol=1e-9)
    np.testing.assert_allclose(stc.data, expected.mean(axis=0), atol=1e-13)
    trial_data = [trial_stc.data for trial_stc in spatial_filter.apply(epochs)]
    np.testing.assert_allclose(trial_data, expected, atol=1e-13)

    matrix = compute_sample_covariance(epochs.get_data())
    power = spatial_filter.apply(mne.Covariance(matrix, reversed_names, [], [], 1)).data[:, 0]
    np.testing.assert_allclose(power, np.sum(currents**2, axis=2).mean(axis=(0, 2)), rtol=1e-4)
    diagonal_power, full_power = (
        spatial_filter.apply(mne.Covariance(values, reversed_names, [], [], 1)).data
        for values in (matrix.diagonal(), np.diag(matrix.diagonal()))
    )
    np.testing.assert_allclose(diagonal_power, full_power)


def test_missing_channels_and_other_inputs_are_rejected(tmp_path):
    spatial_filter = fit_default_filter()
    epochs = mne.EpochsArray(simulate_noise(np.random.default_rng(0), 3), get_problem().info)
    epochs.drop_channels("Cz")
    for data in epochs, epochs.average(), mne.make_ad_hoc_cov(epochs.info):
        with pytest.raises(InputError, match="lacks the filter's channels Cz"):
            spatial_filter.apply(data)
    with pytest.raises(InputError, match="got ndarray"):
        spatial_filter.apply(epochs.get_data())
    with pytest.raises(InputError, match=r"absent\.npz"):
        cuvee.read_spatial_filter(tmp_path / "absent.npz")
