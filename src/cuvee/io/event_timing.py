"""Checks of a run's event onsets against its samples."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cuvee.bids.events import SAMPLE_COLUMNS, Event
from cuvee.bids.layout import filter_by_suffix, read_metadata
from cuvee.errors import InputError
from cuvee.io.parameters import RUN_VALIDATION
from cuvee.io.runs import Run, get_positive_number


@dataclass(frozen=True)
class EventTimingParameters:
    """Tolerances between an events table and its recording."""

    max_jitter_samples: float = 1.5
    """Between onset and sample: either may be rounded, and the sample may count from 1."""
    max_jitter_s: float = 0.001
    """Accepts onsets with three decimals at any sampling rate."""
    max_offset_s: float = 0.1
    """A constant difference up to this is a deliberate correction of a stimulus delay."""
    max_late_fraction: float = 0.1
    """Of the trials, after the end of a complete recording. More suggest onsets in other units."""


EVENT_TIMING = EventTimingParameters()


def check_sample_column(run: Run, events: list[Event], table_path: Path) -> None:
    """Raise `InputError` if the column onset disagrees with the column sample."""
    column = next((name for name in SAMPLE_COLUMNS if events and name in events[0].row), None)
    pairs = []
    for event in events if column else ():
        with suppress(ValueError):
            pairs.append((event.onset, float(event.row[str(column)])))
    onsets, samples = np.reshape([pair for pair in pairs if np.isfinite(pair[1])], (-1, 2)).T
    if not len(onsets):
        return
    sfreq = run.raw.info["sfreq"]
    differences = onsets - samples / sfreq
    if abs(np.median(differences) + run.raw.first_time) < abs(np.median(differences)):
        differences += run.raw.first_time  # MNE's samples count from the start of the acquisition
    offset = float(np.median(differences))
    tolerance = max(EVENT_TIMING.max_jitter_samples / sfreq, EVENT_TIMING.max_jitter_s)
    if np.abs(differences - offset).max() > tolerance or abs(offset) > EVENT_TIMING.max_offset_s:
        worst = np.abs(differences).argmax()
        raise InputError(
            f"The columns onset and {column} of {table_path} disagree: onset {onsets[worst]:g} s "
            f"is sample {onsets[worst] * sfreq:.0f} at {sfreq:g} Hz, not {samples[worst]:.0f}; "
            f"correct onset, or remove the column {column} if that is wrong."
        )
    if abs(offset) > tolerance:
        run.notes.append(f"onset is used, and is {1e3 * offset:+.0f} ms from the column {column}")


def _is_known_complete(run: Run) -> bool:
    """Return whether a truncation would have been detected when `run` was opened."""
    if run.path.suffix != ".vhdr":  # the other formats state their length
        return True
    json_paths = filter_by_suffix(run.sidecar_paths, ".json")
    metadata = read_metadata(run.path, [p for p in json_paths if p.parent == run.path.parent])
    return get_positive_number(metadata, "RecordingDuration", run.path) is not None


def check_onset_range(run: Run, trials: list[Event]) -> None:
    """Note a few trials outside the recording, and raise `InputError` for more."""
    end_time, onsets = run.raw.times[-1], np.array([event.onset for event in trials])
    is_far = onsets > end_time + RUN_VALIDATION.max_event_overrun_s
    if is_far.any() and (
        is_far.mean() > EVENT_TIMING.max_late_fraction or not _is_known_complete(run)
    ):
        raise InputError(
            f"{run.path} ends at {end_time:.0f} s, but has event onsets until "
            f"{onsets.max():.0f} s; the file is truncated, or the onsets are not in seconds."
        )
    if outside_count := np.count_nonzero((onsets < 0) | (onsets > end_time)):
        run.notes.append(f"{outside_count} events outside {run.path.name} are dropped")
