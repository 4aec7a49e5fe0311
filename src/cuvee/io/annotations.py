"""A run's events, bad spans and boundaries as `mne.Annotations`."""

import json
from dataclasses import replace

import mne
import numpy as np

from cuvee.algorithms.types import Array
from cuvee.bids.conditions import get_trial_type, matches_condition
from cuvee.bids.event_columns import VALUE, Row
from cuvee.bids.event_kinds import EventKind, has_reserved_prefix
from cuvee.bids.events import Event, classify_events, describe_kinds, mark_spans, read_events_table
from cuvee.bids.layout import filter_by_suffix, is_cleaned_epochs, read_metadata
from cuvee.bids.recording_id import parse_entities
from cuvee.config import EventsConfig
from cuvee.io.event_timing import check_onset_range, check_sample_column
from cuvee.io.markers import convert_annotations, read_markers
from cuvee.io.recording_events import read_recording_events, select_trials
from cuvee.io.runs import Run, get_positive_number

_ESCAPE_PREFIX = "not "  # MNE would take the condition "badge" for a bad span
_BOUNDARY_LABELS = "BAD boundary", "EDGE boundary"  # no epoch and no filter crosses these
_ROW_KEY = "row"  # in an annotation's extras: its cells of events.tsv, as JSON


def _list_embedded_spans(raw: mne.io.BaseRaw, trials: list[Event]) -> list[Event]:
    """Return the bad spans and boundaries that the data file itself annotates."""
    trial_types = {get_trial_type(event.label) for event in trials}
    embedded = [event for event in convert_annotations(raw) if event.label not in trial_types]
    classify_events(embedded)
    return [event for event in embedded if event.kind is not EventKind.CONDITION]


def _make_epoch_boundaries(run: Run) -> list[Event]:
    """Return the boundaries between the concatenated epochs that the sidecar declares."""
    metadata, raw = read_metadata(run.path, run.sidecar_paths), run.raw
    if metadata.get("RecordingType") != "epoched":
        return []
    if not (epoch_length := get_positive_number(metadata, "EpochLength", run.path)):
        return []
    sample_count = round(epoch_length * raw.info["sfreq"])
    if raw.n_times % sample_count > 0 and raw.n_times % (sample_count + 1) == 0:
        sample_count += 1  # the length was measured from the first sample to the last
    onsets = np.arange(sample_count, raw.n_times, sample_count) / raw.info["sfreq"]
    return [Event(onset, 0.0, "boundary", kind=EventKind.BOUNDARY) for onset in onsets]


def _build_row(event: Event, run: Run) -> Row:
    row = event.row or {"onset": f"{event.onset:.6f}", "trial_type": event.label}
    run_label = parse_entities(run.path.name).get("run")
    return row | {"run": run_label} if run_label and "run" not in row else row


def _set_annotations(run: Run, trials: list[Event], spans: list[Event]) -> None:
    extras_by_annotation: dict[tuple[float, float, str], dict[str, str]] = {}
    for event in trials:
        needs_escape = has_reserved_prefix(event.label) or event.label.startswith(_ESCAPE_PREFIX)
        label = _ESCAPE_PREFIX + event.label if needs_escape else event.label
        extras_by_annotation.setdefault(
            (event.onset, 0.0, label), {_ROW_KEY: json.dumps(event.row)}
        )
    for span in spans:
        if span.kind is EventKind.BOUNDARY:
            extras_by_annotation |= {(span.onset, 0.0, label): {} for label in _BOUNDARY_LABELS}
        else:
            extras_by_annotation[span.onset, span.duration, get_trial_type(span.label)] = {}
    onsets, durations, labels = ([key[k] for key in extras_by_annotation] for k in range(3))
    extras = list(extras_by_annotation.values())
    annotations = mne.Annotations(onsets, durations, labels, extras=extras)
    # This crops annotations outside the run, which would otherwise fall into the next run.
    run.raw.set_annotations(annotations, emit_warning=False)


