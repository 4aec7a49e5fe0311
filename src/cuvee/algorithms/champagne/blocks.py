"""Overlapping blocks of neighbouring vertices, as sparse (blocks, vertices) membership matrices."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from cuvee.algorithms.types import Array
from cuvee.errors import InputError

_DIJKSTRA_BATCH_SIZE = 256  # origins


def make_blocks_by_order(adjacency: sparse.sparray, orders: Sequence[int]) -> sparse.csr_array:
    """Return one block per order and vertex: the vertices within that many edges of it."""
    if not len(orders) or min(orders) < 0:
        raise InputError(f"orders must be one or more non-negative integers, got {orders}.")
    is_adjacent = sparse.csr_array(adjacency).astype(bool)
    identity = sparse.eye_array(is_adjacent.shape[0], dtype=bool, format="csr")
    one_step = is_adjacent + is_adjacent.T + identity
    neighbourhoods = [identity]
    for _ in range(max(orders)):
        neighbourhoods.append(neighbourhoods[-1] @ one_step)
    blocks = sparse.vstack([neighbourhoods[order] for order in orders], format="csr")
    return blocks.astype(np.float64)


def make_blocks_by_distance(
    edge_lengths: sparse.csr_array, radii: Sequence[float]
) -> sparse.csr_array:
    """Return one block per radius and vertex: the vertices within that geodesic distance."""
    distances = compute_geodesic_distances(sparse.csr_array(edge_lengths), max(radii))
    blocks = [replace_entries(distances, 1.0 * (distances.data <= radius)) for radius in radii]
    return sparse.vstack(blocks, format="csr")


def compute_geodesic_distances(
    edge_lengths: sparse.csr_array, max_distance: float
) -> sparse.csr_array:
    """Return the distances along the mesh up to `max_distance`, with explicit diagonal zeros."""
    component_labels = connected_components(edge_lengths, directed=False)[1]
    entries = []
    for label in range(component_labels.max() + 1):
        vertices = np.flatnonzero(component_labels == label)
        subgraph = edge_lengths[vertices][:, vertices]
        for start in range(0, len(vertices), _DIJKSTRA_BATCH_SIZE):
            origins = np.arange(start, min(start + _DIJKSTRA_BATCH_SIZE, len(vertices)))
            distances = dijkstra(subgraph, indices=origins, limit=max_distance)
            rows, columns = np.divmod(np.flatnonzero(distances <= max_distance), len(vertices))
            entries.append((distances[rows, columns], vertices[start + rows], vertices[columns]))
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    return sparse.csr_array((values, (rows, columns)), edge_lengths.shape)


def replace_entries(pattern: sparse.csr_array, values: Array) -> sparse.csr_array:
    """Return the sparsity pattern of `pattern` filled with `values`, without explicit zeros."""
    matrix = sparse.csr_array((values, pattern.indices, pattern.indptr), pattern.shape).copy()
    matrix.eliminate_zeros()
    return matrix


def drop_empty_columns(matrix: sparse.csr_array) -> tuple[sparse.csr_array, Array]:
    """Return `matrix` without its empty columns, and the indices of the other columns."""
    used_columns, new_indices = np.unique(matrix.indices, return_inverse=True)
    shape = matrix.shape[0], len(used_columns)
    return sparse.csr_array((matrix.data, new_indices, matrix.indptr), shape), used_columns


def sum_block_leadfields(blocks: sparse.csr_array, leadfield: Array) -> Array:
    """Return U' = H L' (blocks, orientations, channels), from a lead field of the same layout."""
    sums = blocks.astype(leadfield.dtype) @ leadfield.reshape(len(leadfield), -1)
    return np.reshape(sums, (-1, *leadfield.shape[1:]))
