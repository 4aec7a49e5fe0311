"""P-values of patches, corrected over the cortex by the null distribution of the maximum.

A probe is the whitened lead field of a round patch. Its evidence is the energy of the data in the
span of its orientations.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cuvee.algorithms.types import Array


@dataclass(frozen=True)
class MaxStatisticParameters:
    """The tolerances of the patch test."""

    min_orientation_power: float = 1e-3
    """An orientation below this fraction of its probe's power, as MEG's radial one, is omitted."""
    tie_tolerance: float = 1e-4
    """Evidence within this relative difference is tied, since it is summed in float32."""


MAX_STATISTIC = MaxStatisticParameters()


class RankedCandidate(NamedTuple):
    """The test result of one candidate patch."""

    candidate_index: int
    evidence: float
    p_value: float


def orthonormalize_against(probes: Array, topographies: Array | None = None) -> Array:
    """Orthonormalise each probe's orientations by Gram-Schmidt, after a projection.

    Parameters
    ----------
    probes : array, shape (orientations, probes, channels)
    topographies : array, shape (channels, any), optional
        The subspace to project out of every probe.

    Returns
    -------
    basis : array, shape (orientations, probes, channels)
        An orientation with negligible remaining power is zero.
    """
    min_power = MAX_STATISTIC.min_orientation_power * np.einsum("opc,opc->p", probes, probes)
    basis = probes.copy()
    if topographies is not None:
        excluded = np.linalg.qr(topographies)[0].astype(probes.dtype)
        basis -= probes @ excluded @ excluded.T
    for index, vectors in enumerate(basis):
        for previous in basis[:index]:
            vectors -= previous * np.einsum("pc,pc->p", previous, vectors)[:, None]
        power = np.einsum("pc,pc->p", vectors, vectors)
        vectors /= np.sqrt(np.where(power > min_power, power, np.inf))[:, None]
    return basis


def compute_null_distribution(probes: Array, surrogates: Array) -> Array:
    """Return the maximum evidence over `probes` in each of (surrogates, channels, components)."""
    basis = orthonormalize_against(probes)
    energies = np.zeros((len(surrogates), basis.shape[1]), np.float32)
    for vectors in basis:
        for component in np.moveaxis(surrogates, 2, 0):
            projections = np.ascontiguousarray(component, np.float32) @ vectors.T
            energies += np.square(projections, out=projections)
    return np.asarray(energies.max(axis=1))


def compute_probe_energies(probes: Array, data: Array, topographies: Array) -> Array:
    """Return the energies (probes, components) of `data`, with `topographies` projected out."""
    projections = orthonormalize_against(probes, topographies) @ data.astype(np.float32)
    return np.asarray(np.sum(projections**2, axis=0))


def run_step_down_test(
    candidate_count: int,
    compute_evidence: Callable[[int, list[int]], float],
    null_distribution: Array,
) -> list[RankedCandidate]:
    """Rank candidates greedily, and test each conditionally on the stronger ones.

    Parameters
    ----------
    candidate_count : int
    compute_evidence : callable
        Returns the evidence of a candidate, given its index and the indices of the stronger ones.
    null_distribution : array, shape (surrogates,)
        The maximum evidence over the cortex in each surrogate.

    Returns
    -------
    ranking : list of RankedCandidate
        Strongest first. P-values never decrease, so under the null hypothesis any false positive
        implies that the first is one. Neighbours can have the same best probe: the lower index
        then ranks first, whatever the rounding.
    """
    ranking: list[RankedCandidate] = []
    remaining, p_value = list(range(candidate_count)), 0.0
    while remaining:
        stronger = [result.candidate_index for result in ranking]
        evidences = [compute_evidence(index, stronger) for index in remaining]
        max_evidence = max(evidences)
        exceedance_count = np.sum(null_distribution >= max_evidence)
        p_value = max(p_value, float(1 + exceedance_count) / (1 + len(null_distribution)))
        tie_threshold = max_evidence - MAX_STATISTIC.tie_tolerance * abs(max_evidence)
        best = next(index for index, value in enumerate(evidences) if value >= tie_threshold)
        ranking.append(RankedCandidate(remaining.pop(best), max_evidence, p_value))
    return ranking
