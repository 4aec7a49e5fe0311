"""Both GPCA metrics, learned from noise by penalised matrix-normal likelihood.

For n matrices E of p rows and q columns, scaled to unit variance, the cost is
mean tr(M E A E') - q log det M - p log det A + penalty (q |M| + p |A|). The norm |.| is the trace
(a ridge on the covariance) or the sum of absolute entries (a sparse precision).
"""

import warnings
from dataclasses import dataclass

import numpy as np

from cuvee.algorithms.types import Array
from cuvee.errors import InputError


@dataclass(frozen=True)
class MatrixNormalParameters:
    """Constants of the alternating fit and of its graphical lasso."""

    max_sparse_size: int = 400
    """Rows or columns: every iteration of the graphical lasso is an eigendecomposition."""
    max_dense_size: int = 5000
    """Rows or columns: bounds the time and memory of the dense inverses."""
    ridge_scale: float = 0.1
    """The default ridge, in units of dimension over sample count. Trades bias against variance."""
    max_iterations: int = 100
    """Alternations between the two metrics; bounds the time of a fit that does not converge."""
    tolerance: float = 1e-6
    """Decrease of the cost per entry at which the alternation stops."""
    admm_max_iterations: int = 2000
    """Bounds the time of one graphical lasso."""
    admm_tolerance: float = 1e-4
    """Relative primal and dual residual at which ADMM stops. Trades accuracy against time."""
    admm_residual_ratio: float = 10.0
    """Ratio of the two residuals beyond which the ADMM step is doubled or halved."""


MATRIX_NORMAL = MatrixNormalParameters()


@dataclass(frozen=True)
class LearnedMetrics:
    """Two metrics whose Kronecker product is the noise precision."""

    row_metric: Array  # (rows, rows)
    col_metric: Array  # (columns, columns)
    penalty: float
    costs: Array  # (iterations,): the cost per entry


def fit_graphical_lasso(
    covariance: Array, penalty: float, initial_precision: Array | None = None
) -> Array:
    """Minimise tr(S P) - log det P + penalty sum |P| over the precision P, by ADMM.

    Parameters
    ----------
    covariance : array, shape (n, n)
        The sample covariance S.
    penalty : float
        The weight of the L1 norm, in the units of `covariance`.
    initial_precision : array, shape (n, n), optional
        A warm start. By default, the inverse of S + penalty I.

    Returns
    -------
    precision : array, shape (n, n)
        Positive definite; sparse if ADMM converged.
    """
    regularized = covariance + penalty * np.eye(len(covariance))
    precision = np.linalg.inv(regularized) if initial_precision is None else initial_precision
    spectrum = np.linalg.eigvalsh(regularized)
    step = spectrum[0] * spectrum.mean()
    dual = np.clip(np.linalg.inv(precision) - covariance, -penalty, penalty) / step
    for _ in range(MATRIX_NORMAL.admm_max_iterations):
        # Proximal step of the likelihood, which keeps the iterate positive definite.
        eigenvalues, eigenvectors = np.linalg.eigh(step * (precision - dual) - covariance)
        roots = eigenvalues + np.sqrt(eigenvalues**2 + 4 * step)
        dense_precision = (eigenvectors * roots / (2 * step)) @ eigenvectors.T
        # Proximal step of the L1 norm: soft thresholding.
        previous_precision = precision
        unthresholded = dense_precision + dual
        precision = np.sign(unthresholded) * np.maximum(np.abs(unthresholded) - penalty / step, 0)
        dual = unthresholded - precision

        primal_error = np.linalg.norm(dense_precision - precision) / np.linalg.norm(dense_precision)
        dual_error = np.linalg.norm(precision - previous_precision) / np.linalg.norm(dual)
        has_converged = max(primal_error, dual_error) < MATRIX_NORMAL.admm_tolerance
        if has_converged and np.linalg.eigvalsh(precision)[0] > 0:
            return np.asarray((precision + precision.T) / 2)
        if primal_error > MATRIX_NORMAL.admm_residual_ratio * dual_error:
            step, dual = step * 2, dual / 2
        elif dual_error > MATRIX_NORMAL.admm_residual_ratio * primal_error:
            step, dual = step / 2, dual * 2
    return np.asarray(dense_precision)


def _compute_weighted_scatter(noise: Array, metric: Array) -> Array:
    """Return the mean of E A E' over the matrices E of `noise`, divided by the column count."""
    scatter = np.tensordot(noise @ metric, noise, ([0, 2], [0, 2]))
    return np.asarray((scatter + scatter.T) / (2 * len(noise) * len(metric)))


