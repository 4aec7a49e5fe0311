"""Checks of EEG electrodes against their data."""

import mne
import numpy as np

from cuvee.algorithms.artifacts.electrode_layout import (
    ELECTRODE_LAYOUT,
    compute_layout_agreement,
    compute_robust_covariance,
    find_bridged_groups,
    has_spatial_structure,
)
from cuvee.algorithms.types import Array
from cuvee.errors import InputError
from cuvee.io.channels import get_electrode_positions
from cuvee.io.runs import Run
from cuvee.io.spans import make_good_sample_mask


def estimate_half_covariances(raw: mne.io.BaseRaw, names: list[str]) -> list[Array]:
    """Return the robust covariances of the even and of the odd windows; none if too few."""
    window_size = round(ELECTRODE_LAYOUT.window_s * raw.info["sfreq"])
    is_good = make_good_sample_mask(raw)[: raw.n_times // window_size * window_size]
    starts = window_size * np.flatnonzero(is_good.reshape(-1, window_size).all(axis=1))
    if len(starts) < ELECTRODE_LAYOUT.min_window_count:
        return []
    window_count = min(len(starts), ELECTRODE_LAYOUT.max_window_count)
    starts = starts[np.linspace(0, len(starts) - 1, window_count).astype(int)]
    picks = mne.pick_channels(raw.ch_names, names, ordered=True)
    windows = np.stack([raw.get_data(picks, start, start + window_size) for start in starts], 1)
    return [compute_robust_covariance(windows[:, half::2], raw.info["sfreq"]) for half in (0, 1)]


def _make_bridge_projector(first_name: str, second_name: str) -> mne.Projection:
    """Return the projector that replaces two channels by their mean."""
    vector = {
        "nrow": 1,
        "ncol": 2,
        "row_names": None,
        "col_names": [first_name, second_name],
        "data": np.array([[1, -1]]) / np.sqrt(2),
    }
    return mne.Projection(data=vector, desc=f"Bridge {first_name} {second_name}")


def _check_layout(covariance: Array, all_positions: Array, is_good: Array, run: Run) -> None:
    """Raise `InputError` if the good channels' `covariance` contradicts their positions."""
    problem = f"The electrode positions of {run.path} ({run.electrode_source}) do not fit its data"
    remedy = "correct the channel names, electrodes.tsv or preprocessing.montage"
    agreement = compute_layout_agreement(covariance, all_positions[is_good])
    if agreement < ELECTRODE_LAYOUT.min_layout_agreement:
        raise InputError(
            f"{problem}: the rank correlation of proximity with signal similarity is "
            f"{agreement:.2f} (minimum {ELECTRODE_LAYOUT.min_layout_agreement:g}); {remedy}."
        )
    for offset in range(-ELECTRODE_LAYOUT.max_row_offset, ELECTRODE_LAYOUT.max_row_offset + 1):
        offset_positions = np.roll(all_positions, offset, axis=0)[is_good]
        offset_agreement = compute_layout_agreement(covariance, offset_positions)
        if 1 - offset_agreement < ELECTRODE_LAYOUT.max_offset_misfit_ratio * (1 - agreement):
            raise InputError(
                f"{problem}: an offset of {offset:+d} in the channel order raises the rank "
                f"correlation of proximity with signal similarity from {agreement:.2f} to "
                f"{offset_agreement:.2f}; {remedy}."
            )


def check_electrodes(raw: mne.io.BaseRaw, run: Run, should_clean: bool) -> list[list[str]]:
    """Check the electrode positions against the data, and handle bridged electrodes.

    Bridged electrodes measure one potential. Projectors remove their differences, so that the
    lead field is averaged over them too, and no channel has to be discarded.

    Parameters
    ----------
    raw : mne.io.BaseRaw
        The filtered data of `run`. Gains the projectors, which are not applied.
    run : Run
        Gains a note for each group of bridged electrodes.
    should_clean : bool
        If False, bridges are only reported.

    Returns
    -------
    averaged_groups : list of list of str
        The names in each group of bridged electrodes that gained projectors.

    Raises
    ------
    InputError
        If the data contradict the positions.
    """
    position_by_name = get_electrode_positions(raw.info)
    names = [name for name in position_by_name if name not in raw.info["bads"]]
    if len(names) < ELECTRODE_LAYOUT.min_channel_count:
        return []
    if not (half_covariances := estimate_half_covariances(raw, names)):
        return []
    covariance = np.add(*half_covariances)
    all_positions, is_good = (
        np.array([*position_by_name.values()]),
        np.isin([*position_by_name], names),
    )
    if has_spatial_structure(*half_covariances):
        _check_layout(covariance, all_positions, is_good, run)
    averaged_groups = []
    for group in find_bridged_groups(covariance, all_positions[is_good]):
        first_name, *other_names = group_names = [names[index] for index in group]
        treatment = "averaged in the data and the lead field" if should_clean else "left unchanged"
        run.notes.append(f"bridged electrodes: {', '.join(group_names)} ({treatment})")
        if should_clean:
            raw.add_proj([_make_bridge_projector(first_name, name) for name in other_names])
            averaged_groups.append(group_names)
    return averaged_groups
