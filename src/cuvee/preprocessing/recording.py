"""From a recording's runs to one filtered, cleaned `Raw`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import mne
import numpy as np

from cuvee.algorithms.types import Array
from cuvee.bids.layout import is_cleaned_epochs
from cuvee.config import EventsConfig, PreprocessingConfig
from cuvee.denoise.cleaning import add_artifact_projectors, find_bad_channels, remove_line_noise
from cuvee.derivatives.schemas.preprocessing_sidecars import RawSidecar
from cuvee.errors import translate_read_errors
from cuvee.io.annotations import annotate_runs
from cuvee.io.channels import is_opm_channel, pick_meg_sensors
from cuvee.io.runs import Run, open_runs
from cuvee.io.spans import make_good_sample_mask
from cuvee.preprocessing.concatenation import align_runs, concatenate_runs
from cuvee.preprocessing.disk_cache import RawDiskCache
from cuvee.preprocessing.electrode_checks import check_electrodes
from cuvee.preprocessing.head_movement import (
    annotate_excursions,
    estimate_head_positions,
    read_without_coil_signals,
    sample_poses,
)
from cuvee.preprocessing.maxwell import (
    MaxwellFilter,
    find_calibration_files,
    is_maxwell_filtered,
    is_maxwell_required,
)
from cuvee.preprocessing.missing_samples import interpolate_nan_samples
from cuvee.preprocessing.parameters import RAW_CLEANING
from cuvee.preprocessing.raw_segments import load_excerpt
from cuvee.preprocessing.resampling import compute_recording_sfreq, load_resampled

_DEFAULT_EVENTS = EventsConfig()


@dataclass(frozen=True)
class FilteredRun:
    """The result of `filter_run`."""

    raw: mne.io.BaseRaw
    """Preloaded, with the detected channels marked bad."""
    detected_bad_channels: dict[str, str]
    """The reason for each: "flat", "missing" or "noisy"."""
    line_noise_components: list[dict[str, Any]]
    """The components that were removed."""
    maxwell_bad_channels: list[str]
    """The detected channels that the Maxwell basis revealed."""
    head_positions: Array | None
    """From `estimate_head_positions`; None unless movement is compensated."""
    head_movement_mm: float | None
    """The largest shift among `head_positions`."""
    bridged_groups: list[list[str]]
    """The names in each group of electrodes that projectors average."""


def filter_run(
    run: Run, sfreq: float, settings: PreprocessingConfig, maxwell: MaxwellFilter | None = None
) -> FilteredRun:
    """Resample a run, remove its line noise, band-pass it and detect its bad channels.

    Parameters
    ----------
    run : Run
        Not modified, except for its `notes`.
    sfreq : float
        The new sampling rate, in Hz.
    settings : Preprocessing
        A low-pass at or above the Nyquist frequency is not applied.
    maxwell : MaxwellFilter or None
        With it, all of Maxwell filtering but its spatial part is done before the band-pass filter.

    Returns
    -------
    filtered_run : FilteredRun
    """
    has_coil_signals = run.has_head_coils and not is_maxwell_filtered(run.raw.info)
    with translate_read_errors(run.path):
        raw = load_resampled(
            run.raw, sfreq, read_without_coil_signals if has_coil_signals else None
        )
    bad_channels = interpolate_nan_samples(raw, run.path)
    raw.info["bads"] += list(bad_channels)
    lowpass = settings.lowpass if (settings.lowpass or np.inf) < sfreq / 2 else None
    maxwell_bad_channels = maxwell.find_bad_channels(raw) if maxwell and settings.clean else {}
    bad_channels |= maxwell_bad_channels
    raw.info["bads"] += list(maxwell_bad_channels)
    positions, movement_mm = None, None
    if maxwell and settings.movement_compensation:
        positions = estimate_head_positions(run, raw.info["bads"])
        if positions is not None:
            movement_mm = annotate_excursions(raw, positions, maxwell.destination)
    if maxwell and settings.tsss:
        raw = maxwell.apply_temporal_projection(raw, positions, settings)
    line_noise_components = remove_line_noise(raw, lowpass) if settings.clean else []
    if settings.highpass or lowpass:
        raw.filter(settings.highpass, lowpass, picks="all")
    if settings.clean:
        bad_channels |= find_bad_channels(load_excerpt(raw))
        raw.info["bads"] = sorted({*raw.info["bads"], *bad_channels})
    bridged_groups = check_electrodes(raw, run, settings.clean)
    return FilteredRun(
        raw,
        bad_channels,
        line_noise_components,
        list(maxwell_bad_channels),
        positions,
        movement_mm,
        bridged_groups,
    )


def _apply_ctf_compensation(raw: mne.io.BaseRaw) -> None:
    """Compensate CTF data of grade 0, which are mostly ambient noise, if no reference is bad."""
    if not raw.info["comps"] or raw.compensation_grade:
        return
    reference_picks = mne.pick_types(raw.info, ref_meg=True, exclude=())
    if not any(raw.ch_names[index] in raw.info["bads"] for index in reference_picks):
        raw.apply_gradient_compensation(RAW_CLEANING.ctf_compensation_grade)


def _compute_hfc_projectors(info: mne.Info) -> list[mne.Projection]:
    """Return homogeneous field correction projectors for OPM data that have none."""
    picks = pick_meg_sensors(info, "bads")
    is_opm_system = all(is_opm_channel(info["chs"][index]) for index in picks)
    if len(picks) < RAW_CLEANING.min_hfc_sensor_count or not is_opm_system:
        return []
    if any(proj["desc"].startswith("HFC") for proj in info["projs"]):
        return []
    return list(mne.preprocessing.compute_proj_hfc(info))


def _add_artifact_projectors(raw: mne.io.BaseRaw) -> list[dict[str, Any]]:
    """Add projectors against ambient fields, blinks and heartbeats; return the DSS components."""
    raw.add_proj(_compute_hfc_projectors(raw.info))
    excerpt = load_excerpt(raw)
    components = [asdict(component) for component in add_artifact_projectors(excerpt)]
    if excerpt is not raw:
        raw.add_proj(excerpt.info["projs"][len(raw.info["projs"]) :])
    return components


def preprocess_recording(
    bids_root: Path,
    run_paths: list[Path],
    settings: PreprocessingConfig,
    scratch_directory: Path,
    events: EventsConfig | None = _DEFAULT_EVENTS,
) -> tuple[mne.io.BaseRaw, RawSidecar]:
    """Read, filter, concatenate and clean the runs of a recording.

    Parameters
    ----------
    bids_root : Path
        The root of the dataset.
    run_paths : list of Path
        The data files below `bids_root`, in order.
    settings : Preprocessing
        For cleaned epochs, only `montage` is used.
    scratch_directory : Path
        Must exist for as long as the result is in use, since a long recording is stored there.
    events : EventsConfig or None
        None if no analysis needs the trials.

    Returns
    -------
    raw : mne.io.BaseRaw
        With artefact projectors that are not yet applied.
    sidecar : RawSidecar
        What was detected and done.
    """
    runs = open_runs(bids_root, run_paths, settings.montage)
    annotate_runs(runs, events)
    if is_cleaned_epochs(run_paths[0]):
        settings = PreprocessingConfig(highpass=None, lowpass=None, clean=False)
    for run in runs:
        _apply_ctf_compensation(run.raw)
    head_shifts_mm = align_runs({run.path: run.raw for run in runs})
    marked_bad_names = sorted({name for run in runs for name in run.raw.info["bads"]})

    sfreq = compute_recording_sfreq(runs, settings)
    cache = RawDiskCache(scratch_directory, [run.raw for run in runs], sfreq)
    maxwell = None
    if is_maxwell_required(runs, settings):
        calibration_paths = find_calibration_files(runs[0].sidecar_paths)
        maxwell = MaxwellFilter(runs[0].raw.info["dev_head_t"], calibration_paths, run_paths[0])
    elif settings.tsss and "meg" in runs[0].raw:
        runs[0].notes.append("no tSSS: it needs Neuromag data that are not yet Maxwell-filtered")
    filtered_raws, run_positions, head_movements_mm = [], [], []
    maxwell_bad_names: set[str] = set()
    bridged_groups: list[list[str]] = []
    detected_bad_channels: dict[str, str] = {}
    removed_components: list[dict[str, Any]] = []
    for run in runs:
        filtered_run = filter_run(run, sfreq, settings, maxwell)
        filtered_raws.append(cache.store_raw(filtered_run.raw))
        detected_bad_channels |= filtered_run.detected_bad_channels
        removed_components += filtered_run.line_noise_components
        maxwell_bad_names.update(filtered_run.maxwell_bad_channels)
        bridged_groups += [
            group for group in filtered_run.bridged_groups if group not in bridged_groups
        ]
        run_positions.append(filtered_run.head_positions)
        head_movements_mm.append(filtered_run.head_movement_mm)
        del filtered_run  # release its samples before the next run is loaded

    raw = concatenate_runs(filtered_raws, cache, maxwell, run_positions)
    if settings.clean:
        removed_components += _add_artifact_projectors(raw)

    dropped_names = {name for run in runs for name in run.channels_without_position}
    has_positions = any(positions is not None for positions in run_positions)
    has_tsss = maxwell is not None and settings.tsss
    return raw, RawSidecar(
        source_paths=[str(path.relative_to(bids_root)) for path in run_paths],
        sfreq=raw.info["sfreq"],
        passband=[raw.info["highpass"], raw.info["lowpass"]],
        duration=raw.duration,
        bad_duration=float(np.sum(~make_good_sample_mask(raw)) / sfreq),
        marked_bad_channels=marked_bad_names,
        detected_bad_channels={
            name: reason
            for name, reason in detected_bad_channels.items()
            if name not in marked_bad_names
        },
        channels_without_position=sorted(dropped_names),
        electrode_source=runs[0].electrode_source,
        head_shifts_mm=head_shifts_mm,
        compensation_grade=raw.compensation_grade if raw.info["comps"] else None,
        maxwell_calibration_files=[path.name for path in maxwell.calibration_paths.values()]
        if maxwell
        else None,
        maxwell_bad_channels=sorted(maxwell_bad_names) if maxwell and settings.clean else None,
        tsss_duration=settings.tsss_duration if has_tsss else None,
        tsss_correlation=settings.tsss_correlation if has_tsss else None,
        head_movements_mm=head_movements_mm if has_positions else [],
        head_poses=sample_poses(runs, run_positions) if has_positions else [],
        bridged_groups=bridged_groups,
        removed_components=removed_components,
        notes=list(dict.fromkeys(note for run in runs for note in run.notes)),
    )
