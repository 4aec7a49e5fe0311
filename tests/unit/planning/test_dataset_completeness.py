"""No part of a dataset is left out silently: a missing run fails, and other files are listed."""

import re

import pytest
from support.bids_datasets import EEG_NOISE, GO_EVENTS, write_eeg, write_table

from cuvee.config import validate_config
from cuvee.execution.fingerprints import list_run_files
from cuvee.execution.preflight import run_preflight
from cuvee.io import markers
from cuvee.planning import marker_cache
from cuvee.planning.validation import plan_study

STEM = "sub-01/eeg/sub-01_task-a_run-2"


@pytest.fixture
def bids_root(tmp_path):
    for name in ("sub-01_task-a_run-1", "sub-01_task-a_run-2", "sub-02_task-a"):
        write_eeg(tmp_path / "raw", EEG_NOISE, GO_EVENTS, name)
    return tmp_path / "raw"


def plan_dataset(bids_root, **settings):
    return plan_study(validate_config({"bids_root": bids_root, **settings}))


def get_error_messages(bids_root, label="01", **settings):
    return list(plan_dataset(bids_root, **settings).get_subject(label).error_messages.values())


@pytest.mark.parametrize(
    ("name", "new_name", "expected"),
    [
        ("_events.tsv", None, r"run-2_events\.tsv is missing, misnamed or empty"),
        ("_events.tsv", "_event.tsv", r"run-2_events\.tsv is missing, misnamed or empty"),
        ("_eeg.vhdr", None, r"data file, sub-01_task-a_run-2_eeg\.vhdr, is missing"),
        ("_eeg.vhdr", "_EEG.vhdr", r"data file, sub-01_task-a_run-2_eeg\.vhdr, is missing"),
        ("_eeg.vhdr", "_eeg copy.vhdr", r"data file, sub-01_task-a_run-2_eeg\.vhdr, is missing"),
    ],
)
def test_a_run_without_its_events_or_data_fails_its_subject(bids_root, name, new_name, expected):
    path = bids_root / f"{STEM}{name}"
    path.rename(bids_root / f"{STEM}{new_name}") if new_name else path.unlink()
    (message,) = get_error_messages(bids_root)
    assert re.search(expected, message)
    assert not get_error_messages(bids_root, "02")
    assert plan_dataset(bids_root).get_subject("01").targets == ["sub-01/eeg/sub-01_task-a_raw.fif"]


def test_a_subject_without_events_is_not_mapped_as_rest_if_the_task_has_events(bids_root):
    (bids_root / "sub-02/eeg/sub-02_task-a_events.tsv").unlink()
    (message,) = get_error_messages(bids_root, "02")
    assert "shows that the task has events" in message
    assert not get_error_messages(bids_root, "02", analyses={"alpha": {"band": [8, 13]}})


def test_a_task_that_no_analysis_uses_cannot_fail(bids_root):
    write_eeg(bids_root, EEG_NOISE, [("1,5", "go")], "sub-01_task-b")
    assert get_error_messages(bids_root)
    assert not get_error_messages(bids_root, analyses={"go": {"task": "a"}})


def test_an_analysis_of_the_whole_recording_needs_no_conditions(bids_root):
    rows = [("onset", "type", "code"), *((k, "ab"[k % 2], k // 10) for k in range(20))]
    write_table(bids_root / "sub-02/eeg/sub-02_task-a_events.tsv", rows)
    assert "set events.column" in get_error_messages(bids_root, "02")[0]
    study = plan_dataset(bids_root, analyses={"alpha": {"band": [8, 13]}})
    assert run_preflight(study) == 0


def test_the_group_of_a_contrast_waits_for_the_subtracted_task(bids_root):
    for label in ("01", "02", "03"):
        write_eeg(
            bids_root,
            EEG_NOISE,
            [("1,5", "go")] if label == "03" else GO_EVENTS,
            f"sub-{label}_task-b",
        )
    write_eeg(bids_root, EEG_NOISE, GO_EVENTS, "sub-03_task-a")
    analyses = {"d": {"task": "a", "condition": "go", "against": {"task": "b"}}}
    (group,) = plan_dataset(bids_root, analyses=analyses).groups.values()
    assert [recording.name for recording in group.unreadable_recordings] == ["sub-03_task-b"]


def test_a_data_file_with_another_stem_than_its_header_is_a_source(bids_root):
    header = bids_root / f"{STEM}_eeg.vhdr"
    data_path = header.with_suffix(".eeg").rename(header.with_name("original.eeg"))
    assert data_path in list_run_files(bids_root, [header])
    assert not plan_dataset(bids_root).get_subject("01").inventory.ignored_paths


def test_the_preflight_lists_what_is_almost_bids(bids_root, capsys):
    ignored = [
        "sub-02/eeg/sub-02_task-a_run2_eeg.edf",
        "sub-02/eeg/sub-03_task-a_eeg.edf",
        "sub-02/eeg/sub-02_task-b_channels.tsv",
        "sub-02/eeg/sub-02_task-a_events.csv",
        "sub-02/sub-02_task-c_eeg.bdf",
    ]
    valid = [
        "sub-02/anat/sub-02_T1w.nii.gz",
        "sub-02/eeg/sub-02_task-a_events.json",
        "code/a.edf",
        "sub-02/eeg/sub-02_task-a_recording-eye1_physioevents.tsv.gz",
        "sub-02/ses-b/meg/sub-02_ses-b_task-noise_meg.fif",
    ]
    directories = ["sub-02/session2/eeg/a", "sub-04_old/eeg/a", "Sub-05/eeg/a", "subject06/a"]
    for path in (bids_root / name for name in (*ignored, *valid, *directories)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (bids_root / "sub-02/sub-02_scans.tsv").write_text("filename\neeg/sub-02_task-d_eeg.edf\n")
    study = plan_dataset(bids_root)
    expected = sorted([*ignored, "sub-02/session2", "sub-02/eeg/sub-02_task-d_eeg.edf"])
    assert study.get_subject("02").inventory.ignored_paths == expected
    assert not study.get_subject("01").inventory.ignored_paths
    assert study.ignored_directories == ["Sub-05", "sub-04_old", "subject06"]
    assert run_preflight(study) == 0
    output = capsys.readouterr().out
    assert all(name in output for name in expected + study.ignored_directories)


def test_markers_are_read_once_until_the_recording_changes(bids_root, monkeypatch):
    (bids_root / "derivatives/cuvee/.snakemake").mkdir(parents=True)
    for path in bids_root.glob("sub-*/eeg/*_events.tsv"):
        path.unlink()
    opened_paths = []
    read_names = markers.read_marker_names
    monkeypatch.setattr(
        markers, "read_marker_names", lambda *a: opened_paths.append(a[0]) or read_names(*a)
    )
    for expected_count in (3, 3, 4):
        if expected_count == 4:
            (bids_root / f"{STEM}_eeg.vmrk").touch()
        monkeypatch.setattr(marker_cache, "_markers_by_key", {})  # as in a new process
        plan_dataset(bids_root)
        assert len(opened_paths) == expected_count
