"""Electrode positions in head coordinates, whatever units and axes the dataset has them in."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import mne
import numpy as np
from mne.io.constants import FIFF
from scipy.linalg import orthogonal_procrustes

from cuvee.algorithms.types import Array
from cuvee.bids.coregistration import select_session_landmarks
from cuvee.bids.layout import filter_by_suffix
from cuvee.bids.recording_id import parse_entities
from cuvee.bids.tables import is_missing, read_json, read_table
from cuvee.errors import InputError
from cuvee.io.channels import (
    DEFAULT_MONTAGE,
    fit_sphere,
    get_dig_points,
    get_electrode_positions,
    get_fiducials,
    get_standard_positions,
    is_valid_position,
    load_standard_montage,
    normalize_electrode_names,
)
from cuvee.io.eeg_reference import check_common_reference
from cuvee.io.montages import check_montage
from cuvee.io.parameters import ELECTRODES

Positions = dict[str, Array]

METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001}
_LANDMARK_ALIASES = {
    "nasion": ("nas", "nasion", "nz", "fidnz"),
    "lpa": ("lpa", "fidt9"),
    "rpa": ("rpa", "fidt10"),
}
RAS_SYSTEMS = "CapTrak", "ElektaNeuromag", "NeuromagElektaMEGIN", "ChietiItab"
ALS_SYSTEMS = "CTF", "4DBti", "KitYokogawa", "EEGLAB", "EEGLAB-HJ"
_ALS_TO_RAS = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]])
_ROTATION_TO_RAS = dict.fromkeys(RAS_SYSTEMS, np.eye(3)) | dict.fromkeys(ALS_SYSTEMS, _ALS_TO_RAS)
_LANDMARK_DIRECTIONS = np.array([[0, 1, 0], [-1, 0, 0], [1, 0, 0]])
_EQUATORIAL_MONTAGE = "spherical_1005"
_MNI_SYSTEM = re.compile(r"fsaverage|MNI|ICBM|IXI549", re.IGNORECASE)


@dataclass(frozen=True)
class ElectrodeFrameParameters:
    """Whether electrode positions are in the frame that their dataset declares."""

    min_centre_height: float = 0.2
    """In head radii. A head's centre is about 0.45 above its fiducials, an idealised cap's at 0."""
    max_cap_rotation_deg: float = 25.0
    """From a standard montage. More than a cap can slip, and far less than a swapped axis."""
    max_mni_centre_distance_m: float = 0.02
    """From the template's centre. Head coordinates are 50 mm off, and swapped axes 25 mm."""
    max_mni_landmark_offset_m: float = 0.005
    """Declared landmarks this near the template's are a template's, whose versions differ."""
    same_point_tolerance_m: float = 0.001
    """Two copies of one set of positions differ only by rounding."""
    min_copy_point_count: int = 8
    """Points that must agree for a copy; fewer can be symmetric subsets of different layouts."""


ELECTRODE_FRAMES = ElectrodeFrameParameters()


@dataclass(frozen=True)
class _DeclaredMontage:
    """Positions as the dataset has them, in unknown units."""

    positions: Positions
    landmarks: Positions
    coordinate_system: Any  # the value of EEGCoordinateSystem
    source_path: Path
    head_shape: Array = field(default_factory=lambda: np.empty((0, 3)))  # in the positions' units


@dataclass(frozen=True)
class _OrientedMontage:
    """Positions in m, with the landmarks that define their head coordinates."""

    positions: Positions
    landmarks: Positions
    description: str  # for the sidecar's ElectrodePositions
    head_shape: Array = field(default_factory=lambda: np.empty((0, 3)))


def find_landmarks(points: dict[str, Any]) -> Positions:
    """Return `nasion`, `lpa` and `rpa` if all three are among `points`, under any alias."""
    point_by_name = {name.lower(): point for name, point in points.items()}
    landmarks = {
        name: point_by_name[alias]
        for name, aliases in _LANDMARK_ALIASES.items()
        for alias in aliases
        if alias in point_by_name
    }
    if len(landmarks) < len(_LANDMARK_ALIASES):
        return {}
    return {name: np.array(point, float) for name, point in landmarks.items()}


def read_coordsystem_landmarks(points: Any, session: str | None) -> Positions:
    """Return `nasion`, `lpa` and `rpa` from a field of coordsystem.json, if all three are valid."""
    with suppress(AttributeError, TypeError, ValueError):  # "n/a", in place of any part
        landmarks = find_landmarks(points | (select_session_landmarks(points, session) or {}))
        if all(point.shape == (3,) and np.isfinite(point).all() for point in landmarks.values()):
            return landmarks
    return {}


