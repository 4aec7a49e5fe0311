"""Planning from file names and events tables."""

import json
import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuvee.bids import layout, trial_counts
from cuvee.bids.conditions import matches_condition
from cuvee.bids.recording_id import RecordingId
from cuvee.config import validate_config
from cuvee.derivatives.output_directory import write_description
from cuvee.errors import InputError
from cuvee.planning.analyses import make_default_labels
from cuvee.planning.study import StudyPlan
from cuvee.planning.validation import plan_study

TASK_A = RecordingId.from_stem("sub-01/eeg/sub-01_task-a")
TASK_B = RecordingId.from_stem("sub-02/ses-x/eeg/sub-02_ses-x_task-b")


def format_events(*labels):
    rows = [f"{k}.5\tn/a\t{label}" for k, label in enumerate(labels * 15)]
    return "\n".join(["onset\tduration\ttrial_type", *rows, ""])


@pytest.fixture
def dataset(tmp_path):
    runs = {
        "sub-01/eeg/sub-01_task-a_run-1": format_events("go", "stop/late"),
        "sub-01/eeg/sub-01_task-a_run-2": format_events("go", "boundary") + "99\t0\tend\n",
        "sub-02/ses-x/eeg/sub-02_ses-x_task-a": format_events("go"),
        "sub-02/ses-x/eeg/sub-02_ses-x_task-b": None,
    }
    for name, events in runs.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}_eeg.edf").touch()
        if events:
            (tmp_path / f"{name}_events.tsv").write_text(events)
    (tmp_path / "task-b_events.tsv").write_text(format_events("tone"))
    (tmp_path / "sub-01/eeg/._sub-01_task-a_run-1_eeg.edf").touch()
    return tmp_path


def plan_dataset(dataset, **settings):
    return plan_study(validate_config({"bids_root": str(dataset), **settings}))


def test_defaults_follow_the_files_that_exist(dataset):
    study = plan_dataset(dataset)
    assert {
        str(name): list(analyses)
        for s in study.selected_labels
        for name, analyses in study.get_subject(s).selection.analyses.items()
    } == {
        "sub-01/eeg/sub-01_task-a": ["go", "stopLate"],
        "sub-02/ses-x/eeg/sub-02_ses-x_task-a": ["go"],
        "sub-02/ses-x/eeg/sub-02_ses-x_task-b": ["tone"],
    }
    assert len(study.get_recording(TASK_A).runs) == 2
    assert study.get_subject("01").list_notes(TASK_A) == ["end has 1 of the 15 trials needed in a"]
    assert study.output_dir == dataset / "derivatives/cuvee"


def test_the_group_says_why_subjects_are_absent(dataset):
    for label, events in {
        "03": format_events("stop/late"),
        "04": format_events("stop/late", "stopLate"),
    }.items():
        (directory := dataset / f"sub-{label}/eeg").mkdir(parents=True)
        (directory / f"sub-{label}_task-a_eeg.edf").touch()
        (directory / f"sub-{label}_task-a_events.tsv").write_text(events)
    groups = plan_dataset(dataset, exclude=[3]).groups
    late = next(group for group in groups.values() if group.analysis.condition == ["stop/late"])
    assert [member.recording.participant_id for member in late.members] == ["sub-01", "sub-04"]
    assert groups["a", "go"].absence_reasons == {
        "sub-03": "listed under exclude",
        "sub-04": "no trials for go",
    }
    assert len(groups) == 2


def test_a_cluster_job_plans_only_one_subject(dataset, monkeypatch):
    listed = []
    monkeypatch.setattr(
        layout.os, "listdir", lambda p, real=os.listdir: listed.append(p) or real(p)
    )
    StudyPlan(validate_config({"bids_root": dataset})).get_analysis(TASK_A, "go")
    assert listed
    assert not any("sub-02" in str(path) for path in listed)


