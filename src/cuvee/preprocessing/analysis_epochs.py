"""From preprocessed recordings to the epochs of one analysis."""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import mne
import numpy as np

from cuvee.config import Analysis
from cuvee.constants import MIN_TRIALS
from cuvee.errors import InputError
from cuvee.preprocessing.concatenation import align_runs, concatenate_runs
from cuvee.preprocessing.disk_cache import RawDiskCache
from cuvee.preprocessing.epoch_data import AGAINST
from cuvee.preprocessing.epoching import (
    compute_lag_range,
    extract_epochs,
    find_onset_samples,
    reject_outlier_epochs,
    select_usable_onsets,
)
from cuvee.preprocessing.parameters import RESAMPLING
from cuvee.preprocessing.raw_segments import split_at_boundaries
from cuvee.preprocessing.resampling import compute_decimated_sfreq, load_resampled


@dataclass(frozen=True)
class AnalysisEpochs:
    """The result of `make_analysis_epochs`. Counts are by the keys of `epochs.event_id`."""

    epochs: mne.Epochs
    event_counts: dict[str, int]
    """Before any epoch was dropped."""
    kept_counts: dict[str, int]
    rejection_threshold: float | None
    """In multiples of a channel's median peak-to-peak amplitude; None without rejection."""


def _compute_band_sfreq(sfreq: float, band: tuple[float, float], raw_path: Path) -> float:
    """Return the lowest sampling rate that `sfreq` can be decimated to for `band`."""
    if band[1] >= sfreq / 2:
        raise InputError(
            f"The band's upper edge, {band[1]:g} Hz, is not below the Nyquist frequency of "
            f"{raw_path.name}, {sfreq / 2:g} Hz; choose a lower band."
        )
    min_sfreq = max(RESAMPLING.min_band_sfreq_hz, RESAMPLING.band_oversampling * band[1])
    return compute_decimated_sfreq(sfreq, min_sfreq)


def _load_analysis_raw(
    raw_paths: list[Path], band: tuple[float, float] | None, scratch_directory: Path
) -> tuple[mne.io.BaseRaw, int | None]:
    """Return the recordings band-passed and concatenated, and the first sample of the second."""
    raws = [mne.io.read_raw_fif(path) for path in raw_paths]
    if len(raws) == 1 and band is None:
        return raws[0], None
    align_runs(dict(zip(raw_paths, raws, strict=True)))
    sfreq = min(raw.info["sfreq"] for raw in raws)
    if band:
        sfreq = _compute_band_sfreq(sfreq, band, raw_paths[0])
    chunks_by_recording = [split_at_boundaries(raw) for raw in raws]
    chunks = list(chain.from_iterable(chunks_by_recording))
    cache = RawDiskCache(scratch_directory, chunks, sfreq)
    filtered_chunks = []
    for chunk in chunks:
        chunk = load_resampled(chunk, sfreq)  # rebinding releases the previous chunk first
        if band:
            chunk.filter(*band)
        filtered_chunks.append(cache.store_raw(chunk))
    boundary_sample = None
    if len(raws) > 1:
        first_chunk_count = len(chunks_by_recording[0])
        boundary_sample = sum(chunk.n_times for chunk in filtered_chunks[:first_chunk_count])
    return concatenate_runs(filtered_chunks, cache), boundary_sample


def _check_epoch_counts(
    usable_counts: dict[str, int], event_counts: dict[str, int], analysis: Analysis, raw_path: Path
) -> None:
    """Raise `InputError` if a condition has fewer than MIN_TRIALS usable epochs."""
    for event_name, usable_count in usable_counts.items():
        if usable_count >= MIN_TRIALS:
            continue
        subtracted = analysis.resolved_against if event_name == AGAINST else None
        trial_types = (subtracted or analysis).condition or ["any type"]
        raise InputError(
            f"{raw_path.name.removesuffix('_raw.fif')} has too few trials of "
            f"{' or '.join(trial_types)}: {usable_count} usable of {event_counts[event_name]}, "
            f"where {MIN_TRIALS} are needed; pool conditions, shorten the window, or exclude the "
            "subject.",
            TrialsFound=event_counts[event_name],
            TrialsKept=usable_count,
        )


def make_analysis_epochs(
    raw_paths: list[Path], analysis: Analysis, should_reject: bool, scratch_directory: Path
) -> AnalysisEpochs:
    """Extract the epochs of an analysis, band-passed if it has a band.

    Parameters
    ----------
    raw_paths : list of Path
        The preprocessed recording and, in a contrast of two tasks, the subtracted one.
    analysis : Analysis
    should_reject : bool
        Whether to drop epochs of outlying amplitude.
    scratch_directory : Path
        Must exist for as long as the epochs are in use, since long data are stored there.

    Returns
    -------
    result : AnalysisEpochs

    Raises
    ------
    InputError
        If a condition has fewer than MIN_TRIALS epochs at any stage.
    """
    raw, boundary_sample = _load_analysis_raw(raw_paths, analysis.band, scratch_directory)
    onset_samples = find_onset_samples(raw, analysis, boundary_sample)
    event_counts = {name: len(samples) for name, samples in onset_samples.items()}
    _check_epoch_counts(event_counts, event_counts, analysis, raw_paths[0])

    lag_range = compute_lag_range(raw, onset_samples, analysis)
    usable_onsets = {
        name: select_usable_onsets(raw, samples, lag_range)
        for name, samples in onset_samples.items()
    }
    usable_counts = {name: len(samples) for name, samples in usable_onsets.items()}
    _check_epoch_counts(usable_counts, event_counts, analysis, raw_paths[0])

    epochs = extract_epochs(raw, usable_onsets, lag_range, analysis)
    threshold = (
        reject_outlier_epochs(epochs, per_condition=boundary_sample is not None)
        if should_reject
        else None
    )
    kept_counts = {
        name: int(np.sum(epochs.events[:, 2] == code)) for name, code in epochs.event_id.items()
    }
    _check_epoch_counts(kept_counts, event_counts, analysis, raw_paths[0])
    if not analysis.segment_seconds:
        from cuvee.preprocessing.trial_table import build_trial_table  # loads pandas

        epochs.metadata = build_trial_table(raw, epochs, analysis)
    return AnalysisEpochs(epochs, event_counts, kept_counts, threshold)
