"""Sparse and smooth GPCA components (Allen and Weylandt 2019), fitted by deflation.

With u fixed, v minimises (v - z)' A (v - z) / 2 + a v' R v / 2 + l sum |v| for z = X' M u, and is
then normalised; and likewise u. Each component is fitted to the residual of the earlier ones.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Literal

import numpy as np
from scipy import sparse

from cuvee.algorithms.gpca.decomposition import (
    GPCA,
    GPCA_PARAMETERS,
    compute_peak_signs,
    fit_gpca,
    validate_fit_input,
)
from cuvee.algorithms.gpca.operators import Metric, compute_extreme_eigenvalues, validate_metric
from cuvee.algorithms.types import Array
from cuvee.errors import InputError

type Strength = float | Sequence[float] | Literal["auto"]
type _StrengthPair = tuple[float, float]  # sparsity, smoothness


@dataclass(frozen=True)
class SparseGPCAParameters:
    """Constants of the penalised fit and of the automatic choice of penalties."""

    sparsity_grid: tuple[float, ...] = (0.0, 0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.45, 0.6)
    """The candidates of `sparsity="auto"`. Each costs two solves."""
    smoothness_grid: tuple[float, ...] = (0.0, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
    """The candidates of `smoothness="auto"`, half a decade apart."""
    selection_iterations: int = 2
    """Alternations in which automatic penalties may change; the objective is fixed afterwards."""
    max_iterations: int = 200
    """Alternations between u and v; bounds the time of a fit that does not converge."""
    tolerance: float = 1e-5
    """Change of the unit-norm v at which the alternation stops."""
    proximal_max_iterations: int = 5000
    """Bounds the time of one penalised regression."""
    proximal_tolerance: float = 1e-7
    """Relative step at which a penalised regression stops; well below `tolerance`."""
    lipschitz_margin: float = 1.01
    """Safety factor on the step size, since Lanczos underestimates the largest eigenvalue."""
    probe_scale: float = 0.01
    """Finite-difference step for the degrees of freedom, relative to the target's RMS."""
    seed: int = 0
    """Of the probe for the degrees of freedom."""


SPARSE_GPCA = SparseGPCAParameters()


@dataclass(frozen=True)
class Penalty:
    """The penalties on u or on v.

    Parameters
    ----------
    sparsity, smoothness : float, sequence of float, or "auto"
        One strength, or one per component (the last repeats). "auto" selects it for each component
        by Stein's unbiased risk estimate. `sparsity` is a fraction, below 1, of the L1 penalty
        that would set every entry to 0.
    roughness : array, sparse array, LinearOperator or None
        The matrix R of the smoothness penalty, such as a graph Laplacian. By default, squared
        second differences.
    group : int
        The number of consecutive entries that vanish together, such as a dipole's orientations.
    """

    sparsity: Strength = 0.0
    smoothness: Strength = 0.0
    roughness: Metric = None
    group: int = 1


@dataclass(frozen=True)
class SparseGPCA(GPCA):
    """The components have unit norm under the metrics, but are neither orthogonal nor sorted."""

    # (components, 2, 2): for rows and for columns, the sparsity and the smoothness
    penalties: Array = field(kw_only=True)


def _get_candidate_strengths(
    strength: Strength, name: str, component_index: int, grid: Sequence[float], upper_bound: float
) -> Sequence[float]:
    """Return `grid` for "auto", and otherwise the component's one strength."""
    if isinstance(strength, str) and strength == "auto":
        return grid
    values = np.atleast_1d(strength)
    if (
        values.dtype.kind not in "if"
        or not values.size
        or not np.all((values >= 0) & (values < upper_bound))
    ):
        raise InputError(
            f"{name} must be 'auto', or at least 0 and below {upper_bound:g}, got {strength!r}."
        )
    return [float(values[min(component_index, len(values) - 1)])]


def _build_second_difference_penalty(size: int, lag: int) -> sparse.sparray:
    identity = sparse.eye_array(size, format="csr")
    differences = identity[2 * lag :] - 2 * identity[lag:-lag] + identity[: -2 * lag]
    return differences.T @ differences


