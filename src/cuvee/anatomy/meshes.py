"""Triangle meshes: reading, geometry, and resampling along rays."""

from pathlib import Path

import mne
import numpy as np
from scipy import sparse
from scipy.spatial import ConvexHull, KDTree

from cuvee.algorithms.types import Array
from cuvee.errors import translate_read_errors

Mesh = tuple[Array, Array]  # (n_points, 3) points and (n_triangles, 3) vertex indices

_CANDIDATE_TRIANGLE_COUNT = 48  # per ray: those nearest in direction are tested for intersection


def read_meshes(path: Path) -> list[Mesh]:
    """Return the surfaces of a FreeSurfer or FIF file, innermost first, in m."""
    with translate_read_errors(path):
        if path.suffix == ".fif":
            surfaces = mne.read_bem_surfaces(path)
            meshes = [(surface["rr"].astype(float), surface["tris"]) for surface in surfaces]
        else:
            points, triangles = mne.read_surface(path)
            meshes = [(1e-3 * points, triangles)]
        for points, triangles in meshes:
            if not np.isfinite(points[triangles]).all():
                raise ValueError("some vertex coordinates are not finite")
        return sorted(meshes, key=lambda mesh: np.ptp(mesh[0], axis=0).sum())


def normalize_rows(vectors: Array) -> Array:
    """Scale each row of `vectors` to unit length; zero rows stay zero."""
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30))


def _compute_triangle_normals(points: Array, triangles: Array) -> Array:
    """Return (n_triangles, 3) normals whose length is twice the triangle's area."""
    first, second, third = points[triangles].transpose(1, 0, 2)
    return np.cross(second - first, third - first)


def compute_outward_normals(points: Array, triangles: Array) -> Array:
    """Return (n_points, 3) area-weighted unit normals, whatever the winding of `triangles`."""
    normals = np.zeros_like(points)
    np.add.at(normals, triangles, _compute_triangle_normals(points, triangles)[:, None])
    outward_sign = np.sign(np.sum(normals * (points - points.mean(axis=0))))
    return normalize_rows(normals * outward_sign)


def compute_edge_lengths(
    points: Array, triangles: Array, vertex_mask: Array | None = None
) -> sparse.csr_array:
    """Compute the weighted adjacency matrix of a mesh.

    Parameters
    ----------
    points : ndarray, shape (n_points, 3)
    triangles : ndarray of int, shape (n_triangles, 3)
    vertex_mask : ndarray of bool, shape (n_points,), optional
        Only edges between two selected vertices are kept.

    Returns
    -------
    csr_array, shape (n_points, n_points)
        Symmetric: the length of each edge, in the unit of `points`.
    """
    shape = len(points), len(points)
    directed_edges = triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()
    adjacency = sparse.csr_array((np.ones(triangles.size), directed_edges), shape)
    starts, ends = (adjacency + adjacency.T).nonzero()
    if vertex_mask is not None:
        is_selected = vertex_mask[starts] & vertex_mask[ends]
        starts, ends = starts[is_selected], ends[is_selected]
    lengths = np.linalg.norm(points[starts] - points[ends], axis=1)
    return sparse.csr_array((lengths, (starts, ends)), shape)


def compute_vertex_areas(
    points: Array, triangles: Array, *, unit_area: float = 1, assignments: Array | None = None
) -> Array:
    """Compute barycentric vertex areas: a third of each triangle goes to each of its corners.

    Parameters
    ----------
    points : ndarray, shape (n_points, 3)
    triangles : ndarray of int, shape (n_triangles, 3)
    unit_area : float
        The unit of the result, in the squared unit of `points`: 100 gives cm² for points in mm.
    assignments : ndarray of int, shape (n_points,), optional
        The vertex that receives each vertex's area; by default itself.

    Returns
    -------
    ndarray, shape (n_points,)
    """
    doubled_areas = np.linalg.norm(_compute_triangle_normals(points, triangles), axis=1)
    corner_areas = doubled_areas / (6 * unit_area)
    corners = triangles if assignments is None else assignments[triangles]
    return np.bincount(corners.ravel(), corner_areas.repeat(3), len(points))


def triangulate_sphere(directions: Array) -> Array:
    """Return outward-facing triangles that join the (n, 3) unit vectors `directions`."""
    triangles = ConvexHull(directions).simplices
    faces_inward = np.linalg.det(directions[triangles]) < 0
    triangles[faces_inward] = triangles[faces_inward, ::-1]
    return np.asarray(triangles)


def make_fibonacci_sphere(point_count: int) -> Array:
    """Return (point_count, 3) evenly spaced unit vectors on a Fibonacci spiral."""
    steps = np.arange(point_count) + 0.5
    z = 1 - 2 * steps / point_count
    azimuths = np.pi * (3 - np.sqrt(5)) * steps
    radii = np.sqrt(1 - z**2)
    return np.c_[radii * np.cos(azimuths), radii * np.sin(azimuths), z]


def cast_rays(directions: Array, points: Array, triangles: Array) -> Array:
    """Intersect rays from the origin with a surface that is star-shaped around it.

    Parameters
    ----------
    directions : ndarray, shape (n_rays, 3)
        Unit vectors.
    points : ndarray, shape (n_points, 3)
    triangles : ndarray of int, shape (n_triangles, 3)

    Returns
    -------
    ndarray, shape (n_rays,)
        The distance to the surface along each ray, in the unit of `points`.
    """
    corners = points[triangles]
    corners = corners[np.linalg.det(corners) != 0]
    centroid_tree = KDTree(normalize_rows(corners.mean(axis=1)))
    candidates = centroid_tree.query(directions, k=_CANDIDATE_TRIANGLE_COUNT)[1]
    # A ray intersects a triangle if it is a non-negative combination of the corners.
    coefficients = np.einsum("rc,rkcw->rkw", directions, np.linalg.inv(corners)[candidates])
    intersected = coefficients.min(axis=2).argmax(axis=1)
    return 1 / coefficients[np.arange(len(directions)), intersected].sum(axis=1)
