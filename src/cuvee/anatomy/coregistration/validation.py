"""Checks that reject a digitization or coregistration that would give a plausible but wrong map.

Each raises `InputError`. `remedy` is the clause that ends its message.
"""

import numpy as np
from mne.transforms import apply_trans

from cuvee.algorithms.types import Array
from cuvee.anatomy.coregistration.digitization import Digitization, estimate_head_radius
from cuvee.anatomy.coregistration.parameters import COREGISTRATION_LIMITS as LIMITS
from cuvee.anatomy.scalp import Scalp
from cuvee.errors import InputError

COORDSYSTEM_REMEDY = "check the units, axes and landmarks in coordsystem.json"

# LPA, nasion and RPA of a typical head, in head coordinates and m, for recordings that have none.
_TYPICAL_FIDUCIALS = np.array([[-0.075, 0, 0], [0, 0.095, 0], [0.075, 0, 0]])


def _compute_distances_mm(points: Array, targets: Array) -> Array:
    return np.asarray(1e3 * np.linalg.norm(points - targets, axis=1))


def _check_fiducial_triangle(fiducials: Array) -> None:
    edges = fiducials - np.roll(fiducials, 1, axis=0)
    area = np.linalg.norm(np.cross(edges[0], edges[1])) / 2
    longest_edge_squared = np.sum(edges**2, axis=1).max()
    if not area > LIMITS.min_fiducial_area_ratio * longest_edge_squared:
        raise InputError(
            f"The fiducials LPA, NAS and RPA at {(1e3 * fiducials).round().tolist()} mm are nearly "
            f"collinear; {COORDSYSTEM_REMEDY}."
        )


def _check_head_shape(points: Array) -> None:
    radius_mm = 1e3 * estimate_head_radius(points)
    min_radius_mm, max_radius_mm = LIMITS.head_radius_range_mm
    if not min_radius_mm < radius_mm < max_radius_mm:
        raise InputError(
            f"The digitized head has a radius of {radius_mm:.4g} mm, expected {min_radius_mm:g} to "
            f"{max_radius_mm:g} mm; {COORDSYSTEM_REMEDY}.",
            HeadRadiusMM=radius_mm,
        )
    bottom, top = np.quantile(points[:, 2], LIMITS.vertical_extent_quantiles)
    if bottom + top < 0:
        raise InputError(
            f"The digitized head is upside down (z from {1e3 * bottom:.0f} to {1e3 * top:.0f} mm), "
            f"as when LPA and RPA are swapped; {COORDSYSTEM_REMEDY}."
        )


def check_digitization(digitization: Digitization, require_fiducials: bool = True) -> None:
    """Check the fiducials and the head shape, independently of any anatomy."""
    if len(digitization.fiducials):
        _check_fiducial_triangle(digitization.fiducials)
    elif require_fiducials:
        raise InputError(
            "The recording has no fiducials (NAS, LPA and RPA); add AnatomicalLandmarkCoordinates "
            "to coordsystem.json, or provide a trans file."
        )
    if digitization.has_head_shape:
        _check_head_shape(digitization.points)


def _check_fiducial_error(mri_fiducials: Array, scalp: Scalp, remedy: str) -> None:
    error_mm = _compute_distances_mm(mri_fiducials, scalp.fiducials).mean()
    if not error_mm < LIMITS.max_fiducial_error_mm:
        raise InputError(
            f"The fiducials lie a mean of {error_mm:.0f} mm from those of the anatomy (limit "
            f"{LIMITS.max_fiducial_error_mm:g} mm); {remedy}."
        )


def check_landmarks(mri_fiducials: Array, landmarks: Array, scalp: Scalp, remedy: str) -> None:
    """Compare (3, 3) T1w `landmarks` with the scalp, its fiducials and the digitized fiducials."""
    distance_mm = 1e3 * np.abs(scalp.compute_signed_distances(landmarks)).max()
    limit_mm = LIMITS.max_landmark_template_distance_mm
    if scalp.is_measured:
        limit_mm = LIMITS.max_landmark_error_mm
    if not distance_mm < limit_mm:
        raise InputError(
            f"A landmark lies {distance_mm:.0f} mm from the scalp (limit {limit_mm:g} mm); "
            f"{remedy}."
        )
    _check_fiducial_error(landmarks, scalp, remedy)
    error_mm = _compute_distances_mm(mri_fiducials, landmarks).max()
    if error_mm > LIMITS.max_landmark_error_mm:
        raise InputError(
            f"A landmark lies {error_mm:.0f} mm from its digitized fiducial (limit "
            f"{LIMITS.max_landmark_error_mm:g} mm); {remedy}."
        )


def _check_head_scale(head_scale: float, scalp: Scalp) -> None:
    """Check `head_scale`, the size of the digitized head relative to the anatomy."""
    scale_to_template = head_scale / np.cbrt(np.linalg.det(scalp.mri_to_mni))
    min_scale, max_scale = LIMITS.head_scale_range
    # Standard electrode positions have the template's size, whatever the subject's.
    if not any(min_scale < scale < max_scale for scale in (head_scale, scale_to_template)):
        raise InputError(
            f"The digitized head is {scale_to_template:.2g} times the template's size, expected "
            f"{min_scale:g} to {max_scale:g}; {COORDSYSTEM_REMEDY}."
        )


