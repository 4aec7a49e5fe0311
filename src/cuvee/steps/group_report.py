"""Write a group's report."""

from pathlib import Path
from typing import Any

from cuvee.config.analysis import parse_analysis
from cuvee.report.group.document import render_group_report
from cuvee.report.group.result import GroupResult


def run(
    inflated: Path,
    components: Path,
    clusters: Path,
    subject_values: Path,
    region_tests: Path,
    maps: Path,
    sidecar: Path,
    html: Path,
    task: str,
    name: str,
    analysis: dict[str, Any],
    paired_sides: list[str],
) -> None:
    paths = components, clusters, subject_values, region_tests, maps, sidecar
    result = GroupResult(*paths, parse_analysis(analysis), paired_sides)
    report = render_group_report(task, name, result, inflated)
    html.write_text(report, encoding="utf-8", errors="replace")
