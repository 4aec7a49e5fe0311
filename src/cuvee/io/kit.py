"""KIT, Yokogawa and Ricoh data, whose head position is usually in separate files."""

import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mne
import numpy as np

from cuvee.algorithms.types import Array
from cuvee.bids.layout import filter_by_suffix, list_directory
from cuvee.bids.recording_id import NOISE_TASK, parse_entities
from cuvee.bids.tables import read_json
from cuvee.errors import InputError, format_list, translate_read_errors
from cuvee.io.electrodes import METRES_PER_UNIT, find_landmarks
from cuvee.io.parameters import RUN_VALIDATION

_RUN_LABEL = re.compile(r"run0*(\d+)")
_PAIR_LABELS = (("pre", "post"), ("before", "after"), ("start", "end"))
_TRIGGER_LINE_COUNT = 8  # MNE's default: the first eight miscellaneous channels
_TRIGGER_THRESHOLD_V = 1.0  # MNE's default


def _select_run_files(run_path: Path, paths: list[Path]) -> list[Path]:
    """Return the most specific of `paths`, whose `acq` label may name a run or an acquisition."""
    run_entities = parse_entities(run_path.name)
    run_acquisition = run_entities.get("acq", "").lower()
    other_acquisitions = {
        parse_entities(name).get("acq", "").lower()
        for name in list_directory(run_path.parent)
        if name.lower().endswith(("_meg.con", "_meg.sqd"))
    } - {run_acquisition, ""}
    specificities = {}
    for path in paths:
        entities = parse_entities(path.name)
        label = entities.get("acq", "").lower()
        specificity = len(entities.keys() - {"acq"})
        if (
            run_acquisition
            and label.startswith(run_acquisition)
            and label not in other_acquisitions
        ):
            specificity += 1
        elif label in other_acquisitions:
            continue
        elif match := _RUN_LABEL.search(label):
            if match[1].lstrip("0") != run_entities.get("run", "1").lstrip("0"):
                continue
            specificity += 1
        specificities[path] = specificity
    return [path for path in specificities if specificities[path] == max(specificities.values())]


def _is_marker_pair(paths: list[Path]) -> bool:
    """Return whether `paths` are two files whose `acq` labels differ as pre and post do."""
    labels = [parse_entities(path.name).get("acq", "").lower() for path in paths]
    return len(labels) == 2 and any(
        before in first and first.replace(before, after) == second
        for before, after in _PAIR_LABELS
        for first, second in (labels, labels[::-1])
    )


def _read_markers(run_path: Path, sidecar_paths: list[Path], notes: list[str]) -> Array | None:
    """Return the measured positions of the run's coils, in m: one file's, or a pair's mean."""
    paths = _select_run_files(run_path, [p for p in sidecar_paths if "_markers." in p.name])
    if not paths:
        return None
    names = format_list(path.name for path in paths)
    if len(paths) > 1 and not _is_marker_pair(paths):
        raise InputError(
            f"{run_path} has several marker files ({names}); give each the task and run of its "
            "recording, and a pair the labels acq-pre and acq-post."
        )
    measurements = []
    for path in paths:
        with translate_read_errors(path):
            measurements.append(mne.io.kit.read_mrk(path))
    if len(paths) == 2:
        shift_mm = 1e3 * float(np.median(np.linalg.norm(measurements[0] - measurements[1], axis=1)))
        if shift_mm > RUN_VALIDATION.max_marker_shift_mm:
            raise InputError(
                f"The head moved by {shift_mm:.0f} mm during {run_path} ({names}), and the limit "
                f"is {RUN_VALIDATION.max_marker_shift_mm:g} mm; remove the marker file that is "
                "wrong, or the run."
            )
        notes.append(f"markers: the mean of {names}, which are {shift_mm:.1f} mm apart")
    elif "acq" in parse_entities(paths[0].name):
        notes.append(f"markers: {names}")
    return np.asarray(np.mean(measurements, axis=0))


def _find_headshape_file(run_path: Path, sidecar_paths: list[Path], point_type: str) -> Path | None:
    """Return the run's headshape file of `point_type`: "elp" (head coils) or "hsp" (scalp)."""

    def get_point_type(path: Path) -> str:
        label = parse_entities(path.name).get("acq", "").lower()
        return "elp" if path.suffix.lower() == ".elp" or "elp" in label else "hsp"

    paths = [
        p for p in sidecar_paths if "_headshape." in p.name and get_point_type(p) == point_type
    ]
    paths = _select_run_files(run_path, paths)
    if len(paths) > 1:
        paths = [path for path in paths if point_type in path.name.lower()] or paths
    if len({path.read_bytes() for path in paths}) > 1:
        raise InputError(
            f"{run_path} has several {point_type.upper()} files "
            f"({format_list(path.name for path in paths)}); keep one."
        )
    return paths[0] if paths else None


