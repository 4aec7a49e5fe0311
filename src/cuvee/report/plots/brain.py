"""Source maps on the inflated cortex of fsaverage5, in eight views."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from PIL import Image

from cuvee.algorithms.types import Array
from cuvee.derivatives.schemas.anatomy_arrays import InflatedSurfaceArrays
from cuvee.report.plots.colors import MAX_LEVEL, SOURCE_COLORMAP, ColorScale
from cuvee.report.plots.embedding import encode_image
from cuvee.report.plots.raster import Raster, rasterize_mesh
from cuvee.report.rendering import render_template

HEMISPHERE_LABELS = "LR"  # as in the `hemi` column of the tables
_IMAGE_SIZE = 400, 300  # the width and height of a view, in pixels
_MIDLINE_GAP_MM = 3.0
_MIN_MARKER_COSINE = 0.45  # between a peak's normal and the direction to the camera


class _Camera(NamedTuple):
    hemisphere_indices: tuple[int, ...]
    direction: tuple[int, int, int]  # from the cortex to the camera
    up: tuple[int, int, int]


_CAMERAS = {
    "left, lateral": _Camera((0,), (-1, 0, 0), (0, 0, 1)),
    "right, lateral": _Camera((1,), (1, 0, 0), (0, 0, 1)),
    "from above": _Camera((0, 1), (0, 0, 1), (0, 1, 0)),
    "from behind": _Camera((0, 1), (0, -1, 0), (0, 0, 1)),
    "left, medial": _Camera((0,), (1, 0, 0), (0, 0, 1)),
    "right, medial": _Camera((1,), (-1, 0, 0), (0, 0, 1)),
    "from below": _Camera((0, 1), (0, 0, -1), (0, 1, 0)),
    "from the front": _Camera((0, 1), (0, 1, 0), (0, 0, 1)),
}


@dataclass(frozen=True)
class View:
    """The cortex as one camera sees it."""

    name: str
    hemisphere_labels: str  # from the image's left to its right; empty for one hemisphere
    raster: Raster
    shading: Array  # (raster rows,), from 0 to 1
    background: Array  # (height * width,): the grey levels without a map
    vertex_positions: Array  # (vertices, 2), in percent of the width and height
    camera_cosines: Array  # (vertices,), of the normals; 0 at a hidden vertex

    def render_image(self, values: Array, scale: ColorScale) -> Image.Image:
        """Return the view with `values`, one per vertex, overlaid."""
        pixels = np.repeat(self.background[:, None], 3, axis=1)
        first, second, third = (np.abs(values) >= scale.threshold)[self.raster.triangles.T]
        rows = np.flatnonzero(first | second | third)
        levels = scale.quantize(self.raster.interpolate(values, rows)).astype(int)
        rows, levels = rows[levels != 0], levels[levels != 0]
        shading = 0.55 + 0.45 * self.shading[rows, None]
        pixels[self.raster.pixel_indices[rows]] = SOURCE_COLORMAP[MAX_LEVEL + levels] * shading
        width, height = _IMAGE_SIZE
        return Image.fromarray(pixels.reshape(height, width, 3))


def _select_hemispheres(rows: Array, hemisphere_indices: Sequence[int]) -> Array:
    halves = np.split(rows, 2)
    return np.concatenate([halves[index] for index in hemisphere_indices])


class Brain:
    """The inflated cortex, loaded and rasterized once for all maps of a report."""

    def __init__(self, inflated_path: Path):
        self._inflated_path = inflated_path

    @cached_property
    def surface(self) -> InflatedSurfaceArrays:
        """The mesh, with the hemispheres translated so that they do not overlap."""
        surface = InflatedSurfaceArrays.load(self._inflated_path)
        left_points, right_points = np.split(surface.points, 2)
        left_points[:, 0] -= left_points[:, 0].max() + _MIDLINE_GAP_MM
        right_points[:, 0] -= right_points[:, 0].min() - _MIDLINE_GAP_MM
        return surface

    @cached_property
    def grey_levels(self) -> Array:
        """(vertices,), from 0 to 255; darker in sulci."""
        return np.asarray(208 - 30 * np.tanh(3 * self.surface.sulcal_depths))

    @cached_property
    def _vertex_normals(self) -> Array:
        triangles = self.surface.triangles
        first, second, third = self.surface.points[triangles.T]
        face_normals = np.cross(second - first, third - first)
        sums = np.array([np.bincount(triangles.ravel(), axis.repeat(3)) for axis in face_normals.T])
        return np.asarray((sums / np.linalg.norm(sums, axis=0)).T)

    def _build_view(self, name: str, camera: _Camera) -> View:
        right = np.cross(camera.up, camera.direction)
        rotation = np.array([right, np.negative(camera.up), camera.direction])
        points = self.surface.points @ rotation.T
        visible_points = _select_hemispheres(points[:, :2], camera.hemisphere_indices)
        points[:, :2] -= (visible_points.min(axis=0) + visible_points.max(axis=0)) / 2
        points[:, :2] *= 0.96 * np.min(_IMAGE_SIZE / np.ptp(visible_points, axis=0))
        points[:, :2] += np.divide(_IMAGE_SIZE, 2)
        triangles = _select_hemispheres(self.surface.triangles, camera.hemisphere_indices)
        raster = rasterize_mesh(points, triangles, _IMAGE_SIZE)

        cosines = self._vertex_normals @ camera.direction
        shading = 0.45 + 0.55 * raster.interpolate(cosines).clip(0)
        background = np.full(np.prod(_IMAGE_SIZE), 255, np.uint8)
        background[raster.pixel_indices] = raster.interpolate(self.grey_levels) * shading
        is_visible = np.bincount(raster.triangles.ravel(), minlength=len(points)) > 0
        labels = HEMISPHERE_LABELS if right[0] > 0 else HEMISPHERE_LABELS[::-1]
        return View(
            name=name,
            hemisphere_labels=labels if len(camera.hemisphere_indices) == 2 else "",
            raster=raster,
            shading=shading,
            background=background,
            vertex_positions=100 * points[:, :2] / _IMAGE_SIZE,
            camera_cosines=cosines * is_visible,
        )

    @cached_property
    def views(self) -> list[View]:
        return [self._build_view(name, camera) for name, camera in _CAMERAS.items()]

    def plot_map(
        self,
        values: Array,
        scale: ColorScale,
        peak_vertices: Sequence[int] = (),
        is_small: bool = False,
    ) -> Markup:
        """Plot one value per vertex, and number `peak_vertices` in each view that faces them."""
        # A peak that faces no camera well is marked in its best view.
        min_cosines = [
            min(_MIN_MARKER_COSINE, max(view.camera_cosines[vertex] for view in self.views))
            for vertex in peak_vertices
        ]
        panels = []
        for view in self.views:
            image = view.render_image(values, scale).reduce(2 if is_small else 1)
            markers = [
                (index, *view.vertex_positions[vertex].round(1).tolist())
                for index, vertex in enumerate(peak_vertices)
                if view.camera_cosines[vertex] >= min_cosines[index]
            ]
            panels.append((view, encode_image(image, "webp", quality=82, method=1), markers))
        return render_template(
            "plots/brain", panels=panels, scale=scale, is_small=is_small, image_size=_IMAGE_SIZE
        )

    def plot_pattern(self, pattern: Array) -> Markup:
        """Plot a component's pattern at half size, without a color bar."""
        return self.plot_map(pattern, ColorScale.from_values(pattern, ""), is_small=True)
