"""A group's figures on the cortex: the effect, the clusters, the patches and the components."""

from pathlib import Path

import numpy as np
from markupsafe import Markup

from cuvee.algorithms.maps import get_signed_peaks
from cuvee.report.excerpt import mark_excerpt
from cuvee.report.formatting import format_map_label
from cuvee.report.group.result import GroupResult
from cuvee.report.plots.brain import HEMISPHERE_LABELS, Brain
from cuvee.report.plots.colors import ColorScale
from cuvee.report.plots.strip import Dot, plot_strip
from cuvee.report.plots.time_courses import (
    Line,
    make_butterfly_lines,
    plot_time_courses,
    render_columns,
)
from cuvee.report.plots.viewer import render_viewer_button

_NO_DETECTION = Markup('<p class="no-result">No source was detected in any subject.</p>')


def _list_cluster_vertices(result: GroupResult) -> list[int]:
    """Return each cluster's location as a vertex of fsaverage5, left hemisphere first."""
    hemisphere_size = len(result.maps.t_values) // 2
    return [
        int(cluster["vertex"]) + HEMISPHERE_LABELS.index(cluster["hemi"]) * hemisphere_size
        for cluster in result.clusters
    ]


def plot_effect_map(result: GroupResult, brain: Brain) -> Markup:
    effect = result.maps.effect
    if effect is None or not effect.any():
        return Markup('<p class="no-result">The effect was not estimated.</p>')
    peak_values, vertices = get_signed_peaks(effect), _list_cluster_vertices(result)
    label = f"effect ({result.sidecar.effect_units}), significant or not"
    max_threshold = 0.8 * np.abs(peak_values[vertices]).min(initial=np.inf)
    scale = ColorScale.from_effect(peak_values, label, max_threshold)
    return mark_excerpt(brain.plot_map(peak_values, scale, vertices), result.sidecar_path)


def plot_cluster_extents(result: GroupResult, brain: Brain) -> Markup:
    t_values = result.maps.t_values * result.maps.is_significant
    peak_values, vertices = get_signed_peaks(t_values), _list_cluster_vertices(result)
    max_threshold = np.abs(t_values[t_values != 0]).min() / 2
    scale = ColorScale.from_values(peak_values, "t, in the significant clusters", max_threshold)
    figure = brain.plot_map(peak_values, scale, is_small=True)
    return figure + render_viewer_button(t_values, result.maps.times, scale, vertices)


def plot_mean_map(result: GroupResult, brain: Brain) -> Markup:
    maps = result.maps
    if not maps.mean_map.any():
        return _NO_DETECTION
    label = f"mean over subjects, not a test: {format_map_label(result.analysis, maps.units)}"
    peak_values = get_signed_peaks(maps.mean_map)
    scale = ColorScale.from_values(peak_values, label)
    figure = brain.plot_map(peak_values, scale)
    if not result.has_effect:
        figure = mark_excerpt(figure, result.sidecar_path)
    return figure + render_viewer_button(maps.mean_map, maps.times, scale)


def plot_subject_counts(result: GroupResult, brain: Brain) -> Markup:
    counts = result.maps.subject_counts
    if not counts.any():
        return _NO_DETECTION
    scale = ColorScale(float(counts.max()), threshold=0.5, is_signed=False, label="subjects")
    return brain.plot_map(counts.astype(float), scale)


def plot_component(result: GroupResult, index: int, brain: Brain) -> Markup:
    components, plots = result.components, []
    time_courses, scores = components.time_courses[..., index], components.scores[:, index]
    if time_courses.shape[1] > 1:
        lines = [*make_butterfly_lines(time_courses), Line(time_courses.mean(axis=0), "mean", "c0")]
        plots.append(plot_time_courses(components.times, lines, "Time course of each recording"))
    recordings = components.recordings.tolist()
    dots = [Dot(score, Path(stem).name) for score, stem in zip(scores, recordings, strict=True)]
    plots.append(plot_strip(dots, "Score of each recording", min_span=2 * np.abs(scores).max()))
    return brain.plot_pattern(components.patterns[:, index]) + render_columns(plots)
