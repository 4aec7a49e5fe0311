"""Time courses as SVG, whose lines scale to any width while the text keeps its size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from cuvee.algorithms.types import Array
from cuvee.report.plots.axes import Axis
from cuvee.report.rendering import render_template

_VIEW_BOX_HEIGHT = 400  # horizontally, one unit of the view box is one sample
_MAX_BUTTERFLY_LINES = 48
COLOR_COUNT = 10  # the classes c0 to c9 of style.css


@dataclass(frozen=True)
class Line:
    values: Array
    label: str = ""
    css_class: str = "thin"


def make_numbered_lines(time_courses: Sequence[Array] | Array, labels: Sequence[str]) -> list[Line]:
    """Return lines with the numbers and colors of the markers on the source map."""
    return [
        Line(time_course, f"{index + 1}: {label}", f"c{index % COLOR_COUNT}")
        for index, (time_course, label) in enumerate(zip(time_courses, labels, strict=True))
    ]


def make_butterfly_lines(time_courses: Array) -> list[Line]:
    """Return thin lines for the rows with the largest peaks, which would cover the others."""
    order = np.argsort(-np.abs(time_courses).max(axis=1))
    return [Line(time_courses[index]) for index in order[:_MAX_BUTTERFLY_LINES]]


def make_amplitude_axis(*time_courses: Array) -> Axis:
    """Return an axis that contains zero and all values."""
    values = np.concatenate([[0], *time_courses], axis=None)
    if not np.isfinite(values).all():
        raise ValueError("time_courses contains NaN or infinite values")
    return Axis.from_range(float(values.min()), float(values.max()))


def _format_svg_path(values: Array, axis: Axis) -> str:
    y = np.rint(_VIEW_BOX_HEIGHT * (axis.high - values) / (axis.high - axis.low)).astype(int)
    return f"M0 {y[0]}l" + " ".join(f"1 {step}" for step in np.diff(y).tolist())


def plot_time_courses(
    times: Array,
    lines: Sequence[Line],
    title: str,
    window: Sequence[float] = (),
    y_axis: Axis | None = None,
) -> Markup:
    """Plot `lines` over evenly spaced `times`, and shade `window`. Both are in s."""
    y_axis = y_axis or make_amplitude_axis(*(line.values for line in lines))
    return render_template(
        "plots/time_courses",
        title=title,
        x_axis=Axis(1e3 * float(times[0]), 1e3 * float(times[-1])),
        y_axis=y_axis,
        view_box=f"0 0 {len(times) - 1} {_VIEW_BOX_HEIGHT}",
        window=[1e3 * limit for limit in np.clip(window, times[0], times[-1])],
        paths=[(line, _format_svg_path(line.values, y_axis)) for line in lines],
    )


def render_columns(plots: Sequence[Markup]) -> Markup:
    """Arrange `plots` in two columns, or in one on a narrow screen."""
    return Markup('<div class="columns">{}</div>').format(Markup().join(plots))
