"""The array file of the summary step."""

from dataclasses import dataclass
from typing import ClassVar

from cuvee.algorithms.types import Array
from cuvee.derivatives.schemas.array_file import ArrayFile
from cuvee.derivatives.schemas.base import store_as


@dataclass(frozen=True)
class SummaryArrays(ArrayFile):
    """A recording's `gpca.npz`. Amplitudes are in A m or, for dSPM, in its statistic."""

    is_compressed: ClassVar[bool] = True

    time_courses: Array = store_as("u")
    """(times, components), each of unit norm."""
    amplitudes: Array = store_as("d")
    """(components,): the norm of each component's scores."""
    patterns: Array = store_as("v")
    """(sources, orientations, components), each of unit norm."""
    explained: Array = store_as("explained")
    """(components,): fractions of the power of the currents."""
    unsmoothed_scores: Array = store_as("unsmoothed")
    """(times, components): the scores before smoothing and penalties."""
    noise_sd: Array = store_as("noise_sd")
    """(components,), of the unsmoothed scores; NaN without noise trials."""
    times: Array = store_as("times")
    """(times,), s."""
    lh_vertices: Array = store_as("lh_vertices")
    """The vertex numbers of the sources in the left hemisphere."""
    rh_vertices: Array = store_as("rh_vertices")
    """Likewise for the right hemisphere."""
