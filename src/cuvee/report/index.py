"""The study's index. Snakemake's main process writes it twice a run, so it imports no NumPy."""

from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from markupsafe import Markup

from cuvee.bids.recording_id import RecordingId
from cuvee.bids.tables import MISSING, write_text
from cuvee.config.analysis import Analysis, parse_analysis
from cuvee.derivatives import paths
from cuvee.derivatives.analysis_files import AnalysisFiles
from cuvee.derivatives.provenance import Provenance
from cuvee.derivatives.schemas.group_sidecars import GroupSidecar
from cuvee.derivatives.schemas.preprocessing_sidecars import EpochsSidecar
from cuvee.derivatives.status import Status
from cuvee.errors import InputError
from cuvee.report.citations import list_cited_references
from cuvee.report.excerpt import read_excerpt
from cuvee.report.inputs import IndexContent
from cuvee.report.methods import MethodsText
from cuvee.report.outliers import METRICS, MIN_PEER_COUNT, Measurement, collect_measurements
from cuvee.report.plots.strip import Dot, plot_strip
from cuvee.report.rendering import render_or_placeholder, render_template
from cuvee.report.sidecars import AnalysisSidecars, read_group_design

Outcomes = dict[tuple[str, str], list[str]]  # by participant_id and session
Measurements = dict[str, list[Measurement]]  # by key of `METRICS`

_CORRUPT_FILE_ERRORS = InputError, LookupError, TypeError, ValueError, AttributeError


def _read_recording_settings(output_dir: Path, recording: RecordingId) -> dict[str, Any]:
    """Return the stored settings of the ingest, anatomy and BEM jobs of a recording."""
    path = paths.FORWARD_PROVENANCE.format(recording=recording)
    settings: dict[str, Any] = {}
    for upstream_path in Provenance.load(output_dir / path).upstream:
        settings |= Provenance.load(output_dir / upstream_path).settings
    return settings


def _read_analyses(
    output_dir: Path, analyses: list[AnalysisFiles], methods: MethodsText
) -> Outcomes:
    """Add each readable analysis to `methods`, and return the outcomes."""
    outcomes, described_recordings = defaultdict(list), set()
    for files in analyses:
        sidecars, recording = AnalysisSidecars(files, output_dir), files.recording
        with suppress(*_CORRUPT_FILE_ERRORS):
            outcome = f"{files.name}: {sidecars.estimate.result_text.lower()}"
            outcomes[recording.participant_id, recording.session or MISSING].append(outcome)
            methods.add_analysis(sidecars)
            if recording not in described_recordings:
                described_recordings.add(recording)
                methods.add_recording(sidecars, _read_recording_settings(output_dir, recording))
    return outcomes


def _render_subjects(
    content: IndexContent, outcomes: Outcomes, measurements: Measurements
) -> Markup:
    outlier_titles = defaultdict(set)
    for column, column_measurements in measurements.items():
        for measurement in column_measurements:
            if measurement.is_outlier:
                outlier_titles[measurement.participant_id].add(METRICS[column].title)
    status_order = list(Status)
    rows = sorted(
        content.status_rows,
        key=lambda row: (status_order.index(row.status), row.participant_id not in outlier_titles),
    )
    return render_template(
        "index/subjects",
        rows=rows,
        outcomes=outcomes,
        outlier_titles=outlier_titles,
        reported_subjects=content.reported_subjects,
        Status=Status,
        MISSING=MISSING,
    )


def _render_quality(measurements: Measurements) -> Markup:
    figures = []
    for column, metric in METRICS.items():
        if dots := [Dot(m.value, m.label, m.is_outlier) for m in measurements[column]]:
            outliers = [m for m in measurements[column] if m.is_outlier]
            figures.append((plot_strip(dots, metric.title, metric.min_deviation), outliers))
    return render_template("index/quality", figures=figures, min_peer_count=MIN_PEER_COUNT)


def _read_group_analysis(output_dir: Path, task: str, name: str) -> Analysis:
    """Return the analysis that the group's first member was computed with."""
    provenance_path = output_dir / paths.GROUP_PROVENANCE.format(task=task, analysis=name)
    first_member = Provenance.load(provenance_path).settings["members"][0]
    sidecar_path = output_dir / first_member["maps"].replace("_maps.npz", "_epo.json")
    return parse_analysis(EpochsSidecar.load(sidecar_path).analysis)


def _render_group(output_dir: Path, task: str, name: str, methods: MethodsText) -> Markup:
    """Render a group's summary, and add the group to `methods`."""
    report_url = paths.GROUP_REPORT.format(task=task, analysis=name)
    sidecar_path = output_dir / paths.GROUP_SIDECAR.format(task=task, analysis=name)
    sidecar = GroupSidecar.load(sidecar_path)
    analysis = _read_group_analysis(output_dir, task, name)
    methods.add_group(name, sidecar, analysis)
    return render_template(
        "index/group",
        task=task,
        name=name,
        analysis=analysis,
        sidecar=sidecar,
        design=read_group_design(sidecar),
        report_url=report_url if (output_dir / report_url).exists() else None,
        figure=read_excerpt(output_dir / report_url, sidecar_path),
    )


def write_index(output_dir: Path, content: IndexContent) -> None:
    """Write index.html. Its methods text depends only on the stored results."""
    methods = MethodsText()
    outcomes = _read_analyses(output_dir, content.analyses, methods)
    groups = [
        render_or_placeholder(
            f"The group of {name}", _render_group, output_dir, task, name, methods
        )
        for task, name in content.groups
    ]
    measurements = {
        column: collect_measurements(content.quality_rows, column) for column in METRICS
    }
    paragraph = methods.format_paragraph()
    status_counts = Counter(row.status for row in content.status_rows)
    html = render_template(
        "index",
        title=content.title,
        status_counts={status: status_counts[status] for status in Status if status_counts[status]},
        subjects=render_or_placeholder(
            "The subjects", _render_subjects, content, outcomes, measurements
        ),
        quality=render_or_placeholder("The quality figures", _render_quality, measurements),
        groups=groups,
        group_messages=content.group_messages,
        methods=paragraph,
        references=list_cited_references(paragraph),
    )
    write_text(output_dir / paths.INDEX, html)
