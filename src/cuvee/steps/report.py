"""Write a subject's report. No other step plots, so a plotting error never loses a result."""

from pathlib import Path

from cuvee.derivatives.analysis_files import AnalysisFiles
from cuvee.report.inputs import FailureNote
from cuvee.report.subject import render_subject_report


def run(
    inflated: Path,
    html: Path,
    subject: str,
    analyses: list[dict[str, str]],
    notes: list[str],
    failures: list[list[str]],
) -> None:
    analysis_files = list(map(AnalysisFiles.from_json, analyses))
    failure_notes = [FailureNote(*failure) for failure in failures]
    report = render_subject_report(subject, analysis_files, notes, inflated, failure_notes)
    html.write_text(report, encoding="utf-8", errors="replace")
