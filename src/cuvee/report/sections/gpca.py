"""The section on the GPCA components of the detected currents."""

import numpy as np
from markupsafe import Markup

from cuvee.anatomy.atlas import SurfaceMorph
from cuvee.derivatives.schemas.summary_arrays import SummaryArrays
from cuvee.report.analysis_result import AnalysisResult
from cuvee.report.plots.brain import Brain
from cuvee.report.plots.time_courses import make_numbered_lines, plot_time_courses
from cuvee.report.rendering import render_or_placeholder, render_template


def _plot_components(result: AnalysisResult, brain: Brain) -> Markup:
    gpca = SummaryArrays.load(result.get_path("gpca.npz"))
    if not len(gpca.amplitudes):
        return Markup("No component exceeds the noise.")
    source_indices = result.atlas.find_source_indices([gpca.lh_vertices, gpca.rh_vertices])
    morph = SurfaceMorph.load(result.get_path("morph.npz"))
    morph = morph.select_sources(source_indices, len(result.atlas.vertices))
    magnitudes = np.linalg.norm(gpca.patterns, axis=1)
    patterns = morph.compute_density(magnitudes, np.ones(len(source_indices)))
    unit_factor, units = result.display_units
    scores = unit_factor * (gpca.time_courses * gpca.amplitudes).T
    lines = make_numbered_lines(scores, [f"{100 * fraction:.0f} %" for fraction in gpca.explained])
    return render_template(
        "plots/components",
        time_courses=plot_time_courses(gpca.times, lines, f"Score of each component ({units})"),
        patterns=list(map(brain.plot_pattern, patterns.T)),
    )


def render_gpca(result: AnalysisResult, brain: Brain) -> Markup:
    if not result.patches:
        return Markup()
    figure = render_or_placeholder("The GPCA components", _plot_components, result, brain)
    return render_template("sections/gpca", figure=figure)
