"""Merging sources into candidate patches, and testing those against an evoked response's null."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from cuvee.algorithms.champagne.blocks import drop_empty_columns
from cuvee.algorithms.evoked_dss import EvokedDSSResult
from cuvee.algorithms.patch_model.leadfields import compute_atoms, whiten_leadfield
from cuvee.algorithms.patch_model.parameters import PATCH_DETECTION
from cuvee.algorithms.patch_model.prior import PatchPrior
from cuvee.algorithms.patch_model.solver import PatchPosterior, SourcePosterior
from cuvee.algorithms.statistics.max_statistic import (
    RankedCandidate,
    compute_null_distribution,
    compute_probe_energies,
    run_step_down_test,
)
from cuvee.algorithms.types import Array


@dataclass(frozen=True)
class Candidate:
    """A patch to be tested."""

    vertices: Array  # the probes at which its evidence is measured
    topography: Array  # (channels, any): the subspace that it explains, in the channels' units


def stack_topographies(candidates: list[Candidate], indices: list[int]) -> Array:
    """Return the topographies (channels, any) of these `candidates`; `indices` may be empty."""
    no_columns = np.empty((len(candidates[0].topography), 0))
    return np.hstack([no_columns, *(candidates[index].topography for index in indices)])


def _compute_principal_time_course(source: SourcePosterior) -> Array:
    return np.asarray(np.linalg.svd(np.concatenate(source.currents), full_matrices=False)[2][0])


def group_sources(sources: list[SourcePosterior], prior: PatchPrior) -> list[list[SourcePosterior]]:
    """Group adjacent sources with the same time course: they are one irregular patch.

    Sources that are probably absent are omitted.
    """
    min_probability = PATCH_DETECTION.min_presence_probability
    sources = [source for source in sources if source.probabilities.sum() > min_probability]
    if not sources:
        return []
    weights = np.array([source.spatial_weights for source in sources])
    time_courses = np.array([_compute_principal_time_course(source) for source in sources])
    is_adjacent = weights @ prior.neighbourhoods @ weights.T > PATCH_DETECTION.min_adjacency
    is_correlated = np.abs(time_courses @ time_courses.T) > PATCH_DETECTION.min_time_course_cosine
    group_count, labels = connected_components(is_adjacent & is_correlated, directed=False)
    return [
        [sources[index] for index in np.flatnonzero(labels == label)]
        for label in range(group_count)
    ]


def _compute_conjunction_evidence(
    test_energies: Array, robust_energies: Array, significant_count: int
) -> float:
    """Return the evidence that both sets of (probes, components) energies support.

    The minimum is also taken separately over the significant and the other components. Otherwise
    lead-field error in a significant one could pass one test, and noise in another the second.
    """

    def compute_minimum(components: slice) -> float:
        return min(
            float(energies[:, components].sum(axis=1).max())
            for energies in (test_energies, robust_energies)
        )

    significant_evidence = compute_minimum(slice(significant_count))
    other_evidence = compute_minimum(slice(significant_count, None))
    return min(compute_minimum(slice(None)), significant_evidence + other_evidence)


def rank_candidates(
    candidates: list[Candidate],
    leadfield: Array,
    response: EvokedDSSResult,
    prior: PatchPrior,
    posterior: PatchPosterior | None = None,
) -> list[RankedCandidate]:
    """Test candidate patches against the surrogates of evoked DSS, with a step-down procedure.

    Parameters
    ----------
    candidates : list of Candidate
    leadfield : array, shape (channels, vertices, orientations)
    response : EvokedDSSResult
        The observed components and their surrogates.
    prior : PatchPrior
        Provides the probes.
    posterior : PatchPosterior, optional
        Only the test of the first patch, with trials, is exact. Every other patch must also be
        significant under this posterior's lead-field error and excess noise.

    Returns
    -------
    ranking : list of RankedCandidate
        Strongest first, with p-values corrected over the cortex.
    """
    probes = compute_atoms(prior.probes, whiten_leadfield(leadfield, response.test_whitener)[0])

    def compute_evidence(index: int, stronger: list[int]) -> float:
        topographies = stack_topographies(candidates, stronger)
        vertices = candidates[index].vertices
        test_energies = compute_probe_energies(
            probes[:, vertices], response.test_components, response.test_whitener @ topographies
        )
        if posterior is None or (response.is_exact and not stronger):
            return float(test_energies.sum(axis=1).max())
        robust_whitener = posterior.whitener @ response.whitener
        shapes, shape_vertices = drop_empty_columns(prior.probes[vertices])
        robust_leadfield = whiten_leadfield(leadfield[:, shape_vertices], robust_whitener)[0]
        components = posterior.whitener @ response.components @ posterior.component_whitener
        robust_energies = compute_probe_energies(
            compute_atoms(shapes, robust_leadfield),
            components @ response.test_rotation,
            robust_whitener @ topographies,
        )
        return _compute_conjunction_evidence(test_energies, robust_energies, response.n_significant)

    null_distribution = compute_null_distribution(probes, response.surrogate_components)
    return run_step_down_test(len(candidates), compute_evidence, null_distribution)
