"""One run as its sidecars describe it. Few samples are read, so the preflight uses this too."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import mne
import numpy as np

from cuvee.bids.layout import (
    filter_by_suffix,
    find_head_position_file,
    find_sidecars,
    read_metadata,
)
from cuvee.bids.recording_id import NOISE_TASK, parse_entities
from cuvee.bids.tables import is_missing
from cuvee.errors import InputError, translate_read_errors
from cuvee.io.channels import get_channel_positions, is_valid_position, pick_meg_sensors
from cuvee.io.channels_table import apply_channels_table
from cuvee.io.ctf import compute_stored_duration
from cuvee.io.digitization import apply_meg_digitization
from cuvee.io.electrodes import set_electrode_positions
from cuvee.io.formats import read_data_file
from cuvee.io.head_tracking import has_active_head_coils
from cuvee.io.parameters import RUN_VALIDATION
from cuvee.io.units import read_header_units, resolve_units, restore_eeg_types


@dataclass(frozen=True)
class Run:
    """An opened run, with its annotations and sensor positions."""

    path: Path
    sidecar_paths: list[Path]
    """From the most specific to the inherited."""
    raw: mne.io.BaseRaw
    """The MEG, EEG, EOG and ECG channels. `load_resampled` gives their samples in SI units."""
    channels_without_position: list[str]
    """The channels that were dropped from `raw` for that reason."""
    electrode_source: str | None
    """The source of the electrode positions; None without EEG."""
    notes: list[str] = field(default_factory=list)
    """Each guess that was made in reading it, for the preflight and the report."""
    head_position_path: Path | None = None
    """The file with its continuous head positions, if it has one."""
    has_head_coils: bool = False
    """Whether Neuromag's cHPI coils were on."""


def get_positive_number(run_metadata: dict[str, Any], key: str, run_path: Path) -> float | None:
    """Return the value of `key` if it is positive and finite, else None."""
    value = run_metadata.get(key)
    try:
        number = math.nan if is_missing(value) else float(run_metadata[key])
    except TypeError, ValueError:
        raise InputError(
            f"{key} in the sidecar of {run_path} must be a number or n/a, got {value!r}."
        ) from None
    return number if 0 < number < math.inf else None


def _check_timing(
    raw: mne.io.BaseRaw, run_metadata: dict[str, Any], run_path: Path, sidecar_paths: list[Path]
) -> None:
    """Compare the duration and sampling rate with a JSON sidecar in the run's directory."""
    # An inherited duration describes no run in particular, and a split's may be that split's.
    json_paths = filter_by_suffix(sidecar_paths, f"{run_path.parent.name}.json")
    has_local_sidecar = any(path.parent == run_path.parent for path in json_paths)
    declared_duration = get_positive_number(run_metadata, "RecordingDuration", run_path) or 0
    min_duration = (
        RUN_VALIDATION.min_duration_fraction * declared_duration
        - RUN_VALIDATION.duration_tolerance_s
    )
    is_ctf = run_path.suffix.lower() == ".ds"
    stored_duration = compute_stored_duration(raw, run_path) if is_ctf else raw.duration
    if has_local_sidecar and stored_duration < min_duration:
        raise InputError(
            f"{run_path} is truncated: it holds {raw.duration:.0f} s of the "
            f"{declared_duration:.0f} s in its sidecar; restore it, or correct RecordingDuration."
        )
    declared_sfreq = get_positive_number(run_metadata, "SamplingFrequency", run_path)
    if declared_sfreq and has_local_sidecar:
        relative_error = abs(declared_sfreq / raw.info["sfreq"] - 1)
        if relative_error > RUN_VALIDATION.sfreq_relative_tolerance:
            raise InputError(
                f"{run_path} is sampled at {raw.info['sfreq']:g} Hz, but SamplingFrequency in its "
                f"sidecar is {declared_sfreq:g}; correct the one that is wrong."
            )


def _pick_supported_channels(raw: mne.io.BaseRaw, run_path: Path) -> None:
    """Keep MEG, EEG, EOG and ECG, and the reference sensors that a compensation needs."""
    has_compensation = bool(raw.info["comps"])
    picks = mne.pick_types(
        raw.info, meg=True, ref_meg=has_compensation, eeg=True, eog=True, ecg=True, exclude=()
    )
    if not ("meg" in raw or "eeg" in raw):
        raise InputError(f"{run_path} has no MEG or EEG channel; check the types in channels.tsv.")
    max_channel_count = RUN_VALIDATION.max_channel_count
    max_hours = RUN_VALIDATION.max_duration_hours
    if len(picks) > max_channel_count or raw.duration > 3600 * max_hours:
        raise InputError(
            f"{run_path} has {len(picks)} channels and lasts {raw.duration / 3600:.3g} hours, but "
            f"the limits are {max_channel_count} channels and {max_hours} hours; crop it."
        )
    raw.pick(picks)


