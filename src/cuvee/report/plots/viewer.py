"""The data of the 3D viewer, which templates/plots/viewer.js renders with plotly.js."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from cuvee.algorithms.types import Array
from cuvee.packages import find_package_file
from cuvee.report.plots.brain import Brain
from cuvee.report.plots.colors import SOURCE_COLORMAP, ColorScale
from cuvee.report.plots.embedding import encode_bytes
from cuvee.report.rendering import render_template

_MAX_VALUE_COUNT = 600_000  # vertices times frames; a larger map is decimated in time
_STEPS_PER_MM = 20  # of the int16 vertex coordinates
_PLOTLY_PATTERN = "plotly-gl3d*.js"  # its directory differs between releases of nilearn


def render_viewer_button(
    maps: Array, times: Array, scale: ColorScale, peak_vertices: Sequence[int] = ()
) -> Markup:
    """Return the button that opens `maps` (vertices, times) at the first of `peak_vertices`."""
    magnitudes = np.abs(maps)
    vertices = np.flatnonzero(magnitudes.max(axis=1) >= scale.threshold)
    peak_vertex = peak_vertices[0] if peak_vertices else int(magnitudes.max(axis=1).argmax())
    peak_sample = int(magnitudes[peak_vertex].argmax())
    stride = 1 + len(vertices) * len(times) // _MAX_VALUE_COUNT
    samples = slice(peak_sample % stride, None, stride)
    data = {
        "times": np.round(1e3 * times[samples], 1).tolist(),
        "peakFrame": peak_sample // stride,
        "peakVertex": peak_vertex,
        "vertices": encode_bytes(vertices.astype("<u2").tobytes()),
        "levels": encode_bytes(scale.quantize(maps[vertices, samples]).T.tobytes()),
    }
    return render_template("plots/viewer_button", data=data)


def render_viewer(brain: Brain) -> Markup:
    """Return what all maps of a report share: plotly.js, the cortex and the controls."""
    plotly_paths = sorted(find_package_file("nilearn", ".").rglob(_PLOTLY_PATTERN))
    if not plotly_paths:
        raise FileNotFoundError(f"no file in the package nilearn matches {_PLOTLY_PATTERN}")
    surface = brain.surface
    region_names, region_indices = np.unique(surface.regions, return_inverse=True)
    data = {
        "plotly": encode_bytes(plotly_paths[0].read_bytes()),
        "points": encode_bytes(np.rint(_STEPS_PER_MM * surface.points.T).astype("<i2").tobytes()),
        "triangles": encode_bytes(surface.triangles.T.astype("<u2").tobytes()),
        "greyLevels": encode_bytes(brain.grey_levels.astype(np.uint8).tobytes()),
        "regionIndices": encode_bytes(region_indices.astype(np.uint8).tobytes()),
        "regionNames": region_names.tolist(),
        "colormap": SOURCE_COLORMAP.tolist(),
    }
    return render_template("plots/viewer", data=data)
