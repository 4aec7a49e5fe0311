"""Localisation and detection of simulated patches."""

import mne
import numpy as np
import pytest
from support.simulated_eeg import (
    LEFT_CENTRAL_MNI,
    MOMENT,
    RIGHT_OCCIPITAL_MNI,
    compute_localization_errors,
    compute_noise_cov,
    get_head_model,
    simulate_experiment,
)

import cuvee
from cuvee.errors import InputError


@pytest.mark.parametrize("orientation", ["fixed", "loose", "free"])
@pytest.mark.parametrize("is_averaged", [False, True])
def test_two_patches_are_found_with_their_latency_and_moment(orientation, is_averaged):
    epochs, noise_cov, centres = simulate_experiment(3, (LEFT_CENTRAL_MNI, RIGHT_OCCIPITAL_MNI))
    data = epochs.average() if is_averaged else epochs
    table = cuvee.find_sources(
        data, get_head_model().free_forward, noise_cov, orientation=orientation
    ).clusters
    assert len(table) == 2
    assert compute_localization_errors(table, centres).max() < (
        10 if orientation == "fixed" else 20
    )
    table = table.sort_values("hemi")
    np.testing.assert_allclose(table.latency_s, [0.15, 0.25], atol=0.016)
    np.testing.assert_allclose(table.amplitude_nAm, 1e9 * MOMENT, rtol=0.6)
    assert table.region.iloc[0] in ("precentral", "postcentral")
    assert table.region.iloc[1] == "lateraloccipital"


def test_fixed_estimate_is_signed_and_reproduces_the_average():
    epochs, noise_cov, _ = simulate_experiment(2, moment=-10 * MOMENT)
    average, forward = epochs.average(), get_head_model().fixed_forward
    stc = cuvee.localize(average, forward, noise_cov)
    assert stc.data.sum(axis=0).min() == pytest.approx(-10 * MOMENT, rel=0.35)
    residual = forward["sol"]["data"] @ stc.data - average.data
    assert np.linalg.norm(residual - residual.mean(axis=0)) < 0.3 * np.linalg.norm(average.data)


def test_reference_units_and_channel_order_do_not_affect_the_estimate():
    epochs, noise_cov, _ = simulate_experiment(3)
    expected = cuvee.localize(epochs.average(), get_head_model().fixed_forward, noise_cov).data
    transformed = epochs.copy().set_eeg_reference(["Cz"]).apply_function(lambda x: 1e-13 * x)
    transformed.reorder_channels(transformed.ch_names[::-1])
    actual = (
        1e13
        * cuvee.localize(
            transformed.average(), get_head_model().fixed_forward, compute_noise_cov(transformed)
        ).data
    )
    assert np.linalg.norm(actual - expected) < 0.1 * np.linalg.norm(expected)


@pytest.mark.parametrize("is_averaged", [False, True])
def test_noise_is_rarely_detected(is_averaged):
    false_positive_count = 0
    for seed in range(40):
        epochs, noise_cov, _ = simulate_experiment(seed, positions=(), trial_count=20)
        estimate = cuvee.find_sources(
            epochs.average() if is_averaged else epochs, get_head_model().fixed_forward, noise_cov
        )
        false_positive_count += bool(estimate.detected)
        assert estimate.stc.data.any() == bool(estimate.detected) == bool(len(estimate.clusters))
        assert estimate.unthresholded.data.any()
    assert false_positive_count <= 5  # a rate of 5 % exceeds this in one run of 70


@pytest.mark.parametrize("orientation", ["fixed", "free"])
@pytest.mark.parametrize("moment_factor", [30, 1e5])
def test_strong_source_with_calibration_errors_is_one_patch(orientation, moment_factor):
    epochs, noise_cov, centres = simulate_experiment(4, moment=moment_factor * MOMENT)
    calibration = 1 + 0.03 * np.random.default_rng(0).standard_normal((64, 1))
    epochs.apply_function(lambda x: calibration * x, channel_wise=False)
    for data in (epochs, epochs.average()):
        table = cuvee.find_sources(
            data, get_head_model().free_forward, noise_cov, orientation=orientation
        ).clusters
        assert len(table) == 1
        assert compute_localization_errors(table, centres)[0] < 12