def _drop_meg_sensors_without_position(raw: mne.io.BaseRaw, run_path: Path) -> None:
    """NaN or zeros mean "no position"; infinity is corruption, and an error in a good channel."""
    positions = get_channel_positions(raw.info, pick_meg_sensors(raw.info))
    invalid_names = [
        name for name, position in positions.items() if not is_valid_position(position)
    ]
    for name in invalid_names:
        if np.isinf(positions[name]).any() and name not in raw.info["bads"]:
            raise InputError(
                f"The MEG channel {name} of {run_path} has the infinite position "
                f"{positions[name].tolist()}; correct it, or mark the channel bad in channels.tsv."
            )
    raw.drop_channels(invalid_names)


def open_run(bids_root: Path, run_path: Path, montage_name: str | None = None) -> Run:
    """Open a run and apply its sidecars.

    Parameters
    ----------
    bids_root : Path
        The root of the dataset, from which sidecars are inherited.
    run_path : Path
        The data file or directory.
    montage_name : str or None
        A built-in montage of MNE to take all electrode positions from.

    Returns
    -------
    run : Run
        An empty-room run needs no head position, and keeps its sensors without a position.
    """
    sidecar_paths = find_sidecars(bids_root, run_path)
    run_metadata = read_metadata(run_path, sidecar_paths)
    notes: list[str] = []
    raw = read_data_file(run_path, sidecar_paths, notes)
    _check_timing(raw, run_metadata, run_path, sidecar_paths)
    line_frequency = get_positive_number(run_metadata, "PowerLineFrequency", run_path)
    raw.info["line_freq"] = line_frequency or raw.info["line_freq"]
    with translate_read_errors(run_path):
        header_units = read_header_units(run_path, len(raw.ch_names))
        has_head_coils = has_active_head_coils(raw, run_metadata)
        if run_path.suffix.lower() == ".vhdr":
            restore_eeg_types(raw, header_units)
    table_paths = filter_by_suffix(sidecar_paths, "channels.tsv")
    table_units = apply_channels_table(raw, table_paths[0]) if table_paths else {}
    header_unit_by_name = dict(zip(raw.ch_names, header_units, strict=True))
    _pick_supported_channels(raw, run_path)
    with translate_read_errors(run_path):
        notes += resolve_units(raw, header_unit_by_name, table_units, run_path)

    if parse_entities(run_path.name)["task"] == NOISE_TASK:
        return Run(run_path, sidecar_paths, raw, [], None, notes)

    if "meg" in raw and raw.info["dev_head_t"] is None:
        raise InputError(
            f"info['dev_head_t'] is missing in {run_path}; sources cannot be localised without "
            "the head position."
        )
    original_names = list(raw.ch_names)
    description = None
    if "eeg" in raw:
        description = set_electrode_positions(raw, run_path, sidecar_paths, montage_name)
    if "meg" in raw:
        _drop_meg_sensors_without_position(raw, run_path)
        notes += apply_meg_digitization(raw, run_path, sidecar_paths)
    dropped_names = [name for name in original_names if name not in raw.ch_names]
    position_path = find_head_position_file(run_path) if "meg" in raw else None
    has_positions = position_path or run_metadata.get("ContinuousHeadLocalization") is True
    if has_positions and "meg" in raw and "grad" not in raw:
        notes.append("head movement: not compensated, since that needs a Neuromag system")
    return Run(
        run_path,
        sidecar_paths,
        raw,
        dropped_names,
        description,
        notes,
        position_path,
        has_head_coils,
    )


def open_runs(bids_root: Path, run_paths: list[Path], montage_name: str | None = None) -> list[Run]:
    """Open each of a recording's runs with `open_run`; no two may have the same run entity."""
    path_by_run_label: dict[str | None, Path] = {}
    for run_path in run_paths:
        first_path = path_by_run_label.setdefault(
            parse_entities(run_path.name).get("run"), run_path
        )
        if first_path != run_path:
            raise InputError(
                f"{first_path} and {run_path.name} are the same run; remove one of them."
            )
    return [open_run(bids_root, run_path, montage_name) for run_path in run_paths]