def test_rest_gets_the_default_bands(dataset):
    (dataset / "task-b_events.tsv").unlink()
    analyses = plan_dataset(dataset).get_subject("02").get_analyses(TASK_B)
    assert list(analyses) == ["delta", "theta", "alpha", "beta"]
    assert analyses["alpha"].band == (8, 13)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bids_rot": "x"}, r"unknown key 'bids_rot' \(did you mean 'bids_root'\?\)"),
        ({"inverse": {"methd": "x"}}, "under inverse: unknown key 'methd'"),
        ({"analyses": {"x": {"condition": "og"}}}, "conditions are end, go, stop/late, tone"),
        ({"analyses": {"x": {"task": "c"}}}, "the tasks are a, b"),
        ({"analyses": {"x": {"condition": "go", "against": {"condition": "z"}}}}, "condition 'z'"),
        ({"analyses": {"x": {"condition": "go", "against": {}}}}, "two different conditions"),
        (
            {"analyses": {"x": {"type": "powr"}}},
            "under analyses.x: type must be one of evoked, power",
        ),
        ({"analyses": {"x": {"type": "power"}}}, "under analyses.x.band: a value is required"),
        ({"analyses": {"x": {"type": "evoked", "band": [8, 13]}}}, "under analyses.x.band"),
        ({"analyses": {"a_b": {}}}, "only letters and digits"),
        ({"analyses": {"x": {"window": [150, 300]}}}, "in seconds"),
        ({"analyses": {"x": {"window": [0.3, 0.1]}}}, "start must come before"),
        ({"analyses": {"x": {"band": [30, 80]}}}, "is filtered out"),
        ({"analyses": {"x": {"condition": "go", "against": "stop"}}}, "write {condition: stop}"),
        (
            {"analyses": {"x": {"condition": "go", "band": [8, 13], "against": "baseline"}}},
            "two cycles",
        ),
        ({"subjects": [3]}, "no subject '3'; the dataset has 01, 02"),
        ({"subjects": 1, "exclude": "sub-01"}, "No subject is left"),
        ({"bids_root": "/no/such/directory"}, "is not a directory"),
        ({"output_dir": "/tmp/{x}"}, "braces"),
    ],
)
def test_mistakes_get_one_sentence(dataset, settings, message):
    with pytest.raises(InputError, match=message) as error:
        plan_dataset(dataset, **settings)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("inside", [".", "sub-01", "results"])
def test_results_never_go_among_the_raw_data(dataset, inside):
    with pytest.raises(InputError, match="among the raw data"):
        plan_dataset(dataset, output_dir=str(dataset / inside))


def test_results_of_another_dataset_are_not_overwritten(dataset, tmp_path_factory):
    output_dir, other_dataset = tmp_path_factory.mktemp("out"), tmp_path_factory.mktemp("other")
    write_description(output_dir, dataset)
    assert plan_dataset(dataset, output_dir=str(output_dir)).output_dir == output_dir
    with pytest.raises(InputError, match="holds the results of"):
        plan_study(validate_config({"output_dir": str(output_dir)}))
    write_description(output_dir, other_dataset)
    with pytest.raises(InputError, match="holds the results of"):
        plan_dataset(dataset, output_dir=str(output_dir))
    other_dataset.rmdir()  # so the dataset has moved
    assert plan_dataset(dataset, output_dir=str(output_dir)).output_dir == output_dir


@pytest.mark.parametrize("sources", [None, [], "raw", [{}], [{"DOI": "10.1/x"}], {"URL": 1}])
def test_an_edited_description_is_accepted(dataset, tmp_path_factory, sources):
    output_dir = tmp_path_factory.mktemp("out")
    description = {"GeneratedBy": [{"Name": "cuvee"}], "SourceDatasets": sources}
    (output_dir / "dataset_description.json").write_text(json.dumps(description))
    assert plan_dataset(dataset, output_dir=str(output_dir)).output_dir == output_dir


def test_a_window_in_milliseconds_is_refused_but_not_a_late_one_in_a_long_trial(dataset):
    analyses = {"n20": {"condition": "go", "window": [18, 22]}}
    with pytest.raises(InputError, match=r"for milliseconds write \[0.018, 0.022\]"):
        plan_dataset(dataset, analyses=analyses)
    events = "".join(f"{40 * k}\tblock\n" for k in range(12))
    (dataset / "task-b_events.tsv").write_text(f"onset\ttrial_type\n{events}")
    analyses["n20"]["condition"] = "block"
    assert plan_dataset(dataset, analyses=analyses).get_subject("02").analysis_keys


def test_planning_is_linear_in_the_number_of_trial_types(dataset, monkeypatch):
    labels = [f"image/{k}" for k in range(4000)] + ["go"] * 20
    events = "".join(f"{k}\t{label}\n" for k, label in enumerate(labels))
    (dataset / "task-b_events.tsv").write_text(f"onset\ttrial_type\n{events}")
    comparisons = []
    monkeypatch.setattr(
        trial_counts, "matches_condition", lambda *a: comparisons.append(a) or matches_condition(*a)
    )
    study = plan_dataset(dataset)
    assert len(comparisons) < 2 * len(labels)
    assert study.get_subject("02").list_notes(TASK_B)[10:] == ["3,990 more analyses are left out"]
    comparisons.clear()
    plan_dataset(dataset, analyses={f"i{k}": {"condition": f"image/{k}"} for k in range(4000)})
    assert len(comparisons) < 4 * len(labels)


@given(st.sets(st.text("aA1 _/é<-", min_size=1, max_size=4), max_size=12))
def test_default_labels_are_legal_and_distinct(conditions):
    labels = make_default_labels(conditions).values()
    assert all(re.fullmatch("[A-Za-z0-9]+", label) for label in labels)
    assert len({label.lower() for label in labels}) == len(conditions)
