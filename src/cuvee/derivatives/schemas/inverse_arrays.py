"""The arrays that the inverse and power steps write."""

from dataclasses import dataclass

from cuvee.algorithms.types import Array
from cuvee.derivatives.enums import Units
from cuvee.derivatives.schemas.array_file import ArrayFile
from cuvee.derivatives.schemas.base import store_as


@dataclass(frozen=True, kw_only=True)
class EstimateFactors(ArrayFile):
    """`factors.npz`: an evoked estimate as kernels times the components' time courses."""

    is_compressed = True

    patch_kernels: Array = store_as("patches")
    """(detected patches, vertices, 1 or 3, components)."""
    unthresholded_kernel: Array = store_as("whole")
    """(vertices, 1 or 3, components)."""
    time_courses: Array = store_as("courses")
    """(components, times)."""
    times: Array = store_as("times")
    """In s."""
    noise_time_courses: Array = store_as("noise")
    """(trials, components, times): residuals, scaled to the noise in `time_courses`."""
    lh_vertices: Array = store_as("lh_vertices")
    rh_vertices: Array = store_as("rh_vertices")
    edge_rows: Array = store_as("edge_rows")
    """With `edge_columns`, the non-zero entries of the mesh's adjacency matrix."""
    edge_columns: Array = store_as("edge_cols")


@dataclass(frozen=True, kw_only=True)
class NativeMaps(ArrayFile):
    """`native.npz`: float32 maps (vertices, times) on the subject's source space, to be morphed.

    They hold the magnitude of an evoked response, or the signed root of a change in power.
    """

    is_compressed = True

    detected: Array = store_as("detected")
    """The significant patches."""
    unthresholded: Array = store_as("whole")
    excess: Array | None = store_as("excess", default=None)
    """Only in results of release 0.1.0: `unthresholded` minus the map of a surrogate."""
    times: Array = store_as("times")
    """In s."""
    units: Units = store_as("units")
    areas_cm2: Array = store_as("areas_cm2")
    """(vertices,): the cortical area of each source."""
    lh_vertices: Array = store_as("lh_vertices")
    rh_vertices: Array = store_as("rh_vertices")


@dataclass(frozen=True, kw_only=True)
class SensorFields(ArrayFile):
    """`fields.npz` of any analysis: measured and modelled values at the channels."""

    channel_names: Array = store_as("names")
    channel_types: Array = store_as("kinds")
    positions: Array = store_as("positions")
    """(channels, 3), in m, in head coordinates."""
    measured: Array = store_as("measured")
    """Evoked: the average (channels, times), in SI units. Power: (channels, 1), the root mean
    square or, for a contrast, the change in power as a fraction of the mean power."""
    modelled: Array | None = store_as("modelled", default=None)
    """The prediction of `measured` by the detected patches; None if there is no patch posterior."""


@dataclass(frozen=True, kw_only=True)
class EvokedSensorFields(SensorFields):
    """`fields.npz` of an evoked analysis."""

    epoch_times: Array = store_as("epoch")
    """The times of the entire epoch, in s."""
    averages: Array = store_as("averages")
    """(2, channels, epoch times): the average before and after DSS."""
    dss_patterns: Array = store_as("patterns")
    """(channels, significant components)."""
    times: Array = store_as("times")
    """The times of the analysis window, in s."""
    whitened_power: Array = store_as("white_power")
    """(2, times): of the average and of its sign-flipped surrogate, in units of the noise."""
