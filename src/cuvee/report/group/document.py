"""A group's report: the design, the tests, and then the descriptive summaries."""

from collections import Counter
from pathlib import Path

from markupsafe import Markup

from cuvee.bids.tables import is_missing, read_table
from cuvee.config import SummaryConfig
from cuvee.report.contrasts import (
    describe_positive_effect,
    describe_positive_value,
    get_covariate_label,
)
from cuvee.report.group import maps
from cuvee.report.group.cluster_values import plot_cluster_values
from cuvee.report.group.result import GroupResult
from cuvee.report.plots.brain import Brain
from cuvee.report.plots.viewer import render_viewer
from cuvee.report.rendering import render_or_placeholder, render_template

_MAX_MATRIX_ROW_COUNT = 60  # a larger design matrix is only in group.json


def _render_design(result: GroupResult) -> Markup:
    design = result.design
    return render_template(
        "group/design",
        design=design,
        sidecar=result.sidecar,
        analysis=result.analysis,
        paired_sides=result.paired_sides,
        covariate=get_covariate_label(design),
        level_counts=Counter(design.effect_values),
        has_matrix=len(design.columns) > 1 and len(design.subjects) <= _MAX_MATRIX_ROW_COUNT,
    )


def _get_min_p_value(row: dict[str, str]) -> float:
    cells = row["p_value"], row.get("peak_p_value", "")
    return min((float(cell) for cell in cells if not is_missing(cell)), default=1.0)


def _render_regions(result: GroupResult, alpha: float) -> Markup:
    rows = read_table(result.region_tests_path)
    # Not by p-value: regions with nothing but leakage can be the most consistent.
    effect_column = "peak_effect" if result.analysis.has_time_courses else "effect"
    rows.sort(key=lambda row: -abs(float(row[effect_column])))
    return render_template(
        "group/regions",
        significant_rows=[row for row in rows if _get_min_p_value(row) < alpha],
        other_rows=[row for row in rows if _get_min_p_value(row) >= alpha],
        has_annotations=len({row["annotation"] for row in rows}) > 1,
        has_time=result.analysis.has_time_courses,
        units=result.sidecar.effect_units,
        alpha=alpha,
    )


def render_group_report(task: str, name: str, result: GroupResult, inflated_path: Path) -> str:
    """Return the HTML report of the group `name` of `task`."""
    brain, sidecar = Brain(inflated_path), result.sidecar
    settings = SummaryConfig(**sidecar.settings).group
    plotters = {"mean map": maps.plot_mean_map, "count of subjects": maps.plot_subject_counts}
    if result.has_effect:
        plotters["effect map"] = maps.plot_effect_map
    if result.clusters:
        plotters["clusters"] = maps.plot_cluster_extents
    return render_template(
        "group",
        task=task,
        name=name,
        analysis=result.analysis,
        sidecar=sidecar,
        design=result.design,
        settings=settings,
        positive_effect=describe_positive_effect(result.design),
        positive_value=describe_positive_value(result.analysis, result.contrast, result.is_paired),
        is_mean=result.is_mean,
        has_signed_values=result.has_signed_values,
        design_section=render_or_placeholder("The design", _render_design, result),
        figures={
            key: render_or_placeholder(f"The {key}", plot, result, brain)
            for key, plot in plotters.items()
        },
        clusters=result.clusters,
        cluster_figures=[
            render_or_placeholder("The subjects' values", plot_cluster_values, result, index)
            for index in range(len(result.clusters))
        ],
        regions=render_or_placeholder("The regions", _render_regions, result, settings.alpha),
        components=[
            (item, render_or_placeholder("The component", maps.plot_component, result, i, brain))
            for i, item in enumerate(sidecar.components)
        ],
        viewer=render_or_placeholder("The 3D viewer", render_viewer, brain),
    )
