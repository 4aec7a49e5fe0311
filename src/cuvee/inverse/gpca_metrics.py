"""The metrics of a recording's GPCA summary, with their parameters estimated from the noise.

Currents and their noise lie in the range of the imaging kernel, a low-dimensional subspace of the
source space. A metric on the mesh acts on them exactly as its projection onto that subspace does.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from cuvee.algorithms import metrics
from cuvee.algorithms.covariance import compute_sample_covariance
from cuvee.algorithms.gpca.matrix_normal import learn_metrics
from cuvee.algorithms.gpca.shrinkage import compute_in_band_precision
from cuvee.algorithms.noise_models import fit_ar, fit_graph_noise
from cuvee.algorithms.types import Array
from cuvee.config.summary import SummaryConfig

_GRAPH_FILTERS = {
    "smoother": metrics.graph_smoother,
    "heat": metrics.heat_kernel,
    "precision": metrics.graph_precision,
}


@dataclass(frozen=True)
class NoiseFloorParameters:
    """White noise floors that regularise the noise precisions, relative to the mean power."""

    spatial_floor: float = 0.01
    """Prevents whitening from amplifying directions that the kernel attenuates."""
    temporal_floor: float = 1e-3
    """Prevents whitening from amplifying the stop band of a temporal filter."""
    seed: int = 0
    """Of the white noise that is added as the temporal floor."""


NOISE_FLOOR = NoiseFloorParameters()


@dataclass(frozen=True)
class MetricPair:
    """The row and column metric for data of shape (times, rank)."""

    temporal: Array  # (times, times)
    spatial: Array  # (rank, rank)
    description: dict[str, Any]  # the models and their fitted parameters, by sidecar key

    def raise_to_power(self, exponent: float) -> MetricPair:
        """Return both metrics, normalised, to the power `exponent`; 0 gives ordinary PCA."""
        return MetricPair(
            _compute_matrix_power(self.temporal, exponent),
            _compute_matrix_power(self.spatial, exponent),
            description={},
        )


def _compute_matrix_power(metric: Array, exponent: float) -> Array:
    eigenvalues, eigenvectors = np.linalg.eigh(metric)
    normalized = (eigenvalues / eigenvalues[-1]).clip(0)
    return np.asarray((eigenvectors * normalized**exponent) @ eigenvectors.T)


def estimate_temporal_precision(noise: Array) -> tuple[Array, Array]:
    """Fit an autoregressive model to the noise plus a white floor.

    Parameters
    ----------
    noise : array, shape (..., times)

    Returns
    -------
    precision : array, shape (times, times)
        In the inverse squared units of `noise`.
    partial_autocorrelations : array, shape (order,)
    """
    power = np.mean(noise**2)
    rng = np.random.default_rng(NOISE_FLOOR.seed)
    white_floor = np.sqrt(NOISE_FLOOR.temporal_floor * power) * rng.standard_normal(noise.shape)
    partial_autocorrelations = fit_ar(noise + white_floor)
    precision = metrics.ar_precision(noise.shape[-1], partial_autocorrelations).toarray() / power
    return precision, partial_autocorrelations


def _fit_graph_metric(
    basis: Array, noise_cov: Array, adjacency: sparse.csr_array, settings: SummaryConfig
) -> tuple[Array, dict[str, Any]]:
    """Return a graph filter, projected onto `basis`, and its fitted parameters."""
    has_white_floor = settings.space == "bounded"
    noise_maps = (basis @ np.linalg.cholesky(noise_cov)).reshape(len(basis), -1).T
    strength, smooth, white = fit_graph_noise(adjacency, noise_maps, floor=has_white_floor)
    strength = settings.strength or strength
    description = {"Strength": strength}
    if has_white_floor:
        metric = metrics.bounded_precision(adjacency, strength, 1.0, white / smooth)
        description["WhiteOverSmooth"] = white / smooth
    else:
        metric = _GRAPH_FILTERS[settings.space](adjacency, strength)
    filtered_basis = (metric @ basis.reshape(len(basis), -1)).reshape(basis.shape)
    return np.tensordot(basis, filtered_basis, ([0, 1], [0, 1])), description


def estimate_candidate_metrics(
    basis: Array, data: Array, noise: Array, adjacency: sparse.csr_array, settings: SummaryConfig
) -> list[MetricPair]:
    """Estimate the metrics that `settings.space` and `settings.time` name.

    Parameters
    ----------
    basis : array, shape (vertices, orientations, rank)
        An orthonormal basis of the kernel's range.
    data : array, shape (times, rank)
    noise : array, shape (trials, rank, times)
        Both as coordinates in `basis`. Without noise, the metrics are identities.
    adjacency : sparse array, shape (vertices, vertices)
    settings : Summary

    Returns
    -------
    candidates : list of MetricPair
        In order of preference. With `time: noise` there are two: the strongest component sets the
        band of the first, so the broadband precision follows, in case it reveals a faster one.
    """
    _, rank, sample_count = noise.shape
    temporal, spatial = np.eye(sample_count), np.eye(rank)
    if not noise.any():
        return [MetricPair(temporal, spatial, {"Space": "identity", "Time": "identity"})]
    description: dict[str, Any] = {"Space": settings.space, "Time": settings.time}
    noise_cov = compute_sample_covariance(noise)
    noise_cov = noise_cov / np.mean(noise_cov.diagonal()) + NOISE_FLOOR.spatial_floor * np.eye(rank)
    if "learned" in (settings.space, settings.time):
        learned = learn_metrics(noise.swapaxes(1, 2), sparse=settings.learning == "sparse")
        description |= {"Learning": settings.learning, "Penalty": learned.penalty}

    if settings.space == "noise":
        spatial = np.linalg.inv(noise_cov)
    elif settings.space == "learned":
        spatial = learned.col_metric
    elif settings.space != "identity":
        spatial, graph_description = _fit_graph_metric(basis, noise_cov, adjacency, settings)
        description |= graph_description

    if settings.time == "learned":
        return [MetricPair(learned.row_metric, spatial, description)]
    if settings.time == "identity":
        return [MetricPair(temporal, spatial, description)]
    whitener = np.linalg.inv(np.linalg.cholesky(noise_cov))
    precision, partial_autocorrelations = estimate_temporal_precision(whitener @ noise)
    in_band_precision, width = compute_in_band_precision(data @ whitener.T, precision)
    description["PartialAutocorrelations"] = partial_autocorrelations.round(4).tolist()
    return [
        MetricPair(in_band_precision, spatial, description | {"BandSamples": round(width, 2)}),
        MetricPair(precision, spatial, description | {"BandSamples": 0}),
    ]
