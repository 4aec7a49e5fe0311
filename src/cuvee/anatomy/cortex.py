"""The mesh that connects the vertices of a surface source space."""

from dataclasses import dataclass

import mne
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from cuvee.algorithms.types import Array
from cuvee.anatomy.meshes import compute_edge_lengths, compute_vertex_areas


@dataclass(frozen=True)
class Cortex:
    """The geometry of the sources, in MNE's order: the left hemisphere, then the right."""

    positions: Array
    """(n_sources, 3), in m, in the coordinate frame of the source space."""
    edges: sparse.csr_array
    """(n_sources, n_sources), symmetric: the length of each mesh edge, in m."""
    areas: Array
    """(n_sources,): the area of each source's Voronoi cell on the full surface, in m²."""
    vertices: list[Array]
    """The vertex indices of each hemisphere."""

    @classmethod
    def from_source_space(cls, src: mne.SourceSpaces) -> Cortex:
        """Compute the geometry of the sources in use in a two-hemisphere surface source space."""
        edges, areas = zip(*map(_compute_hemisphere_geometry, src), strict=True)
        return cls(
            positions=np.concatenate([space["rr"][space["vertno"]] for space in src]),
            edges=sparse.csr_array(sparse.block_diag(edges)),
            areas=np.concatenate(areas),
            vertices=[space["vertno"] for space in src],
        )


def drop_sources(src: mne.SourceSpaces, drop_mask: Array) -> None:
    """Remove from `src`, in place, the sources where the (n_sources,) `drop_mask` is True."""
    for space, is_dropped in zip(src, np.split(drop_mask, [src[0]["nuse"]]), strict=True):
        space["inuse"][space["vertno"][is_dropped]] = 0
        space["patch_inds"] = space["patch_inds"][~is_dropped]
        space["vertno"] = space["vertno"][~is_dropped]
        space["nuse"] = len(space["vertno"])


def _compute_hemisphere_geometry(space: dict) -> tuple[sparse.csr_array, Array]:
    """Return the edge lengths between the sources of one hemisphere, and their areas."""
    points, triangles, source_vertices = space["rr"], space["tris"], space["vertno"]
    decimated_triangles = space["use_tris"]
    # Dropped sources (the medial wall) keep their Voronoi cells, so that no neighbour gains area.
    cell_centres = source_vertices
    if decimated_triangles is not None:
        cell_centres = np.union1d(decimated_triangles, source_vertices)
    graph = compute_edge_lengths(points, triangles)
    *_, nearest_centres = dijkstra(
        graph, indices=cell_centres, min_only=True, return_predecessors=True
    )
    reachable_triangles = triangles[nearest_centres[triangles[:, 0]] >= 0]
    areas = compute_vertex_areas(points, reachable_triangles, assignments=nearest_centres)
    if decimated_triangles is None:  # sources are then neighbours if their cells touch
        decimated_triangles = nearest_centres[reachable_triangles]
    edges = compute_edge_lengths(points, decimated_triangles)
    edges.eliminate_zeros()
    return edges[source_vertices][:, source_vertices], areas[source_vertices]