class _PenalizedRegression:
    """The subproblem for one factor, u or v, with the other fixed."""

    def __init__(self, metric: Metric, penalty: Penalty, size: int, metric_name: str) -> None:
        if penalty.group < 1 or size % penalty.group:
            raise InputError(
                f"group must be a positive divisor of the {size} entries, got {penalty.group}."
            )
        roughness = penalty.roughness
        if roughness is None:
            roughness = _build_second_difference_penalty(size, penalty.group)
        self.penalty = penalty
        self.metric, _ = validate_metric(metric, size, metric_name)
        self.roughness, _ = validate_metric(roughness, size, "roughness")
        _, self.metric_norm = compute_extreme_eigenvalues(self.metric)
        _, self.roughness_norm = compute_extreme_eigenvalues(self.roughness)

    def compute_norm(self, vector: Array) -> float:
        """Return the norm of `vector` under the metric."""
        return float(np.sqrt(max(vector @ (self.metric @ vector), 0)))

    def _compute_group_norms(self, vector: Array) -> Array:
        return np.asarray(np.linalg.norm(vector.reshape(-1, self.penalty.group), axis=1))

    def solve_proximal(self, target: Array, sparsity: float, smoothness: float) -> Array:
        """Fit `target` by accelerated proximal gradient descent with adaptive restart."""
        if not sparsity and not smoothness:
            return target
        weighted_target = self.metric @ target
        curvature = 1 + smoothness * self.roughness_norm
        step = 1 / (SPARSE_GPCA.lipschitz_margin * self.metric_norm * curvature)
        threshold = step * sparsity * self._compute_group_norms(weighted_target).max()
        # R is scaled by the metric's norm, so that the result does not depend on its units.
        roughness_weight = smoothness * self.metric_norm
        estimate, extrapolated, steps_since_restart = target, target, 0
        for _ in range(SPARSE_GPCA.proximal_max_iterations):
            smoothing_term = roughness_weight * (self.roughness @ extrapolated) if smoothness else 0
            gradient = self.metric @ extrapolated + smoothing_term - weighted_target
            previous_estimate, estimate = estimate, extrapolated - step * gradient
            if threshold:
                group_norms = np.maximum(self._compute_group_norms(estimate), threshold)
                estimate *= (1 - threshold / group_norms).repeat(self.penalty.group)
            step_norm = np.linalg.norm(estimate - extrapolated)
            if step_norm <= SPARSE_GPCA.proximal_tolerance * np.linalg.norm(estimate):
                break
            change = estimate - previous_estimate
            should_restart = (extrapolated - estimate) @ change > 0
            steps_since_restart = 0 if should_restart else steps_since_restart + 1
            momentum = steps_since_restart / (steps_since_restart + 3)
            extrapolated = estimate + momentum * change
        return estimate

    def select_strengths(
        self, target: Array, component_index: int, noise_variance: float
    ) -> _StrengthPair:
        """Minimise Stein's risk estimate, with degrees of freedom from one random probe."""
        sparsities = _get_candidate_strengths(
            self.penalty.sparsity, "sparsity", component_index, SPARSE_GPCA.sparsity_grid, 1
        )
        smoothnesses = _get_candidate_strengths(
            self.penalty.smoothness,
            "smoothness",
            component_index,
            SPARSE_GPCA.smoothness_grid,
            np.inf,
        )
        candidates = list(product(sparsities, smoothnesses))
        if len(candidates) == 1:
            return candidates[0]
        probe = np.random.default_rng(SPARSE_GPCA.seed).choice([-1.0, 1.0], len(target))
        probe_step = SPARSE_GPCA.probe_scale * np.sqrt(np.mean(target**2))

        def estimate_risk(strengths: _StrengthPair) -> float:
            estimate = self.solve_proximal(target, *strengths)
            perturbed = self.solve_proximal(target + probe_step * probe, *strengths)
            degrees_of_freedom = probe @ (perturbed - estimate) / probe_step
            # The estimate is normalised afterwards, so its shrinkage does not count as misfit.
            projection = target @ (self.metric @ estimate) / self.compute_norm(estimate)
            return float(2 * degrees_of_freedom * noise_variance - projection**2)

        return min(candidates, key=estimate_risk)


