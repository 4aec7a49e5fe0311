"""Events from tables and markers: their timing, and their columns up to `Epochs.metadata`."""

import json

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
    write_eeg,
    write_table,
)

from cuvee.bids.layout import find_recordings
from cuvee.config import EventsConfig, validate_config
from cuvee.errors import InputError
from cuvee.io.annotations import find_event_samples
from cuvee.planning.validation import plan_study
from cuvee.preprocessing.recording import preprocess_recording
from cuvee.steps import epochs as epochs_step

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SAMPLES = 100 + 63 * np.arange(40)


def write_fif(bids_root, raw):
    (directory := bids_root / "sub-01/eeg").mkdir(parents=True, exist_ok=True)
    raw.save(directory / "sub-01_task-a_eeg.fif")
    return directory / "sub-01_task-a"


def list_planned_analyses(bids_root):
    subject = plan_study(validate_config({"bids_root": bids_root})).get_subject("01")
    return [name for _, name in subject.analysis_keys]


def test_each_epoch_keeps_its_row_across_runs_rejection_and_a_delay(tmp_path):
    """Each trial's amplitude is its cell of the column Level, so a shifted row would show."""
    for run in (1, 2):
        data, rows = 0.1 * EEG_NOISE, [("onset", "duration", "trial_type", "Level", "word", "rt")]
        for index, sample in enumerate(SAMPLES):
            level = 100 + index + 40 * run
            data[0, sample + 3] = 1e-6 * level * (100 if index == 7 else 1)
            rt = "n/a" if index % 5 else index / 8
            rows.append((sample / 100, 0, "ab"[index % 2], level, f"=é{index}", rt))
        rows.append((10, 1, "BAD_move", "n/a", "n/a", "n/a"))
        stem = write_eeg(tmp_path, data, name=f"sub-01_task-a_run-{run}")
        write_table(get_bids_path(stem, "events.tsv"), rows)
    runs = list(find_recordings(tmp_path, "01")[0].runs)
    raw, _ = preprocess_recording(
        tmp_path, runs, NO_PREPROCESSING, tmp_path, EventsConfig(delay=0.03)
    )
    raw.save(raw_path := tmp_path / "a_raw.fif")
    analysis = {
        "condition": "a",
        "against": {"condition": "b"},
        "baseline": None,
        "window": [0, 0.2],
    }
    epochs_step.run([raw_path], tmp_path / "a_epo.fif", tmp_path / "a.json", analysis, True)

    epochs = mne.read_epochs(tmp_path / "a_epo.fif")
    table = epochs.metadata
    assert list(table) == ["onset", "duration", "trial_type", "Level", "word", "rt", "run"]
    assert 70 <= len(table) <= 76
    assert "=é7" not in set(table.word)
    np.testing.assert_allclose(
        epochs.get_data()[:, 0, 0], 1e-6 * table.Level * 31 / 32, atol=0.7e-6
    )
    assert set(epochs["against"].metadata.trial_type) == {"b"}
    assert list(epochs["rt > 4 and run == 2"].metadata.word) == ["=é35"]


@pytest.mark.parametrize(
    ("onsets", "samples", "expected"),
    [
        (SAMPLES / 100, SAMPLES + 1, None),
        (SAMPLES / 100, ["n/a"] * 40, None),
        (SAMPLES / 100, SAMPLES + 5000, None),  # counted from the start of the acquisition
        (SAMPLES / 100 + 0.04, SAMPLES, "+40 ms from the column sample"),
        (np.round(SAMPLES / 100), SAMPLES, InputError),
        (np.round(SAMPLES / 100, 1), SAMPLES, InputError),
        (SAMPLES / 1000, SAMPLES, InputError),
        (SAMPLES / 100 + 1, SAMPLES, InputError),
    ],
)
def test_onset_must_agree_with_sample(tmp_path, onsets, samples, expected):
    stem = write_fif(tmp_path, mne.io.RawArray(EEG_NOISE, EEG_INFO, first_samp=5000))
    rows = [(onset, "go", sample) for onset, sample in zip(onsets, samples, strict=True)]
    write_table(get_bids_path(stem, "events.tsv"), [("onset", "trial_type", "sample"), *rows])
    if expected is InputError:
        with pytest.raises(InputError, match=r"columns onset and sample of .*events\.tsv disagree"):
            ingest_first_recording(tmp_path)
    else:
        notes = [note for note in ingest_first_recording(tmp_path)[1].notes if "sample" in note]
        assert expected in notes[0] if expected else not notes


