"""The section on an analysis's dense effect map, and both conditions at its peak."""

import numpy as np
from markupsafe import Markup

from cuvee.algorithms.maps import get_signed_peaks
from cuvee.derivatives.schemas.anatomy_arrays import MorphedMapArrays
from cuvee.derivatives.schemas.effect_arrays import EffectArrays
from cuvee.report.analysis_result import AnalysisResult
from cuvee.report.contrasts import Contrast, describe_positive_value
from cuvee.report.plots.brain import HEMISPHERE_LABELS, Brain
from cuvee.report.plots.colors import ColorScale
from cuvee.report.plots.time_courses import Line, plot_time_courses
from cuvee.report.rendering import render_or_placeholder, render_template


def _plot_effect_map(result: AnalysisResult, brain: Brain) -> Markup:
    effect, units = MorphedMapArrays.load_fields(
        result.get_path("maps.npz"), "effect", "effect_units"
    )
    peak_values = get_signed_peaks(effect)
    return brain.plot_map(peak_values, ColorScale.from_effect(peak_values, f"effect ({units})"))


def _plot_conditions(result: AnalysisResult, contrast: Contrast) -> Markup:
    condition, against, times, units, *vertices = EffectArrays.load_fields(
        result.get_path("effect.npz"),
        *("condition", "against", "times", "units", "lh_vertices", "rh_vertices"),
    )
    effect = condition if against is None else condition - against
    peak = int(np.abs(effect).max(axis=1).argmax())
    atlas = result.atlas
    source_index = atlas.find_source_indices(vertices)[peak]
    hemisphere = HEMISPHERE_LABELS[atlas.hemisphere_indices[source_index]]
    title = f"At the map's peak, in {hemisphere} {atlas.regions[source_index]}"
    lines = [Line(condition[peak], contrast.condition, "c0")]
    if against is not None:
        lines.append(Line(against[peak], contrast.against or "", "c3"))
        lines.append(Line(effect[peak], "difference", "guide"))
    if result.analysis.has_time_courses:
        return plot_time_courses(times, lines, f"{title} ({units})")
    return render_template("plots/levels", title=title, lines=lines, units=units)


def render_effect(result: AnalysisResult, brain: Brain) -> Markup:
    analysis = result.analysis
    if not (analysis.has_time_courses or analysis.against):  # the result is already dense
        return Markup()
    contrast = Contrast.from_analysis(analysis)
    return render_template(
        "sections/effect",
        analysis=analysis,
        contrast=contrast,
        positive_meaning=describe_positive_value(analysis, contrast),
        effect_map=render_or_placeholder("The effect map", _plot_effect_map, result, brain),
        conditions=render_or_placeholder("The conditions", _plot_conditions, result, contrast),
    )