def _read_electrodes_table(table_path: Path) -> Positions:
    """Return the valid positions of an electrodes.tsv."""
    positions = {}
    for row in read_table(table_path, "name"):
        if not {"x", "y", "z"} <= row.keys():
            raise InputError(f"{table_path} needs the columns x, y and z, but has {list(row)}.")
        cells = [row[axis] for axis in "xyz"]
        if any(map(is_missing, cells)):
            continue
        try:
            positions[row["name"]] = np.array([float(cell) for cell in cells])
        except ValueError:
            raise InputError(
                f"{table_path} has the non-numeric coordinates {cells} for {row['name']}; write "
                "them with a decimal point."
            ) from None
    return {name: position for name, position in positions.items() if is_valid_position(position)}


def _read_coordsystem(sidecar_paths: list[Path], space: str | None) -> dict[str, Any]:
    """Return the most specific coordsystem.json, preferring one with the entity `space`."""
    all_paths = filter_by_suffix(sidecar_paths, "coordsystem.json")
    matching_paths = [path for path in all_paths if parse_entities(path.name).get("space") == space]
    return read_json((matching_paths or all_paths)[0]) if all_paths else {}


def _are_placeholder_landmarks(landmarks: Positions) -> bool:
    """Return whether landmarks lie on the axes at one radius, as MNE puts those that it lacks."""
    points = np.array([landmarks[name] for name in _LANDMARK_ALIASES])
    return bool(np.allclose(points, points[0, 1] * _LANDMARK_DIRECTIONS, rtol=0, atol=1e-5))


def _read_embedded_montage(raw: mne.io.BaseRaw, run_path: Path) -> _DeclaredMontage:
    """Return the positions, fiducials and head shape in the data file."""
    positions, landmarks = get_electrode_positions(raw.info), get_fiducials(raw.info)
    if landmarks and _are_placeholder_landmarks(landmarks):
        landmarks = {}
    if run_path.suffix == ".set":  # MNE converts EEGLAB's axes for electrodes, not for fiducials
        landmarks = {name: point @ _ALS_TO_RAS for name, point in landmarks.items()}
    head_shape = get_dig_points(raw.info, FIFF.FIFFV_POINT_EXTRA)
    landmarks = landmarks or find_landmarks(positions)
    return _DeclaredMontage(positions, landmarks, "CapTrak", run_path, head_shape)


def _fit_similarity(points: Array, targets: Array) -> tuple[Array, float, Array]:
    """Fit `scale * points @ rotation + offset` to `targets`; the rotation may be a reflection."""
    centroid, target_centroid = points.mean(axis=0), targets.mean(axis=0)
    rotation, singular_value_sum = orthogonal_procrustes(
        points - centroid, targets - target_centroid
    )
    scale = float(singular_value_sum / np.sum((points - centroid) ** 2))
    return rotation, scale, target_centroid - scale * centroid @ rotation


def _fit_copy(positions: Positions, copies: Positions) -> tuple[Array, float, Array] | None:
    """Return the similarity transform from `positions` (in m) to `copies`, if it is exact."""
    if len(copies) < ELECTRODE_FRAMES.min_copy_point_count:
        return None
    points, targets = np.array([positions[name] for name in copies]), np.array([*copies.values()])
    if not (np.ptp(points, axis=0).any() and np.ptp(targets, axis=0).any()):
        return None
    rotation, scale, offset = _fit_similarity(points, targets)
    error = np.abs(scale * points @ rotation + offset - targets).max()
    is_exact = error < scale * ELECTRODE_FRAMES.same_point_tolerance_m
    return (rotation, scale, offset) if is_exact else None


def _merge_digitizations(table: _DeclaredMontage, embedded: _DeclaredMontage) -> _DeclaredMontage:
    """Add the data file's axes, fiducials and head shape if electrodes.tsv copies its positions."""
    copies = _match_positions(list(embedded.positions), table.positions)
    transform = _fit_copy(embedded.positions, copies)
    if not transform or np.linalg.det(transform[0]) < 0:
        return table
    rotation, scale, offset = transform
    system = str(table.coordinate_system)
    has_axes = table.landmarks or system in _ROTATION_TO_RAS or _MNI_SYSTEM.match(system)
    if not has_axes and len(embedded.positions) >= len(table.positions):
        return embedded
    landmarks = table.landmarks or {
        name: scale * point @ rotation + offset
        for name, point in _convert_landmarks_to_metres(embedded.landmarks, 1.0).items()
    }
    head_shape = scale * embedded.head_shape @ rotation + offset
    return replace(table, landmarks=landmarks, head_shape=head_shape)


