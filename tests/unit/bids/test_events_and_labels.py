"""Events tables, conditions and subject labels."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from cuvee.bids import trial_counts
from cuvee.bids.conditions import matches_condition
from cuvee.bids.events import label_events, read_events_table
from cuvee.bids.layout import match_subjects
from cuvee.errors import InputError


def read_events(path):
    events = read_events_table(path)
    label_events({path: events}, None)
    return [(event.onset, event.duration, event.label) for event in events]


def test_subjects_as_yaml_reads_them():
    assert match_subjects(yaml.safe_load("[01, 2, sub-10]"), ["01", "02", "10"]) == [
        "01",
        "02",
        "10",
    ]
    assert match_subjects(yaml.safe_load("[010]"), ["010", "011"]) == ["010"]
    with pytest.raises(InputError, match="in quotes"):
        match_subjects(yaml.safe_load("[010]"), ["008", "010"])


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\n\n").replace("\t", " \t"),
        lambda text: text.replace("trial_type", "value"),
        lambda text: text.replace("trial_type", "Trial Type").replace("n/a", "NaN"),
        lambda text: text.replace("go", '"go"'),
    ],
)
def test_events_as_editors_save_them(tmp_path, save):
    path = tmp_path / "sub-01_task-a_events.tsv"
    path.write_text("onset\tduration\ttrial_type\n0.5\tn/a\tgo\n1.5\tn/a\tstop/late\n")
    clean = read_events(path)
    assert len(clean) == 2
    path.write_text(save(path.read_text()), encoding="utf-8")
    assert read_events(path) == clean


def test_conditions_match_by_tags():
    assert matches_condition(["late"], "stop/late")
    assert not matches_condition(["stop/early"], "stop/late")
    assert matches_condition(None, "badge")
    assert not matches_condition(["face/house"], "house/face", exact=True)


LABELS = st.text("ab/", min_size=1, max_size=4)


@given(
    st.lists(LABELS | st.tuples(LABELS, LABELS).map("\t".join), max_size=20),
    st.lists(LABELS, min_size=1, max_size=3),
    st.booleans(),
)
def test_indexed_counts_equal_a_scan_of_all_events(labels, condition, exact):
    expected = sum(matches_condition(condition, label, exact) for label in labels)
    assert trial_counts.TrialCounts(labels).count_trials(condition, exact) == expected