def _check_scalp_distance(mri_points: Array, scalp: Scalp, has_meg: bool, remedy: str) -> None:
    distance_mm = 1e3 * np.median(np.abs(scalp.compute_signed_distances(mri_points)))
    limit_mm = LIMITS.max_scalp_distance_mm
    if scalp.is_measured and has_meg:
        limit_mm = LIMITS.max_measured_scalp_distance_mm
    if distance_mm > limit_mm:
        raise InputError(
            f"The digitized points lie a median of {distance_mm:.0f} mm from the scalp (limit "
            f"{limit_mm:g} mm); {remedy}.",
            ScalpDistanceMM=float(distance_mm),
        )


def _check_electrode_names(digitization: Digitization, head_to_mni: Array, remedy: str) -> None:
    """Detect a rotated or mirrored cap, which fits the scalp but not its 10-05 names."""
    positions, standard_positions = digitization.match_standard_electrodes()
    if not len(positions):
        return
    mni_positions = apply_trans(head_to_mni, positions)
    error_mm = np.median(_compute_distances_mm(mni_positions, standard_positions))
    if error_mm > LIMITS.max_standard_electrode_error_mm:
        raise InputError(
            f"The electrodes lie a median of {error_mm:.0f} mm from the standard positions of "
            f"their names (limit {LIMITS.max_standard_electrode_error_mm:g} mm); {remedy}."
        )


def _check_meg_distances(signed_distances_mm: Array, scalp: Scalp, remedy: str) -> None:
    remedy = f"check the head position info['dev_head_t'] in the recording, and then {remedy}"
    nearest_mm = float(signed_distances_mm.min())
    median_mm = float(np.median(signed_distances_mm))
    metrics = {"NearestSensorMM": nearest_mm, "SensorDistanceMM": median_mm}
    max_depth_mm = LIMITS.max_template_meg_depth_mm
    if scalp.is_measured:
        max_depth_mm = LIMITS.max_measured_meg_depth_mm
    if -nearest_mm > max_depth_mm:
        raise InputError(
            f"MEG sensors lie up to {-nearest_mm:.0f} mm inside the head (limit {max_depth_mm:g} "
            f"mm); {remedy}.",
            **metrics,
        )
    if median_mm > LIMITS.max_meg_distance_mm:
        raise InputError(
            f"The MEG sensors lie a median of {median_mm:.0f} mm from the head (limit "
            f"{LIMITS.max_meg_distance_mm:g} mm); {remedy}.",
            **metrics,
        )


def check_fit(digitization: Digitization, scalp: Scalp, head_to_mri: Array, remedy: str) -> None:
    """Check the (4, 4) transform `head_to_mri` from the recording to the unscaled anatomy."""
    head_scale = float(1 / np.cbrt(np.linalg.det(head_to_mri)))
    _check_head_scale(head_scale, scalp)
    fiducials = digitization.fiducials if len(digitization.fiducials) else _TYPICAL_FIDUCIALS
    _check_fiducial_error(apply_trans(head_to_mri, fiducials), scalp, remedy)
    if digitization.has_head_shape:
        mri_points = apply_trans(head_to_mri, digitization.points)
        _check_scalp_distance(mri_points, scalp, digitization.has_meg, remedy)
    _check_electrode_names(digitization, scalp.mri_to_mni @ head_to_mri, remedy)
    if digitization.has_meg:
        mri_sensors = apply_trans(head_to_mri, digitization.meg_positions)
        signed_distances_mm = 1e3 * head_scale * scalp.compute_signed_distances(mri_sensors)
        _check_meg_distances(signed_distances_mm, scalp, remedy)


def check_trans_displacement(
    points: Array, head_to_mri: Array, icp_fit: Array, remedy: str
) -> None:
    """Check that a trans file's `head_to_mri` maps `points` close to the better `icp_fit`."""
    # A trans file is rigid, so remove the scale of the ICP fit, about the centroid of the points.
    rigid_fit = icp_fit.copy()
    rigid_fit[:3, :3] /= np.cbrt(np.linalg.det(icp_fit))
    centroid = points.mean(axis=0)
    rigid_fit[:3, 3] += apply_trans(icp_fit, centroid) - apply_trans(rigid_fit, centroid)
    mri_points, fitted_points = apply_trans(head_to_mri, points), apply_trans(rigid_fit, points)
    displacement_mm = np.median(_compute_distances_mm(mri_points, fitted_points))
    if displacement_mm > LIMITS.max_trans_displacement_mm:
        raise InputError(
            f"The digitized points fit the scalp much better {displacement_mm:.0f} mm away (limit "
            f"{LIMITS.max_trans_displacement_mm:g} mm); {remedy}."
        )
