"""The array files of the group step. Vertices are those of fsaverage5, left hemisphere first."""

from dataclasses import dataclass
from typing import ClassVar

from cuvee.algorithms.types import Array
from cuvee.derivatives.enums import Units
from cuvee.derivatives.schemas.array_file import ArrayFile
from cuvee.derivatives.schemas.base import store_as


@dataclass(frozen=True)
class GroupMaps(ArrayFile):
    """A group's `maps.npz`."""

    is_compressed: ClassVar[bool] = True

    mean_map: Array = store_as("mean")
    """(vertices, times): the mean of the subjects' detected maps, in `units`."""
    subject_counts: Array = store_as("count")
    """(vertices,): the number of subjects with a source at the vertex."""
    t_values: Array = store_as("t")
    """(vertices, times); zero if no test was run."""
    is_significant: Array = store_as("significant")
    """(vertices, times): whether the point belongs to a significant cluster."""
    cluster_labels: Array = store_as("cluster")
    """(vertices, times): the cluster's number in `clusters.tsv`, or 0."""
    times: Array = store_as("times")
    """(times,), s."""
    units: Units = store_as("units")
    effect: Array | None = store_as("effect", default=None)
    """(vertices, times): the design's effect on the smoothed effect maps, in `EffectUnits`."""
    cluster_time_courses: Array | None = store_as("cluster_courses", default=None)
    """(clusters, 2, times): the mean over subjects of `condition` and `against` of `values.tsv`;
    NaN where nothing is subtracted."""
    subject_time_courses: Array | None = store_as("subject_courses", default=None)
    """(clusters, subjects, times): each subject's `effect` of `values.tsv`, at every time."""


@dataclass(frozen=True)
class GroupComponentArrays(ArrayFile):
    """A group's `gpca.npz`. Amplitudes are in the units of the effect maps."""

    is_compressed: ClassVar[bool] = True

    mean_time_courses: Array = store_as("u")
    """(times, components): the mean over subjects, scaled to unit norm."""
    amplitudes: Array = store_as("d")
    """(components,): the norm of each mean time course."""
    patterns: Array = store_as("v")
    """(vertices, components), each with a peak of 1."""
    explained: Array = store_as("explained")
    """(components,): fractions of the power of the smoothed, normalised maps."""
    times: Array = store_as("times")
    """(times,), s."""
    scores: Array = store_as("scores")
    """(recordings, components): each component's amplitude in the effect map."""
    time_courses: Array = store_as("courses")
    """(recordings, times, components), of the effect maps."""
    recordings: Array = store_as("recordings")
    """(recordings,): each recording's path prefix in the output directory."""
