"""The sections of a power analysis: its patches or map, and the fit at the sensors."""

from markupsafe import Markup

from cuvee.report.analysis_result import AnalysisResult
from cuvee.report.plots.brain import Brain
from cuvee.report.plots.topography import format_color_limit, render_panels
from cuvee.report.rendering import render_or_placeholder, render_template
from cuvee.report.sections.patches import render_patch_section


def render_patches(result: AnalysisResult, brain: Brain) -> Markup:
    return render_patch_section("sections/power_patches", result, brain)


def _plot_fit(result: AnalysisResult) -> Markup:
    """Plot measured and modelled power on separate scales, since patches model only a part."""
    fields, panels = result.sensor_fields, []
    maps = {"measured": fields.measured}
    if fields.modelled is not None:
        maps["modelled"] = fields.modelled
    for channel_type, has_type, layout in result.iter_channel_types():
        unit, unit_factor = channel_type.unit, channel_type.unit_factor
        if result.is_tested:  # the values are relative changes
            unit, unit_factor = "%", 100
        for label, values in maps.items():
            figure, limit = layout.plot_maps({label: layout.average_channels(values[has_type, 0])})
            caption = f"{channel_type.title}: {format_color_limit(unit_factor * limit, unit)}"
            panels.append((figure, caption))
    return render_panels(panels)


def render_fit(result: AnalysisResult, brain: Brain) -> Markup:
    figure = render_or_placeholder("The fields", _plot_fit, result)
    return render_template("sections/power_fit", result=result, figure=figure)
