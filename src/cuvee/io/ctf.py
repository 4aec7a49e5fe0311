"""CTF datasets: their trials, bad segments and zero padding."""

import re
import struct
from pathlib import Path

import mne
import numpy as np

from cuvee.io.bids_reader import read_with_mne_bids
from cuvee.io.channels import pick_meg_sensors
from cuvee.io.parameters import RUN_VALIDATION

_RES4_TIMING_OFFSET = 1288  # bytes
_RES4_TIMING = struct.Struct(">i24xi")  # the samples in a trial, and those before its trigger
_STEP_COUNT = 8  # sample-to-sample steps on each side of a join
_MAX_JOIN_COUNT = 8  # the joins that are read
_BLOCK_DURATION_S = 10.0


def compute_stored_duration(raw: mne.io.BaseRaw, run_path: Path) -> float:
    """Return the duration, in s, of a dataset with all its channels, including its padding."""
    byte_count = sum(path.stat().st_size for path in run_path.glob("*meg4"))
    return float(byte_count / (4 * len(raw.ch_names) * raw.info["sfreq"]))


def _crop_zero_padding(raw: mne.io.BaseRaw, notes: list[str]) -> None:
    """Crop the zeros that fill an aborted trial; MNE does so only by a system clock channel."""
    picks, stop = pick_meg_sensors(raw.info), raw.n_times
    while len(picks) and stop:
        start = max(stop - round(_BLOCK_DURATION_S * raw.info["sfreq"]), 0)
        nonzero_samples = np.flatnonzero(raw.get_data(picks, start, stop).any(axis=0))
        stop = start + (nonzero_samples[-1] + 1 if len(nonzero_samples) else 0)
        if len(nonzero_samples):
            break
    if 0 < stop < raw.n_times:
        notes.append(f"{(raw.n_times - stop) / raw.info['sfreq']:.1f} s of zero padding cropped")
        raw.crop(tmax=raw.times[stop - 1])


def _has_steps_at_joins(raw: mne.io.BaseRaw, join_samples: range) -> bool:
    """Return whether the signals jump between trials, which a continuous recording's do not."""
    picks = pick_meg_sensors(raw.info, "bads")
    inner_samples = [s for s in join_samples if _STEP_COUNT < s < raw.n_times - _STEP_COUNT]
    if not inner_samples or not len(picks):
        return False
    ratios = []
    for sample in inner_samples[:: max(len(inner_samples) // _MAX_JOIN_COUNT, 1)]:
        data = raw.get_data(picks, sample - _STEP_COUNT - 1, sample + _STEP_COUNT + 1)
        steps = np.median(np.abs(np.diff(data)), axis=0)
        ratios.append(steps[_STEP_COUNT] > RUN_VALIDATION.min_join_step_ratio * np.median(steps))
    return bool(np.mean(ratios) >= 0.5)


def _read_bad_spans(
    run_path: Path, trial_duration: float, trigger_time: float
) -> list[tuple[float, float]]:
    """Return the onset and duration of each row of bad.segments, and of each trial classed BAD."""
    spans = []
    if (segments_path := run_path / "bad.segments").exists():
        # A row has the trial, from 1, and two times from that trial's trigger.
        for trial, start, stop in np.array(segments_path.read_text().split(), float).reshape(-1, 3):
            spans.append((max(trial - 1, 0) * trial_duration + trigger_time + start, stop - start))
    if (classes_path := run_path / "ClassFile.cls").exists():
        for section in classes_path.read_text("latin1").split("CLASSGROUPID:"):
            if re.search(r"(?i)NAME:\s+bad", section):
                trials = re.findall(r"\d+", section.partition("TRIAL NUMBER")[2])  # from 0
                spans += [(int(trial) * trial_duration, trial_duration) for trial in trials]
    return spans


def read_ctf(run_path: Path, recording_type: str | None, notes: list[str]) -> mne.io.BaseRaw:
    """Open a CTF dataset, with boundaries between discontinuous trials and without padding.

    Continuous recordings are stored in trials too. Trials are discontinuous if they start before
    a trigger, if `recording_type` says so, or if the signals jump between them.

    Parameters
    ----------
    run_path : Path
        The .ds directory.
    recording_type : str or None
        RecordingType in the sidecar.
    notes : list of str
        Each guess is appended.

    Returns
    -------
    raw : mne.io.BaseRaw
    """
    raw = read_with_mne_bids(run_path)
    sfreq = raw.info["sfreq"]
    header = (run_path / f"{run_path.stem}.res4").read_bytes()
    trial_length, pretrigger_length = _RES4_TIMING.unpack_from(header, _RES4_TIMING_OFFSET)
    _crop_zero_padding(raw, notes)

    # MNE labels a bad segment bad_<trial>, but places it in the first trial.
    annotations = raw.annotations.copy()
    labels = annotations.description
    annotations.delete([i for i, label in enumerate(labels) if re.fullmatch(r"bad_\d+", label)])
    for onset, duration in _read_bad_spans(
        run_path, trial_length / sfreq, pretrigger_length / sfreq
    ):
        annotations.append(onset, duration, "BAD_segment")
    join_samples = range(trial_length, raw.n_times, trial_length)
    if join_samples and (
        pretrigger_length > 0
        or recording_type in ("epoched", "discontinuous")
        or _has_steps_at_joins(raw, join_samples)
    ):
        annotations.append(np.array(join_samples) / sfreq, 0, "boundary")
        notes.append(f"boundaries between the CTF trials of {trial_length / sfreq:g} s")
    return raw.set_annotations(annotations, emit_warning=False)
