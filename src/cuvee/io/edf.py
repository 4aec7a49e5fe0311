"""EDF and BDF: the header fields that MNE does not expose, truncation, and gaps."""

import re
from dataclasses import dataclass
from pathlib import Path

import mne
import numpy as np

from cuvee.algorithms.types import Array
from cuvee.errors import InputError
from cuvee.io.bids_reader import read_with_mne_bids

_ANNOTATION_LABELS = ("EDF Annotations", "BDF Annotations")


@dataclass(frozen=True)
class EdfHeader:
    """The lists have one entry for each signal, including the annotation signals."""

    is_discontinuous: bool
    record_count: float
    """-1 if the recorder was not stopped."""
    record_duration: float
    labels: list[str]
    units: list[str]
    sample_counts: list[int]
    """In one record."""

    @property
    def channel_units(self) -> list[str]:
        """The units of the signals that MNE reads as channels."""
        signals = zip(self.labels, self.units, strict=True)
        return [unit for label, unit in signals if label not in _ANNOTATION_LABELS]


def read_edf_header(run_path: Path) -> EdfHeader:
    """Read the header of an EDF or BDF file."""
    with run_path.open("rb") as file:
        header = file.read(256).replace(b"\0", b" ")
        signal_count = int(header[252:256])
        signal_header = file.read(256 * signal_count).replace(b"\0", b" ")

    def read_field(offset: int, width: int) -> list[str]:
        starts = range(offset * signal_count, (offset + width) * signal_count, width)
        return [signal_header[start : start + width].strip().decode("latin1") for start in starts]

    return EdfHeader(
        is_discontinuous=header[192:197] in (b"EDF+D", b"BDF+D"),
        record_count=float(header[236:244]),
        record_duration=float(header[244:252]),
        labels=read_field(0, 16),
        units=read_field(96, 8),
        sample_counts=[int(count) for count in read_field(216, 8)],
    )


def _read_record_onsets(run_path: Path, header: EdfHeader, record_count: int) -> Array:
    """Return each record's time from the first one's, in s, from its first annotation."""
    sample_size = 3 if run_path.suffix.lower() == ".bdf" else 2
    signal_index = [label in _ANNOTATION_LABELS for label in header.labels].index(True)
    offset = 256 * (1 + len(header.labels)) + sample_size * sum(header.sample_counts[:signal_index])
    onsets = []
    with run_path.open("rb") as file:
        for record_index in range(record_count):
            file.seek(offset + record_index * sample_size * sum(header.sample_counts))
            onsets.append(float(re.split(b"[\x14\x15]", file.read(32))[0]))
    return np.array(onsets) - onsets[0]


def _annotate_gaps(raw: mne.io.BaseRaw, run_path: Path, header: EdfHeader) -> None:
    """Mark the gaps of EDF+D, and move its annotations from clock time to the stored samples."""
    record_count = round(raw.duration / header.record_duration)
    clock_onsets = _read_record_onsets(run_path, header, record_count)
    stored_onsets = header.record_duration * np.arange(record_count)
    delays = clock_onsets - stored_onsets
    follows_gap = np.diff(delays, prepend=0) > 0.5 / raw.info["sfreq"]
    if not follows_gap.any():
        return
    annotations = mne.read_annotations(run_path, encoding="latin1")
    record_indices = (np.searchsorted(clock_onsets, annotations.onset, "right") - 1).clip(0)
    is_recorded = annotations.onset - clock_onsets[record_indices] < header.record_duration
    annotations.onset -= delays[record_indices]
    annotations = annotations[is_recorded]
    annotations.append(stored_onsets[follows_gap], 0, "boundary")
    raw.set_annotations(annotations, emit_warning=False)


def read_edf(run_path: Path) -> mne.io.BaseRaw:
    """Open EDF or BDF, and compare its duration with the header's."""
    raw = read_with_mne_bids(run_path, encoding="latin1")
    header = read_edf_header(run_path)
    expected_duration = header.record_count * header.record_duration
    if expected_duration > raw.duration + 0.5 / raw.info["sfreq"]:
        raise InputError(
            f"{run_path} is truncated: its header declares {expected_duration:g} s, but it holds "
            f"{raw.duration:g} s; restore it from its source."
        )
    if header.is_discontinuous:
        _annotate_gaps(raw, run_path, header)
    return raw
