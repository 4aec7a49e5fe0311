"""The column that names the conditions, and the events that are no conditions."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.bids_datasets import write_table

from cuvee.bids.conditions import get_trial_type, matches_condition
from cuvee.bids.event_kinds import EventKind, classify_names
from cuvee.bids.events import label_events, read_events_table
from cuvee.errors import InputError

STIMULI = ["face", "house"] * 6
CODES = [1, 2, 3, 4] * 3  # 1 and 3 are faces
HANDS = ["left"] * 6 + ["right"] * 6
STATUS = ["STATUS"] * 12


def read_labelled_events(directory, columns, requested_column=None):
    rows = zip(range(12), *columns.values(), strict=True)
    write_table(path := directory / "events.tsv", [("onset", *columns), *rows])
    events = read_events_table(path)
    return events, " ".join(label_events({path: events}, requested_column))


@pytest.mark.parametrize(
    ("columns", "expected", "note"),
    [
        (
            {"trial_type": STIMULI, "value": CODES, "event_type": HANDS},
            STIMULI,
            "pooled in face, house",
        ),
        ({"Stim Type": STIMULI, "trigger": CODES, "stim_file": HANDS}, STIMULI, "Stim Type"),
        ({"event_type": STIMULI, "value": CODES}, STIMULI, "event_type"),
        ({"trial_type": ["n/a"] * 12, "value": CODES}, CODES, "value"),
        ({"trial_type": STATUS, "value": STIMULI}, STIMULI, "value: trial_type is always STATUS"),
        ({"trial_type": STATUS, "picture": STIMULI}, STIMULI, "picture"),
        ({"trial_type": ["stimulus"] * 12, "value": CODES}, CODES, "value"),
        ({"trial_type": ["go"] * 12, "value": CODES}, ["go"] * 12, "to split them by value"),
        (
            {"trial_type": ["start", *STATUS[1:]], "stim_type": ["n/a", *STIMULI[1:]]},
            ["start", *STIMULI[1:]],
            "nearly always",
        ),
        ({"event_type": ["stimulus", "response"] * 6, "value": CODES}, CODES, "column value"),
        ({"value": [1] * 12, "correct": [0, 1] * 6}, [1] * 12, "column value"),
        ({"trial_type": ["go"] * 12, "value": range(12)}, ["go"] * 12, "pooled in go"),
        ({"trial_type": ["go"] * 12, "hand": HANDS}, ["go"] * 12, "to split them by hand"),
        ({"category": STIMULI, "block": CODES, "contrast": [0.5, 0.25] * 6}, STIMULI, "category"),
        ({"stim_type": STIMULI, "condition": [s.upper() for s in STIMULI]}, STIMULI, "stim_type"),
        ({"value": [7] * 12}, [7] * 12, "value"),
        ({"duration": [0] * 12}, ["event"] * 12, "all events are one"),
    ],
)
def test_the_column_that_holds_the_conditions_is_chosen(tmp_path, columns, expected, note):
    events, notes = read_labelled_events(tmp_path, columns)
    assert [get_trial_type(event.label) for event in events] == list(map(str, expected))
    assert note in notes if note else not notes


@pytest.mark.parametrize(
    "columns",
    [
        {"stim_type": STIMULI, "event_type": HANDS},
        {"trial_type": STATUS, "picture": STIMULI, "hand": HANDS},
        {"value": CODES, "event_type": HANDS},
    ],
)
def test_several_candidates_fail_until_the_column_is_set(tmp_path, columns):
    with pytest.raises(InputError, match=r"could be in the column .* or .*set events\.column"):
        read_labelled_events(tmp_path, columns)
    events, _ = read_labelled_events(tmp_path, columns, list(columns)[-1].upper())
    assert [get_trial_type(event.label) for event in events] == HANDS
    with pytest.raises(InputError, match=r"events\.column is 'kind', .* its columns are onset, "):
        read_labelled_events(tmp_path, columns, "kind")


def test_trial_type_and_value_select_events_whatever_the_column(tmp_path):
    for columns, count_by_name in [
        ({"trial_type": STATUS, "value": CODES}, {"STATUS": 12, "STATUS/3": 3, "3": 3}),
        ({"stim_type": STIMULI, "value": CODES}, {"face": 6, "3": 3}),
    ]:
        events, _ = read_labelled_events(tmp_path, columns)
        for name, count in count_by_name.items():
            assert sum(matches_condition([name], event.label) for event in events) == count
    assert all(
        matches_condition([str(c)], e.label, exact=True) for c, e in zip(CODES, events, strict=True)
    )


def test_a_name_in_the_chosen_column_never_selects_by_another_column(tmp_path):
    target_sides = ["left", "right"] * 6
    for trial_types, requested_column in ((HANDS, "condition"), (["left"] * 12, "condition")):
        columns = {"trial_type": trial_types, "condition": target_sides}
        events, _ = read_labelled_events(tmp_path, columns, requested_column)
        assert [matches_condition(["left"], event.label) for event in events] == [True, False] * 6


def test_a_meaningful_constant_type_yields_to_named_conditions_and_still_selects(tmp_path):
    rows = [(onset, "aud/left", STIMULI[onset % 2]) for onset in range(24)]
    write_table(path := tmp_path / "events.tsv", [("onset", "trial_type", "value"), *rows])
    label_events({path: (events := read_events_table(path))}, None)
    assert [get_trial_type(event.label) for event in events] == STIMULI * 2
    assert all(matches_condition(["aud"], event.label) for event in events)


def test_boundaries_in_value_and_unnamed_rows_are_no_conditions(tmp_path):
    columns = {"trial_type": STATUS, "value": ["boundary", *STIMULI[1:]]}
    events, _ = read_labelled_events(tmp_path, columns)
    assert [event.kind for event in events] == [EventKind.BOUNDARY] + [EventKind.CONDITION] * 11
    events, notes = read_labelled_events(tmp_path, {"stim_type": ["n/a", "n/a", *STIMULI[2:]]})
    assert [bool(event.label) for event in events] == [False] * 2 + [True] * 10
    assert "2 events without a stim_type are ignored" in notes


@given(st.permutations(["stim_type", "trigger", "response_time", "stim_file"]))
def test_the_choice_does_not_depend_on_the_order_of_columns(tmp_path_factory, order):
    cells = {"stim_type": STIMULI, "trigger": CODES, "response_time": CODES, "stim_file": HANDS}
    events, _ = read_labelled_events(
        tmp_path_factory.mktemp("events"), {k: cells[k] for k in order}
    )
    assert [get_trial_type(event.label) for event in events] == STIMULI


FIXED, VARIABLE = [0.5] * 20, [0.1 * k for k in range(1, 21)]


@pytest.mark.parametrize(
    ("name", "durations", "other_events", "expected"),
    [
        ("edge_response", FIXED, {}, EventKind.CONDITION),
        ("edge", FIXED, {}, EventKind.CONDITION),
        ("boundary_crossing", FIXED, {}, EventKind.CONDITION),
        ("badge", VARIABLE, {}, EventKind.CONDITION),
        ("bad", [0.0] * 3, {}, EventKind.CONDITION),
        ("bad_feedback", FIXED, {"go": FIXED}, EventKind.CONDITION),
        ("bad_feedback", VARIABLE, {"go": VARIABLE}, EventKind.CONDITION),
        ("BAD", VARIABLE, {"GOOD": FIXED}, EventKind.CONDITION),
        ("bad", [12.0], {"go": FIXED}, EventKind.BAD_SPAN),
        ("bad", VARIABLE, {"go": FIXED}, EventKind.BAD_SPAN),
        ("bad", VARIABLE, {"go": VARIABLE}, EventKind.BAD_SPAN),
        ("bad blink", FIXED, {}, EventKind.BAD_SPAN),
        ("Bad Interval/UserDefined", FIXED, {}, EventKind.BAD_SPAN),
        ("BAD_anything", FIXED, {}, EventKind.BAD_SPAN),
        ("discontinuity", FIXED, {}, EventKind.BOUNDARY),
        ("Boundary", FIXED, {}, EventKind.BOUNDARY),
        ("BAD boundary", FIXED, {}, EventKind.BOUNDARY),
        ("EDGE", FIXED, {}, EventKind.BOUNDARY),
        ("New Segment/", FIXED, {}, EventKind.BOUNDARY),
    ],
)
def test_conditions_are_told_from_bad_spans_and_boundaries(name, durations, other_events, expected):
    assert classify_names({name: durations, **other_events})[name] is expected
