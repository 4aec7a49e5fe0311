"""Detection of line noise in time courses, and estimation of its drifting sinusoid."""

import numpy as np
from scipy import signal

from cuvee.algorithms.artifacts.parameters import LINE_NOISE
from cuvee.algorithms.types import Array


def compute_peak_ratios(windows: Array, frequency: float, sfreq: float) -> Array:
    """Compute the power at `frequency` over the power on its higher flank.

    Using the higher of the two flanks keeps a spectral slope from counting as a peak.

    Parameters
    ----------
    windows : array, shape (n_components, n_windows, n_times)
        One-second windows. The power is their median.
    frequency, sfreq : float
        The harmonic and the sampling frequency, in Hz.

    Returns
    -------
    array, shape (n_components,)
    """
    times = np.arange(windows.shape[2]) / sfreq
    taper = signal.windows.hann(len(times), sym=False)
    windows = signal.detrend(windows)

    def compute_power(frequencies: Array) -> Array:
        fourier_basis = taper[:, None] * np.exp(2j * np.pi * np.outer(times, frequencies))
        window_power = np.abs(windows @ fourier_basis) ** 2
        return np.median(window_power, axis=1).mean(axis=1)

    offsets = np.array(LINE_NOISE.flank_offsets)
    flanks = frequency - offsets, frequency + offsets
    flank_power = [compute_power(flank) for flank in flanks if flank.max() <= sfreq / 2]
    return compute_power(np.array([frequency])) / np.max(flank_power, axis=0)


def compute_peak_threshold(rank: int, n_windows: int) -> float:
    """Compute a peak ratio that DSS does not reach by overfitting noise.

    Parameters
    ----------
    rank : int
        The rank of the data.
    n_windows : int
        The number of one-second windows, each with two real Fourier coefficients per frequency.

    Returns
    -------
    float
        A multiple of the upper edge of the Marchenko-Pastur distribution.
    """
    marchenko_pastur_edge = (1 + np.sqrt(rank / (2 * n_windows))) ** 2
    return float(LINE_NOISE.threshold_margin * marchenko_pastur_edge)


def estimate_line_noise(time_courses: Array, frequency: float, sfreq: float) -> Array:
    """Estimate a slowly modulated sinusoid by complex demodulation in a one-second Hann window.

    Parameters
    ----------
    time_courses : array, shape (n_components, n_times)
    frequency, sfreq : float
        The harmonic and the sampling frequency, in Hz.

    Returns
    -------
    array, shape (n_components, n_times)
    """
    n_times = time_courses.shape[1]
    cutoff = frequency / LINE_NOISE.highpass_divisor
    sos = signal.butter(LINE_NOISE.highpass_order, cutoff, "highpass", fs=sfreq, output="sos")
    filtered = signal.sosfiltfilt(sos, time_courses, padlen=min(n_times - 1, round(sfreq)))
    carrier = np.exp(2j * np.pi * frequency / sfreq * np.arange(n_times))
    window = signal.windows.hann(2 * round(sfreq / 2) + 1)[None]
    window_sums = signal.oaconvolve(np.ones((1, n_times)), window, "same")
    modulated = carrier * signal.oaconvolve(filtered / carrier, window, "same", axes=1)
    return 2 * np.real(modulated) / window_sums
