"""Simulated cortical patches, waveforms and background activity."""

import numpy as np
from scipy.signal import lfilter
from scipy.sparse.csgraph import dijkstra

from cuvee.algorithms.types import Array
from cuvee.anatomy.cortex import Cortex

_RIM_DENSITY = 0.2  # of a tapered patch, relative to its centre
_BACKGROUND_SOURCE_COUNT = 1000


def make_patch_weights(
    cortex: Cortex,
    center_vertex: int,
    area_cm2: float,
    end_vertex: int | None = None,
    tapered: bool = False,
) -> Array:
    """Distribute a unit current over a geodesic patch.

    Parameters
    ----------
    cortex : Cortex
    center_vertex : int
        The index of the source from which the patch grows.
    area_cm2 : float
        The area of the patch.
    end_vertex : int, optional
        For an elongated patch, which grows from the shortest path between the two vertices.
    tapered : bool
        Whether the current density falls to a fifth at the rim, instead of being uniform.

    Returns
    -------
    array, shape (n_sources,)
        The fraction of the current at each source; sums to 1.
    """
    seed_vertices = [center_vertex]
    if end_vertex is not None:
        _, predecessors = dijkstra(cortex.edges, indices=end_vertex, return_predecessors=True)
        while seed_vertices[-1] != end_vertex:
            seed_vertices.append(predecessors[seed_vertices[-1]])
    distances = dijkstra(cortex.edges, indices=seed_vertices, min_only=True)
    order = np.argsort(distances, kind="stable")
    n_vertices = np.searchsorted(np.cumsum(cortex.areas[order]), area_cm2 * 1e-4) + 1
    vertices = order[:n_vertices]
    weights = np.zeros(len(distances))
    weights[vertices] = cortex.areas[vertices]
    radius = distances[vertices].max()
    if tapered and radius > 0:
        weights[vertices] *= _RIM_DENSITY ** ((distances[vertices] / radius) ** 2)
    return weights / weights.sum()


def make_gabor_pulse(times: Array, latency: float, width: float, frequency: float = 0.0) -> Array:
    """Evaluate a cosine with a Gaussian envelope and a peak of 1.

    Parameters
    ----------
    times : array
        In seconds.
    latency, width : float
        The mean and the standard deviation of the envelope, in seconds.
    frequency : float
        In Hz; 0 gives a Gaussian pulse.

    Returns
    -------
    array, with the shape of `times`
    """
    lags = times - latency
    return np.exp(-0.5 * (lags / width) ** 2) * np.cos(2 * np.pi * frequency * lags)


def draw_background_mixing(
    leadfield: Array, rng: np.random.Generator, sensor_noise_fraction: float = 0.1
) -> Array:
    """Draw the spatial covariance of ongoing brain activity plus sensor noise.

    Parameters
    ----------
    leadfield : array, shape (n_channels, n_sources)
        Its rows must be in comparable units.
    rng : numpy.random.Generator
    sensor_noise_fraction : float
        The fraction of the power that is uncorrelated between channels.

    Returns
    -------
    array, shape (n_channels, n_channels)
        The Cholesky factor of a covariance with a mean variance of 1.
    """
    source_indices = rng.choice(leadfield.shape[1], _BACKGROUND_SOURCE_COUNT)
    source_fields = leadfield[:, source_indices] * rng.lognormal(0, 0.7, _BACKGROUND_SOURCE_COUNT)
    brain_cov = source_fields @ source_fields.T
    brain_cov = (1 - sensor_noise_fraction) * brain_cov / brain_cov.diagonal().mean()
    sensor_variances = rng.lognormal(0, 0.5, len(leadfield))
    sensor_variances = sensor_noise_fraction * sensor_variances / sensor_variances.mean()
    return np.linalg.cholesky(brain_cov + np.diag(sensor_variances))


def simulate_ar1_noise(
    mixing: Array, shape: tuple[int, ...], rng: np.random.Generator, rho: float = 0.9
) -> Array:
    """Draw stationary AR(1) noise with the spatial covariance `mixing @ mixing.T`.

    Parameters
    ----------
    mixing : array, shape (n_channels, n_channels)
    shape : tuple of int
        (..., n_channels, n_times).
    rng : numpy.random.Generator
    rho : float
        The autocorrelation at a lag of one sample.

    Returns
    -------
    array of `shape`
    """
    innovations = rng.standard_normal(shape)
    innovations[..., 1:] *= np.sqrt(1 - rho**2)
    return mixing @ lfilter([1.0], [1.0, -rho], innovations)
