"""A recording's events tables, with all their columns."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from cuvee.bids.conditions import build_label, get_trial_type
from cuvee.bids.event_columns import (
    TRIAL_TYPE,
    VALUE,
    ColumnChoice,
    Row,
    choose_column,
    find_column,
    get_cell,
)
from cuvee.bids.event_kinds import EventKind, classify_names, has_reserved_prefix, is_boundary
from cuvee.bids.tables import is_missing, read_table
from cuvee.errors import InputError, format_list

SAMPLE_COLUMNS = "sample", "onset_sample", "event_sample"
_STANDARD_COLUMNS = {"onset", "duration", TRIAL_TYPE, VALUE, "response_time", *SAMPLE_COLUMNS}
_UNNAMED = "event"


@dataclass(slots=True)
class Event:
    onset: float
    """In s from the start of the run."""
    duration: float
    label: str
    """From `build_label`; empty if the event has no condition."""
    row: Row = field(default_factory=dict)
    """Its cells of events.tsv."""
    kind: EventKind = EventKind.CONDITION


def _parse_seconds(text: str, path: Path) -> float:
    try:
        if math.isfinite(seconds := float(text)):
            return seconds
    except ValueError:
        pass
    raise InputError(f"{path} has the time '{text}'; write seconds with a decimal point.")


def read_events_table(path: Path) -> list[Event]:
    """Return the rows that have an onset, labelled by trial_type alone; see `label_events`."""
    return [
        Event(
            _parse_seconds(row["onset"], path),
            0.0 if is_missing(row.get("duration")) else _parse_seconds(row["duration"], path),
            get_cell(row, TRIAL_TYPE) or "",
            row,
        )
        for row in read_table(path, "onset", _STANDARD_COLUMNS)
        if not is_missing(row["onset"])
    ]


def classify_events(events: list[Event]) -> None:
    """Set the kind of each event that is a condition so far, from its type."""
    candidates = [event for event in events if event.kind is EventKind.CONDITION]
    durations_by_name = defaultdict(list)
    for event in candidates:
        durations_by_name[get_trial_type(event.label)].append(event.duration)
    kind_by_name = classify_names(durations_by_name)
    for event in candidates:
        event.kind = kind_by_name[get_trial_type(event.label)]


def _get_condition_name(row: Row, column: str | None) -> str | None:
    if column is None:
        return _UNNAMED
    if column == TRIAL_TYPE:
        return get_cell(row, TRIAL_TYPE) or get_cell(row, VALUE) or _UNNAMED
    return get_cell(row, column)


def _list_aliases(row: Row) -> list[str]:
    """Return the names that BIDS's own columns give an event: `a` and `a/7`, or else `7`."""
    trial_type, value = get_cell(row, TRIAL_TYPE), get_cell(row, VALUE)
    if trial_type and value and value != trial_type:
        return [trial_type, f"{trial_type}/{value}"]
    return list(filter(None, [trial_type or value]))


def _set_labels(table: list[Event], column: str | None, is_guess: bool) -> None:
    """In a guessed column, trial_type and value name the empty cells, and remain aliases."""
    has_aliases = is_guess or column == TRIAL_TYPE
    names = [_get_condition_name(event.row, column) for event in table]
    # In another column, a name such as "left" may mean something else than in trial_type.
    ambiguous_names = set() if column == TRIAL_TYPE else set(names)
    for event, name in zip(table, names, strict=True):
        aliases = _list_aliases(event.row) if has_aliases else []
        name = name or next(iter(aliases), None)
        aliases = [alias for alias in aliases if alias not in ambiguous_names]
        event.label = build_label(name, aliases) if name else ""


def _describe_pooled_values(trials: list[Event]) -> list[str]:
    """Return a note on the conditions that pool events whose `value` differs."""
    labels = {event.label for event in trials if event.label}
    label_counts = Counter(map(get_trial_type, labels))
    names = sorted(name for name, count in label_counts.items() if count > 1)
    return [f"events of different `value` are pooled in {format_list(names)}"] if names else []


def mark_spans(events: list[Event]) -> None:
    """Set the kind of the events whose trial_type or value marks a bad span or a boundary."""
    classify_events(events)
    for event in events:  # EEGLAB's export has its boundaries in `value`
        if is_boundary(value := event.row.get(VALUE, "")) and not event.label.startswith("BAD"):
            event.label, event.kind = value, EventKind.BOUNDARY


def label_events(tables: dict[Path, list[Event]], requested_column: str | None) -> list[str]:
    """Set the label and kind of the events of a recording's tables, and return the guesses made.

    Parameters
    ----------
    tables : dict of Path to list of Event
        From `read_events_table`; none is empty. The events are modified in place.
    requested_column : str or None
        The setting `events.column`. By default the column is chosen over all tables together.
    """
    events = [event for table in tables.values() for event in table]
    mark_spans(events)
    trials = {
        path: trials
        for path, table in tables.items()
        if (trials := [event for event in table if event.kind is EventKind.CONDITION])
    }
    if not trials:
        return []
    all_trials = [event for table in trials.values() for event in table]
    choice = ColumnChoice(None)
    if not requested_column:
        type_counts = Counter(event.label for event in all_trials if event.label)
        choice = choose_column([event.row for event in all_trials], type_counts, min(trials))
    for path, table in trials.items():
        column = choice.name
        if requested_column:
            column = find_column(requested_column, [table[0].row], path)
        elif column not in (None, TRIAL_TYPE) and column not in table[0].row:
            raise InputError(
                f"{path} lacks the column {column}, which names the conditions of the other runs; "
                "add it, or set events.column."
            )
        _set_labels(table, column, is_guess=not requested_column)
    classify_events(all_trials)
    notes = [choice.note] if choice.note else []
    if not (choice.note and choice.name == TRIAL_TYPE):
        notes += _describe_pooled_values(all_trials)
    if unnamed_count := sum(not event.label for event in all_trials):
        notes.append(
            f"{unnamed_count} events without a {requested_column or choice.name} are ignored"
        )
    return notes


def describe_kinds(events: list[Event]) -> list[str]:
    """Return notes on the bad spans and boundaries, and on conditions that look like them."""
    names_by_kind = defaultdict(set)
    for name, kind in {(get_trial_type(event.label), event.kind) for event in events}:
        if kind is not EventKind.CONDITION or has_reserved_prefix(name):
            names_by_kind[kind].add(name)
    return [
        f"taken as {kind}: {format_list(sorted(names_by_kind[kind]))}"
        for kind in EventKind
        if kind in names_by_kind
    ]
