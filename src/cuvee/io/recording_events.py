"""The events of a recording's runs, the same for planning and for the ingest step. No MNE."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from cuvee.bids.conditions import get_trial_type
from cuvee.bids.event_kinds import EventKind
from cuvee.bids.events import Event, classify_events, label_events, read_events_table
from cuvee.bids.layout import filter_by_suffix, is_cleaned_epochs
from cuvee.errors import InputError

type MarkerReader = Callable[[Path, list[Path]], list[Event]]


@dataclass(frozen=True)
class RecordingEvents:
    events_by_run: dict[Path, list[Event]]
    table_by_run: dict[Path, Path]
    """The events table of each run that has one with rows."""
    notes: list[str]
    """The guesses that were made."""

    @property
    def trials(self) -> list[Event]:
        return [e for events in self.events_by_run.values() for e in select_trials(events)]

    @property
    def is_from_markers(self) -> bool:
        return not self.table_by_run and not any(map(is_cleaned_epochs, self.events_by_run))


def select_trials(events: list[Event]) -> list[Event]:
    return [event for event in events if event.kind is EventKind.CONDITION and event.label]


def _check_same_conditions(run_path: Path, markers: list[Event], table_events: list[Event]) -> None:
    """Refuse a run without a table, unless its markers are conditions of the other runs' tables."""
    table_types, marker_types = (
        {get_trial_type(event.label) for event in select_trials(events)}
        for events in (table_events, markers)
    )
    if table_types and not (marker_types and marker_types <= table_types):
        table_name = f"{run_path.name.rpartition('_')[0]}_events.tsv"
        raise InputError(
            f"{run_path.with_name(table_name)} is missing, misnamed or empty, but the other runs "
            "have events; restore it, or remove the run."
        )


def read_recording_events(
    sidecars_by_run: dict[Path, list[Path]], column: str | None, read_markers: MarkerReader
) -> RecordingEvents:
    """Read each run's events table or, where it has none, its markers.

    Parameters
    ----------
    sidecars_by_run : dict of Path to list of Path
        Each run of the recording with its sidecars, from the most specific to the inherited.
    column : str or None
        The setting `events.column`.
    read_markers : callable
        Returns the markers of a run, given its path and sidecars.
    """
    tables: dict[Path, list[Event]] = {}
    table_by_run = {}
    for run_path, sidecar_paths in sidecars_by_run.items():
        if not is_cleaned_epochs(run_path):
            for path in filter_by_suffix(sidecar_paths, "events.tsv")[:1]:
                if events := tables.get(path) or read_events_table(path):
                    tables[path], table_by_run[run_path] = events, path
    notes = label_events(tables, column)
    markers = {
        run_path: read_markers(run_path, sidecar_paths)
        for run_path, sidecar_paths in sidecars_by_run.items()
        if run_path not in table_by_run
    }
    classify_events([event for events in markers.values() for event in events])
    table_events = [event for events in tables.values() for event in events]
    for run_path, events in markers.items():
        _check_same_conditions(run_path, events, table_events)
        if select_trials(events) and not is_cleaned_epochs(run_path):
            subject = f"the events of {run_path.name}" if tables else "events"
            notes.append(f"{subject} are the recording's own markers: there is no events.tsv")
    events_by_run = {
        run: tables[table_by_run[run]] if run in table_by_run else markers[run]
        for run in sidecars_by_run
    }
    return RecordingEvents(events_by_run, table_by_run, list(dict.fromkeys(notes)))
