"""Automatic cleaning removes simulated artifacts, and preserves similar brain activity."""

import json
from dataclasses import asdict

import mne
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuvee.denoise import Cleaning, clean, find_blinks, find_heartbeats, remove_line_noise
from cuvee.errors import InputError
from cuvee.preprocessing.channel_projection import ChannelProjection
from cuvee.simulation import artifacts, head_models, signals

SFREQ = 200
TIMES = np.arange(120 * SFREQ) / SFREQ
EMPTY_RESULT = Cleaning({}, ())
EEG_INFO = head_models.make_eeg_info(32, SFREQ)


def make_magnetometer_info():
    info = head_models.make_meg_info()
    with info._unlock():
        info["sfreq"], info["lowpass"], info["highpass"] = SFREQ, SFREQ / 2, 0.0
    return mne.pick_info(info, mne.pick_types(info, meg="mag")[::2])


def make_gaussian_pattern(info, center, width=0.05):
    positions = np.array([channel["loc"][:3] for channel in info["chs"]])
    center = positions[info.ch_names.index(center)] if isinstance(center, str) else center
    return np.exp(-0.5 * np.sum((positions - center) ** 2, axis=1) / width**2)


def simulate_background(info, rng, amplitude=1e-5):
    leadfield = np.array([make_gaussian_pattern(info, name) for name in info.ch_names])
    mixing = amplitude * signals.draw_background_mixing(leadfield, rng)
    return signals.simulate_ar1_noise(mixing, (len(leadfield), len(TIMES)), rng)


def make_raw(info, data, **references):
    raw = mne.io.RawArray(data.copy(), info, first_samp=1234)
    raw.info["line_freq"] = 50
    for channel_type, time_course in references.items():
        noise = 5e-6 * np.random.default_rng(9).standard_normal(len(time_course))
        reference_info = mne.create_info([channel_type], SFREQ, channel_type)
        reference_raw = mne.io.RawArray([time_course + noise], reference_info, first_samp=1234)
        raw.add_channels([reference_raw], force_update_info=True)
    return raw


def compute_attenuation_db(before, after):
    return 20 * np.log10(np.linalg.norm(before) / np.linalg.norm(after))


def compute_projector_attenuation(raw, info, artifact):
    before, after = (
        ChannelProjection(current_info, info.ch_names).projector @ artifact.data
        for current_info in (info, raw.info)
    )
    return compute_attenuation_db(before, after)


def make_pulse_train(onsets, width, frequency=0.0):
    return sum(signals.make_gabor_pulse(TIMES, onset, width, frequency) for onset in onsets)


@pytest.mark.parametrize("eog_state", ["good", "loose", "absent"])
def test_blinks_are_projected_out_once(eog_state, tmp_path):
    rng = np.random.default_rng(0)
    blinks = artifacts.simulate_blinks(EEG_INFO, len(TIMES), rng)
    data = simulate_background(EEG_INFO, rng) + blinks.data
    references = {"good": {"eog": -blinks.reference}, "loose": {"eog": 0 * TIMES}, "absent": {}}
    raw = make_raw(EEG_INFO, data, **references[eog_state])
    np.testing.assert_allclose(find_blinks(raw), blinks.times, atol=0.05)
    result = json.loads(json.dumps(asdict(clean(raw))))
    (component,) = result["components"]
    assert (component["kind"], component["n_events"]) == ("blink", len(blinks.times))
    assert max(component["pattern"], key=component["pattern"].get) in ("Fp1", "Fp2")
    assert not result["bad_channels"]
    np.testing.assert_array_equal(raw.get_data("eeg"), data)
    raw.save(tmp_path / "raw.fif")
    raw = mne.io.read_raw_fif(tmp_path / "raw.fif", preload=True)
    assert compute_projector_attenuation(raw, EEG_INFO, blinks) > 20
    assert clean(raw) == EMPTY_RESULT


