"""The GPCA summary of one recording's currents: rank selection, rotation and shrinkage."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from cuvee.algorithms.covariance import compute_sample_covariance
from cuvee.algorithms.gpca.decomposition import compute_peak_signs, fit_gpca
from cuvee.algorithms.gpca.rotation import compute_varimax_rotation
from cuvee.algorithms.gpca.shrinkage import (
    apply_wiener_filter,
    estimate_sparse_pattern,
    smooth_time_course,
)
from cuvee.algorithms.gpca.sparse_gpca import Penalty, fit_sparse_gpca
from cuvee.algorithms.metrics import build_graph_laplacian
from cuvee.algorithms.types import Array
from cuvee.config.summary import PenaltyConfig, SummaryConfig
from cuvee.inverse.gpca_metrics import (
    MetricPair,
    estimate_candidate_metrics,
    estimate_temporal_precision,
)


@dataclass(frozen=True)
class GPCASummaryParameters:
    """Constants of the rank selection and of the stability analysis."""

    kernel_rank_tolerance: float = 1e-6
    """Relative singular value below which a direction is outside the kernel's range."""
    null_quantile: float = 0.975
    """The quantile of the noise trials that a component must exceed. Trades misses for extras."""
    min_power_fraction: float = 0.01
    """Required of a component beyond the number of patches, since DSS overfits the average."""
    stability_exponents: tuple[float, ...] = (0.0, 0.25, 0.5, 0.75, 1.25)
    """Powers of the metrics under which the fit is repeated: from ordinary PCA to beyond 1."""


GPCA_SUMMARY = GPCASummaryParameters()


@dataclass(frozen=True)
class GPCASummary:
    """The components of one recording, in descending order of power."""

    scores: Array  # (times, components), in the units of the currents
    patterns: Array  # (vertices, orientations, components), each of unit norm
    unsmoothed_scores: Array  # (times, components): a linear function of the data
    noise_sd: Array  # (components,), of the unsmoothed scores; NaN without noise trials
    explained: Array  # (components,), fractions of the power
    smoothing_widths: Array  # (components,), in samples; 0 if the scores were not smoothed
    metric_description: dict[str, Any] = field(default_factory=dict)
    stability: list[dict[str, Any]] = field(default_factory=list)  # one entry per exponent


@dataclass(frozen=True)
class _ReducedCurrents:
    """The currents and their noise in an orthonormal basis of the kernel's range."""

    basis: Array  # (vertices, orientations, rank)
    data: Array  # (times, rank)
    noise: Array  # (trials, rank, times)

    @classmethod
    def from_factors(cls, kernel: Array, time_courses: Array, noise: Array) -> _ReducedCurrents:
        flat_kernel = kernel.reshape(-1, len(time_courses)).astype(float)
        triangular = np.linalg.qr(flat_kernel, mode="r")
        _, singular_values, right_vectors = np.linalg.svd(triangular, full_matrices=False)
        is_in_range = singular_values > GPCA_SUMMARY.kernel_rank_tolerance * singular_values[0]
        singular_values, right_vectors = singular_values[is_in_range], right_vectors[is_in_range]
        to_basis = singular_values[:, None] * right_vectors
        return cls(
            basis=kernel @ (right_vectors.T / singular_values),
            data=(to_basis @ time_courses).T,
            noise=to_basis @ noise,
        )


def _select_component_count(
    currents: _ReducedCurrents, metrics: MetricPair, patch_count: int, settings: SummaryConfig
) -> int:
    """Parallel analysis: test each component against the deflated noise's largest eigenvalue."""
    fit = fit_gpca(currents.data, settings.n_components, metrics.temporal, metrics.spatial)
    if not settings.select:
        return len(fit.d)
    eigenvalues, eigenvectors = np.linalg.eigh(metrics.spatial)
    metric_root = eigenvectors * np.sqrt(eigenvalues.clip(0))
    whitened_noise = metric_root.T @ currents.noise
    whitened_patterns = metric_root.T @ fit.v
    noise_grams = whitened_noise @ metrics.temporal @ whitened_noise.swapaxes(1, 2)
    for count in range(1, len(fit.d)):
        accepted = whitened_patterns[:, :count]
        projector = np.eye(len(metric_root)) - accepted @ accepted.T
        null_distribution = np.linalg.eigvalsh(projector @ noise_grams @ projector)[:, -1]
        if len(null_distribution):
            threshold = np.quantile(null_distribution, GPCA_SUMMARY.null_quantile)
            if fit.d[count] ** 2 <= threshold:
                return count
        # DSS selected the time courses on this same average, so a pure noise component exceeds
        # the residuals. The inverse assigns it negligible current and no patch.
        approximation = fit.scores[:, : count + 1] @ fit.v[:, : count + 1].T
        power = np.linalg.svd(approximation, compute_uv=False) ** 2
        if count >= patch_count and power[count] < GPCA_SUMMARY.min_power_fraction * power.sum():
            return count
    return len(fit.d)