def _read_declared_montage(
    raw: mne.io.BaseRaw, run_path: Path, sidecar_paths: list[Path]
) -> _DeclaredMontage:
    """Return the positions in electrodes.tsv, or else those in the data file."""
    table_paths = filter_by_suffix(sidecar_paths, "electrodes.tsv")
    embedded = _read_embedded_montage(raw, run_path)
    if not table_paths:
        return embedded
    nearest_paths = [path for path in table_paths if path.parent == table_paths[0].parent]
    table_path = min(nearest_paths, key=lambda path: bool(_MNI_SYSTEM.search(path.name)))
    space = parse_entities(table_path.name).get("space")
    coordsystem = _read_coordsystem(sidecar_paths, space)
    coordinate_system = coordsystem.get("EEGCoordinateSystem", space)
    positions = _read_electrodes_table(table_path)
    if not positions:
        return embedded
    session = parse_entities(run_path.name).get("ses")
    landmarks: Positions = {}
    for prefix in ("AnatomicalLandmark", "Fiducials"):
        if coordsystem.get(f"{prefix}CoordinateSystem", coordinate_system) == coordinate_system:
            points = coordsystem.get(f"{prefix}Coordinates")
            landmarks = landmarks or read_coordsystem_landmarks(points, session)
    landmarks = landmarks or find_landmarks(positions)
    table = _DeclaredMontage(positions, landmarks, coordinate_system, table_path)
    return _merge_digitizations(table, embedded)


def _load_montage_in_head_frame(montage_name: str, names: list[str]) -> tuple[Positions, Positions]:
    """Return a built-in montage's positions for `names`, and its landmarks, in head coordinates."""
    montage_arguments = load_standard_montage(montage_name) | {
        "ch_pos": get_standard_positions(names, montage_name)
    }
    if montage_arguments["nasion"] is None:
        return {}, {}
    montage = mne.channels.make_dig_montage(**montage_arguments)
    head_points = mne.channels.transform_to_head(montage).get_positions()
    return head_points["ch_pos"] or {}, find_landmarks(head_points)


def _is_same_montage(points: Array, standard_points: Array) -> bool:
    distances = np.linalg.norm(points - standard_points, axis=1)
    return bool(np.median(distances) < ELECTRODES.max_montage_distance_m)


def _is_fiducial_frame(positions: Positions) -> bool:
    """Return whether the origin is below the centre of the head, as it is between the ears."""
    centre, radius = fit_sphere(np.array([*positions.values()]))
    return bool(centre[2] > ELECTRODE_FRAMES.min_centre_height * radius)


def _place_landmarks_on_axes(positions: Positions) -> Positions:
    """Return landmarks that keep a fiducial frame, at the template's distances for this radius."""
    standard_names = list(load_standard_montage()["ch_pos"])
    standard_positions, landmarks = _load_montage_in_head_frame(DEFAULT_MONTAGE, standard_names)
    radius, standard_radius = (
        fit_sphere(np.array([*points.values()]))[1] for points in (positions, standard_positions)
    )
    return {name: radius / standard_radius * point for name, point in landmarks.items()}


def _is_in_mni_space(positions: Positions) -> bool:
    """Return whether electrodes surround the template's head, each near its 10-05 position."""
    centre, standard_centre = (
        fit_sphere(np.array([*points.values()]))[0]
        for points in (positions, load_standard_montage()["ch_pos"])
    )
    if np.linalg.norm(centre - standard_centre) > ELECTRODE_FRAMES.max_mni_centre_distance_m:
        return False
    standard_positions = get_standard_positions(list(positions))
    points = np.array([positions[name] for name in standard_positions])
    return not len(points) or _is_same_montage(points, np.array([*standard_positions.values()]))