def _copy_with_format_extension(path: Path, point_type: str, directory: Path) -> Path:
    """MNE tells the format by the extension, which mne-bids changes to .pos for all of them."""
    content = path.read_bytes()
    if content.startswith(b"MATLAB"):
        extension = "mat"
    else:
        extension = point_type if re.search(rb"(?m)^%F\s", content) else "txt"  # Isotrak, FastSCAN
    return Path(shutil.copyfile(path, directory / f"{point_type}.{extension}"))


def _read_head_coil_points(sidecar_paths: list[Path]) -> Array | None:
    """Return the landmarks and then the head coils in coordsystem.json, in m, if it has both."""
    coordsystem_paths = filter_by_suffix(sidecar_paths, "coordsystem.json")
    if not coordsystem_paths:
        return None
    coordsystem = read_json(coordsystem_paths[0])
    points = coordsystem.get("HeadCoilCoordinates") or {}
    landmarks = find_landmarks(points | (coordsystem.get("AnatomicalLandmarkCoordinates") or {}))
    coil_points = [point for name, point in points.items() if name.lower().startswith("coil")]
    if not landmarks or len(coil_points) < 3:
        return None
    scale = METRES_PER_UNIT[coordsystem["HeadCoilCoordinateUnits"]]
    return scale * np.array([*landmarks.values(), *coil_points])


def _choose_trigger_options(raw: mne.io.BaseRaw) -> dict[str, Any]:
    """Return the options of `read_raw_kit` for a stim channel that is 0 while the lines idle."""
    picks = mne.pick_types(raw.info, misc=True, exclude=())[:_TRIGGER_LINE_COUNT]
    if not len(picks):
        return {"stim": None}
    data = raw.get_data(picks, 0, min(raw.n_times, round(10 * raw.info["sfreq"])))
    idles_high = np.median(data, axis=1) > _TRIGGER_THRESHOLD_V
    if idles_high.any():
        return {"stim": picks[idles_high].tolist(), "slope": "-"}
    return {"stim": picks.tolist(), "slope": "+"}


def read_kit(run_path: Path, sidecar_paths: list[Path], notes: list[str]) -> mne.io.BaseRaw:
    """Open KIT data with the run's markers and digitised points, which mne-bids cannot pass on.

    Parameters
    ----------
    run_path : Path
        The .con or .sqd file.
    sidecar_paths : list of Path
        The run's sidecars, from the most specific to the inherited.
    notes : list of str
        Each guess is appended.

    Returns
    -------
    raw : mne.io.BaseRaw
        With a stim channel that combines the trigger lines, if the file has any.
    """
    raw = mne.io.read_raw_kit(run_path, stim=None)
    options = _choose_trigger_options(raw)
    if parse_entities(run_path.name)["task"] == NOISE_TASK:
        return mne.io.read_raw_kit(run_path, **options)
    markers = _read_markers(run_path, sidecar_paths, notes)
    coil_path = _find_headshape_file(run_path, sidecar_paths, "elp")
    if raw.info["hpi_results"] and (markers is None or coil_path is None):
        notes.append("head position: the coregistration that was exported with the recording")
        return mne.io.read_raw_kit(run_path, **options)
    coil_points = None if coil_path else _read_head_coil_points(sidecar_paths)
    if markers is None or (coil_path is None and coil_points is None):
        missing_file = "*_markers.mrk" if markers is None else "*_acq-ELP_headshape.pos"
        raise InputError(f"The head position of {run_path} is missing; add its {missing_file}.")

    scalp_path = _find_headshape_file(run_path, sidecar_paths, "hsp")
    if coil_points is not None:
        notes.append("head coils: from coordsystem.json, since there is no ELP file")
        # mne-bids writes the coils in head coordinates, and copies the scalp in the digitiser's.
        to_head = mne.transforms.get_ras_to_neuromag_trans(*coil_points[:3])
        if scalp_path and np.allclose(to_head, np.eye(4), atol=1e-3):
            notes.append(f"{scalp_path.name} is not used: its frame is unknown without an ELP file")
            scalp_path = None
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        coils = (
            _copy_with_format_extension(coil_path, "elp", directory) if coil_path else coil_points
        )
        scalp: Path | Array = np.empty((0, 3))
        if scalp_path:
            scalp = _copy_with_format_extension(scalp_path, "hsp", directory)
        return mne.io.read_raw_kit(run_path, markers, coils, scalp, **options)