def _validate_noise(noise: Array, sparse: bool) -> Array:
    """Return `noise` as float64 of shape (n, rows, columns)."""
    noise = np.asarray(noise, float)
    if noise.ndim not in (2, 3):
        raise InputError(
            f"noise must have shape (n, rows, columns) or (rows, columns), got {noise.shape}."
        )
    if not np.isfinite(noise).all() or not noise.any():
        raise InputError("noise must be finite and not all zero.")
    max_size = MATRIX_NORMAL.max_sparse_size if sparse else MATRIX_NORMAL.max_dense_size
    if max(noise.shape[-2:]) > max_size:
        raise InputError(
            f"{'Sparse' if sparse else 'Dense'} metrics can be learned for up to {max_size} "
            f"samples or columns, but noise has shape {noise.shape}; shorten the window or choose "
            "another metric."
        )
    return noise[None] if noise.ndim == 2 else noise


def _compute_default_penalty(noise_shape: tuple[int, ...], sparse: bool) -> float:
    """Return a penalty on the scale of the sampling error of the larger covariance."""
    matrix_count, row_count, column_count = noise_shape
    dimension = max(row_count, column_count, 2)
    sample_count = matrix_count * min(row_count, column_count)
    if sparse:
        return float(np.sqrt(np.log(dimension) / sample_count))
    return MATRIX_NORMAL.ridge_scale * dimension / sample_count


def learn_metrics(
    noise: Array, penalty: float | None = None, sparse: bool = False
) -> LearnedMetrics:
    """Estimate a row and a column precision by penalised matrix-normal likelihood.

    Parameters
    ----------
    noise : array, shape (n, rows, columns) or (rows, columns)
        Data without the effect, such as residual trials.
    penalty : float, optional
        Positive. The default is on the scale of the sampling error, and decreases with n.
    sparse : bool
        Whether to penalise the L1 norm (graphical lasso) instead of the trace (ridge).

    Returns
    -------
    metrics : LearnedMetrics
        `row_metric` is dimensionless; `col_metric` is in the inverse squared units of `noise`.
    """
    noise = _validate_noise(noise, sparse)
    _, row_count, column_count = noise.shape
    if penalty is None:
        penalty = _compute_default_penalty(noise.shape, sparse)
    if not penalty > 0:
        raise InputError(f"penalty must be positive, got {penalty}.")

    def compute_norm(metric: Array) -> float:
        return float(np.abs(metric).sum() if sparse else np.trace(metric))

    def compute_marginal_cost(metric: Array) -> float:
        return (penalty * compute_norm(metric) - np.linalg.slogdet(metric)[1]) / len(metric)

    def estimate_precision(scatter: Array, initial_precision: Array) -> Array:
        if sparse:
            return fit_graphical_lasso(scatter, penalty, initial_precision)
        return np.linalg.inv(scatter + penalty * np.eye(len(scatter)))

    noise_rms = np.sqrt(np.mean(noise**2))
    noise = noise / noise_rms
    row_metric, col_metric = np.eye(row_count), np.eye(column_count)
    costs = [np.inf]
    for _ in range(MATRIX_NORMAL.max_iterations):
        row_metric = estimate_precision(_compute_weighted_scatter(noise, col_metric), row_metric)
        col_scatter = _compute_weighted_scatter(noise.swapaxes(1, 2), row_metric)
        col_metric = estimate_precision(col_scatter, col_metric)
        data_cost = np.sum(col_scatter * col_metric) / column_count
        # The likelihood is invariant to (c M, A / c); this c minimises the penalty.
        row_penalty = column_count * compute_norm(row_metric)
        col_penalty = row_count * compute_norm(col_metric)
        balance = np.sqrt(col_penalty / row_penalty)
        row_metric, col_metric = row_metric * balance, col_metric / balance
        marginal_cost = compute_marginal_cost(row_metric) + compute_marginal_cost(col_metric)
        costs.append(data_cost + marginal_cost)
        if costs[-2] - costs[-1] < MATRIX_NORMAL.tolerance:
            break
    else:
        warnings.warn(
            f"The learned metrics have not converged in {MATRIX_NORMAL.max_iterations} iterations.",
            RuntimeWarning,
            stacklevel=2,
        )
    return LearnedMetrics(row_metric, col_metric / noise_rms**2, penalty, np.array(costs[1:]))
