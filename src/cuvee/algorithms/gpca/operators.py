"""Conversion of GPCA metrics to linear operators, with a check of positive semi-definiteness."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import eigvalsh_tridiagonal
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from cuvee.algorithms.types import Array
from cuvee.errors import InputError

type Metric = Array | sparse.sparray | LinearOperator | None


@dataclass(frozen=True)
class MetricValidationParameters:
    """Constants of the symmetry and definiteness checks of a metric."""

    max_dense_size: int = 500
    """Larger metrics are checked by Lanczos iteration, which forms no dense matrix."""
    lanczos_step_count: int = 300
    """Enough to find the extreme eigenvalues to about 1e-5 of the spectrum's width."""
    breakdown_tolerance: float = 1e-10
    """Relative off-diagonal entry at which the Krylov subspace counts as invariant."""
    symmetry_tolerance: float = 1e-6
    """Largest relative asymmetry; above the rounding error of float32."""
    definiteness_tolerance: float = 1e-7
    """Negative eigenvalue that counts as 0, relative to the largest: float32 rounding error."""
    ridge_margin: float = 1e-4
    """Extra ridge, relative to the spectrum's width: Lanczos overestimates the least eigenvalue."""
    seed: int = 0
    """Of the Lanczos start vector and the symmetry probes."""


METRIC_VALIDATION = MetricValidationParameters()


def make_symmetric_operator(size: int, multiply: Callable[[Array], Array]) -> LinearOperator:
    """Wrap a function that multiplies a vector or a matrix by a symmetric (size, size) matrix."""
    return LinearOperator(
        (size, size), multiply, rmatvec=multiply, matmat=multiply, dtype=float, rmatmat=multiply
    )


def _compute_ritz_values(operator: LinearOperator) -> Array:
    """Return the ascending eigenvalues of the operator's Lanczos tridiagonalisation."""
    vector = np.random.default_rng(METRIC_VALIDATION.seed).standard_normal(operator.shape[0])
    vector /= np.linalg.norm(vector)
    previous_vector, diagonal, off_diagonal = np.zeros_like(vector), [], [0.0]
    for _ in range(METRIC_VALIDATION.lanczos_step_count):
        residual = operator @ vector - off_diagonal[-1] * previous_vector
        diagonal.append(vector @ residual)
        residual -= diagonal[-1] * vector
        off_diagonal.append(float(np.linalg.norm(residual)))
        if off_diagonal[-1] <= METRIC_VALIDATION.breakdown_tolerance * abs(diagonal[0]):
            break
        previous_vector, vector = vector, residual / off_diagonal[-1]
    return np.asarray(eigvalsh_tridiagonal(diagonal, off_diagonal[1:-1]))


def compute_extreme_eigenvalues(operator: LinearOperator) -> tuple[float, float]:
    """Return the smallest and the largest eigenvalue of a symmetric operator."""
    size = operator.shape[0]
    if size <= METRIC_VALIDATION.max_dense_size:
        eigenvalues = np.linalg.eigvalsh(operator @ np.eye(size))
    else:
        eigenvalues = _compute_ritz_values(operator)
    return float(eigenvalues[0]), float(eigenvalues[-1])


def _convert_to_square(metric: Metric, size: int, parameter_name: str) -> Metric:
    """Expand None to the identity, and a vector of weights to a diagonal matrix."""
    if metric is None:
        return sparse.eye_array(size, format="csr")
    if sparse.issparse(metric):
        metric = sparse.csr_array(metric, dtype=float)
    elif not isinstance(metric, LinearOperator):
        metric = np.asarray(metric, float)
    if metric.shape not in ((size,), (size, size)):
        raise InputError(
            f"{parameter_name} has shape {metric.shape}, but X needs {(size, size)} or {(size,)}."
        )
    return sparse.diags_array(metric, format="csr") if metric.ndim == 1 else metric


def _is_diagonally_dominant(matrix: Metric) -> bool:
    """Test Gershgorin's condition for semi-definiteness, which weights and Laplacians meet."""
    if matrix is None or isinstance(matrix, LinearOperator):
        return False
    return bool(np.all((2 + 1e-12) * matrix.diagonal() >= abs(matrix).sum(axis=1)))


def _check_finite_and_symmetric(operator: LinearOperator, parameter_name: str) -> None:
    """Compare x' A y with y' A x for two random probes."""
    probes = np.random.default_rng(METRIC_VALIDATION.seed).standard_normal((operator.shape[0], 2))
    products = operator @ probes
    if not np.isfinite(products).all():
        raise InputError(f"{parameter_name} must be finite, but contains NaN or infinity.")
    asymmetry = abs(probes[:, 0] @ products[:, 1] - probes[:, 1] @ products[:, 0])
    if asymmetry > METRIC_VALIDATION.symmetry_tolerance * np.linalg.norm(products):
        raise InputError(f"{parameter_name} must be symmetric, but differs from its transpose.")


def validate_metric(
    metric: Metric, size: int, parameter_name: str, repair: bool = False
) -> tuple[LinearOperator, float]:
    """Convert a metric to a positive semi-definite operator.

    Parameters
    ----------
    metric : array, sparse array or LinearOperator, shape (size, size) or (size,), or None
        A vector holds diagonal weights. None is the identity.
    size : int
        The length of the axis of X that the metric applies to.
    parameter_name : str
        The metric's name in error messages.
    repair : bool
        Whether to add a ridge to an indefinite metric instead of raising `InputError`.

    Returns
    -------
    operator : LinearOperator, shape (size, size)
    ridge : float
        The multiple of the identity that was added.
    """
    matrix = _convert_to_square(metric, size, parameter_name)
    operator = aslinearoperator(matrix)
    _check_finite_and_symmetric(operator, parameter_name)
    if _is_diagonally_dominant(matrix):
        return operator, 0.0
    min_eigenvalue, max_eigenvalue = compute_extreme_eigenvalues(operator)
    if min_eigenvalue >= -METRIC_VALIDATION.definiteness_tolerance * max_eigenvalue:
        return operator, 0.0
    if not repair:
        raise InputError(
            f"{parameter_name} has the negative eigenvalue {min_eigenvalue:.3g}; "
            "pass a positive semi-definite metric, or repair=True to add a ridge."
        )
    ridge = -min_eigenvalue
    if size > METRIC_VALIDATION.max_dense_size:
        ridge += METRIC_VALIDATION.ridge_margin * (max_eigenvalue - min_eigenvalue)
    return operator + aslinearoperator(ridge * sparse.eye_array(size)), ridge
