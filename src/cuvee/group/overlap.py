"""The group's mean map, and the number of subjects with a source at each vertex."""

from dataclasses import dataclass

import numpy as np

from cuvee.algorithms.types import Array
from cuvee.group.cohort import Cohort, MapKey
from cuvee.group.grid import Grid


@dataclass(frozen=True)
class OverlapParameters:
    """The criterion by which a subject counts at a vertex."""

    min_peak_fraction: float = 0.2
    """Of the subject's smoothed peak: a posterior mean has small tails far from its source."""


OVERLAP = OverlapParameters()


def compute_overlap(cohort: Cohort, grid: Grid) -> tuple[Array, Array]:
    """Average the subjects' detected maps, and count the subjects with a source at each vertex.

    Parameters
    ----------
    cohort : Cohort
    grid : Grid

    Returns
    -------
    mean_map : array, shape (vertices, times)
        In `cohort.units`.
    subject_counts : array, shape (vertices,)
        Where subjects differ in sign, the count of the more frequent sign.
    """
    map_sum = np.zeros((grid.upsampler.shape[0], len(cohort.times)))
    counts_by_sign = np.zeros((len(grid.vertices), 2), np.int32)
    for subject in cohort.subjects:
        detected = cohort.read_subject_mean(subject, MapKey.DETECTED)
        map_sum += detected
        smoothed = grid.smoother @ detected
        peaks_by_sign = np.c_[smoothed.max(axis=1), -smoothed.min(axis=1)]
        counts_by_sign += peaks_by_sign > OVERLAP.min_peak_fraction * peaks_by_sign.max()
    subject_counts = grid.upsampler @ counts_by_sign.max(axis=1)
    return (map_sum / len(cohort.subjects)).astype(np.float32), subject_counts.astype(np.int32)
