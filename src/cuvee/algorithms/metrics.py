"""Metrics for GPCA: spectral filters of a graph Laplacian, autoregressive precisions, weights."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import LinearOperator, expm_multiply, splu

from cuvee.algorithms.gpca.operators import Metric, make_symmetric_operator, validate_metric
from cuvee.algorithms.types import Array
from cuvee.errors import InputError


def build_graph_laplacian(adjacency: sparse.sparray, strength: float = 1.0) -> sparse.csr_array:
    """Build the combinatorial Laplacian L of a graph, times `strength`.

    Parameters
    ----------
    adjacency : sparse array, shape (vertices, vertices)
        Every nonzero entry is an undirected edge of weight 1.
    strength : float
        Finite and non-negative.

    Returns
    -------
    laplacian : sparse array, shape (vertices, vertices)
    """
    is_edge = sparse.csr_array(adjacency) != 0
    if is_edge.shape[0] != is_edge.shape[1]:
        raise InputError(f"adjacency must be square, got shape {is_edge.shape}.")
    if not 0 <= strength < np.inf:
        raise InputError(f"strength must be finite and non-negative, got {strength}.")
    return sparse.csr_array(strength * laplacian((is_edge + is_edge.T).astype(float)))


def graph_precision(adjacency: sparse.sparray, strength: float) -> sparse.csr_array:
    """Build I + strength L, the precision of smooth noise. It emphasises high spatial frequencies.

    Parameters
    ----------
    adjacency : sparse array, shape (vertices, vertices)
        Every nonzero entry is an edge of the graph whose Laplacian is L.
    strength : float
        Finite and non-negative; 0 gives the identity.

    Returns
    -------
    metric : sparse array, shape (vertices, vertices)
    """
    scaled_laplacian = build_graph_laplacian(adjacency, strength)
    return sparse.csr_array(sparse.eye_array(scaled_laplacian.shape[0]) + scaled_laplacian)


def graph_smoother(adjacency: sparse.sparray, strength: float) -> LinearOperator:
    """Build (I + strength L)^-1, which emphasises low spatial frequencies.

    Parameters
    ----------
    adjacency, strength
        As in `graph_precision`.

    Returns
    -------
    metric : LinearOperator, shape (vertices, vertices)
    """
    precision = graph_precision(adjacency, strength)
    return make_symmetric_operator(precision.shape[0], splu(precision.tocsc()).solve)


def heat_kernel(adjacency: sparse.sparray, strength: float) -> LinearOperator:
    """Build exp(-strength L), a smoother with exponential decay in spatial frequency.

    Parameters
    ----------
    adjacency, strength
        As in `graph_precision`.

    Returns
    -------
    metric : LinearOperator, shape (vertices, vertices)
    """
    generator = -build_graph_laplacian(adjacency, strength)
    return make_symmetric_operator(generator.shape[0], lambda x: expm_multiply(generator, x))


def bounded_precision(
    adjacency: sparse.sparray, strength: float, smooth: float, white: float
) -> LinearOperator:
    """Build (smooth K + white I)^-1, the precision of smooth noise plus white noise.

    Parameters
    ----------
    adjacency, strength
        They define K = `graph_smoother(adjacency, strength)`.
    smooth, white : float
        The variances of the two terms: non-negative, and not both 0.

    Returns
    -------
    metric : LinearOperator, shape (vertices, vertices)
    """
    if not (smooth >= 0 and white >= 0 and smooth + white > 0):
        raise InputError(
            f"smooth and white must be non-negative and not both 0, got {smooth} and {white}."
        )
    precision = graph_precision(adjacency, strength)
    vertex_count = precision.shape[0]
    # With P = K^-1 the metric is (smooth I + white P)^-1 P, in which both factors are sparse.
    factorization = splu(
        sparse.csc_array(smooth * sparse.eye_array(vertex_count) + white * precision)
    )
    return make_symmetric_operator(vertex_count, lambda x: factorization.solve(precision @ x))


def ar_precision(n_samples: int, rho: float | Sequence[float] | Array) -> sparse.csr_array:
    """Build the inverse correlation matrix of a stationary autoregressive process.

    Parameters
    ----------
    n_samples : int
        The length of the time series.
    rho : float or array, shape (order,)
        The lag-1 autocorrelation or, for a higher order, the partial autocorrelation at each lag.

    Returns
    -------
    metric : sparse array, shape (n_samples, n_samples)
        Banded, with `order` diagonals on either side.
    """
    partial_autocorrelations = np.atleast_1d(np.asarray(rho, float))[: n_samples - 1]
    if not np.all(np.abs(partial_autocorrelations) < 1):
        raise InputError(f"rho must lie strictly between -1 and 1, got {rho}.")
    # Levinson recursion: sample t is predicted from the min(t, order) samples before it.
    bands = np.zeros((len(partial_autocorrelations) + 1, n_samples))
    bands[0] = 1
    error_filter, error_variance = np.ones(1), 1.0
    for order, reflection in enumerate(partial_autocorrelations, 1):
        error_filter = np.r_[error_filter, 0] - reflection * np.r_[0, error_filter[::-1]]
        error_variance = error_variance * (1 - reflection**2)
        bands[: order + 1, order:] = error_filter[:, None] / np.sqrt(error_variance)
    whitener = sparse.diags_array(
        [band[lag:] for lag, band in enumerate(bands)], offsets=-np.arange(len(bands))
    )
    return sparse.csr_array(whitener.T @ whitener)


def weighted_precision(covariance: Array, weights: Array) -> Array:
    """Build the precision after independent noise has been added to down-weighted samples.

    Parameters
    ----------
    covariance : array, shape (samples, samples)
    weights : array, shape (samples,)
        From 0 to 1. A sample's variance is divided by its weight, so 0 excludes the sample.

    Returns
    -------
    metric : array, shape (samples, samples)
    """
    weights = np.asarray(weights, float)
    if weights.shape != (len(covariance),):
        raise InputError(f"weights must have shape {(len(covariance),)}, got {weights.shape}.")
    if not np.all((weights >= 0) & (weights <= 1)):
        raise InputError(f"weights must lie in [0, 1], got {weights.min()} to {weights.max()}.")
    scale = np.sqrt(np.outer(weights, weights))
    added_noise = np.diag((1 - weights) * covariance.diagonal())
    precision = scale * np.linalg.inv(scale * covariance + added_noise)
    return np.asarray((precision + precision.T) / 2)


def regress_out(X: Array, nuisances: Array, row_metric: Metric = None) -> Array:
    """Subtract the generalised least-squares fit of nuisance regressors.

    Parameters
    ----------
    X : array, shape (rows, columns)
    nuisances : array, shape (rows, regressors) or (rows,)
    row_metric : array, sparse array, LinearOperator or None
        The metric of the fit, as in `fit_gpca`.

    Returns
    -------
    residuals : array, shape (rows, columns)
    """
    design = np.asarray(nuisances, float).reshape(len(nuisances), -1)
    if len(design) != len(X):
        raise InputError(f"nuisances must have {len(X)} rows, as X has, got {len(design)}.")
    if not np.isfinite(design).all():
        raise InputError("nuisances must be finite, but contains NaN or infinity.")
    design = design / np.linalg.norm(design, axis=0).clip(1e-300)
    metric, _ = validate_metric(row_metric, len(X), "row_metric")
    weighted_design = metric @ design
    inverse_gram = np.linalg.pinv(weighted_design.T @ design, 1e-12)
    return np.asarray(X - design @ inverse_gram @ (weighted_design.T @ X))
