"""A scanline rasterizer in NumPy, since cluster nodes have no OpenGL."""

from dataclasses import dataclass

import numpy as np

from cuvee.algorithms.types import Array

_NEXT_CORNER, _PREVIOUS_CORNER = [1, 2, 0], [2, 0, 1]


@dataclass(frozen=True)
class Raster:
    """One row for each pixel that the mesh covers."""

    pixel_indices: Array  # (pixels,), into the flattened image
    triangles: Array  # (pixels, 3): the vertices of the nearest triangle
    weights: Array  # (pixels, 3): the barycentric coordinates in that triangle

    def interpolate(self, vertex_values: Array, rows: Array | slice = slice(None)) -> Array:
        """Return `vertex_values` at the pixels of `rows`."""
        corner_values = vertex_values[self.triangles[rows]]
        return np.asarray(np.einsum("pc,pc->p", corner_values, self.weights[rows]))


def _expand_counts(counts: Array) -> tuple[Array, Array]:
    """Return each item's group index and its index within the group, for groups of `counts`."""
    group_indices = np.repeat(np.arange(len(counts)), counts)
    group_starts = np.cumsum(counts) - counts
    return group_indices, np.arange(len(group_indices)) - group_starts[group_indices]


def rasterize_mesh(points: Array, triangles: Array, size: tuple[int, int]) -> Raster:
    """Find the nearest front-facing triangle at each pixel.

    Parameters
    ----------
    points : ndarray, shape (n_vertices, 3)
        The column and row in pixels, within the image, and a coordinate towards the camera.
    triangles : ndarray, shape (n_triangles, 3)
    size : tuple of int
        The image's width and height.

    Returns
    -------
    Raster
    """
    width, height = size
    x, y = points[:, 0][triangles], points[:, 1][triangles]
    # A corner's barycentric weight is x_slope * column + y_slope * row + offset.
    x_slopes = y[:, _NEXT_CORNER] - y[:, _PREVIOUS_CORNER]
    y_slopes = x[:, _PREVIOUS_CORNER] - x[:, _NEXT_CORNER]
    determinants = np.einsum("tc,tc->t", x_slopes, x)
    # Rows increase downwards, so front faces have a negative determinant. Sort them far to near.
    front = np.flatnonzero(determinants < -1e-3)
    front = front[np.argsort(points[:, 2][triangles[front]].sum(axis=1))]
    x, y, triangles = x[front], y[front], triangles[front]
    x_slopes = x_slopes[front] / determinants[front, None]
    y_slopes = y_slopes[front] / determinants[front, None]
    offsets = -x_slopes * x[:, _NEXT_CORNER] - y_slopes * y[:, _NEXT_CORNER]

    # A span is the part of one row in one triangle: the columns where no weight is negative.
    first_rows = np.ceil(y.min(axis=1)).astype(int)
    last_rows = np.floor(y.max(axis=1)).astype(int)
    span_triangles, span_rows = _expand_counts(last_rows - first_rows + 1)
    span_rows += first_rows[span_triangles]
    slopes = x_slopes[span_triangles]
    intercepts = y_slopes[span_triangles] * span_rows[:, None] + offsets[span_triangles]
    crossings = -intercepts / np.where(slopes == 0, 1, slopes)
    left_edges = np.where(slopes > 0, crossings, 0).max(axis=1)
    right_edges = np.where(slopes < 0, crossings, width - 1).min(axis=1)
    first_columns = np.ceil(left_edges - 1e-6).astype(int)
    last_columns = np.floor(right_edges + 1e-6).astype(int)

    # A fragment is one pixel of one span. The last fragment at a pixel is the nearest.
    spans, columns = _expand_counts((last_columns - first_columns + 1).clip(0))
    columns += first_columns[spans]
    nearest_fragments = np.full(width * height, -1)
    np.maximum.at(nearest_fragments, span_rows[spans] * width + columns, np.arange(len(spans)))
    pixel_indices = np.flatnonzero(nearest_fragments >= 0)
    visible_fragments = nearest_fragments[pixel_indices]
    spans, columns = spans[visible_fragments], columns[visible_fragments]
    weights = slopes[spans] * columns[:, None] + intercepts[spans]
    return Raster(pixel_indices, triangles[span_triangles[spans]], weights.astype(np.float32))