def _align_to_standard_montage(
    positions: Positions, has_declared_axes: bool
) -> _OrientedMontage | None:
    """Find axes and landmarks by a Procrustes fit to a built-in montage with the same names."""
    for montage_name in (DEFAULT_MONTAGE, *mne.channels.get_builtin_montages()):
        target_positions, landmarks = _load_montage_in_head_frame(montage_name, list(positions))
        if not target_positions:
            continue
        points = np.array([positions[name] for name in target_positions])
        target_points = np.array([*target_positions.values()])
        centroid, target_centroid = points.mean(axis=0), target_points.mean(axis=0)
        centred_points = points - centroid
        rotation, singular_value_sum = orthogonal_procrustes(
            centred_points, target_points - target_centroid
        )
        scale = np.sum(centred_points**2) / singular_value_sum
        fitted_points = centred_points @ rotation / scale + target_centroid
        if not _is_same_montage(fitted_points, target_points):
            continue
        landmarks = {name: scale * point for name, point in landmarks.items()}
        # The dataset's frame is kept if it is plausible, since a trans file refers to it.
        if has_declared_axes and _is_same_montage(points, scale * target_points):
            return _OrientedMontage(positions, landmarks, "dataset, as given")
        min_trace = 1 + 2 * np.cos(np.deg2rad(ELECTRODE_FRAMES.max_cap_rotation_deg))
        if has_declared_axes and np.trace(rotation) > min_trace and _is_fiducial_frame(positions):
            landmarks = _place_landmarks_on_axes(positions)
            return _OrientedMontage(positions, landmarks, "dataset, as given")
        rotated_positions = {
            name: (point - centroid) @ rotation + scale * target_centroid
            for name, point in positions.items()
        }
        description = f"dataset, with the axes that the names have in {montage_name}"
        return _OrientedMontage(rotated_positions, landmarks, description)
    return None


def _estimate_landmarks(positions: Positions, source_path: Path) -> Positions:
    """Return assumed landmarks for an unknown cap in RAS axes, which must be upright in them."""
    points = np.array([*positions.values()])
    centre, radius = fit_sphere(points)
    lateral_offset, anterior_offset, vertical_offset = points.mean(axis=0) - centre
    # A real cap sits askew, but less so than it reaches lower at the back.
    if (
        abs(lateral_offset) > max(ELECTRODES.max_lateral_offset * radius, -anterior_offset)
        or anterior_offset > ELECTRODES.max_anterior_offset * radius
        or vertical_offset < 0
    ):
        raise InputError(
            f"The electrodes in {source_path} are not upright or do not face forwards in the "
            "declared axes; correct EEGCoordinateSystem, or add AnatomicalLandmarkCoordinates, "
            "in coordsystem.json."
        )
    if _is_fiducial_frame(positions):
        return _place_landmarks_on_axes(positions)
    plane_centre = centre - [0, 0, ELECTRODES.landmark_depth * radius]
    offsets = ELECTRODES.landmark_radius * radius * _LANDMARK_DIRECTIONS
    return dict(zip(_LANDMARK_ALIASES, plane_centre + offsets, strict=True))


def find_plausible_scale(radius: float, preferred_scale: float = 1.0) -> float | None:
    """Return `preferred_scale` or the unit that turns `radius` into a head's in m, if any does."""
    candidate_scales = preferred_scale, *METRES_PER_UNIT.values()
    min_radius, max_radius = ELECTRODES.head_radius_range_m
    plausible = (scale for scale in candidate_scales if min_radius < scale * radius < max_radius)
    return next(plausible, None)


def _infer_scale_to_metres(positions: Positions, source_path: Path) -> float:
    """Infer the unit from the head radius, since declared units are often wrong."""
    radius = fit_sphere(np.array([*positions.values()]))[1]
    if scale := find_plausible_scale(radius):
        return scale
    tolerance = ELECTRODES.normalized_radius_tolerance
    if np.isclose(radius, ELECTRODES.normalized_radii, rtol=tolerance).any():
        return ELECTRODES.default_head_radius_m / radius
    raise InputError(
        f"The electrodes in {source_path} have a head radius of {radius:.3g}, which is not "
        "plausible in m, cm or mm; correct the positions."
    )


def _convert_landmarks_to_metres(landmarks: Positions, preferred_scale: float) -> Positions:
    """Return `landmarks` in m; none if their distance is not a head's in any unit."""
    if not landmarks:
        return {}
    half_width = float(np.linalg.norm(landmarks["lpa"] - landmarks["rpa"])) / 2
    scale = find_plausible_scale(half_width, preferred_scale)
    return {name: scale * point for name, point in landmarks.items()} if scale else {}


