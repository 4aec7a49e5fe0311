"""Selecting events, extracting their epochs, and rejecting outliers."""

import mne
import numpy as np

from cuvee.algorithms.artifacts.trial_rejection import find_outlier_trials
from cuvee.algorithms.types import Array
from cuvee.config import Analysis
from cuvee.errors import InputError
from cuvee.io.annotations import find_event_samples
from cuvee.io.spans import iter_segments, make_good_sample_mask
from cuvee.preprocessing.channel_projection import get_data_channel_names
from cuvee.preprocessing.epoch_data import AGAINST, CONDITION, EPOCH_BATCH_SIZE

_MAX_PRELOAD_SIZE = 40_000_000  # values


def _make_fixed_length_onsets(raw: mne.io.BaseRaw, epoch_length: int) -> Array:
    """Return the first samples of consecutive epochs that fill each continuous segment."""
    return np.concatenate(
        [
            np.arange(start, stop - epoch_length + 1, epoch_length)
            for start, stop in iter_segments(raw)
        ]
    )


def find_onset_samples(
    raw: mne.io.BaseRaw, analysis: Analysis, boundary_sample: int | None
) -> dict[str, Array]:
    """Find the samples that an analysis's epochs are locked to.

    Parameters
    ----------
    raw : mne.io.BaseRaw
    analysis : Analysis
        With `segment_seconds`, the recording is divided into epochs of fixed length.
    boundary_sample : int or None
        In a contrast of two tasks, the first sample of the subtracted task in `raw`.

    Returns
    -------
    onset_samples : dict of str to ndarray of int
        Indices from the start of the data, under CONDITION and, for a contrast, AGAINST.
    """
    trial_types = {CONDITION: analysis.condition}
    if subtracted := analysis.resolved_against:
        trial_types[AGAINST] = subtracted.condition
    sample_ranges = {
        CONDITION: (0, boundary_sample or raw.n_times),
        AGAINST: (boundary_sample or 0, raw.n_times),
    }
    onset_samples = {}
    for event_name, condition in trial_types.items():
        if analysis.segment_seconds and condition is None:
            epoch_length = round(analysis.segment_seconds * raw.info["sfreq"])
            samples = _make_fixed_length_onsets(raw, epoch_length)
        else:
            samples = find_event_samples(raw, condition, analysis.exact)
        start, stop = sample_ranges[event_name]
        onset_samples[event_name] = samples[(start <= samples) & (samples < stop)]
    return onset_samples


def _compute_available_lags(raw: mne.io.BaseRaw, samples: Array) -> Array:
    """Return (n_samples, 2): the lags from each sample to the first and last of its segment."""
    segment_edges = np.array(list(iter_segments(raw)))
    segment_indices = np.searchsorted(segment_edges[:, 0], samples, "right") - 1
    inclusive_edges = segment_edges[segment_indices] - [0, 1]
    return np.asarray(inclusive_edges - samples[:, None])


def compute_lag_range(
    raw: mne.io.BaseRaw, onset_samples: dict[str, Array], analysis: Analysis
) -> tuple[int, int]:
    """Compute the extent of an epoch around its onset.

    In a recording of concatenated epochs, the default window and baseline of an evoked analysis
    shrink to what the median epoch holds. Any other interval that does not fit is an error.

    Parameters
    ----------
    raw : mne.io.BaseRaw
    onset_samples : dict of str to ndarray of int
        From `find_onset_samples`.
    analysis : Analysis

    Returns
    -------
    lag_range : (int, int)
        The first and the last sample of an epoch, relative to its onset.
    """
    sfreq = raw.info["sfreq"]
    if analysis.segment_seconds:
        return 0, round(analysis.segment_seconds * sfreq) - 1
    all_onsets = np.concatenate([*onset_samples.values()])
    min_lag, max_lag = np.median(_compute_available_lags(raw, all_onsets), axis=0)
    requested_lags = np.round(np.multiply(analysis.epoch_intervals, sfreq))
    clipped_lags = requested_lags.clip(np.ceil(min_lag), np.floor(max_lag))
    clipped_counts = np.abs(requested_lags - clipped_lags).max(axis=1)
    for interval, clipped_count in zip(analysis.epoch_intervals, clipped_counts, strict=True):
        if clipped_count > 1 and interval not in analysis.shrinkable_intervals:
            raise InputError(
                f"Most trials hold only {min_lag / sfreq:.3g} to {max_lag / sfreq:.3g} s between "
                f"two boundaries, not {interval[0]:g} to {interval[1]:g} s; change the window or "
                "the baseline."
            )
    return int(clipped_lags.min()), int(clipped_lags.max())


