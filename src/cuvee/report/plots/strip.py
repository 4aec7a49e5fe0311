"""A strip plot, whose size does not grow with the number of values. Imports no NumPy."""

from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup

from cuvee.report.plots.axes import Axis
from cuvee.report.rendering import render_template

_BIN_COUNT = 120
_MAX_DOTS_PER_BIN = 9


class Dot(NamedTuple):
    value: float
    label: str
    is_outlier: bool = False


def plot_strip(
    dots: Sequence[Dot], title: str, min_span: float = 0, axis: Axis | None = None
) -> Markup:
    """Plot `dots` on `axis`, or one of at least `min_span`. A full bin keeps outliers first."""
    values = [dot.value for dot in dots]
    axis = axis or Axis.from_range(min(values), max(values), min_span)
    bins: dict[int, list[Dot]] = {}
    for dot in sorted(dots, key=lambda dot: not dot.is_outlier):
        bins.setdefault(round(axis.to_percent(dot.value) * _BIN_COUNT / 100), []).append(dot)
    offset_dots = [
        ((-1) ** index * ((index + 1) // 2), dot)  # vertical offsets 0, -1, 1, -2, 2, ...
        for bin_dots in bins.values()
        for index, dot in enumerate(bin_dots[:_MAX_DOTS_PER_BIN])
    ]
    return render_template("plots/strip", title=title, axis=axis, dots=offset_dots[::-1])
