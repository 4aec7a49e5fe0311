"""The figures of one cluster: each subject's value, and the time courses."""

from statistics import fmean, median

import numpy as np
from markupsafe import Markup

from cuvee.bids.tables import is_missing
from cuvee.derivatives.schemas.group_design import GroupDesign
from cuvee.report.contrasts import get_covariate_label
from cuvee.report.formatting import format_count, format_number
from cuvee.report.group.result import GroupResult
from cuvee.report.plots.axes import Axis
from cuvee.report.plots.scatter import plot_scatter
from cuvee.report.plots.strip import Dot, plot_strip
from cuvee.report.plots.time_courses import (
    COLOR_COUNT,
    Line,
    make_butterfly_lines,
    plot_time_courses,
    render_columns,
)
from cuvee.report.rendering import render_template


def group_subject_indices(design: GroupDesign) -> dict[str, list[int]]:
    """Return the rows of `design` by level, with a covariate split at its median."""
    levels = [str(value) or "all" for value in design.effect_values]
    if covariate := get_covariate_label(design):
        values = list(map(float, design.effect_values))
        limit = median(values)
        levels = [f"{covariate} {'>' if v > limit else '≤'} {format_number(limit)}" for v in values]
    return {
        level: [index for index, other in enumerate(levels) if other == level]
        for level in sorted(set(levels))
    }


def _plot_subject_values(result: GroupResult, rows: list[dict[str, str]]) -> Markup:
    design, title = result.design, f"Each subject's value ({result.sidecar.subject_units})"
    value_by_subject = {row["participant_id"]: float(row["effect"]) for row in rows}
    dots = [Dot(value_by_subject[subject], subject) for subject in design.subjects]
    if covariate := get_covariate_label(design):
        return plot_scatter(list(map(float, design.effect_values)), dots, title, covariate)
    axis, strips = Axis.including_zero([dot.value for dot in dots]), []
    for level, indices in group_subject_indices(design).items():
        level_dots = [dots[index] for index in indices]
        mean = format_number(fmean(dot.value for dot in level_dots))
        label = f"{level}: {format_count(len(indices), 'subject')}, mean {mean}"
        strips.append(plot_strip(level_dots, label, axis=axis))
    return render_template("plots/strips", title=title, strips=strips)


def _plot_time_courses(result: GroupResult, index: int) -> list[Markup]:
    maps, cluster, units = result.maps, result.clusters[index], result.sidecar.subject_units
    if maps.subject_time_courses is None or maps.cluster_time_courses is None:
        raise ValueError(f"{result.maps_path} has no time courses of clusters")
    window = float(cluster["start_s"]), float(cluster["stop_s"])
    time_courses = maps.subject_time_courses[index]
    lines = make_butterfly_lines(time_courses)
    for number, (level, indices) in enumerate(group_subject_indices(result.design).items()):
        mean = time_courses[indices].mean(axis=0)
        lines.append(Line(mean, f"mean of {level}", f"c{(number + 1) % COLOR_COUNT}"))
    plots = [plot_time_courses(maps.times, lines, f"Each subject over time ({units})", window)]
    condition, against = maps.cluster_time_courses[index]
    if not np.isnan(against).any():  # otherwise `condition` is the mean of the lines above
        contrast = result.contrast
        lines = [
            Line(condition, contrast.condition, "c0"),
            Line(against, f"{contrast.against}", "c3"),
        ]
        title = f"Both conditions, mean over subjects ({units})"
        plots.append(plot_time_courses(maps.times, lines, title, window))
    return plots


def _render_levels(result: GroupResult, rows: list[dict[str, str]]) -> Markup:
    lines = [
        Line(np.mean([[float(row[column])] for row in rows], axis=0), label)
        for column, label in result.contrast._asdict().items()
    ]
    title, units = "Both conditions, mean over subjects", result.sidecar.subject_units
    return render_template("plots/levels", title=title, lines=lines, units=units)


def plot_cluster_values(result: GroupResult, index: int) -> Markup:
    """Plot the cluster in the row `index` of clusters.tsv."""
    number = result.clusters[index]["cluster"]
    rows = [row for row in result.subject_values if row["cluster"] == number]
    plots = [_plot_subject_values(result, rows)]
    if result.analysis.has_time_courses:
        plots += _plot_time_courses(result, index)
    elif not is_missing(rows[0]["against"]):
        plots.append(_render_levels(result, rows))
    return render_columns(plots)
