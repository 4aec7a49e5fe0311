"""The estimates of eLORETA, dSPM and LCMV, whose clusters get the patch model's tests."""

from collections.abc import Sequence
from dataclasses import replace

import mne
import numpy as np
from scipy.sparse.csgraph import connected_components

from cuvee.algorithms.evoked_dss import EvokedDSSResult
from cuvee.algorithms.patch_model.detection import Candidate, rank_candidates
from cuvee.algorithms.statistics.max_statistic import RankedCandidate
from cuvee.algorithms.types import Array
from cuvee.inverse.estimate import Estimate, Patch, PowerEstimate
from cuvee.inverse.parameters import DENSE_CLUSTERS
from cuvee.inverse.power import PowerChangeTest
from cuvee.inverse.problem import InverseProblem
from cuvee.inverse.source_model import SourceModel
from cuvee.inverse.spatial_filter import SpatialFilter


def _find_clusters(amplitude: Array, source_model: SourceModel, max_count: int) -> list[Candidate]:
    """Return the connected positive clusters, highest first, each with its peak's lead field."""
    threshold = DENSE_CLUSTERS.cluster_threshold * amplitude.max(initial=0)
    vertices = np.flatnonzero(amplitude > threshold)
    subgraph = source_model.cortex.edges[vertices][:, vertices]
    cluster_count, labels = connected_components(subgraph, directed=False)
    clusters = [vertices[labels == label] for label in range(cluster_count)]
    clusters.sort(key=lambda cluster: -amplitude[cluster].max())
    # The first of four loose orientations is in the span of the other three.
    return [
        Candidate(cluster, source_model.leadfield[:, cluster[amplitude[cluster].argmax()], -3:])
        for cluster in clusters[:max_count]
    ]


def _make_patches(
    kernel: Array, clusters: list[Candidate], ranking: Sequence[RankedCandidate]
) -> list[Patch]:
    patches = []
    for index, evidence, p_value in ranking:
        vertices = clusters[index].vertices
        patch_kernel = np.zeros(kernel.shape, kernel.dtype)  # unwritten pages take no memory
        patch_kernel[vertices] = kernel[vertices]
        patches.append(Patch(patch_kernel, evidence, p_value, sources=[]))
    return patches


def map_response(
    problem: InverseProblem,
    spatial_filter: SpatialFilter,
    average: mne.Evoked,
    response: EvokedDSSResult,
) -> tuple[Estimate, Estimate]:
    """Apply a filter to an average, and test the clusters in the map of its DSS components.

    Parameters
    ----------
    problem : InverseProblem
    spatial_filter : SpatialFilter
    average : mne.Evoked
    response : EvokedDSSResult
        Of the trials of `average`.

    Returns
    -------
    estimate : Estimate
        Of the average itself, in A·m or in standard deviations of the noise.
    component_estimate : Estimate
        Of the DSS components, with the same clusters. Its kernels are small enough to store.
    """
    source_model, samples = problem.source_model, problem.sensors.get_data(average)
    kernel, whitener = spatial_filter.kernel, spatial_filter.si_scale * spatial_filter.whitener
    component_kernel = np.tensordot(kernel, whitener @ response.patterns, 1)
    time_courses = response.filters @ samples
    temporal_factor = np.linalg.qr(time_courses.T).R.T
    amplitude = np.linalg.norm(component_kernel @ temporal_factor, axis=(1, 2))
    clusters = _find_clusters(amplitude, source_model, DENSE_CLUSTERS.max_clusters)
    ranking = rank_candidates(clusters, source_model.leadfield, response, source_model.patch_prior)
    estimate = Estimate(
        source_model,
        _make_patches(kernel, clusters, ranking),
        kernel,
        whitener @ samples,
        tmin=average.times[0],
        tstep=1 / average.info["sfreq"],
        alpha=problem.alpha,
    )
    return estimate, replace(
        estimate,
        patches=_make_patches(component_kernel, clusters, ranking),
        unthresholded_kernel=component_kernel,
        time_courses=time_courses,
    )


def map_power(
    problem: InverseProblem, spatial_filter: SpatialFilter, covariance: Array
) -> PowerEstimate:
    """Map the signed root of the power in a covariance, or in a difference of two, untested."""
    whitener = spatial_filter.si_scale * spatial_filter.whitener
    pattern_powers, patterns = np.linalg.eigh(whitener @ covariance @ whitener.T)
    kernel = np.tensordot(spatial_filter.kernel, patterns.astype(np.float32), 1)
    return PowerEstimate(
        problem.source_model, [], kernel, pattern_powers, tmin=0, tstep=1, alpha=None
    )


def map_power_change(
    problem: InverseProblem,
    spatial_filter: SpatialFilter,
    difference_cov: Array,
    test: PowerChangeTest,
) -> PowerEstimate:
    """Map the condition's covariance minus the reference's, and test the clusters of each sign."""
    estimate = map_power(problem, spatial_filter, difference_cov)
    change, max_count = estimate.unthresholded.data[:, 0], DENSE_CLUSTERS.max_clusters // 2
    increases = _find_clusters(change, problem.source_model, max_count)
    decreases = _find_clusters(-change, problem.source_model, max_count)
    clusters = increases + decreases
    ranking = test.rank_candidates(clusters, [1] * len(increases) + [-1] * len(decreases))
    patches = _make_patches(estimate.unthresholded_kernel, clusters, ranking)
    return replace(estimate, patches=patches, alpha=problem.alpha)
