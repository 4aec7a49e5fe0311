"""Non-finite samples, and the channels that are flat or have too many of them."""

from pathlib import Path

import mne
import numpy as np

from cuvee.algorithms.types import Array
from cuvee.errors import InputError
from cuvee.preprocessing.parameters import RAW_CLEANING


def _annotate_nan_spans(raw: mne.io.BaseRaw, nan_masks: list[Array]) -> None:
    """Annotate as bad the samples that are True in any of `nan_masks`."""
    is_nan = np.any([np.zeros(raw.n_times), *nan_masks], axis=0)
    edge_samples = np.flatnonzero(np.diff(is_nan, prepend=False, append=False))
    edge_times = edge_samples / raw.info["sfreq"]
    onsets, durations = edge_times[::2], np.diff(edge_times)[::2]
    raw.annotations.append(onsets, durations, ["BAD NaN"] * len(onsets))


def interpolate_nan_samples(raw: mne.io.BaseRaw, run_path: Path) -> dict[str, str]:
    """Interpolate non-finite samples linearly, and annotate their spans as bad.

    Parameters
    ----------
    raw : mne.io.BaseRaw
        Preloaded. Modified in place, except for `info["bads"]`.
    run_path : Path
        The data file, for error messages.

    Returns
    -------
    bad_channels : dict of str to str
        "flat" or "missing", for each such channel that is not yet marked bad. The non-finite
        samples of bad channels are not annotated.
    """
    bad_channels, nan_masks = {}, {}
    for index, name in enumerate(raw.ch_names):
        time_course = raw.get_data([index])[0]
        is_finite = np.isfinite(time_course)
        if not is_finite.any():
            nan_masks[name] = ~is_finite
            raw[index, :] = 0
            bad_channels[name] = "missing"
            continue
        if not is_finite.all():
            nan_masks[name] = ~is_finite
            finite_samples = np.flatnonzero(is_finite)
            all_samples = np.arange(len(time_course))
            raw[index, :] = np.interp(all_samples, finite_samples, time_course[finite_samples])
        if np.ptp(time_course[is_finite]) == 0:
            bad_channels[name] = "flat"

    nan_fractions = np.array(
        [nan_masks[name].mean() if name in nan_masks else 0 for name in raw.ch_names]
    )
    max_nan_fraction = np.median(nan_fractions) + RAW_CLEANING.max_excess_nan_fraction
    for index in np.flatnonzero(nan_fractions > max_nan_fraction).tolist():
        bad_channels[raw.ch_names[index]] = "missing"

    data_picks = mne.pick_types(raw.info, meg=True, eeg=True)
    good_names = {raw.ch_names[index] for index in data_picks} - bad_channels.keys()
    if not good_names:
        raise InputError(f"Every channel of {run_path} is flat, NaN or marked bad; check the file.")
    _annotate_nan_spans(raw, [nan_masks[name] for name in good_names & nan_masks.keys()])
    return {name: reason for name, reason in bad_channels.items() if name not in raw.info["bads"]}
