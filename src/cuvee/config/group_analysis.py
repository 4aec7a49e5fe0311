"""The settings of a group analysis. Its formula is parsed when the groups are planned."""

from collections.abc import Collection
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from cuvee.config.section import Section
from cuvee.errors import format_list, format_suggestion

SessionLabel = Annotated[str, AfterValidator(lambda label: label.removeprefix("ses-"))]


class GroupAgainst(Section):
    session: SessionLabel | None = None
    """The session to subtract. Default: the same."""
    analysis: str | None = None
    """The analysis to subtract. Default: the same."""
    task: str | None = None
    """The task to subtract. Default: the same, or else the only task of `against.analysis`."""


def _reject_bare_name(value: Any) -> Any:
    if isinstance(value, str | int):
        raise ValueError(f"write {{session: {value}}}, {{analysis: {value}}} or {{task: {value}}}")
    return value


class GroupAnalysis(Section):
    analysis: str
    """The name of the analysis whose effect maps are tested."""
    task: str | None = None
    """The task's label. Default: one group for each task that has the analysis."""
    session: SessionLabel | None = None
    """Use only this session. Default: the mean of each subject's recordings."""
    against: Annotated[GroupAgainst | None, BeforeValidator(_reject_bare_name)] = None
    """Subtract another session, analysis or task within each subject: a paired comparison."""
    model: str | None = None
    """A formula on the columns of participants.tsv and sessions.tsv. Default: the mean."""
    effect: str | None = None
    """The term to test, such as `group`, `group[b]` or `group:age`. Default: the only term."""

    @model_validator(mode="after")
    def _validate_comparison(self) -> Self:
        if self.model is None and (self.effect or "intercept").lower() != "intercept":
            raise ValueError(f"the effect '{self.effect}' needs a model that has this term")
        if (against := self.against) is None:
            return self
        if against.session and self.session is None:
            raise ValueError("a comparison against a session must name its own session")
        if (
            against.session in (None, self.session)
            and against.analysis in (None, self.analysis)
            and against.task in (None, self.task)
        ):
            raise ValueError("against needs a different session, analysis or task")
        return self


def check_analysis_names(
    name: str, settings: GroupAnalysis, analysis_names: Collection[str]
) -> None:
    """Raise `ValueError` if `name` is taken, or if `settings` refer to an unknown analysis."""
    if name.lower() in map(str.lower, analysis_names):  # some file systems ignore case
        raise ValueError(
            f"the group analysis '{name}' has the name of an analysis, whose group files it would "
            "overwrite; rename it"
        )
    for reference in (settings.analysis, (settings.against or settings).analysis):
        if reference is not None and reference not in analysis_names:
            raise ValueError(
                f"the group analysis '{name}' has the unknown analysis '{reference}'"
                f"{format_suggestion(reference, analysis_names)}; the analyses are "
                f"{format_list(sorted(analysis_names))}"
            )