def _annotate_run(run: Run, events: list[Event], delay: float | None) -> None:
    """A `delay` of None leaves the trials out."""
    trials = select_trials(events)
    spans = [event for event in events if event.kind is not EventKind.CONDITION]
    spans += _list_embedded_spans(run.raw, trials)
    # A boundary at the first sample, which BrainVision always writes, divides nothing.
    spans = [s for s in spans if s.kind is not EventKind.BOUNDARY or s.onset > 0]
    run.notes.extend(describe_kinds(trials + spans))
    if not any(span.kind is EventKind.BOUNDARY for span in spans):
        spans += _make_epoch_boundaries(run)
    if delay is None:
        _set_annotations(run, [], spans)
        return
    check_onset_range(run, trials)
    delayed = [replace(e, onset=e.onset + delay, row=_build_row(e, run)) for e in trials]
    _set_annotations(run, delayed, spans)


def annotate_runs(runs: list[Run], settings: EventsConfig | None) -> None:
    """Replace the annotations of a recording's runs by their events, bad spans and boundaries.

    Parameters
    ----------
    runs : list of Run
        Modified in place. Each guess is added to their notes.
    settings : EventsConfig or None
        The delay moves the conditions' events, and not the bad spans or boundaries. None
        leaves those events out, for analyses of the whole recording.
    """
    if settings is None:
        for run in runs:
            annotate_spans(run)
        return
    sidecars_by_run = {run.path: run.sidecar_paths for run in runs}
    recording_events = read_recording_events(sidecars_by_run, settings.column, read_markers)
    runs[0].notes.extend(recording_events.notes)
    for run in runs:
        events = recording_events.events_by_run[run.path]
        if table_path := recording_events.table_by_run.get(run.path):
            check_sample_column(run, select_trials(events), table_path)
        _annotate_run(run, events, settings.delay)


def annotate_spans(run: Run) -> None:
    """Annotate only the bad spans and boundaries of a run whose trials are not needed."""
    table_paths = filter_by_suffix(run.sidecar_paths, "events.tsv")
    events = (
        read_events_table(table_paths[0]) if table_paths and not is_cleaned_epochs(run.path) else []
    )
    for event in events:
        event.label = event.label or event.row.get(VALUE, "")
    mark_spans(events)
    _annotate_run(run, events, None)


def _select_annotations(
    raw: mne.io.BaseRaw, condition: list[str] | None, exact: bool
) -> tuple[Array, Array]:
    """Return the sorted, unique samples of a condition, and the index of an annotation at each."""
    descriptions = raw.annotations.description.tolist()
    is_match = {
        label: not has_reserved_prefix(label)
        and matches_condition(condition, label.removeprefix(_ESCAPE_PREFIX), exact)
        for label in set(descriptions)
    }
    indices = np.flatnonzero([is_match[label] for label in descriptions])
    onsets = raw.annotations.onset[indices] - raw.first_time
    samples, first = np.unique(np.round(onsets * raw.info["sfreq"]).astype(int), return_index=True)
    return samples, indices[first]


def find_event_samples(
    raw: mne.io.BaseRaw, condition: list[str] | None, exact: bool = False
) -> Array:
    """Find the samples at which the events of a condition occur.

    Parameters
    ----------
    raw : mne.io.BaseRaw
        With the annotations that `annotate_runs` sets.
    condition : list of str or None
        The trial types to pool; None selects all.
    exact : bool
        Whether to match trial types by their whole names.

    Returns
    -------
    samples : ndarray of int, shape (n_events,)
        Sorted, unique indices from the start of the data.
    """
    return _select_annotations(raw, condition, exact)[0]


def get_event_rows(raw: mne.io.BaseRaw, condition: list[str] | None, exact: bool) -> dict[int, Row]:
    """Return the cells of events.tsv for each sample that `find_event_samples` returns."""
    samples, indices = _select_annotations(raw, condition, exact)
    extras = raw.annotations.extras
    return {
        sample: json.loads(extras[index].get(_ROW_KEY, "{}"))
        for sample, index in zip(samples.tolist(), indices.tolist(), strict=True)
    }
