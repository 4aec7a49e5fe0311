"""A scatter plot of each subject's value against a covariate. Imports no NumPy."""

from collections.abc import Sequence

from markupsafe import Markup

from cuvee.report.plots.axes import Axis
from cuvee.report.plots.strip import Dot
from cuvee.report.rendering import render_template


def plot_scatter(
    x_values: Sequence[float], dots: Sequence[Dot], title: str, x_label: str
) -> Markup:
    """Plot `dots` at `x_values`, on a y axis that contains zero."""
    return render_template(
        "plots/scatter",
        title=title,
        x_label=x_label,
        x_axis=Axis.from_range(min(x_values), max(x_values)),
        y_axis=Axis.including_zero([dot.value for dot in dots]),
        points=list(zip(x_values, dots, strict=True)),
    )
