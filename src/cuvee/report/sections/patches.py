"""The source map and the patch table, which the result sections of all analysis types share."""

from typing import Any

import numpy as np
from markupsafe import Markup

from cuvee.algorithms.maps import get_signed_peaks
from cuvee.bids.tables import MISSING
from cuvee.derivatives.enums import Units
from cuvee.derivatives.schemas.anatomy_arrays import MorphedMapArrays
from cuvee.report.analysis_result import AnalysisResult
from cuvee.report.formatting import format_map_label
from cuvee.report.plots.brain import HEMISPHERE_LABELS, Brain
from cuvee.report.plots.colors import ColorScale
from cuvee.report.plots.viewer import render_viewer_button
from cuvee.report.rendering import render_or_placeholder, render_template


def _find_peak_vertices(result: AnalysisResult, hemisphere_size: int) -> list[int]:
    """Return each patch's peak as a vertex of fsaverage5, left hemisphere first."""
    atlas, peak_vertices = result.atlas, []
    for patch in result.patches:
        hemisphere_index = HEMISPHERE_LABELS.index(patch["hemi"])
        in_hemisphere = atlas.hemisphere_indices == hemisphere_index
        source_index = np.flatnonzero(in_hemisphere & (atlas.vertices == int(patch["vertex"])))[0]
        template_vertex = int(atlas.template_vertices[source_index])
        peak_vertices.append(template_vertex + hemisphere_index * hemisphere_size)
    return peak_vertices


def _plot_source_map(result: AnalysisResult, brain: Brain) -> Markup:
    maps, times, units = MorphedMapArrays.load_fields(
        result.get_path("maps.npz"), "detected", "times", "units"
    )
    peak_values = get_signed_peaks(maps)
    peak_vertices = _find_peak_vertices(result, len(peak_values) // 2)
    # Every patch in the table must be visible, however much stronger another one is.
    max_threshold = np.abs(peak_values[peak_vertices]).min(initial=np.inf) / 2
    label = format_map_label(result.analysis, Units(units))
    scale = ColorScale.from_values(peak_values, label, max_threshold)
    figure = brain.plot_map(peak_values, scale, peak_vertices)
    return figure + render_viewer_button(maps, times, scale, peak_vertices)


def _list_midline_patches(patches: list[dict[str, str]]) -> list[int]:
    """Return the 1-based numbers of the patches whose hemisphere is uncertain."""
    return [
        number
        for number, patch in enumerate(patches, 1)
        if patch["radius95_mm"] != MISSING
        and abs(float(patch["x"])) < float(patch["radius95_mm"]) / 2
    ]


def render_patch_section(
    template_name: str, result: AnalysisResult, brain: Brain, **context: Any
) -> Markup:
    """Render a template that extends sections/patches.html; `context` is for its blocks."""
    source_map = Markup()
    if result.has_map:
        source_map = render_or_placeholder("The map", _plot_source_map, result, brain)
    return render_template(
        template_name,
        result=result,
        source_map=source_map,
        midline_patches=_list_midline_patches(result.patches),
        MISSING=MISSING,
        **context,
    )
