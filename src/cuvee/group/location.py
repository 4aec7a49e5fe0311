"""The location of a group effect, from the subjects' Block-Champagne patches."""

from dataclasses import dataclass, replace

import numpy as np

from cuvee.algorithms.statistics.linear_model import LinearModel
from cuvee.algorithms.types import Array
from cuvee.group.cohort import Cohort, MapKey
from cuvee.group.effect_stack import average_bins
from cuvee.group.grid import Grid
from cuvee.group.peaks import Peak


@dataclass(frozen=True)
class LocationParameters:
    """The location is the centroid of the patches, weighted by a power of the group's effect."""

    effect_exponent: float = 6.0
    """Selects the patches near the peak: 90 % of its height keeps half of the weight."""
    uniform_fraction: float = 0.1
    """Spread over the cortex, so that the effect decides alone where no subject has a patch."""
    search_radius_mm: float = 50.0
    """Around the peak of the effect."""
    resample_count: int = 200
    """Draws of the Bayesian bootstrap (Rubin 1981), which never makes the design singular."""
    head_model_radius_mm: float = 20.0
    """The 95 % radius of the error that all subjects share, which resampling cannot show."""
    seed: int = 0
    """Of the bootstrap."""


LOCATION = LocationParameters()


def read_patch_fractions(cohort: Cohort, grid: Grid, bin_indices: Array) -> Array:
    """Return float16 (subjects, bins, nodes): each node's fraction of the unthresholded current."""
    fractions = np.empty(
        (len(cohort.subjects), bin_indices[-1] + 1, len(grid.vertices)), np.float16
    )
    for index, subject in enumerate(cohort.subjects):
        magnitudes = np.abs(cohort.read_subject_mean(subject, MapKey.UNTHRESHOLDED))
        pooled = average_bins(grid.upsampler.T @ magnitudes, bin_indices)
        fractions[index] = (pooled / pooled.sum(axis=0).clip(1e-30)).T
    return fractions


def locate_effect(
    peak: Peak,
    other_peaks: list[Peak],
    model: LinearModel,
    maps: Array,
    patch_fractions: Array,
    positions: Array,
) -> tuple[Array, float]:
    """Estimate where an effect comes from.

    Parameters
    ----------
    peak : Peak
    other_peaks : list of Peak
        Their points are left out.
    model : LinearModel
    maps, patch_fractions : array, shape (subjects, bins, nodes)
    positions : array, shape (nodes, 3)
        In mm.

    Returns
    -------
    position : array, shape (3,)
    radius95_mm : float
    """
    is_candidate = np.linalg.norm(positions - positions[peak.node], axis=1)
    is_candidate = is_candidate < LOCATION.search_radius_mm
    for other in other_peaks:
        is_candidate &= ~other.mask[peak.bin_index]
    bins = slice(max(peak.bin_index - 1, 0), peak.bin_index + 2)
    subject_maps = peak.sign * maps[:, bins].mean(axis=1)
    fractions = patch_fractions[:, bins][..., is_candidate].mean(axis=1, dtype=np.float32)

    rng = np.random.default_rng(LOCATION.seed)
    weights = np.vstack(
        [np.ones(len(maps)), rng.exponential(size=(LOCATION.resample_count, len(maps)))]
    )
    weights *= 1 if model.weights is None else model.weights
    effects = np.array([replace(model, weights=row).estimator for row in weights]) @ subject_maps
    # The median is the global change, or leakage; neither says where the source is.
    maxima = effects[:, is_candidate].max(axis=1, keepdims=True)
    floors = np.minimum(np.median(effects, axis=1, keepdims=True), maxima - np.abs(maxima) / 2)
    heights = ((effects[:, is_candidate] - floors) / (maxima - floors)).clip(0)
    densities = weights @ fractions / weights.sum(axis=1, keepdims=True)
    densities += LOCATION.uniform_fraction / len(positions)
    densities *= heights**LOCATION.effect_exponent
    centroids = densities @ positions[is_candidate] / densities.sum(axis=1, keepdims=True)
    radius = np.quantile(np.linalg.norm(centroids[1:] - centroids[0], axis=1), 0.95)
    return centroids[0], float(np.hypot(radius, LOCATION.head_model_radius_mm))
