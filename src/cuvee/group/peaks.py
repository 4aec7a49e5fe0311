"""The division of significant clusters among the sources that cause them.

A linear filter spreads one source over much of the cortex, across sulci and the midline. So one
cluster may hold several sources, and another nothing but the leakage of a distant one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from cuvee.algorithms.statistics.cluster_test import ClusterTestResult
from cuvee.algorithms.statistics.clusters import find_clusters, make_neighbour_table
from cuvee.algorithms.statistics.linear_model import compute_p_values
from cuvee.algorithms.types import Array


@dataclass(frozen=True)
class PeakParameters:
    """What makes a local maximum of the effect a source. Distances are Euclidean, as leakage is."""

    neighbour_radius_mm: float = 12.0
    """Twice the spacing of the nodes, which bridges sulci and the midline."""
    max_saddle_fraction: float = 0.8
    """Of the peak: the effect must fall below this on every path to a higher point."""
    search_bin_count: int = 15
    """On each side of a peak, for such paths: 150 ms. It keeps the time linear in the window."""
    max_sidelobe_fraction: float = 0.7
    """Of the largest simultaneous effect. A lower peak may be the filter's sidelobe."""
    min_patch_fraction: float = 0.1
    """Of the subjects' Block-Champagne currents, near a peak; chance is about 0.02. Such a peak
    is a source unless another maximum is as near."""
    patch_radius_mm: float = 20.0
    """The distance within which those currents count."""


PEAKS = PeakParameters()


@dataclass(frozen=True)
class Peak:
    """A source's maximum of the effect, and the significant points that it accounts for."""

    bin_index: int
    node: int
    sign: int
    p_value: float  # of the cluster that contains the maximum
    mask: Array  # (bins, nodes)


class PeakFinder:
    """Finds the peaks on the nodes at `positions` (nodes, 3), in mm."""

    def __init__(self, positions: Array):
        self._positions, self._tree = positions, KDTree(positions)

    @cached_property
    def _neighbours(self) -> Array:
        """(nodes, max count), padded with the node itself."""
        lists = self._tree.query_ball_point(self._positions, PEAKS.neighbour_radius_mm)
        width = max(map(len, lists))
        return np.array([row + [node] * (width - len(row)) for node, row in enumerate(lists)])

    @cached_property
    def _neighbour_offsets(self) -> Array:
        radius = PEAKS.neighbour_radius_mm
        distances = self._tree.sparse_distance_matrix(self._tree, radius, output_type="coo_array")
        return make_neighbour_table(distances)

    def _find_ascent_parents(self, heights: Array) -> Array:
        """Return the flat index of each point's highest neighbour, or its own at a maximum."""
        indices = np.arange(heights.size).reshape(heights.shape)
        parents = indices.copy()
        for bin_index, row in enumerate(heights):
            nodes = np.flatnonzero(row)
            adjacent_bins = indices[max(bin_index - 1, 0) : bin_index + 2, nodes].T
            candidates = np.hstack([indices[bin_index, self._neighbours[nodes]], adjacent_bins])
            best = heights.flat[candidates].argmax(axis=1)
            parents[bin_index, nodes] = candidates[np.arange(len(nodes)), best]
        parents = parents.ravel()
        return np.where(heights.flat[parents] > heights.ravel(), parents, indices.ravel())

    def _find_dominant_point(
        self, point: int, roots: Array, heights: Array, patch_fractions: Array
    ) -> int:
        """Return a higher point that accounts for the local maximum `point`, or else `point`."""
        bin_index, node = divmod(point, heights.shape[1])
        height, row = heights[bin_index, node], heights[bin_index]
        distances = np.linalg.norm(self._positions - self._positions[node], axis=1)
        patch_fraction = patch_fractions[bin_index, distances < PEAKS.patch_radius_mm].sum()
        first_bin = max(bin_index - PEAKS.search_bin_count, 0)
        window = heights[first_bin : bin_index + PEAKS.search_bin_count + 1]
        if has_patches := patch_fraction >= PEAKS.min_patch_fraction:
            window = window * (distances < PEAKS.patch_radius_mm)
        elif height < PEAKS.max_sidelobe_fraction * row.max():
            return bin_index * len(row) + int(row.argmax())
        level = PEAKS.max_saddle_fraction * height
        regions = find_clusters(window[None], level, self._neighbour_offsets, is_two_sided=False)
        points = regions.points + first_bin * len(row)
        connected = points[regions.labels == regions.labels[points.searchsorted(point)]]
        if has_patches:  # the flank of a distant source does not count
            connected = connected[roots[connected] == connected]
        return int(connected[heights.flat[connected].argmax()])

    def _assign_points(
        self, heights: Array, patch_fractions: Array, test: ClusterTestResult, alpha: float
    ) -> Array:
        """Return the flat index of each point's peak."""

        def merge(parents: Array, find_parent: Callable[[int, Array], int]) -> Array:
            roots = _find_roots(parents)
            for point in np.unique(roots[heights.ravel() > 0]).tolist():
                parents[point] = find_parent(point, roots)
            return _find_roots(parents)

        def require_significance(point: int, roots: Array) -> int:
            in_cluster = test.labels.ravel() == test.labels.flat[point]
            excess = np.abs(test.t_values.ravel()[in_cluster & (roots == point)]) - test.threshold
            if compute_p_values(excess.sum(), test.null_masses) < alpha:
                return point
            return int(np.argmax(heights.ravel() * in_cluster))

        roots = merge(
            self._find_ascent_parents(heights),
            lambda point, roots: self._find_dominant_point(point, roots, heights, patch_fractions),
        )
        return merge(roots, require_significance).reshape(heights.shape)

    def find_peaks(
        self, effect: Array, patch_fractions: Array, test: ClusterTestResult, alpha: float
    ) -> list[Peak]:
        """Return the peaks of the significant points, the largest effect first.

        Parameters
        ----------
        effect : array, shape (bins, nodes)
            With the signs of the test's statistic.
        patch_fractions : array, shape (bins, nodes)
            The subjects' mean fraction of their Block-Champagne currents at each node.
        test : ClusterTestResult
        alpha : float
            A cluster is divided only into parts that are significant by themselves.

        Returns
        -------
        peaks : list of Peak
        """
        point_p_values = np.append(test.p_values, 1.0)[test.labels]
        peaks = []
        for sign in (1, -1):
            heights = np.where(point_p_values < alpha, sign * effect, 0).clip(0)
            if not heights.any():
                continue
            roots = self._assign_points(heights, patch_fractions, test, alpha)
            for point in np.unique(roots[heights > 0]).tolist():
                bin_index, node = divmod(point, effect.shape[1])
                p_value = float(point_p_values[bin_index, node])
                peaks.append(Peak(bin_index, node, sign, p_value, roots == point))
        return sorted(peaks, key=lambda peak: -abs(effect[peak.bin_index, peak.node]))


def _find_roots(parents: Array) -> Array:
    """Follow the links of a forest to their ends, by pointer jumping."""
    while not np.array_equal(grandparents := parents[parents], parents):
        parents = grandparents
    return parents.copy()
