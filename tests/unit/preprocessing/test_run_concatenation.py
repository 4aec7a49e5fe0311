"""Resampling runs, and concatenating them into one recording."""

import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.bids_datasets import (
    EEG_INFO,
    EEG_NOISE,
    get_bids_path,
    ingest_first_recording,
    write_eeg,
    write_table,
)

from cuvee.config import PreprocessingConfig
from cuvee.io.annotations import find_event_samples
from cuvee.preprocessing import resampling

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def test_runs_of_different_sampling_rates_keep_their_timing(tmp_path):
    for run_index, sfreq in enumerate((1000, 512, 600)):
        times = np.arange(20 * sfreq) / sfreq
        data = 0.02 + 1e-5 * np.outer(np.arange(1, 33), np.cos(2 * np.pi * 7 * (times - 10)))
        write_eeg(tmp_path, data, [(10, "go")], f"sub-01_task-a_run-{run_index}", sfreq)
    raw, _ = ingest_first_recording(tmp_path, PreprocessingConfig(clean=False))
    assert raw.info["sfreq"] == 256
    expected = 1e-5 * np.cos(2 * np.pi * 7 * np.arange(100) / 256)
    for sample in find_event_samples(raw, ["go"]):
        np.testing.assert_allclose(raw.get_data([0], sample, sample + 100)[0], expected, atol=1e-7)


@given(st.integers(2, 9), st.integers(400, 1600), st.integers(300, 4000))
def test_decimation_is_independent_of_block_size_and_crosses_no_boundary(
    factor, boundary_sample, block_size
):
    data = np.where(np.arange(2000) < boundary_sample, 1.0, -3.0) + np.zeros((2, 1))
    data[1] += np.sin(np.arange(2000) / 40)
    raw = mne.io.RawArray(data, mne.create_info(2, 100.0 * factor, "eeg"))
    raw.set_annotations(mne.Annotations(boundary_sample / raw.info["sfreq"], 0, "EDGE"))
    decimated = resampling.load_resampled(raw, 100).get_data()
    is_before_boundary = np.arange(decimated.shape[1]) < round(boundary_sample / factor)
    np.testing.assert_allclose(decimated[0], np.where(is_before_boundary, 1, -3))
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(resampling, "_BLOCK_SIZE", block_size)
        blockwise = resampling.load_resampled(raw, 100).get_data()
    np.testing.assert_allclose(blockwise, decimated, atol=1e-9)


def test_bad_channels_of_any_run_are_bad_in_all(tmp_path):
    names = EEG_INFO.ch_names
    clean_data = np.random.default_rng(1).standard_normal((32, 4)) @ EEG_NOISE[:4] + 0.2 * EEG_NOISE
    for run_number in (1, 2):
        data = clean_data.copy()
        data[run_number] = 0 if run_number == 1 else 50 * EEG_NOISE[-1]
        stem = write_eeg(tmp_path, data, name=f"sub-01_task-a_run-{run_number}")
        rows = [
            (name, "EEG", "bad" if name == names[10 + run_number] else "good") for name in names
        ]
        write_table(get_bids_path(stem, "channels.tsv"), [("name", "type", "status"), *rows])
    raw, sidecar = ingest_first_recording(tmp_path, PreprocessingConfig())
    assert sidecar.marked_bad_channels == sorted(names[11:13])
    assert sidecar.detected_bad_channels == {names[1]: "flat", names[2]: "noisy"}
    assert len(raw.info["bads"]) == 4
