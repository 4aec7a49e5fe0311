"""Estimation of the parameters of GPCA metrics from noise."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.fft import dct

from cuvee.algorithms.metrics import build_graph_laplacian
from cuvee.algorithms.types import Array
from cuvee.errors import InputError


@dataclass(frozen=True)
class NoiseModelParameters:
    """Constants of the autoregressive and the graph noise model."""

    max_ar_order: int = 40
    """The default limit of the order search. Trades spectral detail against time."""
    min_samples_per_lag: int = 3
    """Limits the order on short series, where few samples would estimate the last lags."""
    max_reflection: float = 0.9999
    """Bounds each partial autocorrelation, so that the precision stays finite."""
    moment_count: int = 128
    """Chebyshev moments: enough for the largest strength in `strength_grid`."""
    probe_count: int = 32
    """Random vectors of the stochastic trace estimate. Trades its variance against time."""
    max_exact_size: int = 700
    """Up to this many vertices, traces are computed exactly."""
    strength_grid: tuple[float, float, int] = (0.05, 100, 45)
    """Start, stop and count of the geometric grid of strengths: from nearly white to smooth."""
    white_ratio_grid: tuple[float, float, int] = (1e-4, 100, 49)
    """Likewise for the white variance over the smooth variance."""
    seed: int = 0
    """Of the probes."""


NOISE_MODEL = NoiseModelParameters()


def fit_ar(noise: Array, max_order: int = NOISE_MODEL.max_ar_order) -> Array:
    """Fit an autoregressive model by Burg's method, with the order selected by BIC.

    Parameters
    ----------
    noise : array, shape (..., samples)
        Realisations of one process.
    max_order : int
        The largest order tried; at most a third of the samples.

    Returns
    -------
    partial_autocorrelations : array, shape (order,)
        The `rho` of `ar_precision`. Empty for white noise.
    """
    forward_error = backward_error = np.asarray(noise, float)
    max_order = min(max_order, forward_error.shape[-1] // NOISE_MODEL.min_samples_per_lag)
    reflections, bic_by_order = [], [0.0]
    for _ in range(max_order):
        forward_error, backward_error = forward_error[..., 1:], backward_error[..., :-1]
        power = np.sum(forward_error**2 + backward_error**2)
        reflection = 2 * np.sum(forward_error * backward_error) / power if power else 0.0
        reflection = np.clip(reflection, -NOISE_MODEL.max_reflection, NOISE_MODEL.max_reflection)
        forward_error, backward_error = (
            forward_error - reflection * backward_error,
            backward_error - reflection * forward_error,
        )
        reflections.append(reflection)
        deviance_change = forward_error.size * np.log1p(-(reflection**2))
        bic_by_order.append(bic_by_order[-1] + deviance_change + np.log(forward_error.size))
    return np.array(reflections[: np.argmin(bic_by_order)])


def _compute_quadrature_weights(matrix: sparse.csr_array, signals: Array) -> Array:
    """Return weights w at the Chebyshev nodes x such that tr(S' f(matrix) S) = w f(x)."""
    previous_term, term = signals, matrix @ signals
    moments = [np.sum(signals**2)]
    for _ in range(NOISE_MODEL.moment_count - 1):
        moments.append(np.sum(signals * term))
        previous_term, term = term, 2 * (matrix @ term) - previous_term
    return np.asarray(dct(moments, 3) / NOISE_MODEL.moment_count)


def _make_trace_probes(vertex_count: int) -> Array:
    """Return the identity for a small graph, and Rademacher vectors for a large one."""
    if vertex_count <= NOISE_MODEL.max_exact_size:
        return np.eye(vertex_count)
    rng = np.random.default_rng(NOISE_MODEL.seed)
    return rng.choice([-1.0, 1.0], (vertex_count, NOISE_MODEL.probe_count))


def fit_graph_noise(
    adjacency: sparse.sparray, noise: Array, floor: bool = True
) -> tuple[float, float, float]:
    """Fit smooth plus white noise on a graph, by a grid search of the Gaussian likelihood.

    A Chebyshev expansion replaces the eigendecomposition, so the graph may be a whole cortex.

    Parameters
    ----------
    adjacency : sparse array, shape (vertices, vertices)
    noise : array, shape (samples, vertices)
    floor : bool
        Whether the model has the white term. If not, `white` is 0 and `strength` is that of
        `graph_precision`.

    Returns
    -------
    strength, smooth, white : float
        The arguments of `bounded_precision`; the last two in the squared units of `noise`.
    """
    laplacian = build_graph_laplacian(adjacency)
    vertex_count = laplacian.shape[0]
    if np.shape(noise)[1:] != (vertex_count,):
        raise InputError(f"noise must have shape (samples, {vertex_count}), got {np.shape(noise)}.")
    if not np.isfinite(noise).all() or not np.any(noise):
        raise InputError("noise must be finite and not all zero.")
    # No eigenvalue exceeds twice the largest degree, so this maps the spectrum into [-1, 1].
    max_degree = max(laplacian.diagonal().max(), 1)
    scaled_laplacian = sparse.csr_array(laplacian / max_degree - sparse.eye_array(vertex_count))
    angles = np.pi * (np.arange(NOISE_MODEL.moment_count) + 0.5) / NOISE_MODEL.moment_count
    nodes = max_degree * (1 + np.cos(angles))
    probes = _make_trace_probes(vertex_count)
    spectral_density = _compute_quadrature_weights(scaled_laplacian, probes) / np.sum(probes**2)
    noise_maps = np.ascontiguousarray(noise.T)
    noise_spectrum = _compute_quadrature_weights(scaled_laplacian, noise_maps) / noise.size

    strengths = np.geomspace(*NOISE_MODEL.strength_grid)
    white_ratios = np.geomspace(*NOISE_MODEL.white_ratio_grid) if floor else np.zeros(1)
    model_spectra = 1 / (1 + strengths[:, None, None] * nodes) + white_ratios[:, None]
    variances = (1 / model_spectra) @ noise_spectrum  # (strengths, white ratios)
    costs = np.log(variances) + np.log(model_spectra) @ spectral_density
    strength_index, ratio_index = np.unravel_index(np.argmin(costs), costs.shape)
    smooth = float(variances[strength_index, ratio_index])
    return float(strengths[strength_index]), smooth, smooth * float(white_ratios[ratio_index])