def _standardize_montage(positions: Positions, declared: _DeclaredMontage) -> _OrientedMontage:
    """Scale to m, and take the axes from the landmarks, the names or the declaration."""
    scale = _infer_scale_to_metres(positions, declared.source_path)
    positions = {name: scale * point for name, point in positions.items()}
    landmarks = _convert_landmarks_to_metres(declared.landmarks, scale)
    head_shape = scale * declared.head_shape
    if _MNI_SYSTEM.match(str(declared.coordinate_system)) and _is_in_mni_space(positions):
        mni_landmarks = {name: load_standard_montage()[name] for name in _LANDMARK_ALIASES}
        offsets = (np.linalg.norm(point - mni_landmarks[name]) for name, point in landmarks.items())
        if all(offset < ELECTRODE_FRAMES.max_mni_landmark_offset_m for offset in offsets):
            return _OrientedMontage(positions, mni_landmarks, "dataset, in MNI space", head_shape)
    if landmarks:
        return _OrientedMontage(positions, landmarks, "dataset, by its landmarks", head_shape)
    has_declared_axes = str(declared.coordinate_system) in _ROTATION_TO_RAS
    if has_declared_axes:
        rotation = _ROTATION_TO_RAS[declared.coordinate_system]
        positions = {name: point @ rotation for name, point in positions.items()}
    if aligned_montage := _align_to_standard_montage(positions, has_declared_axes):
        return aligned_montage
    if has_declared_axes:
        landmarks = _estimate_landmarks(positions, declared.source_path)
        return _OrientedMontage(positions, landmarks, "dataset, as given")
    raise InputError(
        f"The axes of the electrodes in {declared.source_path} are unknown (EEGCoordinateSystem "
        f"is {declared.coordinate_system!r}); add a known EEGCoordinateSystem or "
        "AnatomicalLandmarkCoordinates to coordsystem.json."
    )


def _match_positions(names: list[str], declared_positions: Positions) -> Positions:
    """Return the positions of `names`, by exact name or else by normalised name."""
    position_by_key = {
        key: declared_positions[name]
        for name, key in normalize_electrode_names(list(declared_positions)).items()
    }
    positions = {
        name: declared_positions.get(name, position_by_key.get(key))
        for name, key in normalize_electrode_names(names).items()
    }
    return {name: point for name, point in positions.items() if point is not None}


def _is_equatorial_layout(positions: Positions) -> bool:
    """Return whether `positions` are MNE's spherical 10-05 system, in any units and axes.

    It has the fiducials on the equator, so it is a hemisphere, which no scaling fits to a head.
    """
    spherical_positions = get_standard_positions(list(positions), _EQUATORIAL_MONTAGE)
    copies = {name: positions[name] for name in spherical_positions}
    return _fit_copy(spherical_positions, copies) is not None


def _select_montage(
    raw: mne.io.BaseRaw,
    names: list[str],
    run_path: Path,
    sidecar_paths: list[Path],
    montage_name: str | None,
) -> _OrientedMontage:
    """Return `montage_name` if given, else the dataset's positions, else the 10-05 system's."""
    source = f"{montage_name or '10-05'} names"
    if not montage_name:
        declared = _read_declared_montage(raw, run_path, sidecar_paths)
        positions = _match_positions(names, declared.positions)
        if len(positions) >= ELECTRODES.min_positioned_fraction * len(names):
            if not _is_equatorial_layout(positions):
                return _standardize_montage(positions, declared)
            source = "10-05 names, in place of the dataset's spherical 10-05 positions"
    check_montage(names, montage_name or DEFAULT_MONTAGE, run_path, bool(montage_name))
    if not montage_name or montage_name.startswith("spherical"):
        montage_name = DEFAULT_MONTAGE
    return _OrientedMontage(*_load_montage_in_head_frame(montage_name, names), source)


def set_electrode_positions(
    raw: mne.io.BaseRaw, run_path: Path, sidecar_paths: list[Path], montage_name: str | None = None
) -> str:
    """Give the EEG channels positions in head coordinates, and drop those without one.

    Parameters
    ----------
    raw : mne.io.BaseRaw
        With at least one EEG channel. Modified in place.
    run_path : Path
        The data file, for error messages.
    sidecar_paths : list of Path
        The run's sidecars, from the most specific to the inherited.
    montage_name : str or None
        A built-in montage of MNE that overrides the dataset's positions, unless there is MEG.

    Returns
    -------
    description : str
        The source of the positions, for the sidecar and the report.
    """
    names = [raw.ch_names[index] for index in mne.pick_types(raw.info, eeg=True, exclude=())]
    if "meg" in raw:
        # Any other positions would replace the head digitisation, which MEG depends on.
        description = "dataset, as digitised with the MEG"
        if positioned_names := list(get_electrode_positions(raw.info)):
            check_common_reference(positioned_names, run_path, sidecar_paths)
    else:
        check_common_reference(names, run_path, sidecar_paths)
        montage = _select_montage(raw, names, run_path, sidecar_paths, montage_name)
        raw.set_montage(None)
        head_shape = montage.head_shape if len(montage.head_shape) else None
        dig_montage = mne.channels.make_dig_montage(
            montage.positions, **montage.landmarks, hsp=head_shape
        )
        raw.set_montage(dig_montage, on_missing="ignore")
        description = montage.description
    raw.drop_channels(sorted(names - get_electrode_positions(raw.info).keys()))
    return description
