"""What planning needs to know about a recording's events, or why it cannot be analysed."""

from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from cuvee.bids.completeness import is_misnamed_events_table
from cuvee.bids.events import describe_kinds
from cuvee.bids.layout import (
    Recording,
    filter_by_suffix,
    find_recordings,
    find_sidecars,
    find_subjects,
)
from cuvee.bids.trial_counts import TrialCounts
from cuvee.config import Config
from cuvee.constants import MIN_TRIALS
from cuvee.errors import InputError
from cuvee.io.recording_events import RecordingEvents, read_recording_events, select_trials
from cuvee.planning.marker_cache import read_cached_markers

# An operator's comments in a resting recording are fewer than this, and none repeats often.
_MAX_COMMENT_COUNT = 3 * MIN_TRIALS
_PEER_SUBJECT_COUNT = 10  # bounds the search for other subjects' events, also in a cluster job


@dataclass(frozen=True)
class EventSummary:
    counts: TrialCounts
    is_rest: bool = False
    """Whether the recording has no trials, so that it gets the resting analyses by default."""
    notes: list[str] = field(default_factory=list)
    """The guesses that were made about its events."""
    span_notes: list[str] = field(default_factory=list)
    """Which events were taken as bad spans and boundaries."""


def read_planned_events(
    config: Config, bids_root: Path, output_dir: Path, recording: Recording
) -> RecordingEvents:
    sidecars_by_run = {run: find_sidecars(bids_root, run) for run in recording.runs}
    read_markers = partial(read_cached_markers, output_dir)
    return read_recording_events(sidecars_by_run, config.events.column, read_markers)


def _is_rest(events: RecordingEvents, counts: TrialCounts) -> bool:
    total = counts.by_label.total()
    if events.is_from_markers:
        return total < _MAX_COMMENT_COUNT and max(counts.by_label.values(), default=0) < MIN_TRIALS
    return len(counts.trial_types) <= 1 and total < MIN_TRIALS


@cache
def _find_peer_with_trials(bids_root: Path, task: str, mtime_ns: int) -> Path | None:
    """Return another events table of `task` with trials; `mtime_ns` invalidates the cache."""
    for label in find_subjects(bids_root)[:_PEER_SUBJECT_COUNT]:
        for recording in (r for r in find_recordings(bids_root, label) if r.id.task == task):
            run = recording.runs[0]
            table_paths = filter_by_suffix(find_sidecars(bids_root, run), "events.tsv")
            try:
                events = read_recording_events({run: table_paths}, None, lambda *_: [])
            except InputError:
                return table_paths[0]
            if len(select_trials(events.events_by_run[run])) >= MIN_TRIALS:
                return table_paths[0]
    return None


def _check_rest(bids_root: Path, recording: Recording, ignored_paths: list[str]) -> None:
    """Refuse to take a recording without an events table for rest if its task has events."""
    task = recording.id.task
    misnamed = [
        bids_root / path
        for path in ignored_paths
        if path.startswith(recording.id.directory)
        and is_misnamed_events_table(Path(path).name)
        and task in path
    ]
    evidence = (
        misnamed[0]
        if misnamed
        else _find_peer_with_trials(bids_root, task, bids_root.stat().st_mtime_ns)
    )
    if evidence:
        table_name = f"{recording.runs[0].name.rpartition('_')[0]}_events.tsv"
        raise InputError(
            f"{recording.runs[0].with_name(table_name)} is missing, misnamed or empty, and the "
            f"recording has no markers, but {evidence.name} shows that the task has events; "
            "restore it, or exclude the subject."
        )


def summarize_events(
    config: Config,
    bids_root: Path,
    output_dir: Path,
    recording: Recording,
    ignored_paths: list[str],
) -> EventSummary:
    """Count the trials of `recording`, or raise `InputError` if its events are unusable."""
    events = read_planned_events(config, bids_root, output_dir, recording)
    counts = TrialCounts(event.label for event in events.trials)
    is_rest = _is_rest(events, counts)
    if is_rest and events.is_from_markers and config.analyses is None:
        _check_rest(bids_root, recording, ignored_paths)
    all_events = [event for run_events in events.events_by_run.values() for event in run_events]
    return EventSummary(
        counts, is_rest, [] if is_rest else events.notes, describe_kinds(all_events)
    )
