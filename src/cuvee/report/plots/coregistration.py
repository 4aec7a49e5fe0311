"""The sensors and the digitized points over the anatomy's scalp, in three projections."""

from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from cuvee.algorithms.types import Array
from cuvee.derivatives.schemas.anatomy_arrays import CoregistrationArrays
from cuvee.report.rendering import render_template

_MAX_POINT_COUNT = 1500  # of each layer
_MARGIN_MM = 10


class _Projection(NamedTuple):
    name: str
    axes: list[int]  # the head coordinates that increase to the right and upwards
    left_label: str
    right_label: str


class _Layer(NamedTuple):
    css_class: str
    label: str
    points: Array  # (n, 3), in m


_PROJECTIONS = (
    _Projection("from the right", [1, 2], "back", "front"),
    _Projection("from behind", [0, 2], "L", "R"),
    _Projection("from above", [0, 1], "L", "R"),
)


def _list_layers(arrays: CoregistrationArrays) -> list[_Layer]:
    """Return the point sets that are not empty, in drawing order."""
    layers = (
        _Layer("scalp", "the anatomy's scalp", arrays.scalp_points),
        _Layer("meg", "MEG sensors", arrays.meg_positions),
        _Layer("digitized", "digitised points", arrays.digitized_points),
        _Layer("eeg", "electrodes", arrays.eeg_positions),
        _Layer("anatomy-fiducials", "the anatomy's fiducials", arrays.anatomy_fiducials),
        _Layer("fiducials", "the recording's fiducials", arrays.digitized_fiducials),
    )
    return [layer for layer in layers if len(layer.points)]


def _format_svg_dots(points: Array) -> str:
    decimated = points[:: 1 + len(points) // _MAX_POINT_COUNT]
    return "".join(f"M{x} {-y}h0" for x, y in np.rint(decimated).astype(int).tolist())


def plot_coregistration(arrays: CoregistrationArrays) -> Markup:
    layers = _list_layers(arrays)
    points_mm = {layer.css_class: 1e3 * layer.points for layer in layers}
    all_points = np.vstack(list(points_mm.values()))
    center = (all_points.min(axis=0) + all_points.max(axis=0)) / 2
    panels = []
    for projection in _PROJECTIONS:
        paths = {
            css_class: _format_svg_dots((points - center)[:, projection.axes])
            for css_class, points in points_mm.items()
        }
        panels.append((projection, paths))
    radius = round(np.ptp(all_points, axis=0).max() / 2 + _MARGIN_MM)
    return render_template("plots/coregistration", panels=panels, radius=radius, layers=layers)
