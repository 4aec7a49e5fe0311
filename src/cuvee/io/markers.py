"""The events that a recording's own file holds, for runs without an events table."""

import re
import warnings
from collections import Counter
from pathlib import Path

import mne
import numpy as np

from cuvee.bids.events import Event
from cuvee.bids.layout import is_cleaned_epochs
from cuvee.constants import MIN_TRIALS
from cuvee.errors import InputError, translate_read_errors
from cuvee.io.formats import open_data_file

_COMPOSITE_CHANNELS = "STI101", "STI 014"  # each is the sum of the binary trigger lines
_DEVICE_MARKERS = "SyncStatus/", "Scanner/", "Volume/"  # BrainVision's, for a clock and for fMRI
_MAX_TRIGGER_RATE_HZ = 20  # on average over a run; a faster line carries an analogue signal
_BIOSEMI_TRIGGER_MASK = 0xFFFF  # the higher bits are the amplifier's status


def convert_annotations(raw: mne.io.BaseRaw) -> list[Event]:
    """Return the annotations of `raw`. BrainVision prefixes free text with "Comment/"."""
    annotations = raw.annotations
    return [
        Event(float(onset) - raw.first_time, float(duration), str(name).removeprefix("Comment/"))
        for onset, duration, name in zip(
            annotations.onset, annotations.duration, annotations.description, strict=True
        )
    ]


def _find_triggers(raw: mne.io.BaseRaw, run_path: Path) -> list[Event]:
    """Return the steps of the trigger channels, named by their codes."""
    names = [raw.ch_names[index] for index in mne.pick_types(raw.info, stim=True, exclude=())]
    names = [name for name in _COMPOSITE_CHANNELS if name in names][:1] or names
    mask = _BIOSEMI_TRIGGER_MASK if run_path.suffix.lower() == ".bdf" else None
    steps_by_name = {}
    for name in names:
        steps = mne.find_events(raw, name, consecutive="increasing", shortest_event=1, mask=mask)
        # Trigger lines can rise one sample apart, which gives a spurious code first.
        is_settled = np.diff(steps[:, 0], append=np.inf) > 1
        if is_settled.any() and len(steps) < _MAX_TRIGGER_RATE_HZ * raw.duration:
            steps_by_name[name] = steps[is_settled]
    return [
        Event(
            (sample - raw.first_samp) / raw.info["sfreq"],
            0.0,
            f"{name}/{code}" if len(names) > 1 else str(code),
        )
        for name, steps in steps_by_name.items()
        for sample, _, code in steps.tolist()
    ]


def _read_cleaned_events(run_path: Path) -> list[Event]:
    """Return the events of cleaned epochs, at their times in the concatenated epochs."""
    epochs = mne.read_epochs(run_path, preload=False)
    epoch_seconds = len(epochs.times) / epochs.info["sfreq"]
    labels = {code: label for label, code in epochs.event_id.items() if label != "rest"}
    rows: list[dict[str, str]] = [{}] * len(epochs)
    if epochs.metadata is not None:
        rows = epochs.metadata.astype(str).fillna("n/a").to_dict("records")
    return [
        Event(index * epoch_seconds - epochs.tmin, 0.0, labels[code], rows[index])
        for index, code in enumerate(epochs.events[:, 2])
        if code in labels
    ]


def read_markers(run_path: Path, sidecar_paths: list[Path]) -> list[Event]:
    """Return a run's annotations and, unless those are trials already, its triggers."""
    with translate_read_errors(run_path), mne.use_log_level("error"):
        with warnings.catch_warnings(action="ignore"):
            if is_cleaned_epochs(run_path):
                return _read_cleaned_events(run_path)
        raw = open_data_file(run_path, sidecar_paths)
        events = [e for e in convert_annotations(raw) if not e.label.startswith(_DEVICE_MARKERS)]
        counts = Counter(e.label for e in events if not e.label.lower().startswith(("bad", "edge")))
        counts.pop("boundary", None)
        has_trials = max(counts.values(), default=0) >= MIN_TRIALS
        return events if has_trials else events + _find_triggers(raw, run_path)


def read_marker_names(run_path: Path, sidecar_paths: list[Path]) -> list[Event]:
    """Return the markers for planning, which needs no onsets and must survive unfetched data.

    A run that cannot be opened fails in its ingest job. Until then, the text file of a CTF or
    BrainVision run says which conditions it has.
    """
    try:
        return read_markers(run_path, sidecar_paths)
    except InputError:
        pass
    try:
        if run_path.suffix == ".vhdr":
            annotations = mne.read_annotations(run_path.with_suffix(".vmrk"), sfreq=1)
            names = [str(name).removeprefix("Comment/") for name in annotations.description]
        else:
            text = (run_path / "MarkerFile.mrk").read_text("latin1")
            blocks = re.findall(r"(?s)\nNAME:\s*(.*?)\s*\n.*?NUMBER OF SAMPLES:\s*(\d+)", text)
            names = [name for name, count in blocks for _ in range(int(count))]
    except OSError, ValueError:
        return []
    return [Event(0.0, 0.0, name) for name in names]
