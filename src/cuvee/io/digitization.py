"""The landmarks and head shape that a MEG dataset has beside its recording.

A CTF recording knows only its three coils, which define its head coordinates and which MNE stores
as fiducials. Those coordinates are kept, since the sensors and any trans file refer to them.
"""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mne
import numpy as np
from mne.io.constants import FIFF
from mne.transforms import apply_trans

from cuvee.algorithms.types import Array
from cuvee.bids.layout import filter_by_suffix
from cuvee.bids.recording_id import parse_entities
from cuvee.bids.tables import read_json
from cuvee.errors import InputError, translate_read_errors
from cuvee.io.channels import fit_sphere, get_dig_points, get_fiducials
from cuvee.io.electrodes import (
    ALS_SYSTEMS,
    RAS_SYSTEMS,
    find_landmarks,
    find_plausible_scale,
    read_coordsystem_landmarks,
)

_FIDUCIAL_NAMES = "lpa", "nasion", "rpa"
_COIL_LABELS = "hpi-l", "hpi-n", "hpi-r"


@dataclass(frozen=True)
class SidecarDigitizationParameters:
    """Comparison of a sidecar's digitisation with the recording's."""

    min_landmark_offset_m: float = 0.001
    """Landmarks this near the recording's fiducials are a copy of them, to rounding."""
    max_landmark_offset_m: float = 0.05
    """Coils are fixed within a few cm of their landmarks; a swapped axis gives 10 cm or more."""
    min_head_shape_point_count: int = 15
    """The number that the coregistration needs. A recording with as many keeps its own."""


SIDECAR_DIGITIZATION = SidecarDigitizationParameters()


def _stack_landmarks(landmarks: dict[str, Array]) -> Array | None:
    return np.array([landmarks[name] for name in _FIDUCIAL_NAMES]) if landmarks else None


def _compute_max_offset(points: Array, targets: Array) -> float:
    return float(np.linalg.norm(points - targets, axis=1).max())


def _make_als_transform(fiducials: Array) -> Array:
    """Return the (4, 4) transform from the CTF axes that LPA, nasion and RPA define to theirs."""
    left, nasion, right = fiducials
    origin = (left + right) / 2
    anterior = nasion - origin
    superior = np.cross(anterior, left - right)
    axes = np.column_stack([anterior, np.cross(superior, anterior), superior])
    transform = np.eye(4)
    transform[:3] = np.column_stack([axes / np.linalg.norm(axes, axis=0), origin])
    return transform


def _read_declared_landmarks(
    coordsystem: dict[str, Any], path: Path, fiducials: Array | None, session: str | None
) -> Array | None:
    """Return the (3, 3) AnatomicalLandmarkCoordinates in head coordinates, if they are usable."""
    meg_system = coordsystem.get("MEGCoordinateSystem")
    system = coordsystem.get("AnatomicalLandmarkCoordinateSystem", meg_system)
    # In other systems the recording's fiducials are the anatomical landmarks themselves.
    if system not in (*ALS_SYSTEMS, *RAS_SYSTEMS) or (fiducials is not None and system != "CTF"):
        return None
    points = coordsystem.get("AnatomicalLandmarkCoordinates")
    landmarks = _stack_landmarks(read_coordsystem_landmarks(points, session))
    if landmarks is None or not landmarks.any():
        return None
    if scale := find_plausible_scale(float(np.linalg.norm(landmarks[0] - landmarks[2])) / 2):
        landmarks = scale * landmarks
        if fiducials is None:
            return landmarks if system in RAS_SYSTEMS else None
        # mne-bids writes MNE's head coordinates, whichever system it declares.
        for candidate in (apply_trans(_make_als_transform(fiducials), landmarks), landmarks):
            if (
                _compute_max_offset(candidate, fiducials)
                < SIDECAR_DIGITIZATION.max_landmark_offset_m
            ):
                return np.asarray(candidate)
    raise InputError(
        f"AnatomicalLandmarkCoordinates in {path} are {points}, which is not near the "
        "recording's fiducials in m, cm or mm; correct them."
    )


def read_pos_file(path: Path) -> tuple[Array, dict[str, Array]]:
    """Read a Polhemus file, whose rows end in x, y and z.

    Parameters
    ----------
    path : Path

    Returns
    -------
    head_shape : ndarray, shape (n_points, 3)
        The rows that start with an index, or have no label. In the file's units.
    named_points : dict of str to ndarray, shape (3,)
        The mean of the rows with each label, by the label in lower case.
    """
    head_shape, rows_by_label = [], defaultdict(list)
    with translate_read_errors(path):
        for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines():
            cells = line.split()
            if len(cells) < 3 or line.startswith(("#", "%", "//")):
                continue
            point = [float(cell) for cell in cells[-3:]]
            if len(cells) == 3 or cells[0].isdigit():
                head_shape.append(point)
            else:
                rows_by_label[cells[0].lower()].append(point)
    named_points = {label: np.mean(rows, axis=0) for label, rows in rows_by_label.items()}
    return np.reshape(head_shape, (-1, 3)), named_points