def _estimate_pattern_noise_cov(
    currents: _ReducedCurrents, metrics: MetricPair, time_weights: Array
) -> Array:
    """Return the covariance of the noise in the pattern `time_weights @ currents.data`."""
    spatial_cov = compute_sample_covariance(currents.noise)
    noise_patterns = currents.noise @ time_weights
    mean_power = np.sum((noise_patterns @ metrics.spatial) * noise_patterns) / len(noise_patterns)
    scale = mean_power / np.sum(metrics.spatial * spatial_cov)
    return np.asarray(scale * spatial_cov)


def _fit_components(
    currents: _ReducedCurrents, metrics: MetricPair, component_count: int, settings: SummaryConfig
) -> tuple[Array, Array]:
    """Return unit-norm patterns and the filters that give their scores, each (rank, components)."""
    fit = fit_gpca(currents.data, component_count, metrics.temporal, metrics.spatial)
    should_shrink = settings.shrink and currents.noise.any()
    patterns = fit.v.copy()
    if should_shrink:
        time_weights = metrics.temporal @ fit.u / fit.d  # v = data' time_weights
        for index, weights in enumerate(time_weights.T):
            noise_cov = _estimate_pattern_noise_cov(currents, metrics, weights)
            patterns[:, index] = apply_wiener_filter(fit.v[:, index], noise_cov)
    if settings.rotate:
        patterns = np.linalg.qr(patterns)[0]
        patterns = patterns @ compute_varimax_rotation(currents.basis @ patterns)
    # Mix the unfiltered components likewise, so that the scores remain least-squares fits.
    mixing = fit.filters.T @ patterns
    filters = fit.filters @ np.linalg.inv(mixing).T
    if should_shrink:
        active_basis = currents.basis[currents.basis.any(axis=(1, 2))]
        for index, weights in enumerate((time_weights @ mixing).T):
            noise_cov = _estimate_pattern_noise_cov(currents, metrics, weights)
            patterns[:, index] = estimate_sparse_pattern(
                weights @ currents.data, noise_cov, active_basis, patterns[:, index]
            )
    norms = np.linalg.norm(patterns, axis=0)
    return patterns / norms, filters * norms


def _compute_cosines(first: Array, second: Array) -> Array:
    """Return the absolute cosine between each column of `first` and each column of `second`."""
    norm_products = np.outer(np.linalg.norm(first, axis=0), np.linalg.norm(second, axis=0))
    return np.asarray(np.abs(first.T @ second) / norm_products)


def _measure_stability(
    currents: _ReducedCurrents,
    metrics: MetricPair,
    patterns: Array,
    scores: Array,
    settings: SummaryConfig,
) -> list[dict[str, Any]]:
    """Refit under powers of the metrics, and compare each component with its best match."""
    component_count = scores.shape[1]
    stability = []
    for exponent in GPCA_SUMMARY.stability_exponents:
        refit_patterns, refit_filters = _fit_components(
            currents, metrics.raise_to_power(exponent), component_count, settings
        )
        pattern_cosines = _compute_cosines(patterns, refit_patterns)
        score_cosines = _compute_cosines(scores, currents.data @ refit_filters)
        matches = np.arange(component_count), np.argmax(pattern_cosines * score_cosines, axis=1)
        stability.append(
            {
                "MetricPower": exponent,
                "PatternCosines": pattern_cosines[matches].round(4).tolist(),
                "CourseCosines": score_cosines[matches].round(4).tolist(),
            }
        )
    return stability


def _smooth_scores(scores: Array, noise_scores: Array) -> tuple[Array, Array]:
    """Return the smoothed scores and widths, given the noise (trials, components, times)."""
    smoothed, widths = scores.copy(), np.zeros(scores.shape[1])
    for index in range(scores.shape[1]):
        if noise_scores[:, index].any():
            precision, _ = estimate_temporal_precision(noise_scores[:, index])
            smoothed[:, index], widths[index] = smooth_time_course(scores[:, index], precision)
    return smoothed, widths


