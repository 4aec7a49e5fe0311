"""Conversion of an estimate to its stored forms: maps, table, factors and sidecar."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cuvee.algorithms.champagne.parameters import CHAMPAGNE
from cuvee.algorithms.covariance import compute_residuals
from cuvee.algorithms.patch_model.parameters import (
    GIBBS,
    LEADFIELD_ERROR,
    PATCH_DETECTION,
    PATCH_PRIOR,
    PATCH_SEARCH,
)
from cuvee.algorithms.statistics.max_statistic import MAX_STATISTIC
from cuvee.algorithms.types import Array
from cuvee.bids.tables import write_table
from cuvee.derivatives.enums import InverseMethod, NoiseSource, Units
from cuvee.derivatives.schemas.base import serialize_parameters
from cuvee.derivatives.schemas.inverse_arrays import EstimateFactors, NativeMaps
from cuvee.derivatives.schemas.inverse_sidecars import EstimateSidecar, PowerMapSidecar
from cuvee.inverse.estimate import Estimate, PowerEstimate
from cuvee.inverse.mne_filter import NOISE_NORMALIZED_METHODS
from cuvee.inverse.parameters import (
    DENSE_CLUSTERS,
    EXPORT,
    MNE_FILTER,
    SOURCE_MODEL,
    SPATIAL_FILTER,
)

_DECIMALS = {"p_value": 3, "latency_s": 4}  # other columns have one


def _format_cell(value: Any, column: str) -> Any:
    if isinstance(value, float | np.floating):
        return str(round(float(value), _DECIMALS.get(column, 1)))
    return value


def write_estimate(
    estimate: Estimate, stc_path: Path, unthresholded_path: Path, clusters_path: Path
) -> None:
    """Write the thresholded and the unthresholded map, and the table of detected patches."""
    estimate.stc.save(stc_path, ftype="h5")
    estimate.unthresholded.save(unthresholded_path, ftype="h5")
    table = [
        [_format_cell(row.get(column), column) for column in estimate.columns]
        for row in estimate.rows
    ]
    write_table(clusters_path, estimate.columns, table)


def _describe_result(estimate: Estimate) -> str:
    if estimate.alpha is None:
        return "Not tested"
    return f"{len(estimate.detected)} detected" if estimate.detected else "No source detected"


def _list_solver_parameters(estimate: Estimate, method: InverseMethod) -> list[Any]:
    """Return the parameter sets that `method` and the patch test used."""
    if method is InverseMethod.BLOCK_CHAMPAGNE:
        patch_model = PATCH_PRIOR, PATCH_SEARCH, LEADFIELD_ERROR, GIBBS, PATCH_DETECTION
        return [SOURCE_MODEL, SPATIAL_FILTER, CHAMPAGNE, *patch_model, MAX_STATISTIC]
    if estimate.alpha is None:
        return [SOURCE_MODEL, MNE_FILTER]
    return [SOURCE_MODEL, MNE_FILTER, DENSE_CLUSTERS, PATCH_PRIOR, MAX_STATISTIC]


def build_sidecar(
    estimate: Estimate,
    method: InverseMethod,
    prior_paths: Sequence[Path] = (),
    analysis_parameters: Sequence[Any] = (),
    noise_source: NoiseSource | None = None,
) -> EstimateSidecar:
    """Describe an estimate. Only an untested power map has a `noise_source`.

    `analysis_parameters` are the parameter sets to record in addition to those of the solver.
    """
    solver_parameters = _list_solver_parameters(estimate, method)
    orientation = estimate.source_model.orientation
    if method is InverseMethod.LCMV and orientation == "loose":
        orientation = "free"
    is_statistic = method in NOISE_NORMALIZED_METHODS
    values: dict[str, Any] = {
        "method": method,
        "orientation": orientation,
        "units": Units.NOISE_STANDARD_DEVIATIONS if is_statistic else Units.AMPERE_METRE,
        "alpha": estimate.alpha,
        "prior_names": [path.name for path in prior_paths],
        "result_text": _describe_result(estimate),
        "leadfield_error": estimate.lead_field_error,
        "sensor_error": estimate.sensor_error,
        "faulty_channels": list(estimate.faulty_channels),
        "parameters": serialize_parameters(*solver_parameters, *analysis_parameters, EXPORT),
    }
    if noise_source is None:
        return EstimateSidecar(**values)
    return PowerMapSidecar(**values, noise_source=noise_source)


def build_factors(estimate: Estimate, times: Array, trial_time_courses: Array) -> EstimateFactors:
    """Factorise an evoked estimate, given `trial_time_courses` (trials, components, times)."""
    cortex, kernel_shape = estimate.source_model.cortex, estimate.unthresholded_kernel.shape
    edge_rows, edge_columns = cortex.edges.nonzero()
    patch_kernels = [patch.kernel for patch in estimate.detected]
    trial_noise = compute_residuals(trial_time_courses)[: EXPORT.max_noise_trials]
    return EstimateFactors(
        patch_kernels=np.reshape(patch_kernels, (-1, *kernel_shape)),
        unthresholded_kernel=estimate.unthresholded_kernel,
        time_courses=estimate.time_courses,
        times=times,
        noise_time_courses=trial_noise / np.sqrt(len(trial_time_courses)),
        lh_vertices=cortex.vertices[0],
        rh_vertices=cortex.vertices[1],
        edge_rows=edge_rows,
        edge_columns=edge_columns,
    )


def _truncate_tails(values: Array, is_signed: bool) -> Array:
    """Set negligible values to zero, and take the magnitude unless `is_signed`."""
    magnitude = np.abs(values)
    is_retained = magnitude > EXPORT.min_relative_amplitude * magnitude.max()
    return np.where(is_retained, values if is_signed else magnitude, 0)


def build_native_maps(estimate: Estimate, method: InverseMethod) -> NativeMaps:
    """Return the maps to be morphed."""
    cortex, unthresholded_stc = estimate.source_model.cortex, estimate.unthresholded
    is_signed = isinstance(estimate, PowerEstimate)
    detected = _truncate_tails(estimate.stc.data, is_signed)
    unthresholded = _truncate_tails(unthresholded_stc.data, is_signed)
    is_statistic = method in NOISE_NORMALIZED_METHODS
    scale = 1.0 if is_statistic else 1e9
    return NativeMaps(
        detected=np.asarray(scale * detected, np.float32),
        unthresholded=np.asarray(scale * unthresholded, np.float32),
        times=unthresholded_stc.times,
        units=Units.NOISE_STANDARD_DEVIATIONS if is_statistic else Units.NANOAMPERE_METRE,
        areas_cm2=1e4 * cortex.areas,
        lh_vertices=cortex.vertices[0],
        rh_vertices=cortex.vertices[1],
    )