@pytest.mark.parametrize("has_ecg", [True, False])
def test_heartbeats_are_projected_out_of_meg(has_ecg):
    info, rng = make_magnetometer_info(), np.random.default_rng(1)
    heartbeats = artifacts.simulate_heartbeats(info, len(TIMES), rng)
    references = {"ecg": heartbeats.reference} if has_ecg else {}
    raw = make_raw(info, simulate_background(info, rng, 1.5e-13) + heartbeats.data, **references)
    np.testing.assert_allclose(find_heartbeats(raw), heartbeats.times, atol=0.03)
    assert {(component.kind, component.channel_type) for component in clean(raw).components} == {
        ("heartbeat", "mag")
    }
    assert compute_projector_attenuation(raw, info, heartbeats) > 20


def test_heartbeats_only_in_the_ecg_add_no_projector():
    rng = np.random.default_rng(2)
    heartbeats = artifacts.simulate_heartbeats(EEG_INFO, len(TIMES), rng)
    raw = make_raw(EEG_INFO, simulate_background(EEG_INFO, rng), ecg=heartbeats.reference)
    assert len(find_heartbeats(raw)) == len(heartbeats.times)
    assert clean(raw) == EMPTY_RESULT


def test_no_projector_mixes_channel_types():
    info, rng = make_magnetometer_info(), np.random.default_rng(3)
    raw = make_raw(info, simulate_background(info, rng, 1.5e-13))
    raw.add_channels(
        [make_raw(EEG_INFO, simulate_background(EEG_INFO, rng))], force_update_info=True
    )
    raw = make_raw(
        raw.info, raw.get_data() + artifacts.simulate_blinks(raw.info, len(TIMES), rng).data
    )
    assert [component.channel_type for component in clean(raw).components] == ["eeg", "mag"]
    assert [projector["data"]["col_names"] for projector in raw.info["projs"]] == [
        EEG_INFO.ch_names,
        info.ch_names,
    ]


@pytest.mark.parametrize(
    ("center", "amplitude", "width", "frequency"),
    [("Fz", 150e-6, 0.1, 0), ("Oz", 150e-6, 0.5, 10), ("Fp1", 100e-6, 0.06, 0)],
    ids=["slow waves", "alpha", "one-sided"],
)
def test_large_brain_activity_is_preserved_even_if_it_reaches_the_eog(
    center, amplitude, width, frequency
):
    rng = np.random.default_rng(4)
    time_course = amplitude * make_pulse_train(rng.uniform(1, 119, 40), width, frequency)
    data = simulate_background(EEG_INFO, rng) + np.outer(
        make_gaussian_pattern(EEG_INFO, center, 0.04), time_course
    )
    assert clean(make_raw(EEG_INFO, data, eog=time_course)) == EMPTY_RESULT


def test_stimulus_locked_frontal_response_is_not_classified_as_blinks():
    rng = np.random.default_rng(5)
    onsets = np.cumsum(rng.uniform(2, 3, 38))
    field = 1e-4 * (
        make_gaussian_pattern(EEG_INFO, "Fp1", 0.03) + make_gaussian_pattern(EEG_INFO, "Fp2", 0.03)
    )
    raw = make_raw(
        EEG_INFO,
        simulate_background(EEG_INFO, rng) + np.outer(field, make_pulse_train(onsets + 0.3, 0.05)),
    )
    assert len(find_blinks(raw)) > 30
    assert clean(raw.set_annotations(mne.Annotations(onsets, 0, "tone"))) == EMPTY_RESULT


@pytest.mark.parametrize("is_annotated", [True, False])
def test_responses_at_the_heart_rate_are_preserved(is_annotated):
    info, rng = make_magnetometer_info(), np.random.default_rng(6)
    heartbeats = artifacts.simulate_heartbeats(info, len(TIMES), rng)
    onsets = heartbeats.times if is_annotated else np.arange(1, 119, 0.9)
    field = heartbeats.data[:, round(heartbeats.times[0] * SFREQ)]
    raw = make_raw(
        info,
        simulate_background(info, rng, 1.5e-13) + np.outer(field, make_pulse_train(onsets, 0.01)),
    )
    if is_annotated:
        raw.set_annotations(mne.Annotations(onsets - 0.02, 0, "shock"))
    assert clean(raw) == EMPTY_RESULT


