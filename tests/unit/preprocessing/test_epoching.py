"""Epochs across runs, boundaries and bad spans, and the limit on an imaged window."""

import json
from contextlib import nullcontext

import mne
import numpy as np
import pytest
from support.bids_datasets import (
    EEG_INFO,
    EEG_NOISE,
    GO_EVENTS,
    NO_PREPROCESSING,
    get_bids_path,
    ingest_first_recording,
    make_neuromag_info,
    write_eeg,
    write_meg,
)

from cuvee.config import PreprocessingConfig, validate_config
from cuvee.config.analysis import EvokedAnalysis
from cuvee.derivatives.enums import NoiseSource
from cuvee.derivatives.schemas.preprocessing_sidecars import CovarianceSidecar, EpochsSidecar
from cuvee.errors import InputError
from cuvee.planning.validation import plan_study
from cuvee.preprocessing import disk_cache
from cuvee.preprocessing.channel_projection import ChannelProjection
from cuvee.preprocessing.epoch_data import CONDITION, read_analysis_epochs
from cuvee.preprocessing.epoching import extract_epochs, find_onset_samples, select_usable_onsets
from cuvee.preprocessing.windows import check_window_length
from cuvee.steps import covariance as covariance_step
from cuvee.steps import epochs as epochs_step

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def write_impulse_run(bids_root, run_number, events, resolution=0.1, channel_order=slice(None)):
    """Write 60 s in which channel k holds k + 1 times 100 µV at each event, over weak noise."""
    data = 1e-6 * np.random.default_rng(run_number).standard_normal((32, 6000))
    for onset, _ in events:
        if 0 <= onset < 60:
            data[:, round(100 * onset)] = 1e-4 * np.arange(1, 33)
    write_eeg(
        bids_root,
        data[channel_order],
        events,
        f"sub-01_task-a_run-{run_number}",
        channel_names=EEG_INFO.ch_names[channel_order],
        resolution=resolution,
    )


def run_epochs_step(bids_root, settings=NO_PREPROCESSING, **analysis):
    """Ingest the first recording and epoch it without rejection; return epochs and sidecar."""
    raw_path, epochs_path = bids_root / "a_raw.fif", bids_root / "a_epo.fif"
    sidecar_path = bids_root / "a_epo.json"
    ingest_first_recording(bids_root, settings)[0].save(raw_path, overwrite=True)
    epochs_step.run([raw_path], epochs_path, sidecar_path, analysis, False)
    return mne.read_epochs(epochs_path), EpochsSidecar.load(sidecar_path)


@pytest.mark.parametrize("is_on_disk", [False, True])
def test_epochs_come_from_their_run_for_any_channel_order_and_resolution(
    tmp_path, monkeypatch, is_on_disk
):
    monkeypatch.setattr(disk_cache, "_MAX_IN_MEMORY_SIZE", 0 if is_on_disk else 1e9)
    write_impulse_run(tmp_path, 2, [(10, "badge"), (20, "BAD-move"), (21, "badge"), (62, "badge")])
    events = [(-3, "badge"), (5, "badge"), (9, "badge/b")]
    write_impulse_run(tmp_path, 10, events, 0.5, slice(None, None, -1))
    raw, _ = ingest_first_recording(tmp_path)
    assert raw.preload != is_on_disk
    analysis = EvokedAnalysis(condition=["badge"], exact=True, baseline=None)
    samples = select_usable_onsets(raw, find_onset_samples(raw, analysis, None)[CONDITION], (0, 50))
    assert samples.tolist() == [1000, 6500]
    data = extract_epochs(raw, {CONDITION: samples}, (0, 50), analysis).get_data()
    np.testing.assert_allclose(1e4 * data[:, :, 0], [np.arange(32) - 15.5] * 2, atol=0.1)


def test_nan_samples_give_a_bad_span_or_a_bad_channel(tmp_path):
    info = make_neuromag_info(100)
    data = 1e-8 * np.tile(EEG_NOISE, (10, 1))[:306]
    data[:, 1000:1090], data[5, 100:], data[9, 2010] = np.nan, np.nan, np.inf
    write_meg(tmp_path, mne.io.RawArray(data, info), GO_EVENTS)
    settings = PreprocessingConfig(clean=False)
    _, raw_sidecar = ingest_first_recording(tmp_path, settings)
    assert raw_sidecar.detected_bad_channels == {info.ch_names[5]: "missing"}
    assert raw_sidecar.bad_duration == pytest.approx(0.91)
    epochs, _ = run_epochs_step(tmp_path, settings)
    assert np.isfinite(epochs.get_data()).all()
    assert set(range(100, 2900, 100)) - set(epochs.events[:, 0]) == {1000, 1100, 2000}


