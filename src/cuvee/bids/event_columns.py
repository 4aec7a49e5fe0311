"""Which column of a recording's events tables names the conditions."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from cuvee.bids.event_kinds import is_boundary
from cuvee.bids.tables import is_missing, normalize_column_name
from cuvee.constants import MIN_TRIALS
from cuvee.errors import InputError, format_list, format_suggestion

TRIAL_TYPE, VALUE = "trial_type", "value"
# Names under which public datasets list their conditions, in order of preference.
_CONDITION_COLUMNS = (
    *(VALUE, "stim_type", "event_type", "trialtype", "condition", "stimulus_type", "type"),
    *("event", "event_name", "marker", "trigger", "event_value", "event_code", "code"),
)
# These describe when an event occurred, or identify a single trial or stimulus.
_OTHER_COLUMN = re.compile(
    r".*(onset|offset|duration|sample|time|latency|file).*|hed|rt|channel|(trial|block|run)(_.*)?"
)
# Converters give these as the type of events whose conditions are in another column.
_PLACEHOLDERS = {"status", "trigger", "event", "marker", "stimulus", "stim", "trial", "response"}
_MIN_DOMINANT_FRACTION = 0.9  # a placeholder stays one beside a few rows such as "start"
_NUMBER = re.compile(r"[-+]?[\d.]+")

type Row = dict[str, str]


@dataclass(frozen=True)
class ColumnChoice:
    name: str | None
    """None if no column tells the events apart."""
    note: str | None = None
    """The guess that was made, unless the choice is the one that BIDS prescribes."""


def get_cell(row: Row, column: str | None) -> str | None:
    """Return a cell, or None if it is missing. pandas writes 7 as 7.0 in a column with a gap."""
    if column is None or is_missing(cell := row.get(column, "")):
        return None
    return cell[:-2] if cell.endswith(".0") and cell[:-2].lstrip("-").isdecimal() else cell


def find_column(requested: str, rows: list[Row], table_path: Path) -> str:
    """Return the table's own spelling of the column that `events.column` names."""
    columns = list(rows[0])
    matches = (c for c in columns if normalize_column_name(c) == normalize_column_name(requested))
    if (column := requested if requested in columns else next(matches, None)) is None:
        raise InputError(
            f"events.column is '{requested}', which {table_path} lacks"
            f"{format_suggestion(requested, columns)}; its columns are {format_list(columns)}."
        )
    return column


def _list_categorical_columns(rows: list[Row]) -> dict[str, list[str | None]]:
    """Return the cells of each column that has several values, which repeat."""
    categorical = {}
    for column in dict.fromkeys(column for row in rows for column in row):
        name = normalize_column_name(column)
        if name == TRIAL_TYPE or _OTHER_COLUMN.fullmatch(name):
            continue
        cells = [get_cell(row, column) for row in rows]
        values = [cell for cell in cells if cell is not None and not is_boundary(cell)]
        is_measurement = all(_NUMBER.fullmatch(v) for v in values) and any("." in v for v in values)
        if 1 < len(set(values)) <= len(values) / 2 and not is_measurement:
            categorical[column] = cells
    return categorical


def _is_refinement(fine: list[str | None], coarse: list[str | None]) -> bool:
    """Return whether events that agree in `fine` also agree in `coarse`."""
    return len(set(zip(fine, coarse, strict=True))) == len(set(fine))


def _is_numeric(cells: list[str | None]) -> bool:
    return all(_NUMBER.fullmatch(cell) for cell in cells if cell and not is_boundary(cell))


def _remove_recodings(candidates: dict[str, list[str | None]]) -> list[str]:
    """Drop the numeric codes of a text column, and all but the first of equivalent columns."""
    is_numeric = {column: _is_numeric(cells) for column, cells in candidates.items()}
    kept: list[str] = []
    for column in sorted(candidates, key=is_numeric.__getitem__):
        cells = candidates[column]
        is_recoding = any(
            _is_refinement(cells, candidates[other])
            and (is_numeric[column] > is_numeric[other] or _is_refinement(candidates[other], cells))
            for other in kept
        )
        if not is_recoding:
            kept.append(column)
    return kept


