"""The decimated template on which subjects are compared, and geodesic smoothing onto it."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from cuvee.algorithms.statistics.clusters import make_neighbour_table
from cuvee.algorithms.types import Array
from cuvee.anatomy import template
from cuvee.anatomy.meshes import compute_edge_lengths, compute_vertex_areas

_FSAVERAGE4_VERTEX_COUNT = 2562  # per hemisphere; they are the first vertices of fsaverage5
_BLOCK_NODE_COUNT = 512  # nodes whose dense distance rows are in memory at a time


@dataclass(frozen=True)
class Grid:
    """The nodes: the vertices of fsaverage4 outside the medial wall."""

    vertices: Array  # (nodes,): indices into the vertices of fsaverage5
    positions: Array  # (nodes, 3), MNI mm
    smoother: sparse.csr_array  # (nodes, vertices); each row sums to 1
    adjacency: sparse.csr_array  # (nodes, nodes)
    upsampler: sparse.csr_array  # (vertices, nodes): 1 at each cortical vertex's nearest node
    areas: Array  # (nodes,), cm²

    @cached_property
    def neighbour_offsets(self) -> Array:
        """`adjacency` in the form that the cluster test takes."""
        return make_neighbour_table(self.adjacency)


def _build_smoother(edges: sparse.csr_array, nodes: Array, fwhm_mm: float) -> sparse.csr_array:
    """Return a normalised Hann kernel of geodesic distance around each node."""
    blocks = []
    for start in range(0, len(nodes), _BLOCK_NODE_COUNT):
        # The support ends at one FWHM: t-values are scale-invariant, so tails would widen clusters.
        distances = dijkstra(edges, indices=nodes[start : start + _BLOCK_NODE_COUNT], limit=fwhm_mm)
        weights = np.cos(np.pi / 2 * np.minimum(distances / fwhm_mm, 1)) ** 2
        weights *= distances < fwhm_mm
        blocks.append(sparse.csr_array(weights / weights.sum(axis=1, keepdims=True), dtype="f4"))
    return sparse.vstack(blocks)


def _build_upsampler(edges: sparse.csr_array, nodes: Array) -> sparse.csr_array:
    """Assign each vertex that is connected to a node to the geodesically nearest one."""
    nearest_nodes = dijkstra(edges, indices=nodes, min_only=True, return_predecessors=True)[2]
    connected = np.flatnonzero(nearest_nodes >= 0)
    indices = connected, nodes.searchsorted(nearest_nodes[connected])
    return sparse.csr_array((np.ones(len(connected), "f4"), indices), (edges.shape[0], len(nodes)))


def _build_hemisphere_grid(hemi: str, fwhm_mm: float) -> Grid:
    points, triangles = template.read_surface("white", hemi)
    is_cortical = template.read_regions(hemi) != template.MEDIAL_WALL
    edges = compute_edge_lengths(points, triangles, is_cortical)
    nodes = np.flatnonzero(is_cortical[:_FSAVERAGE4_VERTEX_COUNT])
    upsampler = _build_upsampler(edges, nodes)
    vertex_areas = compute_vertex_areas(points, triangles, unit_area=100)  # mm² to cm²
    return Grid(
        vertices=nodes,
        positions=points[nodes],
        smoother=_build_smoother(edges, nodes, fwhm_mm),
        adjacency=upsampler.T @ edges @ upsampler,
        upsampler=upsampler,
        areas=vertex_areas @ upsampler,
    )


@cache
def build_template_grid(fwhm_mm: float) -> Grid:
    """Build the grid of both hemispheres.

    Parameters
    ----------
    fwhm_mm : float
        The full width at half maximum of the smoothing kernel along the cortex, in mm.

    Returns
    -------
    grid : Grid
        The left hemisphere's nodes come first.
    """
    left, right = (_build_hemisphere_grid(hemi, fwhm_mm) for hemi in template.HEMISPHERES)
    return Grid(
        vertices=np.r_[left.vertices, right.vertices + template.N_VERTICES],
        positions=np.r_[left.positions, right.positions],
        smoother=sparse.block_diag([left.smoother, right.smoother], "csr"),
        adjacency=sparse.block_diag([left.adjacency, right.adjacency], "csr"),
        upsampler=sparse.block_diag([left.upsampler, right.upsampler], "csr"),
        areas=np.r_[left.areas, right.areas],
    )


def describe_vertex(vertex_index: int) -> dict[str, float | str]:
    """Return the MNI position (mm), hemisphere, region and number of a vertex of fsaverage5.

    `vertex_index` counts through both hemispheres; the returned number is within one.
    """
    hemisphere_index, vertex = divmod(int(vertex_index), template.N_VERTICES)
    hemi = list(template.HEMISPHERES)[hemisphere_index]
    x, y, z = template.read_surface("white", hemi)[0][vertex].round(1).tolist()
    region = str(template.read_regions(hemi)[vertex])
    return {"x": x, "y": y, "z": z, "hemi": hemi[0].upper(), "region": region, "vertex": vertex}


def find_nearest_vertex(position_mm: Array) -> int:
    """Return the index of the cortical vertex of fsaverage5 that is nearest to an MNI position."""
    distances = [
        np.where(
            template.read_regions(hemi) == template.MEDIAL_WALL,
            np.inf,
            np.linalg.norm(template.read_surface("white", hemi)[0] - position_mm, axis=1),
        )
        for hemi in template.HEMISPHERES
    ]
    return int(np.argmin(distances))
