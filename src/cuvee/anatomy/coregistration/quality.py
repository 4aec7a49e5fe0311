"""Quality metrics of a coregistration, and the points for its figure."""

from dataclasses import dataclass

import numpy as np
from mne.transforms import apply_trans

from cuvee.algorithms.types import Array
from cuvee.anatomy.coregistration.digitization import Digitization, estimate_head_radius
from cuvee.anatomy.coregistration.parameters import COREGISTRATION
from cuvee.anatomy.coregistration.transforms import CoregistrationFit
from cuvee.anatomy.scalp import Scalp
from cuvee.derivatives.schemas.anatomy_arrays import CoregistrationArrays
from cuvee.derivatives.schemas.anatomy_sidecars import CoregistrationMethod


@dataclass(frozen=True)
class CoregistrationQuality:
    """The fields of `ForwardSidecar` with the same names."""

    scalp_distance_mm: float | None
    fiducial_distance_mm: float | None
    head_radius_mm: float
    sensor_distance_mm: float | None
    nearest_sensor_mm: float | None
    warnings: list[str]


def collect_figure_points(
    digitization: Digitization, scalp: Scalp, fit: CoregistrationFit
) -> CoregistrationArrays:
    """Return the scaled anatomy, the digitized points and the sensors in head coordinates."""
    mri_to_head = np.linalg.inv(fit.trans["trans"])
    permutation = np.random.default_rng(COREGISTRATION.seed).permutation(len(scalp.points))
    sampled_vertices = np.sort(permutation[: COREGISTRATION.scalp_sample_count])
    return CoregistrationArrays(
        scalp_points=apply_trans(mri_to_head, fit.scale * scalp.points[sampled_vertices]),
        digitized_points=apply_trans(fit.electrode_transform, digitization.points),
        digitized_fiducials=apply_trans(fit.electrode_transform, digitization.fiducials),
        anatomy_fiducials=apply_trans(mri_to_head, fit.scale * scalp.fiducials),
        meg_positions=digitization.meg_positions,
        eeg_positions=apply_trans(fit.electrode_transform, digitization.eeg_positions),
    )


def _compute_median_magnitude(values: Array) -> float | None:
    return float(np.median(np.abs(values))) if len(values) else None


def _list_warnings(
    electrode_names: list[str], eeg_distances_mm: Array, method: CoregistrationMethod
) -> list[str]:
    limit_mm = COREGISTRATION.electrode_warning_distance_mm
    electrodes = zip(electrode_names, eeg_distances_mm, strict=True)
    warnings = []
    if outliers := [name for name, distance_mm in electrodes if abs(distance_mm) > limit_mm]:
        warnings.append(f"{', '.join(outliers)}: more than {limit_mm:.0f} mm off the scalp.")
    if method is CoregistrationMethod.FIDUCIALS:
        warnings.append("No head shape: the fit rests on three points, and may be 20 mm off.")
    return warnings


def measure_quality(
    digitization: Digitization, scalp: Scalp, fit: CoregistrationFit
) -> CoregistrationQuality:
    """Measure the distances of digitized points and sensors from the scaled scalp."""

    def compute_distances_mm(points: Array) -> Array:
        mri_points = apply_trans(fit.head_to_mri, points)
        return 1e3 * fit.scale * scalp.compute_signed_distances(mri_points)

    figure_points = collect_figure_points(digitization, scalp, fit)
    if digitization.has_head_shape:
        head_points = figure_points.digitized_points
        scalp_distance_mm = _compute_median_magnitude(compute_distances_mm(digitization.points))
    else:
        head_points, scalp_distance_mm = figure_points.scalp_points, None
    fiducial_distances_mm = compute_distances_mm(digitization.fiducials)
    eeg_distances_mm = compute_distances_mm(digitization.eeg_positions)
    meg_distances_mm = compute_distances_mm(digitization.meg_positions)
    sensor_distances_mm = meg_distances_mm if digitization.has_meg else eeg_distances_mm
    return CoregistrationQuality(
        scalp_distance_mm=scalp_distance_mm,
        fiducial_distance_mm=_compute_median_magnitude(fiducial_distances_mm),
        head_radius_mm=1e3 * estimate_head_radius(head_points),
        sensor_distance_mm=_compute_median_magnitude(sensor_distances_mm),
        nearest_sensor_mm=float(meg_distances_mm.min()) if digitization.has_meg else None,
        warnings=_list_warnings(list(digitization.electrodes), eeg_distances_mm, fit.method),
    )