def _is_generic(cells: list[str | None]) -> bool:
    return all(cell.lower() in _PLACEHOLDERS for cell in cells if cell and not is_boundary(cell))


def _choose_among(candidates: dict[str, list[str | None]], table_path: Path) -> str:
    columns = _remove_recodings(candidates)
    is_value_finest = VALUE in candidates and all(
        _is_refinement(candidates[VALUE], cells) for cells in candidates.values()
    )
    if len(columns) == 1 and not (is_value_finest and _is_generic(candidates[columns[0]])):
        return columns[0]
    if is_value_finest:
        return VALUE  # it pools no events that another column tells apart
    raise InputError(
        f"The conditions in {table_path} could be in the column {' or '.join(columns)}; set "
        "events.column to one of them."
    )


def _has_named_conditions(cells: list[str | None]) -> bool:
    """Return whether a column names every event in words, and the typical name has trials."""
    counts = Counter(cell for cell in cells if not (cell and is_boundary(cell)))
    return None not in counts and not _is_numeric(cells) and median(counts.values()) >= MIN_TRIALS


def _list_candidates(
    categorical: dict[str, list[str | None]], trial_type: str | None, has_values: bool
) -> list[str]:
    column_by_name = {normalize_column_name(column): column for column in categorical}
    known_columns = [column_by_name[name] for name in _CONDITION_COLUMNS if name in column_by_name]
    if trial_type and trial_type.lower() not in _PLACEHOLDERS:
        # Codes or stimulus numbers below a meaningful type may well belong to one condition.
        return [column for column in known_columns if _has_named_conditions(categorical[column])]
    return known_columns or [
        column for column, cells in categorical.items() if not (has_values and _is_numeric(cells))
    ]


def choose_column(rows: list[Row], type_counts: Counter[str], table_path: Path) -> ColumnChoice:
    """Choose the column that names the conditions, or raise `InputError` if several could.

    Parameters
    ----------
    rows : list of dict
        The events of all runs, without those whose trial_type marks a bad span or a boundary.
    type_counts : Counter of str
        The number of `rows` with each trial_type.
    table_path : Path
        One of the tables, for the error message.
    """
    main_type, main_count = next(iter(type_counts.most_common(1)), (None, 0))
    if main_type and len(type_counts) > 1:
        is_dominant = main_count >= _MIN_DOMINANT_FRACTION * type_counts.total()
        if not (is_dominant and main_type.lower() in _PLACEHOLDERS):
            return ColumnChoice(TRIAL_TYPE)
    categorical = _list_categorical_columns(rows)
    has_values = any(get_cell(row, VALUE) for row in rows)
    if candidates := _list_candidates(categorical, main_type, has_values):
        column = _choose_among({column: categorical[column] for column in candidates}, table_path)
        frequency = "always" if len(type_counts) == 1 else "nearly always"
        cause = f"is {frequency} {main_type}" if main_type else "is missing"
        return ColumnChoice(column, f"conditions are from the column {column}: trial_type {cause}")
    if main_type and categorical:
        return ColumnChoice(
            TRIAL_TYPE,
            f"all {main_type} events are one condition; to split them by "
            f"{' or '.join(categorical)}, set events.column",
        )
    if main_type:
        return ColumnChoice(TRIAL_TYPE)
    # There is one condition, or every event has a value of its own.
    present = {normalize_column_name(c): c for row in rows for c in row if get_cell(row, c)}
    if name := next((name for name in _CONDITION_COLUMNS if name in present), None):
        note = f"conditions are from the column {present[name]}: trial_type is missing"
        return ColumnChoice(present[name], note)
    return ColumnChoice(None, "no column names conditions, so all events are one" if rows else None)
