"""The prior over the location, size and shape of a source."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from cuvee.algorithms.champagne.blocks import compute_geodesic_distances, replace_entries
from cuvee.algorithms.patch_model.parameters import PATCH_PRIOR
from cuvee.algorithms.types import Array


@dataclass(frozen=True)
class PatchPrior:
    """The shapes that a source may have. A shape is a row of current fractions that sum to 1."""

    shapes: sparse.csr_array  # (shapes, vertices); the first rows are the probes
    log_odds: Array  # (shapes,), of each shape against the absence of the source
    probes: sparse.csr_array  # (vertices, vertices): the round shapes of the middle radius
    neighbourhoods: sparse.csr_array  # (vertices, vertices): 1 within `neighbourhood_radius`
    blur: sparse.csr_array  # (vertices, vertices): a Gaussian smoothing kernel on the mesh

    def add_regions(self, regions: Sequence[Array]) -> PatchPrior:
        """Return a prior with half of its mass on these vertex sets and the shapes inside them."""
        if not regions:
            return self
        memberships = np.zeros((len(regions), self.shapes.shape[1]), np.float32)
        for row, vertices in zip(memberships, regions, strict=True):
            row[vertices] = 1
        overlaps = (self.shapes @ memberships.max(axis=0)) ** 2
        shape_weights = 2 / len(overlaps) + overlaps / overlaps.sum()
        weights = np.r_[shape_weights, np.full(len(regions), 1 / len(regions))]
        region_shapes = _normalize_rows(sparse.csr_array(memberships))
        return replace(
            self,
            shapes=sparse.vstack([self.shapes, region_shapes], format="csr"),
            log_odds=np.log(PATCH_PRIOR.source_odds * weights / weights.sum()).astype(np.float32),
        )


def _normalize_rows(weights: sparse.sparray) -> sparse.csr_array:
    return sparse.csr_array(sparse.diags_array(1 / weights.sum(axis=1)) @ weights, dtype=np.float32)


def _make_round_shapes(
    distances: sparse.csr_array, areas: Array, radius: float
) -> sparse.csr_array:
    taper = PATCH_PRIOR.taper_fraction
    density = np.clip((1 + taper - distances.data / radius) / (2 * taper), 0, 1)
    return _normalize_rows(replace_entries(distances, density * areas[distances.indices]))


def _make_elongated_shapes(
    distances: sparse.csr_array,
    round_shapes: sparse.csr_array,
    radius: float,
    rng: np.random.Generator,
) -> sparse.csr_array:
    """Average each round shape with one at about `elongation` radii, in a random direction."""
    distance_errors = np.abs(distances.data - PATCH_PRIOR.elongation * radius) / radius
    costs = distance_errors + rng.random(distances.nnz)
    second_centres = replace_entries(distances, 1 / costs).argmax(axis=1)
    return (round_shapes + round_shapes[second_centres]) / 2


def _find_neighbourhoods(positions: Array) -> sparse.csr_array:
    vertex_count = len(positions)
    pairs = KDTree(positions).query_pairs(PATCH_PRIOR.neighbourhood_radius, output_type="ndarray")
    upper = sparse.coo_array((np.ones(len(pairs), np.float32), tuple(pairs.T)), (vertex_count,) * 2)
    return sparse.csr_array(upper + upper.T + sparse.eye_array(vertex_count, dtype=np.float32))


def make_patch_prior(positions: Array, edge_lengths: sparse.csr_array, areas: Array) -> PatchPrior:
    """Build a uniform prior over three round and two elongated shapes at each vertex.

    Parameters
    ----------
    positions : array, shape (vertices, 3)
        In m.
    edge_lengths : sparse array, shape (vertices, vertices)
        The lengths of the mesh's edges, in m.
    areas : array, shape (vertices,)
        The cortical area of each vertex, in m².

    Returns
    -------
    prior : PatchPrior
    """
    radii, blur_std = PATCH_PRIOR.radii, PATCH_PRIOR.blur_std
    max_distance = radii[-1] * (1 + PATCH_PRIOR.taper_fraction)
    distances = compute_geodesic_distances(edge_lengths, max_distance)
    small, middle, large = (_make_round_shapes(distances, areas, radius) for radius in radii)
    rng = np.random.default_rng(PATCH_PRIOR.seed)
    small_elongated = _make_elongated_shapes(distances, small, radii[0], rng)
    middle_elongated = _make_elongated_shapes(distances, middle, radii[1], rng)
    shapes = sparse.vstack([middle, small, large, small_elongated, middle_elongated], format="csr")
    shape_count = shapes.shape[0]
    gaussian = np.exp(-0.5 * (distances.data / blur_std) ** 2) * (distances.data < 3 * blur_std)
    return PatchPrior(
        shapes=shapes,
        log_odds=np.full(shape_count, np.log(PATCH_PRIOR.source_odds / shape_count), np.float32),
        probes=middle,
        neighbourhoods=_find_neighbourhoods(positions),
        blur=_normalize_rows(replace_entries(distances, gaussian)),
    )