def test_late_events_are_dropped_only_if_the_recording_is_complete(tmp_path):
    stem = write_eeg(tmp_path, EEG_NOISE, [*GO_EVENTS, (50, "go"), (60, "go")])
    with pytest.raises(InputError, match="the file is truncated"):
        ingest_first_recording(tmp_path)
    get_bids_path(stem, "eeg.json").write_text(json.dumps({"RecordingDuration": 30}))
    raw, sidecar = ingest_first_recording(tmp_path)
    assert len(find_event_samples(raw, ["go"])) == len(GO_EVENTS)
    assert "2 events outside sub-01_task-a_eeg.vhdr are dropped" in sidecar.notes


def test_bad_spans_in_the_data_file_are_kept_but_not_its_copy_of_a_condition(tmp_path):
    raw = mne.io.RawArray(EEG_NOISE, EEG_INFO, first_samp=1000)
    raw.set_annotations(
        mne.Annotations([20, 5, 8], [3, 0, 1], ["BAD_move", "Stimulus", "bad_news"])
    )
    stem = write_fif(tmp_path, raw)
    rows = [("onset", "duration", "trial_type"), (8, 1, "bad_news"), (10, 1, "good_news")]
    write_table(get_bids_path(stem, "events.tsv"), rows)
    raw, sidecar = ingest_first_recording(tmp_path)
    is_rejected = np.isnan(raw.get_data([0], reject_by_annotation="NaN"))
    assert np.array_equal(np.flatnonzero(is_rejected), np.arange(2000, 2300))
    assert find_event_samples(raw, None).tolist() == [800, 1000]
    assert {"taken as conditions: bad_news", "taken as bad spans: BAD_move"} <= set(sidecar.notes)


@pytest.mark.parametrize("extension", ["fif", "edf", "set", "vhdr"])
def test_annotations_are_the_events_without_a_table(tmp_path, extension):
    raw = mne.io.RawArray(EEG_NOISE, EEG_INFO)
    raw.set_annotations(mne.Annotations(SAMPLES / 100, 0, ["go", "stop"] * 20))
    (directory := tmp_path / "sub-01/eeg").mkdir(parents=True)
    (raw.save if extension == "fif" else raw.export)(directory / f"sub-01_task-a_eeg.{extension}")
    assert list_planned_analyses(tmp_path) == ["go", "stop"]
    raw, sidecar = ingest_first_recording(tmp_path)
    assert find_event_samples(raw, ["stop"]).tolist() == SAMPLES[1::2].tolist()
    assert any("own markers" in note for note in sidecar.notes)


def test_a_trigger_channel_gives_the_events_without_a_table(tmp_path):
    triggers = np.zeros((1, EEG_NOISE.shape[1]))
    for sample, code in zip(SAMPLES, [2, 7] * 20, strict=True):
        triggers[0, sample : sample + 4] = code
    triggers[0, SAMPLES[1::2] - 1] = 1  # one line rises a sample early
    raw = mne.io.RawArray(EEG_NOISE, EEG_INFO, first_samp=300)
    stim = mne.io.RawArray(triggers, mne.create_info(["STI 014"], 100, "stim"), first_samp=300)
    write_fif(tmp_path, raw.add_channels([stim], force_update_info=True))
    assert list_planned_analyses(tmp_path) == ["2", "7"]
    raw, _ = ingest_first_recording(tmp_path)
    assert find_event_samples(raw, ["7"]).tolist() == SAMPLES[1::2].tolist()


def test_an_operators_comments_leave_a_recording_at_rest(tmp_path):
    comments = mne.Annotations([1, 9, 25], 0, ["start", "subject coughs", "end"])
    comments.append(np.arange(15), 0, ["SyncStatus/Sync On"] * 15)
    write_fif(tmp_path, mne.io.RawArray(EEG_NOISE, EEG_INFO).set_annotations(comments))
    assert list_planned_analyses(tmp_path) == ["delta", "theta", "alpha", "beta"]


def test_noise_on_a_trigger_channel_is_no_event(tmp_path):
    noise = np.random.default_rng(0).integers(0, 4, (1, EEG_NOISE.shape[1]))
    stim = mne.io.RawArray(noise, mne.create_info(["STI 014"], 100, "stim"))
    raw = mne.io.RawArray(EEG_NOISE, EEG_INFO).add_channels([stim], force_update_info=True)
    write_fif(tmp_path, raw)
    assert list_planned_analyses(tmp_path) == ["delta", "theta", "alpha", "beta"]
