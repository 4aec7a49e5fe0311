"""Concatenating runs, with one list of channels, one head position and one set of projectors."""

from copy import deepcopy
from pathlib import Path

import mne
import numpy as np

from cuvee.algorithms.covariance import Subspace, compute_sample_covariance
from cuvee.algorithms.types import Array
from cuvee.errors import InputError
from cuvee.io.channels import match_channel_spelling, pick_meg_sensors
from cuvee.preprocessing.disk_cache import RawDiskCache
from cuvee.preprocessing.head_position import (
    check_head_shift,
    compute_head_shift_mm,
    compute_realignment_operator,
)
from cuvee.preprocessing.maxwell import MaxwellFilter, is_maxwell_filtered
from cuvee.preprocessing.parameters import HEAD_POSITION
from cuvee.preprocessing.raw_segments import make_raw_like


def align_runs(raw_by_path: dict[Path, mne.io.BaseRaw]) -> list[float]:
    """Give runs their common channels, and the first run's spelling, order and compensation.

    Parameters
    ----------
    raw_by_path : dict of Path to mne.io.BaseRaw
        Modified in place.

    Returns
    -------
    head_shifts_mm : list of float
        Of each run from the first; empty without MEG.
    """
    reference_path, reference = next(iter(raw_by_path.items()))
    raws = raw_by_path.values()
    for raw in raws:
        match_channel_spelling(raw, reference.ch_names)
    for path, raw in raw_by_path.items():
        common_count = len(set(raw.ch_names) & set(reference.ch_names))
        if common_count < len(reference.ch_names) / 2:
            raise InputError(
                f"{path} has only {common_count} of the {len(reference.ch_names)} channels of "
                f"{reference_path.name}; use the same channel names, or give the two different "
                "acq- labels."
            )
    common_names = [
        name for name in reference.ch_names if all(name in raw.ch_names for raw in raws)
    ]
    head_shifts_mm = []
    for path, raw in raw_by_path.items():
        raw.pick(common_names)
        if "meg" not in raw:
            continue
        if raw.compensation_grade != reference.compensation_grade:
            raw.apply_gradient_compensation(reference.compensation_grade)
        if is_maxwell_filtered(raw.info) != is_maxwell_filtered(reference.info):
            raise InputError(f"Only one of {path} and {reference_path.name} is Maxwell-filtered.")
        shift_mm = compute_head_shift_mm(raw.info, reference.info)
        check_head_shift(shift_mm, path, reference_path)
        head_shifts_mm.append(shift_mm)
    return head_shifts_mm


def _merge_infos(raws: list[mne.io.BaseRaw]) -> mne.Info:
    """Return the first info with all runs' projectors; mark any run's bad channels in all runs."""
    bad_names = sorted({name for raw in raws for name in raw.info["bads"]})
    unique_projs = {
        (*proj["data"]["col_names"], proj["data"]["data"].tobytes()): proj
        for raw in raws
        for proj in deepcopy(raw.info["projs"])
    }
    for proj in unique_projs.values():
        proj["active"] = False  # a projection is idempotent, so it may be applied again
    for raw in raws:
        raw.info["bads"] = bad_names
    return mne.Info(deepcopy(dict(raws[0].info)), projs=list(unique_projs.values()))


def _compute_meg_subspace_projector(data: Array, info: mne.Info) -> Array:
    """Return the (n_channels, n_channels) projector onto the subspace that the MEG data span."""
    picks = pick_meg_sensors(info, "bads")
    stride = max(data.shape[1] // HEAD_POSITION.rank_sample_count, 1)
    channel_types = np.array(info.get_channel_types(picks))
    subspace = Subspace.from_covariance(
        compute_sample_covariance(data[picks, ::stride]), channel_types
    )
    scaled_basis = subspace.scales[:, None] * subspace.basis
    projector = np.eye(len(data))
    projector[np.ix_(picks, picks)] = scaled_basis @ subspace.reduction_matrix
    return projector


def concatenate_runs(
    raws: list[mne.io.BaseRaw],
    cache: RawDiskCache,
    maxwell: MaxwellFilter | None = None,
    run_positions: list[Array | None] | None = None,
) -> mne.io.BaseRaw:
    """Concatenate runs at the first one's head position.

    Parameters
    ----------
    raws : list of mne.io.BaseRaw
        With the same channels and sampling rate. The list is consumed, to release memory.
    cache : RawDiskCache
        Holds the transformed runs.
    maxwell : MaxwellFilter or None
        Without it, MEG runs are realigned by `compute_realignment_operator`.
    run_positions : list or None
        The head positions within each run, or None for a run without them.

    Returns
    -------
    raw : mne.io.BaseRaw
        With boundary annotations between the runs.
    """
    run_count = len(raws)
    if run_count == 1 and not maxwell:
        return raws[0]
    info = _merge_infos(raws)
    subspace_projector = None
    transformed_raws: list[mne.io.BaseRaw] = []
    while raws:
        raw = raws.pop(0)
        if maxwell:
            positions = run_positions[len(transformed_raws)] if run_positions else None
            data, filtered_info = maxwell.apply_spatial_filter(raw, positions)
            if not transformed_raws:
                info = filtered_info
        else:
            data = raw.get_data()
            operator = compute_realignment_operator(raw.info, info) if "meg" in raw else None
            if operator is not None:
                data = operator @ data
        # Each run's Maxwell filter keeps a different subspace. Dimensions that only some runs
        # have would inflate the rank, so all runs are projected onto the first one's.
        if is_maxwell_filtered(info) and run_count > 1:
            if subspace_projector is None:
                subspace_projector = _compute_meg_subspace_projector(data, info)
            data = subspace_projector @ data
        transformed_raws.append(cache.store_raw(make_raw_like(raw, data, info)))
    return mne.concatenate_raws(transformed_raws)