def select_usable_onsets(raw: mne.io.BaseRaw, samples: Array, lag_range: tuple[int, int]) -> Array:
    """Return those onset `samples` whose epochs overlap no bad span and cross no boundary."""
    first_lag, last_lag = lag_range
    available_lags = _compute_available_lags(raw, samples)
    samples = samples[(available_lags[:, 0] <= first_lag) & (last_lag <= available_lags[:, 1])]
    cumulative_bad_counts = np.r_[0, np.cumsum(~make_good_sample_mask(raw))]
    starts, stops = samples + first_lag, samples + last_lag + 1
    is_clean = cumulative_bad_counts[stops] == cumulative_bad_counts[starts]
    return samples[is_clean]


def _clip_baseline(
    analysis: Analysis, tmin: float, tmax: float, sfreq: float
) -> tuple[float, float] | None:
    """Return an evoked analysis's baseline within the epoch, unless it is under two samples."""
    if analysis.correction_interval is None:
        return None
    start, end = np.clip(analysis.correction_interval, tmin, tmax)
    return (start, end) if (end - start) * sfreq >= 2 else None


def extract_epochs(
    raw: mne.io.BaseRaw,
    onset_samples: dict[str, Array],
    lag_range: tuple[int, int],
    analysis: Analysis,
) -> mne.Epochs:
    """Extract epochs, with EEG on the average reference.

    Parameters
    ----------
    raw : mne.io.BaseRaw
        Gains an average-reference projector if it has EEG and none.
    onset_samples : dict of str to ndarray of int
        From `select_usable_onsets`, by the names that `event_id` gets.
    lag_range : (int, int)
        From `compute_lag_range`.
    analysis : Analysis
        Gives the baseline, which is subtracted for an evoked analysis only.

    Returns
    -------
    epochs : mne.Epochs
        In temporal order; preloaded unless they are large.
    """
    event_id = {event_name: code for code, event_name in enumerate(onset_samples, 1)}
    event_rows = (
        [raw.first_samp + sample, 0, event_id[event_name]]
        for event_name, samples in onset_samples.items()
        for sample in samples
    )
    events = np.array(sorted(event_rows))
    if duplicate_count := len(events) - len(np.unique(events[:, 0])):
        raise InputError(
            f"{duplicate_count} events are both in condition and in against; choose conditions "
            "that have no event in common."
        )
    if "eeg" in raw and not any("Average EEG" in proj["desc"] for proj in raw.info["projs"]):
        raw.set_eeg_reference(projection=True)
    tmin, tmax = np.divide(lag_range, raw.info["sfreq"])
    baseline = _clip_baseline(analysis, tmin, tmax, raw.info["sfreq"])
    total_size = len(events) * len(raw.ch_names) * (lag_range[1] - lag_range[0])
    preload = total_size < _MAX_PRELOAD_SIZE
    epochs = mne.Epochs(
        raw, events, event_id, tmin, tmax, baseline, preload=preload, reject_by_annotation=False
    )
    return epochs.drop_bad()


def reject_outlier_epochs(epochs: mne.Epochs, per_condition: bool = False) -> float:
    """Drop the epochs whose peak-to-peak amplitude is an outlier.

    Parameters
    ----------
    epochs : mne.Epochs
        Modified in place.
    per_condition : bool
        Whether each condition gets a threshold of its own, as different recordings need.
        Otherwise rejection is blind to the condition.

    Returns
    -------
    threshold : float
        The highest threshold, in multiples of a channel's median peak-to-peak amplitude.
    """
    channel_names = get_data_channel_names(epochs.info)
    batch_starts = range(0, len(epochs), EPOCH_BATCH_SIZE)
    batches = (slice(start, start + EPOCH_BATCH_SIZE) for start in batch_starts)
    peak_to_peak = np.concatenate(
        [np.ptp(epochs.get_data(channel_names, batch), axis=2) for batch in batches]
    )
    group_codes = epochs.events[:, 2] if per_condition else np.zeros(len(epochs), int)
    is_outlier = np.zeros(len(epochs), bool)
    thresholds = []
    for code in set(group_codes):
        in_group = group_codes == code
        is_outlier[in_group], threshold = find_outlier_trials(peak_to_peak[in_group])
        thresholds.append(threshold)
    epochs.drop(is_outlier, "outlier")
    return max(thresholds)
