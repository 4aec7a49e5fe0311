"""The sections of an evoked analysis: its patches, DSS, whitening and the fit at the sensors."""

from typing import Any

import numpy as np
from markupsafe import Markup

from cuvee.derivatives.schemas.denoise_sidecars import EvokedSidecar
from cuvee.derivatives.schemas.inverse_arrays import EstimateFactors, EvokedSensorFields
from cuvee.report.analysis_result import AnalysisResult
from cuvee.report.formatting import format_milliseconds
from cuvee.report.plots.brain import Brain
from cuvee.report.plots.time_courses import (
    Line,
    make_amplitude_axis,
    make_butterfly_lines,
    make_numbered_lines,
    plot_time_courses,
    render_columns,
)
from cuvee.report.plots.topography import format_color_limit, render_panels
from cuvee.report.rendering import render_or_placeholder, render_template
from cuvee.report.sections.patches import render_patch_section
from cuvee.report.sidecars import ArtifactKind, group_removed_components

_MAX_LATENCY_COUNT = 3  # of the latencies at which topographies are plotted
_MIN_LATENCY_GAP_SECONDS = 0.02


def _load_evoked_fields(result: AnalysisResult, *field_names: str) -> list[Any]:
    return EvokedSensorFields.load_fields(result.get_path("fields.npz"), *field_names)


def _read_component_count(result: AnalysisResult) -> int:
    return EvokedSidecar.load(result.get_path("ave.json")).n_significant


def _plot_patch_time_courses(result: AnalysisResult) -> Markup:
    patch_kernels, component_time_courses, times = EstimateFactors.load_fields(
        result.get_path("factors.npz"), "patch_kernels", "time_courses", "times"
    )
    unit_factor, units = result.display_units
    time_courses = []
    for kernel in patch_kernels:
        active_kernel = kernel[kernel.any(axis=(1, 2))]
        magnitudes = np.linalg.norm(active_kernel @ component_time_courses, axis=1)
        time_course = magnitudes.sum(axis=0) if result.is_current else magnitudes.mean(axis=0)
        time_courses.append(unit_factor * time_course)
    labels = [f"{patch['hemi']} {patch['region']}" for patch in result.patches]
    title = f"{'Total current' if result.is_current else 'Mean'} of each patch ({units})"
    return plot_time_courses(times, make_numbered_lines(time_courses, labels), title)


def render_patches(result: AnalysisResult, brain: Brain) -> Markup:
    time_courses, has_sensor_response = Markup(), True
    if result.patches:
        time_courses = render_or_placeholder("The time courses", _plot_patch_time_courses, result)
    else:
        has_sensor_response = _read_component_count(result) > 0
    return render_patch_section(
        "sections/evoked_patches",
        result,
        brain,
        time_courses=time_courses,
        has_sensor_response=has_sensor_response,
    )


def _plot_averages(result: AnalysisResult) -> Markup:
    averages, times = _load_evoked_fields(result, "averages", "epoch_times")
    plots = []
    for channel_type, has_type, _ in result.iter_channel_types():
        scaled_averages = channel_type.unit_factor * averages[:, has_type]
        y_axis = make_amplitude_axis(scaled_averages)
        for average, stage in zip(scaled_averages, ("before", "after"), strict=True):
            title = f"{channel_type.title} {stage} DSS ({channel_type.unit})"
            lines = make_butterfly_lines(average)
            plots.append(plot_time_courses(times, lines, title, result.analysis.window, y_axis))
    return render_columns(plots)


def _plot_dss_patterns(result: AnalysisResult) -> Markup:
    (patterns,) = _load_evoked_fields(result, "dss_patterns")
    panels = [
        (layout.plot_pattern(pattern[has_type]), f"component {number}, {channel_type.title}")
        for number, pattern in enumerate(patterns.T, 1)
        for channel_type, has_type, layout in result.iter_channel_types()
    ]
    return render_panels(panels)


def render_dss(result: AnalysisResult, brain: Brain) -> Markup:
    component_count, patterns = _read_component_count(result), Markup()
    if component_count:
        patterns = render_or_placeholder("The DSS components", _plot_dss_patterns, result)
    return render_template(
        "sections/evoked_dss",
        result=result,
        averages=render_or_placeholder("The averages", _plot_averages, result),
        patterns=patterns,
        component_count=component_count,
        has_blink_projector=ArtifactKind.BLINK in group_removed_components(result.raw),
    )


def _plot_whitening(result: AnalysisResult) -> Markup:
    whitened_power, times = _load_evoked_fields(result, "whitened_power", "times")
    average_rms, surrogate_rms = np.sqrt(whitened_power)
    lines = [
        Line(np.ones(len(times)), "expected of noise", "guide"),
        Line(surrogate_rms, "half of the trials sign-flipped", "muted"),
        Line(average_rms, "the average", "c0"),
    ]
    return plot_time_courses(times, lines, "Whitened amplitude (root mean square)")


def render_whitening(result: AnalysisResult, brain: Brain) -> Markup:
    figure = render_or_placeholder("The whitening", _plot_whitening, result)
    return render_template("sections/whitening", figure=figure)


def _select_latencies(patches: list[dict[str, str]]) -> list[float]:
    """Return the distinct peak latencies of the first patches in s, in ascending order."""
    latencies: list[float] = []
    for patch in patches:
        latency = float(patch["latency_s"])
        if all(abs(latency - selected) > _MIN_LATENCY_GAP_SECONDS for selected in latencies):
            latencies.append(latency)
    return sorted(latencies[:_MAX_LATENCY_COUNT])


def _plot_fit(result: AnalysisResult) -> Markup:
    """Plot the measured topographies, with the modelled ones and the residuals if there are any."""
    (times,) = _load_evoked_fields(result, "times")
    fields, panels = result.sensor_fields, []
    for latency in _select_latencies(result.patches):
        sample = int(np.abs(times - latency).argmin())
        for channel_type, has_type, layout in result.iter_channel_types():
            measured = fields.measured[has_type, sample]
            maps = {"measured": measured}
            caption = f"{channel_type.title} at {format_milliseconds(latency)} ms: "
            if fields.modelled is not None:
                modelled = fields.modelled[has_type, sample]
                residual = measured - modelled
                maps |= {"modelled": modelled, "residual": residual}
                explained_fraction = 1 - np.sum(residual**2) / np.sum(measured**2)
                caption += f"the patches explain {100 * max(explained_fraction, 0):.0f} %; "
            figure, limit = layout.plot_maps(
                {label: layout.combine_fields(values) for label, values in maps.items()}
            )
            caption += format_color_limit(channel_type.unit_factor * limit, channel_type.unit)
            panels.append((figure, caption))
    return render_panels(panels)


def render_fit(result: AnalysisResult, brain: Brain) -> Markup:
    if not result.patches:
        return Markup()
    figure = render_or_placeholder("The fields", _plot_fit, result)
    return render_template("sections/evoked_fit", result=result, figure=figure)
