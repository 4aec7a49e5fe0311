"""Reduction of source maps over time. Imports NumPy only, since the reports use it."""

import numpy as np

from cuvee.algorithms.types import Array


def get_signed_peaks(maps: Array) -> Array:
    """Return each vertex's signed value of the largest magnitude, from (vertices, times)."""
    peak_samples = np.abs(maps).argmax(axis=1)
    return np.asarray(maps[np.arange(len(maps)), peak_samples])
