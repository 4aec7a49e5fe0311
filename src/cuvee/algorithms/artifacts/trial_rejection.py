"""Rejection of trials with an outlying peak-to-peak amplitude."""

from dataclasses import dataclass

import numpy as np

from cuvee.algorithms.types import Array

_MAD_TO_STD = 1.4826  # for a normal distribution


@dataclass(frozen=True)
class TrialRejectionParameters:
    """The constants of `find_outlier_trials`."""

    z_threshold: float = 3.0
    """Robust standard deviations of the log amplitude ratio; lower rejects more clean trials."""
    min_threshold: float = 2.0
    """However uniform the trials are, twice a channel's median amplitude is not an artifact."""
    flat_threshold: float = 1e-3
    """A trial below this amplitude ratio in every channel holds no signal."""


TRIAL_REJECTION = TrialRejectionParameters()


def find_outlier_trials(peak_to_peak: Array) -> tuple[Array, float]:
    """Find the trials that are flat or have an outlying amplitude.

    A trial's amplitude ratio is the maximum over channels of its peak-to-peak amplitude divided by
    the channel's median. The threshold is set from the median and the median absolute deviation of
    the log ratios.

    Parameters
    ----------
    peak_to_peak : array, shape (n_trials, n_channels)
        Amplitudes, in any unit per channel.

    Returns
    -------
    is_rejected : array of bool, shape (n_trials,)
    threshold : float
        The largest accepted amplitude ratio.
    """
    channel_medians = np.median(peak_to_peak, axis=0)
    is_active = channel_medians > 0
    ratios = (peak_to_peak[:, is_active] / channel_medians[is_active]).max(axis=1, initial=0)
    is_flat = ratios < TRIAL_REJECTION.flat_threshold
    log_ratios = np.log(ratios[~is_flat])
    log_median = np.median(log_ratios)
    log_std = _MAD_TO_STD * np.median(np.abs(log_ratios - log_median))
    threshold = float(np.exp(log_median + TRIAL_REJECTION.z_threshold * log_std))
    threshold = max(threshold, TRIAL_REJECTION.min_threshold)
    return is_flat | (ratios > threshold), threshold
