"""Whether a MEG run has continuous head positions, and where."""

from typing import Any

import mne
import numpy as np

_PROBE_COUNT = 9  # samples of the status channel


def has_active_head_coils(raw: mne.io.BaseRaw, run_metadata: dict[str, Any]) -> bool:
    """Return whether three or more Neuromag cHPI coils were on for most of a run.

    The status channel decides, or ContinuousHeadLocalization if `raw` has none.
    """
    try:
        frequencies, status_index, coil_bits = mne.chpi.get_chpi_info(raw.info, "ignore")
    except LookupError, TypeError:  # an incomplete description of the coils
        return False
    if len(frequencies) < 3 or frequencies.max() > raw.info["lowpass"]:
        return False
    if status_index is None:
        return run_metadata.get("ContinuousHeadLocalization") is True
    samples = np.linspace(0, raw.n_times - 1, _PROBE_COUNT).astype(int)
    statuses = np.array([raw.get_data([status_index], s, s + 1).item() for s in samples])
    is_on = np.nan_to_num(statuses).round().astype(int)[:, None] & coil_bits.astype(int) != 0
    return bool(np.median(is_on.sum(axis=1)) >= 3)