def test_sensor_with_inverted_polarity_is_excluded():
    epochs, noise_cov, centres = simulate_experiment(5, moment=5 * MOMENT)
    average = epochs.average()
    peak_channel = np.abs(average.data).max(axis=1).argmax()
    average.data[peak_channel] *= -1
    estimate = cuvee.find_sources(average, get_head_model().fixed_forward, noise_cov)
    assert estimate.faulty_channels == [average.ch_names[peak_channel]]
    assert compute_localization_errors(estimate.clusters[:1], centres)[0] < 12


def test_correct_prior_attracts_weak_source_and_incorrect_prior_does_not_move_strong_source():
    forward = get_head_model().fixed_forward
    space = forward["src"][0]
    positions_mm = 1e3 * mne.transforms.apply_trans(
        np.linalg.inv(forward["mri_head_t"]["trans"]), space["rr"][space["vertno"]]
    )

    def make_label(centre):
        is_inside = np.linalg.norm(positions_mm - centre, axis=1) < 15
        return is_inside, mne.Label(space["vertno"][is_inside], hemi="lh")

    epochs, noise_cov, centres = simulate_experiment(6, moment=0.3 * MOMENT)
    is_inside, label = make_label(centres[0])
    fractions_inside = []
    for priors in ([], [label]):
        stc = cuvee.find_sources(epochs, forward, noise_cov, priors=priors).unthresholded
        fractions_inside.append(np.abs(stc.lh_data[is_inside]).sum() / np.abs(stc.data).sum())
    assert fractions_inside[1] > 1.1 * fractions_inside[0]
    epochs, noise_cov, centres = simulate_experiment(6)
    table = cuvee.find_sources(
        epochs, forward, noise_cov, priors=[make_label((-30, 50, 10))[1]]
    ).clusters
    assert len(table) == 1
    assert compute_localization_errors(table, centres)[0] < 12


@pytest.mark.parametrize("window", [(0.15, 0.15), (0.14, 0.16), (0.1, 0.2)])
def test_short_windows_are_localized(window):
    epochs, noise_cov, centres = simulate_experiment(7, moment=3 * MOMENT)
    epochs_inputs = [epochs.copy().crop(*window)] if window[1] > window[0] else []
    for data in (*epochs_inputs, epochs.average().crop(*window)):
        assert (
            compute_localization_errors(
                cuvee.find_sources(data, get_head_model().free_forward, noise_cov).clusters[:1],
                centres,
            )[0]
            < 15
        )


def test_invalid_inputs_are_rejected():
    epochs, noise_cov, _ = simulate_experiment(0)
    average, forward = epochs.average(), get_head_model().fixed_forward
    with pytest.raises(InputError, match="covariance lacks the channels Fp1"):
        cuvee.localize(average, forward, noise_cov.copy().pick_channels(noise_cov.ch_names[1:]))
    with pytest.raises(InputError, match="cannot be free"):
        cuvee.localize(average, forward, noise_cov, orientation="free")
    with pytest.raises(InputError, match="at least 8"):
        cuvee.localize(average.copy().pick(range(6)), forward, noise_cov)
    with pytest.raises(InputError, match="at least 10"):
        cuvee.localize(epochs[:4], forward, noise_cov)
    with pytest.raises(InputError, match="too few for 63"):
        cuvee.localize(epochs.copy().crop(0.1, 0.1), forward, noise_cov)
    average.data[3, 3] = np.nan
    with pytest.raises(InputError, match="finite"):
        cuvee.localize(average, forward, noise_cov)
