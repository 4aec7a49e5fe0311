"""Time windows as samples, and the limit on their length. Imports neither MNE nor SciPy."""

import numpy as np

from cuvee.algorithms.types import Array
from cuvee.errors import InputError
from cuvee.preprocessing.parameters import CHANNEL_PROJECTION


def find_window_slice(times: Array, window: tuple[float, float] | None) -> slice:
    """Find the samples of a time window.

    Parameters
    ----------
    times : ndarray, shape (n_times,)
        In s.
    window : (float, float) or None
        In s; None selects all samples.

    Returns
    -------
    samples : slice
        From the sample nearest to the start to that nearest to the end, inside the window or not.
    """
    if window is None:
        return slice(0, len(times))
    first_sample, last_sample = np.abs(times[:, None] - window).argmin(axis=0)
    return slice(first_sample, last_sample + 1)


def check_imaged_sample_count(sample_count: int, window: tuple[float, float], sfreq: float) -> None:
    """Raise `InputError` if `sample_count`, that of `window` (s) at `sfreq` (Hz), is too large."""
    if sample_count > CHANNEL_PROJECTION.max_sample_count:
        raise InputError(
            f"The window {window[0]:g} to {window[1]:g} s has {sample_count} samples at {sfreq:g} "
            f"Hz, but at most {CHANNEL_PROJECTION.max_sample_count} can be imaged; shorten the "
            "window, or reduce the sampling rate (in the workflow, by preprocessing.lowpass)."
        )


def check_window_length(
    window: tuple[float, float], sfreq: float, baseline: tuple[float, float] | None = None
) -> None:
    """Raise `InputError` if the steps will find an evoked analysis's window too long to image.

    The samples are counted as epoching and `find_window_slice` select them from continuous data.
    The limit does not apply to analyses of power.

    Parameters
    ----------
    window : (float, float)
        In s.
    sfreq : float
        The sampling rate of the preprocessed recording, in Hz; see `compute_recording_sfreq`.
    baseline : (float, float) or None
        In s. It extends the epoch, which decides an edge that lies midway between two samples.
    """
    edge_samples = np.round(sfreq * np.array([window, baseline or window], float))
    times = np.arange(edge_samples.min(), edge_samples.max() + 1) / sfreq
    check_imaged_sample_count(len(times[find_window_slice(times, window)]), window, sfreq)