def _load_head_shape(
    path: Path, system: Any, fiducials: Array, landmarks: Array | None
) -> tuple[Array, Array | None] | None:
    """Return the head shape and the landmarks of a .pos file in head coordinates, if usable."""
    points, named_points = read_pos_file(path)
    file_landmarks = _stack_landmarks(find_landmarks(named_points))
    if file_landmarks is not None:
        radius = float(np.linalg.norm(file_landmarks[0] - file_landmarks[2])) / 2
    elif len(points) >= SIDECAR_DIGITIZATION.min_head_shape_point_count:
        radius = fit_sphere(points)[1]
    else:
        return None
    if not (scale := find_plausible_scale(radius)):
        raise InputError(
            f"The head in {path} has a radius of {radius:.3g}, which is not plausible in m, cm or "
            "mm; correct the file, or remove it."
        )
    to_head = _make_als_transform(fiducials) if system in ALS_SYSTEMS else np.eye(4)
    if named_points.keys() >= set(_COIL_LABELS):
        coils = scale * np.array([named_points[label] for label in _COIL_LABELS])
        to_head = _make_als_transform(fiducials) @ np.linalg.inv(_make_als_transform(coils))
    elif file_landmarks is not None:
        offset = _compute_max_offset(apply_trans(to_head, scale * file_landmarks), fiducials)
        if landmarks is not None or offset > SIDECAR_DIGITIZATION.max_landmark_offset_m:
            from_file = np.linalg.inv(_make_als_transform(scale * file_landmarks))
            to_head = _make_als_transform(fiducials if landmarks is None else landmarks) @ from_file
    elif system not in (*ALS_SYSTEMS, *RAS_SYSTEMS):
        return None
    if file_landmarks is not None:
        file_landmarks = apply_trans(to_head, scale * file_landmarks)
    return apply_trans(to_head, scale * points), file_landmarks


def _add_dig_points(info: mne.Info, **points: Array) -> None:
    """Append points in head coordinates, given as keyword arguments of `make_dig_montage`."""
    montage = mne.channels.make_dig_montage(**points, coord_frame="head")
    if info["dig"]:
        info["dig"].extend(montage.dig)
        return
    locations = [channel["loc"].copy() for channel in info["chs"]]
    info.set_montage(montage, on_missing="ignore")  # the only public way to create the list
    for channel, location in zip(info["chs"], locations, strict=True):
        channel["loc"] = location


def _replace_fiducials(info: mne.Info, fiducials: Array | None, landmarks: Array) -> None:
    """Store `landmarks` as the fiducials, and the former `fiducials` as head position coils."""
    if fiducials is not None and not len(get_dig_points(info, FIFF.FIFFV_POINT_HPI)):
        _add_dig_points(info, hpi=fiducials)
    if dig := info["dig"]:
        dig[:] = [point for point in dig if point["kind"] != FIFF.FIFFV_POINT_CARDINAL]
    _add_dig_points(info, **dict(zip(_FIDUCIAL_NAMES, landmarks, strict=True)))


def _find_pos_file(run_path: Path, sidecar_paths: list[Path]) -> Path | None:
    """Return the run's head shape file. KIT's acq-ELP file holds coils, and no head shape."""
    paths = [
        path
        for path in filter_by_suffix(sidecar_paths, "_headshape.pos")
        if parse_entities(path.name).get("acq") != "ELP"
    ]
    if run_path.suffix == ".ds":
        paths += sorted(run_path.glob("*.pos"))
    return next(iter(paths), None)


def apply_meg_digitization(
    raw: mne.io.BaseRaw, run_path: Path, sidecar_paths: list[Path]
) -> list[str]:
    """Add the sidecars' landmarks and head shape to `raw.info`, in its own head coordinates.

    Parameters
    ----------
    raw : mne.io.BaseRaw
        Modified in place. The sensor positions and `dev_head_t` do not change.
    run_path : Path
        The data file or directory.
    sidecar_paths : list of Path
        The run's sidecars, from the most specific to the inherited.

    Returns
    -------
    notes : list of str
        One for each addition, and for a head shape file that was ignored.
    """
    info, notes = raw.info, []
    fiducials = _stack_landmarks(get_fiducials(info))

    def is_new(points: Array | None) -> bool:
        return points is not None and (
            fiducials is None
            or _compute_max_offset(points, fiducials) > SIDECAR_DIGITIZATION.min_landmark_offset_m
        )

    coordsystem, landmarks, landmark_path = {}, None, run_path
    for landmark_path in filter_by_suffix(sidecar_paths, "coordsystem.json"):
        if "MEGCoordinateSystem" in (fields := read_json(landmark_path)):
            coordsystem, session = fields, parse_entities(run_path.name).get("ses")
            declared = _read_declared_landmarks(coordsystem, landmark_path, fiducials, session)
            landmarks = declared if is_new(declared) else None
            break

    meg_system = coordsystem.get("MEGCoordinateSystem", "CTF" if run_path.suffix == ".ds" else None)
    min_point_count = SIDECAR_DIGITIZATION.min_head_shape_point_count
    has_head_shape = len(get_dig_points(info, FIFF.FIFFV_POINT_EXTRA)) >= min_point_count
    frame_points = landmarks if fiducials is None else fiducials
    pos_path = _find_pos_file(run_path, sidecar_paths)
    if pos_path and frame_points is not None and (meg_system == "CTF" or not has_head_shape):
        system = coordsystem.get("DigitizedHeadPointsCoordinateSystem", meg_system)
        if loaded := _load_head_shape(pos_path, system, frame_points, landmarks):
            points, file_landmarks = loaded
            if len(points) and not has_head_shape:
                _add_dig_points(info, hsp=points)
                notes.append(f"head shape: {len(points)} points from {pos_path.name}")
            if landmarks is None and is_new(file_landmarks):
                landmarks, landmark_path = file_landmarks, pos_path
        elif not has_head_shape:
            notes.append(f"head shape: {pos_path.name} ignored, for too few points or unknown axes")

    if landmarks is not None:
        _replace_fiducials(info, fiducials, landmarks)
        notes.append(f"fiducials: the anatomical landmarks in {landmark_path.name}")
    return notes
