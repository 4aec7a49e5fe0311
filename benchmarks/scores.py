"""Error metrics between an estimate on the solvers' mesh and the truth on the fine mesh."""

from functools import cache

import numpy as np
import ot
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

from cuvee.anatomy.cortex import Cortex
from cuvee.simulation import head_models


@cache
def get_meshes(coarse_spacing="ico4", fine_spacing="ico5"):
    """Return the coarse cortex, and (coarse, fine) with 1 at each fine vertex's nearest one."""
    coarse = Cortex.from_source_space(head_models.get_template_source_space(coarse_spacing))
    fine = Cortex.from_source_space(head_models.get_template_source_space(fine_spacing))
    left, right = (
        np.searchsorted(*pair) for pair in zip(fine.vertices, coarse.vertices, strict=True)
    )
    coarse_indices = np.r_[left, right + len(fine.vertices[0])]
    search = dijkstra(fine.edges, indices=coarse_indices, min_only=True, return_predecessors=True)
    rows = np.searchsorted(coarse_indices, search[2])
    return coarse, sparse.csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))))


def _get_case_meshes(case):
    return get_meshes(case.resolution.solver_spacing, case.resolution.truth_spacing)


def compute_true_weights(case):
    """Return (patches, coarse vertices): the fraction of each patch's current at each vertex."""
    return case.patch_weights @ _get_case_meshes(case)[1].T


def _truncate_distribution(power, positions):
    """Drop the weakest 0.1 % of the power, which changes the EMD by less than 0.2 mm."""
    order = np.argsort(power)
    retained = order[np.cumsum(power[order]) > 1e-3 * power.sum()]
    return power[retained] / power[retained].sum(), positions[retained]


def _compute_emd(power, true_power, positions):
    mass, support = _truncate_distribution(power, positions)
    true_mass, true_support = _truncate_distribution(true_power, positions)
    return ot.emd2(mass, true_mass, cdist(support, true_support), numItermax=10**7)


def _compute_average_precision(amplitude, support):
    _, ranks = np.unique(-amplitude, return_inverse=True)  # ties, such as zeros, have one rank
    true_positives = np.bincount(ranks, support)
    precision = np.cumsum(true_positives) / np.cumsum(np.bincount(ranks))
    return true_positives @ precision / support.sum()


def score_estimate(case, sources):
    """Score `sources` (coarse vertices, samples). An empty estimate counts as a uniform one."""
    cortex = _get_case_meshes(case)[0]
    positions = 1e3 * cortex.positions
    patch_weights = compute_true_weights(case)
    true_sources = patch_weights.T @ case.time_courses
    power, true_power = np.sum(sources**2, axis=1), np.sum(true_sources**2, axis=1)
    if not power.any():
        power = np.ones(len(power))
    extent = cortex.areas[power >= 0.1**2 * power.max()].sum()
    true_extent = cortex.areas[true_power >= 0.1**2 * true_power.max()].sum()
    centres = patch_weights @ positions
    correlations = []
    for centre, true_course in zip(centres, case.time_courses, strict=True):
        neighbours = np.flatnonzero(np.linalg.norm(positions - centre, axis=1) < 20)
        time_course = sources[neighbours[power[neighbours].argmax()]]
        correlation = np.corrcoef(time_course, true_course)[0, 1] if time_course.any() else 0.0
        correlations.append(abs(correlation))
    return {
        "emd": _compute_emd(power, true_power, positions),
        "ap": _compute_average_precision(power, true_power > 0),
        "peak": np.linalg.norm(centres - positions[power.argmax()], axis=1).min(),
        "area": 1e4 * abs(extent - true_extent),
        "wave": np.mean(correlations),
    }