@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_nothing_is_removed_from_background(seed):
    data = simulate_background(EEG_INFO, np.random.default_rng(seed))
    raw = make_raw(EEG_INFO, data, eog=data[0], ecg=data[5])
    assert remove_line_noise(raw) == [] and clean(raw) == EMPTY_RESULT
    np.testing.assert_array_equal(raw.get_data("eeg"), data)


@pytest.mark.parametrize("average_reference", [False, True])
def test_flat_noisy_and_intermittent_channels_are_marked(average_reference):
    rng = np.random.default_rng(7)
    data = (
        simulate_background(EEG_INFO, rng)
        + artifacts.simulate_blinks(EEG_INFO, len(TIMES), rng).data
    )
    data[7] += 6e-5 * rng.standard_normal(len(TIMES))
    data[20] += 3e-4 * rng.standard_normal(len(TIMES)) * (TIMES > 95)
    data -= average_reference * data.mean(axis=0)
    data[12], data[15] = 1e-3, 0.08 * data[15]
    raw = make_raw(EEG_INFO, data)
    raw.info["bads"] = ["Cz"]
    result, channel_names = clean(raw), EEG_INFO.ch_names
    assert result.bad_channels == {
        channel_names[index]: "flat" if index in (12, 15) else "noisy" for index in (7, 12, 15, 20)
    }
    assert set(raw.info["bads"]) == {"Cz", *result.bad_channels}
    assert set(result.components[0].pattern) == set(channel_names) - set(raw.info["bads"])


def test_blinks_in_bad_annotations_are_ignored():
    rng = np.random.default_rng(8)
    blinks = artifacts.simulate_blinks(EEG_INFO, len(TIMES), rng)
    raw = make_raw(EEG_INFO, simulate_background(EEG_INFO, rng) + blinks.data * (TIMES < 60))
    assert clean(raw.set_annotations(mne.Annotations(0, 61, "BAD_talking"))) == EMPTY_RESULT


def test_line_noise_removal_handles_a_boundary_and_preserves_rank():
    rng = np.random.default_rng(9)
    brain = simulate_background(EEG_INFO, rng) + rng.normal(0, 1e-2, (32, 1))
    line_noise = artifacts.simulate_line_noise(
        make_raw(EEG_INFO, brain).info, np.full(32, 2e-5), len(TIMES), rng
    )
    line_noise[:, TIMES >= 50] *= -1
    raw = make_raw(EEG_INFO, brain + line_noise).set_annotations(
        mne.Annotations(50, 0, "EDGE boundary")
    )
    assert remove_line_noise(raw, 40) == []
    np.testing.assert_array_equal(raw.get_data(), brain + line_noise)
    assert [component["frequencies"] for component in remove_line_noise(raw, 45)] == [[50], [50]]
    assert compute_attenuation_db(line_noise, raw.get_data() - brain) > 35
    assert np.linalg.matrix_rank(np.cov(raw.get_data())) == 32
    raw = make_raw(EEG_INFO, brain + line_noise)
    raw.info["line_freq"] = None
    assert remove_line_noise(raw) == []


@pytest.mark.parametrize(
    "edge_case", ["short", "all bad", "few channels", "tiny segments", "no positions"]
)
def test_degenerate_recordings_are_unchanged(edge_case):
    raw = make_raw(
        EEG_INFO,
        simulate_background(EEG_INFO, np.random.default_rng(0)),
        eog=0 * TIMES,
        ecg=0 * TIMES,
    )
    raw = {
        "short": lambda: raw.crop(0, 0.4),
        "all bad": lambda: raw.set_annotations(mne.Annotations(0, 120, "BAD")),
        "few channels": lambda: raw.pick(["Fp1", "Cz", "eog"]),
        "tiny segments": lambda: raw.set_annotations(mne.Annotations([0, 3, 3.005], 0, "EDGE")),
        "no positions": lambda: raw.set_montage(None),
    }[edge_case]()
    assert remove_line_noise(raw) == [] and clean(raw) == EMPTY_RESULT


def test_nonfinite_samples_raise_input_error():
    data = simulate_background(EEG_INFO, np.random.default_rng(0))
    data[0, 5] = np.nan
    with pytest.raises(InputError, match="Fp1"):
        clean(make_raw(EEG_INFO, data))
