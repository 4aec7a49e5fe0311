"""Connected suprathreshold regions of many statistic maps at once."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from cuvee.algorithms.types import Array


def make_neighbour_table(adjacency: sparse.sparray) -> Array:
    """Return (max degree, nodes): index offsets to the later neighbours, padded with zeros."""
    upper = sparse.csr_array(sparse.triu(adjacency + adjacency.T, k=1))
    degrees = np.diff(upper.indptr)
    nodes = np.repeat(np.arange(len(degrees)), degrees)
    offsets = np.zeros((degrees.max(initial=0), len(degrees)), np.int32)
    offsets[np.arange(upper.nnz) - upper.indptr[nodes], nodes] = upper.indices - nodes
    return offsets


@dataclass(frozen=True)
class Clusters:
    """The clusters of maps of the shape (maps, bins, nodes). A cluster has one sign."""

    points: Array  # the flat index of each suprathreshold point, ascending
    labels: Array  # the cluster of each of `points`
    values: Array  # the statistic at each of `points`
    map_indices: Array  # the map of each cluster

    def compute_masses(self, weights: Array) -> Array:
        """Sum `weights`, one for each of `points`, within each cluster."""
        return np.bincount(self.labels, weights, len(self.map_indices))


def find_clusters(
    maps: Array, threshold: float, neighbour_offsets: Array, is_two_sided: bool = True
) -> Clusters:
    """Connect the points beyond `threshold` along the mesh, and between consecutive bins.

    Parameters
    ----------
    maps : array, shape (maps, bins, nodes)
    threshold : float
        Positive.
    neighbour_offsets : array
        From `make_neighbour_table`.
    is_two_sided : bool
        Whether points below `-threshold` form clusters too.

    Returns
    -------
    clusters : Clusters
    """
    _, bin_count, node_count = maps.shape
    flat = maps.ravel()
    points = np.flatnonzero((np.abs(flat) if is_two_sided else flat) > threshold)
    values = flat[points]
    rows, nodes = np.divmod(points, node_count)
    bin_offsets = np.where((rows + 1) % bin_count, node_count, 0)
    neighbours = (points + np.vstack([neighbour_offsets[:, nodes], bin_offsets])).T
    # Only the entries at `points` are written and used, so the array needs no initial value.
    ranks = np.empty(len(flat), np.int32)
    ranks[points] = point_ranks = np.arange(len(points), dtype=np.int32)
    is_connected = flat[neighbours] * np.sign(values)[:, None] > threshold
    targets = np.where(is_connected, ranks[neighbours], point_ranks[:, None])
    row_starts = np.arange(len(points) + 1, dtype=np.int32) * targets.shape[1]
    graph = sparse.csr_array(
        (np.ones(targets.size), targets.ravel(), row_starts), (len(points),) * 2
    )
    cluster_count, labels = connected_components(graph, directed=False)
    map_indices = np.zeros(cluster_count, int)
    map_indices[labels] = rows // bin_count
    return Clusters(points, labels, values, map_indices)
