"""Detection of blinks and heartbeats in one time course. Peaks are sample indices."""

import numpy as np
from scipy import signal, stats

from cuvee.algorithms.artifacts.parameters import BLINKS, CLEANING, HEARTBEATS, STIMULUS_LOCKING
from cuvee.algorithms.types import Array

NO_PEAKS = np.empty(0, int)


def apply_bandpass(data: Array, band: tuple[float, float], sfreq: float) -> Array:
    """Filter (..., n_times) with a zero-phase Butterworth band-pass; `band` is in Hz."""
    cutoffs = band[0], min(band[1], CLEANING.max_relative_cutoff * sfreq)
    sos = signal.butter(CLEANING.filter_order, cutoffs, "bandpass", fs=sfreq, output="sos")
    return signal.sosfiltfilt(sos, data, padlen=min(data.shape[-1] - 1, round(sfreq)))


def _standardize_time_course(time_course: Array, is_good: Array) -> Array:
    """Return robust z-scores, with positive pulses and with zeros in the bad samples."""
    centered = time_course - np.median(time_course[is_good])
    robust_std = stats.median_abs_deviation(centered[is_good], scale="normal")
    z_scores = is_good * centered / (robust_std or np.inf)
    low, high = np.percentile(z_scores[is_good], CLEANING.polarity_percentiles)
    return z_scores if high > -low else -z_scores


def find_blink_peaks(time_course: Array, is_good: Array, sfreq: float) -> Array:
    """Find large monophasic pulses with the duration of a blink.

    Parameters
    ----------
    time_course : array, shape (n_times,)
        Unfiltered, of either polarity.
    is_good : array of bool, shape (n_times,)
    sfreq : float
        The sampling frequency, in Hz.

    Returns
    -------
    array of int, shape (n_peaks,)
        Empty if there are too few, or if most pulses are biphasic, as in a burst of a rhythm.
    """
    z_scores = _standardize_time_course(apply_bandpass(time_course, BLINKS.band, sfreq), is_good)
    peaks, _ = signal.find_peaks(
        z_scores,
        height=BLINKS.min_height,
        prominence=BLINKS.min_height,
        distance=BLINKS.min_interval * sfreq,
        width=np.multiply(BLINKS.width_range, sfreq),
        wlen=round(BLINKS.prominence_window * sfreq),
    )
    radius = round(BLINKS.trough_window * sfreq)
    troughs = np.array([z_scores[max(peak - radius, 0) : peak + radius].min() for peak in peaks])
    is_monophasic = -troughs < BLINKS.max_trough_ratio * z_scores[peaks]
    min_count = max(BLINKS.min_event_count, BLINKS.min_monophasic_fraction * len(peaks))
    return peaks[is_monophasic] if is_monophasic.sum() >= min_count else NO_PEAKS


def find_qrs_candidates(time_course: Array, is_good: Array, sfreq: float) -> tuple[Array, float]:
    """Find the peaks whose height is near the typical maximum of one heartbeat interval.

    Parameters
    ----------
    time_course : array, shape (n_times,)
        Filtered to `HEARTBEATS.band`, of either polarity.
    is_good : array of bool, shape (n_times,)
    sfreq : float
        The sampling frequency, in Hz.

    Returns
    -------
    peaks : array of int, shape (n_peaks,)
    height : float
        The typical peak height, in robust standard deviations.
    """
    z_scores = _standardize_time_course(time_course, is_good)
    min_interval, max_interval = HEARTBEATS.interval_range
    window_length = round(max_interval * sfreq)
    good_scores = z_scores[is_good]
    n_used = len(good_scores) // window_length * window_length
    window_maxima = good_scores[:n_used].reshape(-1, window_length).max(axis=1)
    height = float(np.median(window_maxima))
    min_ratio, max_ratio = HEARTBEATS.relative_height_range
    height_range = min_ratio * height, max_ratio * height
    peaks, _ = signal.find_peaks(z_scores, height_range, distance=min_interval * sfreq)
    return peaks, height


def find_qrs_peaks(time_course: Array, is_good: Array, sfreq: float) -> Array:
    """Return the peaks of `find_qrs_candidates` if their height and rate are those of a heart."""
    peaks, height = find_qrs_candidates(time_course, is_good, sfreq)
    if height < HEARTBEATS.min_height or len(peaks) < HEARTBEATS.min_event_count:
        return NO_PEAKS
    min_interval, max_interval = HEARTBEATS.interval_range
    median_interval = np.median(np.diff(peaks)) / sfreq
    return peaks if min_interval < median_interval < max_interval else NO_PEAKS


def has_cardiac_rhythm(peaks: Array) -> bool:
    """Return whether the intervals between `peaks` change slowly, but are not constant."""
    intervals = np.diff(peaks)
    median_change = np.median(np.abs(np.diff(intervals)))
    is_regular = median_change < HEARTBEATS.max_interval_change * np.median(intervals)
    return bool(is_regular and stats.iqr(intervals) > HEARTBEATS.min_interval_iqr)


def is_time_locked(peak_times: Array, onsets: Array, duration: float) -> bool:
    """Test whether more peaks follow the onsets at one latency than a Poisson process predicts.

    Parameters
    ----------
    peak_times : array, shape (n_peaks,)
        In seconds; not empty.
    onsets : array, shape (n_onsets,)
        The stimulus onsets, in seconds.
    duration : float
        The duration of the recording, in seconds.

    Returns
    -------
    bool
    """
    onsets = np.unique(onsets)
    min_latency, max_latency = STIMULUS_LOCKING.latency_range
    tolerance = STIMULUS_LOCKING.latency_tolerance
    latencies_by_peak = [
        time - onsets[(onsets > time - max_latency) & (onsets < time - min_latency)]
        for time in peak_times
    ]
    latencies = np.sort(np.concatenate(latencies_by_peak))
    if not len(latencies):
        return False
    window_counts = np.searchsorted(latencies, latencies + tolerance) - np.arange(len(latencies))
    max_count = np.max(window_counts)
    expected_count = len(peak_times) * len(onsets) * tolerance / duration
    if max_count - expected_count <= STIMULUS_LOCKING.min_locked_fraction * len(peak_times):
        return False
    p_value = stats.poisson.sf(max_count - 1, expected_count)
    return bool(p_value < STIMULUS_LOCKING.significance_level)
