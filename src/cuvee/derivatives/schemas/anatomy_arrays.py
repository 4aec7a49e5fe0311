"""The `.npz` archives of the template, anatomy, forward and morph steps."""

from dataclasses import dataclass
from typing import ClassVar

from cuvee.algorithms.types import Array
from cuvee.derivatives.enums import Units
from cuvee.derivatives.schemas.array_file import ArrayFile
from cuvee.derivatives.schemas.base import store_as


@dataclass(frozen=True)
class AtlasArrays(ArrayFile):
    """`atlas.npz`: one row per source, in MNE's order (left hemisphere, then right)."""

    hemisphere_indices: Array = store_as("sides")
    """(n_sources,): 0 in the left hemisphere, 1 in the right."""
    vertices: Array = store_as("vertices")
    """(n_sources,): the vertex index on the subject's surface."""
    mesh_sizes: Array = store_as("mesh_sizes")
    """(n_sources,): the vertex count of that surface."""
    template_vertices: Array = store_as("nearest")
    """(n_sources,): the registered vertex of fsaverage5, within its hemisphere."""
    mni_positions: Array = store_as("mni")
    """(n_sources, 3): MNI305 coordinates, in mm."""
    regions: Array = store_as("regions")
    """(n_sources,): Desikan-Killiany region names."""


@dataclass(frozen=True)
class MorphArrays(ArrayFile):
    """`morph.npz`: one row per vertex of fsaverage5 (left hemisphere, then right)."""

    neighbours: Array = store_as("neighbours")
    """(20484, n_neighbours): the indices of the nearest sources, as rows of the atlas."""
    weights: Array = store_as("weights")
    """(20484, n_neighbours), float32: unnormalized kernel weights; zero on the medial wall."""


@dataclass(frozen=True)
class ScalpArrays(ArrayFile):
    """`scalp.npz`: the scalp in MRI (FreeSurfer surface) coordinates, in m."""

    points: Array = store_as("points")
    """(n_points, 3)."""
    normals: Array = store_as("normals")
    """(n_points, 3): outward unit normals."""
    fiducials: Array = store_as("fiducials")
    """(3, 3): LPA, nasion and RPA."""
    mri_to_mni: Array = store_as("to_mni")
    """(4, 4): the affine transform to MNI305 coordinates."""
    is_measured: bool = store_as("measured")
    """True if segmented from the subject's MRI; False if it is the template's, warped or not."""


@dataclass(frozen=True)
class InflatedSurfaceArrays(ArrayFile):
    """`fsaverage_inflated.npz`: the surface that reports draw on (left hemisphere, then right)."""

    is_compressed: ClassVar[bool] = True

    points: Array = store_as("points")
    """(20484, 3), in mm."""
    triangles: Array = store_as("triangles")
    """(40960, 3): indices into `points`."""
    sulcal_depths: Array = store_as("depths")
    """(20484,): positive in sulci."""
    regions: Array = store_as("regions")
    """(20484,): Desikan-Killiany region names."""


@dataclass(frozen=True)
class CoregistrationArrays(ArrayFile):
    """`coreg.npz`: point sets of shape (n, 3) for the figure, in head coordinates and m."""

    is_compressed: ClassVar[bool] = True

    scalp_points: Array = store_as("scalp")
    """A random subset of the anatomy's scalp vertices."""
    digitized_points: Array = store_as("digitised")
    """Head shape points, head position coils and electrodes."""
    digitized_fiducials: Array = store_as("fiducials")
    """The recording's LPA, nasion and RPA; empty if it has none."""
    anatomy_fiducials: Array = store_as("anatomy_fiducials")
    """The anatomy's LPA, nasion and RPA."""
    meg_positions: Array = store_as("meg")
    """The good MEG sensors."""
    eeg_positions: Array = store_as("eeg")
    """The good EEG electrodes."""


@dataclass(frozen=True)
class MorphedMapArrays(ArrayFile):
    """A subject's `maps.npz`: float32 maps of shape (20484, n_times) on fsaverage5."""

    is_compressed: ClassVar[bool] = True

    detected: Array = store_as("detected")
    """The part of the estimate that passed the significance test."""
    unthresholded: Array = store_as("whole")
    """The estimate before the test."""
    times: Array = store_as("times")
    """(n_times,), in s."""
    units: Units = store_as("units")
    effect: Array | None = store_as("excess", default=None)
    """The dense signed effect map. Release 0.1.0 stored a difference of sparse maps, or nothing."""
    effect_units: str | None = store_as("excess_units", default=None)
    """A value of `Units`; None in release 0.1.0."""
    region_keys: Array | None = store_as("region_keys", default=None)
    """(regions, 3): the annotation, hemisphere and name of each region."""
    region_weights: Array | None = store_as("region_weights", default=None)
    """(regions, sources of `effect.npz`): the weights of each region's mean."""
