"""Generalised PCA (Allen, Grosenick and Taylor 2014): the SVD under a row and a column metric."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np
from scipy.sparse.linalg import LinearOperator

from cuvee.algorithms.gpca.operators import Metric, validate_metric
from cuvee.algorithms.types import Array
from cuvee.errors import InputError

_BLOCK_ROW_COUNT = 32  # rows of X multiplied by the larger metric at a time; they fit in the cache


@dataclass(frozen=True)
class GPCAParameters:
    """Numerical tolerances of the decomposition."""

    rank_tolerance: float = 1e-13
    """A component with less power than this, relative to the first, is rounding error."""
    metric_rank_tolerance: float = 1e-15
    """Times the metric's size: the relative eigenvalue below which it is singular in float64."""
    sign_tie_tolerance: float = 1e-6
    """Entries this close to a column's largest are tied, so that rounding cannot flip its sign."""
    null_space_tolerance: float = 1e-10
    """Relative weight of the constant vector below which it is in the row metric's null space."""


GPCA_PARAMETERS = GPCAParameters()


@dataclass(frozen=True)
class GPCA:
    """The fit X ~ mean + u diag(d) v', with u' M u = I and v' A v = I."""

    u: Array  # (rows, components)
    d: Array  # (components,), descending
    v: Array  # (columns, components); the entry of largest magnitude in each is positive
    explained: Array  # (components,), fractions of tr(M X A X')
    filters: Array  # (columns, components): A v, which maps a row to its scores
    mean: Array  # (columns,); zero without centring
    row_shift: float = 0.0  # the ridges that were added to indefinite metrics
    col_shift: float = 0.0

    @property
    def scores(self) -> Array:
        """The scores u diag(d), of shape (rows, components)."""
        return np.asarray(self.u * self.d)

    def transform(self, X: Array) -> Array:
        """Project new rows onto the components.

        Parameters
        ----------
        X : array, shape (..., columns)

        Returns
        -------
        scores : array, shape (..., components)
        """
        if np.shape(X)[-1:] != self.mean.shape:
            raise InputError(
                f"X has shape {np.shape(X)}, but the fit has {len(self.mean)} columns."
            )
        return np.asarray((X - self.mean) @ self.filters)

    def reconstruct(self, scores: Array | None = None) -> Array:
        """Map scores back to rows of X.

        Parameters
        ----------
        scores : array, shape (..., k), optional
            Scores on the first k components. By default, those of the fitted rows.

        Returns
        -------
        X : array, shape (..., columns)
        """
        scores = self.scores if scores is None else np.asarray(scores)
        return np.asarray(self.mean + scores @ self.v[:, : scores.shape[-1]].T)


def compute_peak_signs(vectors: Array) -> Array:
    """Return the signs (k,) that make the peak of each column of `vectors` (n, k) positive.

    Among entries tied to within rounding error, as in a symmetric pattern, the first is the peak.
    """
    magnitudes = np.abs(vectors)
    is_peak = magnitudes >= (1 - GPCA_PARAMETERS.sign_tie_tolerance) * magnitudes.max(axis=0)
    peaks = vectors[is_peak.argmax(axis=0), np.arange(vectors.shape[1])]
    return np.where(peaks < 0, -1.0, 1.0)


def validate_fit_input(X: Array, n_components: int) -> Array:
    """Return X as float64; raise `InputError` if X or `n_components` is invalid."""
    if np.ndim(X) != 2 or not np.size(X):
        raise InputError(f"X must be a non-empty matrix, got shape {np.shape(X)}.")
    if np.iscomplexobj(X):
        raise InputError(f"X must be real, got dtype {np.asarray(X).dtype}.")
    if not np.isfinite(X).all():
        raise InputError("X must be finite, but contains NaN or infinity.")
    if not isinstance(n_components, Integral) or n_components < 1:
        raise InputError(f"n_components must be a positive integer, got {n_components}.")
    return np.asarray(X, float)


