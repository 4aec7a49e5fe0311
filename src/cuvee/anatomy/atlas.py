"""The correspondence between a source space and fsaverage. Imports no MNE, for a fast start."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import numpy as np
from scipy import sparse

from cuvee.algorithms.types import Array
from cuvee.derivatives.enums import Units
from cuvee.derivatives.schemas.anatomy_arrays import AtlasArrays, MorphArrays, MorphedMapArrays

HEMISPHERES = "lh", "rh"


@dataclass(frozen=True)
class Atlas(AtlasArrays):
    """The fsaverage vertex, MNI coordinates and region of each source."""

    def find_source_indices(self, vertices: list[Array]) -> Array:
        """Return the atlas rows of each hemisphere's `vertices`; a forward model may drop some."""
        in_left, in_right = (
            (self.hemisphere_indices == hemisphere_index)
            & np.isin(self.vertices, hemisphere_vertices)
            for hemisphere_index, hemisphere_vertices in enumerate(vertices)
        )
        source_indices = np.flatnonzero(in_left | in_right)
        vertex_count = sum(map(len, vertices))
        if len(source_indices) != vertex_count:
            raise ValueError(
                f"The atlas holds {len(source_indices)} of the {vertex_count} vertices; it was "
                "made for another source space."
            )
        return source_indices

    def select_sources(self, vertices: list[Array]) -> Self:
        """Return the atlas of each hemisphere's `vertices` only."""
        source_indices = self.find_source_indices(vertices)
        columns = {spec.name: getattr(self, spec.name)[source_indices] for spec in fields(self)}
        return replace(self, **columns)


@dataclass(frozen=True)
class SurfaceMorph(MorphArrays):
    """A linear operator that interpolates source maps onto the vertices of fsaverage5."""

    @classmethod
    def from_files(cls, morph_path: Path, atlas_path: Path, vertices: list[Array]) -> SurfaceMorph:
        """Load the morph for maps on each hemisphere's `vertices`."""
        atlas = Atlas.load(atlas_path)
        source_indices = atlas.find_source_indices(vertices)
        return cls.load(morph_path).select_sources(source_indices, len(atlas.vertices))

    def select_sources(self, source_indices: Array, source_count: int) -> SurfaceMorph:
        """Return the morph for maps that have only `source_indices` of `source_count` sources."""
        new_indices = np.full(source_count, -1)
        new_indices[source_indices] = np.arange(len(source_indices))
        neighbours = new_indices[self.neighbours]
        return SurfaceMorph(neighbours, self.weights * (neighbours >= 0))

    def build_matrix(self, areas: Array) -> sparse.csr_array:
        """Return the (20484, n_sources) matrix of `compute_density`."""
        local_areas = np.sum(self.weights * areas[self.neighbours], axis=1, keepdims=True)
        weights = self.weights / np.where(local_areas > 0, local_areas, np.inf)
        row_starts = np.arange(0, weights.size + 1, weights.shape[1])
        entries = weights.ravel().astype(np.float32), self.neighbours.ravel().clip(0), row_starts
        return sparse.csr_array(entries, (len(weights), len(areas)))

    def compute_density(self, values: Array, areas: Array) -> Array:
        """Divide the kernel-weighted sum of `values` by that of `areas` at each vertex.

        Parameters
        ----------
        values : ndarray, shape (n_sources, n_times)
        areas : ndarray, shape (n_sources,)
            Source areas turn currents into a density that is independent of the source spacing.
            Ones give a weighted mean.

        Returns
        -------
        ndarray of float32, shape (20484, n_times)
            Zero at vertices without a source in range.
        """
        return np.asarray(self.build_matrix(areas) @ values, np.float32)

    def morph_maps(
        self,
        detected: Array,
        unthresholded: Array,
        *,
        times: Array,
        units: Units,
        areas_cm2: Array,
    ) -> MorphedMapArrays:
        """Morph the maps of an analysis to fsaverage5 (Fischl et al., 1999).

        Parameters
        ----------
        detected, unthresholded : ndarray, shape (n_sources, n_times)
        times : ndarray, shape (n_times,)
            In s.
        units : Units
            Currents in nAm become densities in nAm/cm². A statistic is averaged and keeps its unit.
        areas_cm2 : ndarray, shape (n_sources,)

        Returns
        -------
        MorphedMapArrays
        """
        is_current = units is Units.NANOAMPERE_METRE
        areas = areas_cm2 if is_current else np.ones(len(areas_cm2))
        return MorphedMapArrays(
            detected=self.compute_density(detected, areas),
            unthresholded=self.compute_density(unthresholded, areas),
            times=times,
            units=Units.CURRENT_DENSITY if is_current else units,
        )
