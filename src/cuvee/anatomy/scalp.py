"""The scalp surface that digitized points are fitted to, and distances from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from mne.io.constants import FIFF
from scipy.spatial import KDTree

from cuvee.algorithms.types import Array
from cuvee.anatomy.meshes import Mesh, compute_outward_normals
from cuvee.derivatives.schemas.anatomy_arrays import ScalpArrays

FIDUCIAL_IDS = FIFF.FIFFV_POINT_LPA, FIFF.FIFFV_POINT_NASION, FIFF.FIFFV_POINT_RPA

_ONE_RING_SIZE = 7  # a vertex of a regular triangle mesh and its six neighbours


def stack_fiducials(dig_points: list[dict[str, Any]]) -> Array:
    """Return the (3, 3) positions of LPA, nasion and RPA from MNE's cardinal points."""
    positions = {point["ident"]: point["r"] for point in dig_points}
    return np.array([positions[fiducial_id] for fiducial_id in FIDUCIAL_IDS], float)


@dataclass(frozen=True)
class Scalp(ScalpArrays):
    """A scalp as oriented points, in MRI coordinates and m."""

    @classmethod
    def from_mesh(cls, mesh: Mesh, fiducials: Array, mri_to_mni: Array, is_measured: bool) -> Scalp:
        """Build a scalp from the vertices of `mesh` that belong to a triangle."""
        points, triangles = mesh
        vertices = np.unique(triangles)
        normals = compute_outward_normals(points, triangles)
        return cls(points[vertices], normals[vertices], fiducials, mri_to_mni, is_measured)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)

    @cached_property
    def _vertex_spacing(self) -> float:
        distances, _ = self._tree.query(self.points[::_ONE_RING_SIZE], k=_ONE_RING_SIZE)
        return float(np.mean(distances[:, -1]))

    def find_closest_surface(self, points: Array) -> tuple[Array, Array]:
        """Find the closest part of the scalp for each point.

        Parameters
        ----------
        points : ndarray, shape (n_points, 3)
            In MRI coordinates and m.

        Returns
        -------
        signed_distances : ndarray, shape (n_points,)
            In m, negative inside the head.
        normals : ndarray, shape (n_points, 3)
            The outward unit normal at the closest vertex.
        """
        vertex_distances, vertices = self._tree.query(points)
        normals = self.normals[vertices]
        plane_distances = np.sum((points - self.points[vertices]) * normals, axis=1)
        # The tangent plane approximates the scalp between vertices, but not beyond its boundary.
        squared_lower_bounds = vertex_distances**2 - self._vertex_spacing**2
        distances = np.sqrt(np.maximum(plane_distances**2, squared_lower_bounds))
        return np.copysign(distances, plane_distances), normals

    def compute_signed_distances(self, points: Array) -> Array:
        """Return the distance of each of (n_points, 3) `points`, in m; negative inside the head."""
        return self.find_closest_surface(points)[0]

    def project_points(self, points: Array) -> Array:
        """Move (n_points, 3) `points` onto the scalp along its normals."""
        signed_distances, normals = self.find_closest_surface(points)
        return np.asarray(points - signed_distances[:, None] * normals)
