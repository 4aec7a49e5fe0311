"""The sections that an analysis type can name in `report_sections`. Imports no NumPy."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from markupsafe import Markup

from cuvee.config import Analysis
from cuvee.report.sections import descriptions
from cuvee.report.sidecars import AnalysisSidecars

if TYPE_CHECKING:
    from cuvee.report.analysis_result import AnalysisResult
    from cuvee.report.plots.brain import Brain


class SectionRole(StrEnum):
    """A subject's report has all results first, and the evidence for them last."""

    RESULT = "result"
    EVIDENCE = "evidence"


@dataclass(frozen=True)
class ReportSection:
    role: SectionRole
    renderer_name: str
    """`module:function` in this package; a name, since the index must not import the figures."""
    describe_methods: Callable[[AnalysisSidecars], Iterable[tuple[descriptions.Topic, str]]] = (
        lambda _: ()
    )
    """Yields its sentences for the methods text."""
    list_properties: Callable[[AnalysisSidecars], Iterable[tuple[str, str]]] = lambda _: ()
    """Yields the label and text of its rows in the table that precedes the evidence."""

    def import_renderer(self) -> Callable[[AnalysisResult, Brain], Markup]:
        return resolve_name(f"cuvee.report.sections.{self.renderer_name}")

    def render(self, result: AnalysisResult, brain: Brain) -> Markup:
        """Return the section's HTML, which is empty if it has nothing to show for `result`."""
        return self.import_renderer()(result, brain)


SECTIONS = {
    "evoked_patches": ReportSection(
        SectionRole.RESULT, "evoked:render_patches", descriptions.describe_evoked_patches
    ),
    "evoked_effect": ReportSection(
        SectionRole.RESULT, "effect:render_effect", descriptions.describe_evoked_effect
    ),
    "evoked_dss": ReportSection(
        SectionRole.EVIDENCE, "evoked:render_dss", descriptions.describe_evoked_dss
    ),
    "whitening": ReportSection(
        SectionRole.EVIDENCE,
        "evoked:render_whitening",
        descriptions.describe_whitening,
        descriptions.list_whitening_properties,
    ),
    "evoked_fit": ReportSection(SectionRole.EVIDENCE, "evoked:render_fit"),
    "gpca": ReportSection(SectionRole.EVIDENCE, "gpca:render_gpca", descriptions.describe_gpca),
    "power_patches": ReportSection(
        SectionRole.RESULT,
        "power:render_patches",
        descriptions.describe_power_patches,
        descriptions.list_power_properties,
    ),
    "power_effect": ReportSection(
        SectionRole.RESULT, "effect:render_effect", descriptions.describe_power_effect
    ),
    "power_fit": ReportSection(SectionRole.EVIDENCE, "power:render_fit"),
}


def get_sections(analysis: Analysis) -> list[ReportSection]:
    return [SECTIONS[name] for name in analysis.report_sections]