@pytest.mark.parametrize("extension", ["vhdr", "set"])
def test_concatenated_epochs_without_a_baseline(tmp_path, extension):
    """Each epoch has a different offset, which a filter across the boundaries would spread."""
    offsets = 1e-3 * np.random.default_rng(0).standard_normal((32, 60, 1))
    data = EEG_NOISE.reshape(32, 60, 50) + offsets
    stem = write_eeg(tmp_path, data.reshape(32, -1), [(0.5 * index, "go") for index in range(60)])
    if extension == "set":
        get_bids_path(stem, "eeg.vhdr").unlink()
        mne.export.export_epochs(f"{stem}_eeg.set", mne.EpochsArray(data.swapaxes(0, 1), EEG_INFO))
    else:
        run_metadata = {"RecordingType": "epoched", "EpochLength": 0.5}
        get_bids_path(stem, "eeg.json").write_text(json.dumps(run_metadata))
    epochs, sidecar = run_epochs_step(tmp_path, PreprocessingConfig(highpass=1, clean=False))
    assert (len(epochs), sidecar.time_range, sidecar.baseline) == (60, [0, 0.49], None)
    assert epochs.get_data().std() < 5e-5
    output_paths = [tmp_path / name for name in ("a_cov.fif", "b_cov.fif", "cov.json")]
    covariance_step.run(tmp_path / "a_epo.fif", [], *output_paths, (0, 0.5), None)
    assert CovarianceSidecar.load(output_paths[2]).noise_source is NoiseSource.RESIDUALS
    with pytest.raises(InputError, match=r"hold only 0 to 0\.49 s"):
        run_epochs_step(tmp_path, baseline=(-0.1, 0))


def test_too_few_epochs_fail_with_their_count(tmp_path):
    write_eeg(tmp_path, EEG_NOISE, GO_EVENTS[:6])
    with pytest.raises(InputError, match="too few trials of go: 6 usable of 6") as error:
        run_epochs_step(tmp_path, condition="go")
    assert error.value.metrics["TrialsKept"] == 6


def test_cleaned_epochs_are_not_preprocessed_again(tmp_path):
    data = EEG_NOISE[:, :2840].reshape(32, 40, 71).swapaxes(0, 1)
    data = data - data.mean(axis=1, keepdims=True)
    events = np.column_stack([200 * np.arange(40), np.zeros(40, int), np.arange(40) % 2 + 1])
    cleaned = mne.EpochsArray(data, EEG_INFO, events, -0.2, {"a/x": 1, "b": 2}, baseline=(None, 0))
    for subject in ("01", "average"):
        directory = tmp_path / f"sub-{subject}/eeg"
        directory.mkdir(parents=True)
        for suffix in ("epo", "proc-clean_epo", "proc-ica_epo"):
            cleaned.save(directory / f"sub-{subject}_task-t_{suffix}.fif")
    study = plan_study(validate_config({"bids_root": tmp_path}))
    assert study.selected_labels == ["01"]
    assert [name for _, name in study.get_subject("01").analysis_keys] == ["aX", "b"]
    epochs, _ = run_epochs_step(tmp_path, PreprocessingConfig(), condition="b")
    np.testing.assert_allclose(epochs.get_data(), cleaned["b"].get_data(), atol=1e-11)


@pytest.mark.parametrize(
    ("window_in_samples", "baseline", "sample_count"),
    [
        ((0, 5999), (-0.2, 0), 6000),
        ((0, 6000), (-0.2, 0), 6001),
        ((0.4, 5999.6), None, 6001),
        ((1.5, 6001), None, 6000),  # rounding starts the epoch at sample 2
        ((1.5, 6001), (-0.2, 0), 6001),  # sample 1 exists, and is as near
    ],
)
def test_window_check_agrees_with_the_steps(tmp_path, window_in_samples, baseline, sample_count):
    sfreq = 1024
    window = tuple(sample / sfreq for sample in window_in_samples)
    events = [(1 + index / 4, "go") for index in range(10)]
    write_eeg(tmp_path, np.tile(EEG_NOISE, 4), events, sfreq=sfreq)
    run_epochs_step(tmp_path, window=window, baseline=baseline)
    epochs = read_analysis_epochs(tmp_path / "a_epo.fif", window)
    assert len(epochs.times) == sample_count
    message = rf"window \S+ to 5\.8\d+ s has {sample_count} samples at 1024 Hz, but at most 6000"
    outcome = pytest.raises(InputError, match=message) if sample_count > 6000 else nullcontext()
    with outcome:
        check_window_length(window, sfreq, baseline)
    with outcome:
        ChannelProjection(epochs.info, epochs.ch_names).get_data(epochs)