def _apply_penalties(
    scores: Array, patterns: Array, adjacency: sparse.csr_array, penalties: PenaltyConfig
) -> tuple[Array, Array]:
    """Refit each rank-one component separately, under its configured penalties."""
    scores, patterns = scores.copy(), patterns.copy()
    orientation_count = patterns.shape[1]
    laplacian = build_graph_laplacian(adjacency)
    roughness = sparse.kron(laplacian, sparse.eye_array(orientation_count), "csr")
    for index in range(scores.shape[1]):
        strengths = {name: values[min(index, len(values) - 1)] for name, values in penalties}
        fit = fit_sparse_gpca(
            np.outer(scores[:, index], patterns[..., index]),
            1,
            rows=Penalty(strengths["course_sparsity"], strengths["course_smoothness"]),
            columns=Penalty(
                strengths["sparsity"], strengths["smoothness"], roughness, orientation_count
            ),
        )
        sign = np.sign(fit.v[:, 0] @ patterns[..., index].ravel())
        scores[:, index] = sign * fit.scores[:, 0]
        patterns[..., index] = sign * fit.v.reshape(-1, orientation_count)
    return scores, patterns


def summarize_currents(
    patch_kernels: Array,
    time_courses: Array,
    noise: Array,
    adjacency: sparse.csr_array,
    settings: SummaryConfig,
) -> GPCASummary:
    """Decompose the currents `patch_kernels.sum(axis=0) @ time_courses` by GPCA.

    Parameters
    ----------
    patch_kernels : array, shape (patches, vertices, orientations, k)
        The imaging kernel of each detected patch.
    time_courses : array, shape (k, times)
    noise : array, shape (trials, k, times)
        Each trial is distributed as the noise in `time_courses`. There may be no trials.
    adjacency : sparse array, shape (vertices, vertices)
        The edges of the cortical mesh.
    settings : Summary

    Returns
    -------
    summary : GPCASummary
        Scores are in the units of the currents. Zero currents have no components.

    References
    ----------
    Allen GI, Grosenick L, Taylor J (2014). A generalized least-square matrix decomposition.
    Journal of the American Statistical Association 109:145–159.
    """
    currents = _ReducedCurrents.from_factors(patch_kernels.sum(axis=0), time_courses, noise)
    if not currents.data.any():
        no_scores, empty = currents.data[:, :0], np.zeros(0)
        return GPCASummary(no_scores, currents.basis[..., :0], no_scores, empty, empty, empty)
    candidates = estimate_candidate_metrics(
        currents.basis, currents.data, currents.noise, adjacency, settings
    )
    counts = [
        _select_component_count(currents, candidate, len(patch_kernels), settings)
        for candidate in candidates
    ]
    metrics, component_count = candidates[np.argmax(counts)], max(counts)
    patterns, filters = _fit_components(currents, metrics, component_count, settings)
    order = np.argsort(-np.linalg.norm(currents.data @ filters, axis=0))
    signs = compute_peak_signs((currents.basis @ patterns).reshape(-1, component_count))
    patterns, filters = (patterns * signs)[:, order], (filters * signs)[:, order]

    unsmoothed_scores = currents.data @ filters
    power = np.sum(unsmoothed_scores**2, axis=0)
    residual_power = np.sum((currents.data - unsmoothed_scores @ patterns.T) ** 2)
    noise_scores = filters.T @ currents.noise
    noise_sd = np.full(component_count, np.nan)
    if len(noise_scores):
        noise_sd = np.sqrt(np.mean(noise_scores**2, axis=(0, 2)))

    if settings.shrink:
        scores, smoothing_widths = _smooth_scores(unsmoothed_scores, noise_scores)
    else:
        scores, smoothing_widths = unsmoothed_scores.copy(), np.zeros(component_count)
    source_patterns = currents.basis @ patterns
    if settings.penalties != PenaltyConfig():
        scores, source_patterns = _apply_penalties(
            scores, source_patterns, adjacency, settings.penalties
        )
    return GPCASummary(
        scores=scores,
        patterns=source_patterns,
        unsmoothed_scores=unsmoothed_scores,
        noise_sd=noise_sd,
        explained=power / (power.sum() + residual_power),
        smoothing_widths=smoothing_widths,
        metric_description=metrics.description,
        stability=_measure_stability(currents, metrics, patterns, unsmoothed_scores, settings),
    )
