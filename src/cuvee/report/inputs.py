"""The records that the workflow passes to the reports. Imports no NumPy."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from cuvee.derivatives.analysis_files import AnalysisFiles
from cuvee.derivatives.status import StatusRow
from cuvee.planning.groups import GroupKey


class FailureNote(NamedTuple):
    """A failed job, as a subject's report shows it."""

    description: str
    step: str
    reason: str
    log: str


@dataclass(frozen=True)
class IndexContent:
    """What the index shows. Only current results are listed."""

    title: str
    status_rows: list[StatusRow]
    quality_rows: list[dict[str, Any]]  # by column of quality.tsv; a missing metric is None
    analyses: list[AnalysisFiles]
    reported_subjects: set[str]  # the participant_id of each subject that has a report
    groups: list[GroupKey]
    group_messages: list[str]