def _compute_gram_matrix(X: Array, metric: LinearOperator) -> Array:
    """Return X A X' from its lower blocks, without a copy of X."""
    gram = np.zeros((len(X), len(X)))
    for start in range(0, len(X), _BLOCK_ROW_COUNT):
        block = slice(start, start + _BLOCK_ROW_COUNT)
        gram[start:, block] = X[start:] @ (metric @ X[block].T)
    return np.asarray(np.tril(gram) + np.tril(gram, -1).T)


def _decompose_wide_matrix(
    X: Array, component_count: int, row_metric: LinearOperator, col_metric: LinearOperator
) -> tuple[Array, Array, Array, float]:
    """Return u, d, v and tr(M X A X'). Only the smaller metric, `row_metric`, is factorised."""
    eigenvalues, eigenvectors = np.linalg.eigh(row_metric @ np.eye(len(X)))
    cutoff = GPCA_PARAMETERS.metric_rank_tolerance * len(X) * eigenvalues[-1]
    metric_root = eigenvectors * np.sqrt(np.where(eigenvalues > cutoff, eigenvalues, 0))
    gram = _compute_gram_matrix(X, col_metric)
    power, rotation = np.linalg.eigh(metric_root.T @ gram @ metric_root)
    is_nonzero = power > GPCA_PARAMETERS.rank_tolerance * max(power[-1], 0)
    order = np.flatnonzero(is_nonzero)[::-1][:component_count]
    d = np.sqrt(power[order])
    row_weights = metric_root @ rotation[:, order] / d  # M u / d
    u = gram @ row_weights / d
    v = (row_weights.T @ X).T
    return u, d, v, float(power.sum())


def _compute_weighted_mean(X: Array, row_metric: LinearOperator) -> Array:
    """Return the generalised least-squares mean of each column."""
    weights = row_metric @ np.ones(len(X))
    metric_scale = np.abs(row_metric @ np.cos(np.arange(len(X)))).sum()
    # Constants are in the null space of a Laplacian, under which every mean fits equally well.
    if weights.sum() <= GPCA_PARAMETERS.null_space_tolerance * metric_scale:
        return np.asarray(X.mean(axis=0))
    return np.asarray(weights @ X / weights.sum())


def fit_gpca(
    X: Array,
    n_components: int,
    row_metric: Metric = None,
    col_metric: Metric = None,
    *,
    center: bool = False,
    repair: bool = False,
) -> GPCA:
    """Fit the low-rank approximation of X that minimises tr(M R A R') for the residual R.

    Parameters
    ----------
    X : array, shape (rows, columns)
        The data, such as times by sources.
    n_components : int
        The maximum rank. Fewer components are returned if X has a lower rank under the metrics.
    row_metric, col_metric : array, sparse array, LinearOperator or None
        M (rows, rows) and A (columns, columns), positive semi-definite. A vector holds diagonal
        weights, and None is the identity. Within the range of a singular metric the result is
        that of its pseudo-inverse; the part of u or v in its null space is filled in by
        regression on the other factor.
    center : bool
        Whether to subtract each column's mean, weighted by M, first.
    repair : bool
        Whether to add the smallest ridge that makes an indefinite metric positive semi-definite,
        instead of raising `InputError`.

    Returns
    -------
    fit : GPCA
        The factors `u`, `d` and `v`, and the `explained` fractions.

    References
    ----------
    Allen GI, Grosenick L, Taylor J (2014). A generalized least-square matrix decomposition.
    Journal of the American Statistical Association 109:145–159.
    """
    X = validate_fit_input(X, n_components)
    row_operator, row_shift = validate_metric(row_metric, X.shape[0], "row_metric", repair)
    col_operator, col_shift = validate_metric(col_metric, X.shape[1], "col_metric", repair)
    mean = np.zeros(X.shape[1])
    if center:
        mean = _compute_weighted_mean(X, row_operator)
        X = X - mean
    if X.shape[0] <= X.shape[1]:
        u, d, v, total_power = _decompose_wide_matrix(X, n_components, row_operator, col_operator)
    else:
        v, d, u, total_power = _decompose_wide_matrix(X.T, n_components, col_operator, row_operator)
    signs = compute_peak_signs(v)
    u, v = u * signs, v * signs
    filters = col_operator @ v if len(d) else v
    return GPCA(u, d, v, d**2 / total_power, filters, mean, row_shift, col_shift)