def _fit_component(
    X: Array,
    initial_fit: GPCA,
    component_index: int,
    row_regression: _PenalizedRegression,
    col_regression: _PenalizedRegression,
) -> tuple[Array, Array, list[_StrengthPair]]:
    """Alternate from the unpenalised component; return u, v and the strengths for each."""
    residual_power = max(1 / initial_fit.explained[0] - 1, 0) * initial_fit.d[0] ** 2
    noise_variance = residual_power / max((X.shape[0] - 1) * (X.shape[1] - 1), 1)
    u, v = initial_fit.u[:, 0], initial_fit.v[:, 0]
    for iteration in range(SPARSE_GPCA.max_iterations):
        is_selecting = iteration < SPARSE_GPCA.selection_iterations
        previous_v = v

        target = X.T @ (row_regression.metric @ u)
        if is_selecting:
            col_strengths = col_regression.select_strengths(target, component_index, noise_variance)
        v = col_regression.solve_proximal(target, *col_strengths)
        v = v / col_regression.compute_norm(v)

        target = X @ (col_regression.metric @ v)
        if is_selecting:
            row_strengths = row_regression.select_strengths(target, component_index, noise_variance)
        u = row_regression.solve_proximal(target, *row_strengths)
        u = u / row_regression.compute_norm(u)

        if iteration and col_regression.compute_norm(v - previous_v) < SPARSE_GPCA.tolerance:
            break
    else:
        warnings.warn(
            f"Component {component_index + 1} has not converged in "
            f"{SPARSE_GPCA.max_iterations} iterations.",
            RuntimeWarning,
            stacklevel=3,
        )
    return u, v, [row_strengths, col_strengths]


def fit_sparse_gpca(
    X: Array,
    n_components: int,
    row_metric: Metric = None,
    col_metric: Metric = None,
    *,
    rows: Penalty | None = None,
    columns: Penalty | None = None,
) -> SparseGPCA:
    """Fit GPCA components with sparsity and smoothness penalties (Allen and Weylandt 2019).

    Parameters
    ----------
    X : array, shape (rows, columns)
    n_components : int
        The maximum number of components; fewer are returned if the residual vanishes.
    row_metric, col_metric : array, sparse array, LinearOperator or None
        As in `fit_gpca`.
    rows, columns : Penalty, optional
        The penalties on u and on v. By default, none.

    Returns
    -------
    fit : SparseGPCA
        The factors as in `fit_gpca`, and the strengths that were used, as `penalties`.
    """
    X = validate_fit_input(X, n_components)
    row_count, column_count = X.shape
    row_regression = _PenalizedRegression(row_metric, rows or Penalty(), row_count, "row_metric")
    col_regression = _PenalizedRegression(
        col_metric, columns or Penalty(), column_count, "col_metric"
    )
    u, d, v = np.zeros((row_count, 0)), np.zeros(0), np.zeros((column_count, 0))
    penalties, total_power = [], 0.0
    for component_index in range(n_components):
        initial_fit = fit_gpca(X, 1, row_metric, col_metric)
        min_power = GPCA_PARAMETERS.rank_tolerance * total_power
        if not len(initial_fit.d) or initial_fit.d[0] ** 2 < min_power:
            break
        total_power = total_power or initial_fit.d[0] ** 2 / initial_fit.explained[0]
        left_vector, right_vector, strengths = _fit_component(
            X, initial_fit, component_index, row_regression, col_regression
        )
        scale = (row_regression.metric @ left_vector) @ X @ (col_regression.metric @ right_vector)
        X = X - scale * np.outer(left_vector, right_vector)
        u, d, v = np.c_[u, left_vector], np.r_[d, scale], np.c_[v, right_vector]
        penalties.append(strengths)
    signs = compute_peak_signs(v)
    u, v = u * signs, v * signs
    weighted_v = col_regression.metric @ v if len(d) else v
    return SparseGPCA(
        u,
        d,
        v,
        explained=d**2 / total_power,
        filters=weighted_v @ np.linalg.pinv(v.T @ weighted_v),
        mean=np.zeros(column_count),
        penalties=np.reshape(penalties, (-1, 2, 2)),
    )
