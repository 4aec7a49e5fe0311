"""The section on a recording: its preprocessing, removed artifacts and coregistration."""

from typing import Any

import numpy as np
from markupsafe import Markup

from cuvee.derivatives.analysis_files import AGAINST_RAW_SIDECAR
from cuvee.derivatives.schemas.anatomy_arrays import CoregistrationArrays
from cuvee.derivatives.schemas.anatomy_sidecars import ForwardSidecar
from cuvee.derivatives.schemas.preprocessing_sidecars import RawSidecar
from cuvee.report.analysis_result import AnalysisResult
from cuvee.report.formatting import format_count, format_number, join_words
from cuvee.report.plots.coregistration import plot_coregistration
from cuvee.report.plots.time_courses import Line, plot_time_courses, render_columns
from cuvee.report.plots.topography import CHANNEL_TYPES, ChannelType, SensorLayout, render_panels
from cuvee.report.rendering import render_or_placeholder, render_template
from cuvee.report.sidecars import ArtifactKind, group_removed_components

_MAX_LINE_NOISE_COMPONENTS = 4  # of those that are plotted; each run may have dozens
_ARTIFACT_LABELS = {
    ArtifactKind.BLINK: "blink",
    ArtifactKind.HEARTBEAT: "heartbeat",
    ArtifactKind.LINE_NOISE: "line noise",
}


def _plot_artifact_trace(component: dict[str, Any]) -> Markup:
    trace, channel_type = component["trace"], CHANNEL_TYPES[component["channel_type"]]
    lines = [
        Line(channel_type.unit_factor * np.array(trace[stage]), stage, css_class)
        for stage, css_class in (("before", "muted"), ("after", "c0"))
    ]
    start, end = trace["window"]
    title = f"The average {component['kind']} at {trace['channel']} ({channel_type.unit})"
    return plot_time_courses(np.linspace(start, end, len(trace["before"])), lines, title)


def _describe_component(component: dict[str, Any], channel_type: ChannelType, peak: float) -> str:
    if component["kind"] == ArtifactKind.LINE_NOISE:
        return f"line noise at {join_words(map(format_number, component['frequencies']))} Hz"
    amplitude = f"{format_number(channel_type.unit_factor * peak)}\xa0{channel_type.unit}"
    return f"{format_count(component['n_events'], component['kind'])}, {amplitude}"


def _plot_artifacts(result: AnalysisResult, raw_sidecar: RawSidecar) -> Markup:
    """Plot the removed patterns at the channels that `result` has, and the event averages."""
    components, fields = raw_sidecar.removed_components, result.sensor_fields
    event_components = [c for c in components if c["kind"] != ArtifactKind.LINE_NOISE]
    line_components = [c for c in components if c["kind"] == ArtifactKind.LINE_NOISE]
    line_components.sort(key=lambda component: -component["score"])
    channel_names, panels = fields.channel_names.tolist(), []
    for component in event_components + line_components[:_MAX_LINE_NOISE_COMPONENTS]:
        pattern = np.array([component["pattern"].get(name, np.nan) for name in channel_names])
        for channel_type, has_type, _ in result.iter_channel_types():
            if (has_value := has_type & np.isfinite(pattern)).any():
                values = pattern[has_value]
                figure = SensorLayout(fields.positions[has_value]).plot_pattern(values)
                description = _describe_component(component, channel_type, np.abs(values).max())
                panels.append((figure, f"{channel_type.title}: {description}"))
    return render_panels(panels) + render_columns(list(map(_plot_artifact_trace, event_components)))


def _plot_coregistration(result: AnalysisResult) -> Markup:
    return plot_coregistration(CoregistrationArrays.load(result.get_path("coreg.npz")))


def _render_section(
    result: AnalysisResult, raw_sidecar: RawSidecar, forward_sidecar: ForwardSidecar | None
) -> Markup:
    figures = {}
    if raw_sidecar.removed_components:
        figures["artifacts"] = render_or_placeholder(
            "The artefacts", _plot_artifacts, result, raw_sidecar
        )
    if forward_sidecar:
        figures["coregistration"] = render_or_placeholder(
            "The coregistration", _plot_coregistration, result
        )
    component_counts = {
        _ARTIFACT_LABELS[kind]: len(components)
        for kind, components in sorted(group_removed_components(raw_sidecar).items())
    }
    return render_template(
        "sections/recording",
        raw=raw_sidecar,
        forward=forward_sidecar,
        notes=raw_sidecar.notes,
        component_counts=component_counts,
        figures=figures,
    )


def render_recording(result: AnalysisResult) -> Markup:
    """Render the recording that `result` images."""
    return _render_section(result, result.raw, result.forward)


def render_subtracted_recording(result: AnalysisResult) -> Markup:
    """Render the recording that `result` subtracts, whose forward model is not used."""
    return _render_section(result, RawSidecar.load(result.get_path(AGAINST_RAW_SIDECAR)), None)
