"""A subject's report: the results, then the recordings, then the evidence for each result."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup

from cuvee.bids.recording_id import RecordingId
from cuvee.derivatives.analysis_files import AnalysisFiles
from cuvee.report.analysis_result import AnalysisResult
from cuvee.report.inputs import FailureNote
from cuvee.report.plots.brain import Brain
from cuvee.report.plots.viewer import render_viewer
from cuvee.report.rendering import render_or_placeholder, render_template
from cuvee.report.sections.recording import render_recording, render_subtracted_recording
from cuvee.report.sections.registry import SectionRole, get_sections


@dataclass(frozen=True)
class _RenderedAnalysis:
    result: AnalysisResult
    recording_title: str
    result_sections: list[Markup]
    property_table: Markup
    evidence_sections: list[Markup]


def _format_recording_title(recording: RecordingId) -> str:
    entities = [f"{key} {value}" for key, value in recording.entity_items if key != "sub"]
    return ", ".join([*entities, recording.datatype.upper()])


def _render_sections(result: AnalysisResult, role: SectionRole, brain: Brain) -> list[Markup]:
    return [
        render_or_placeholder(f"The {role}", section.render, result, brain)
        for section in get_sections(result.analysis)
        if section.role is role
    ]


def _render_property_table(result: AnalysisResult) -> Markup:
    sections = get_sections(result.analysis)
    section_rows = [row for section in sections for row in section.list_properties(result)]
    return render_template("sections/properties", result=result, section_rows=section_rows)


def _render_analysis(result: AnalysisResult, brain: Brain) -> _RenderedAnalysis:
    return _RenderedAnalysis(
        result=result,
        recording_title=_format_recording_title(result.files.recording),
        result_sections=_render_sections(result, SectionRole.RESULT, brain),
        property_table=render_or_placeholder("The evidence", _render_property_table, result),
        evidence_sections=_render_sections(result, SectionRole.EVIDENCE, brain),
    )


def _render_recordings(results: list[AnalysisResult]) -> list[tuple[str, Markup]]:
    """Return the title and section of each recording that an analysis images or subtracts."""
    renderers = {r.files.against_recording: (render_subtracted_recording, r) for r in results}
    renderers |= {r.files.recording: (render_recording, r) for r in results}
    return [
        (_format_recording_title(recording), render_or_placeholder("The recording", render, result))
        for recording, (render, result) in renderers.items()
    ]


def render_subject_report(
    subject: str,
    analyses: list[AnalysisFiles],
    notes: list[str],
    inflated_path: Path,
    failures: Sequence[FailureNote] = (),
) -> str:
    """Return the HTML report of `analyses`, whose paths are relative to the working directory."""
    brain, results = Brain(inflated_path), list(map(AnalysisResult, analyses))
    needs_viewer = any(result.has_map for result in results)
    return render_template(
        "subject",
        subject=subject,
        notes=notes,
        failures=failures,
        analyses=[_render_analysis(result, brain) for result in results],
        recordings=_render_recordings(results),
        viewer=render_or_placeholder("The 3D viewer", render_viewer, brain) if needs_viewer else "",
    )
