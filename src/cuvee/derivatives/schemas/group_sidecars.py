"""The sidecar of the group step."""

from dataclasses import dataclass
from typing import Any

from cuvee.derivatives.enums import Units
from cuvee.derivatives.schemas.base import store_as
from cuvee.derivatives.schemas.sidecar import Sidecar

UNTESTED_PREFIX = "Not tested"
"""Part of the file format: `Result` starts with it if no cluster test was possible."""


@dataclass(frozen=True, kw_only=True)
class GroupSidecar(Sidecar):
    """A group's `group.json`."""

    subject_count: int = store_as("NumberOfSubjects")
    subjects: list[str] = store_as("Subjects")
    """The `participant_id` of each included subject."""
    members: list[dict[str, str | None]] = store_as("Members")
    """The `participant_id`, `session` and `recording` of each included recording."""
    absence_reasons: dict[str, str] = store_as("Absent")
    """For each subject that is not included, the reason, by `participant_id`."""
    unlisted_subjects: list[str] = store_as("NotInParticipantsTable")
    """The included subjects that have no row in participants.tsv."""
    units: Units = store_as("Units")
    """Of the mean of the detected maps."""
    result: str = store_as("Result")
    """The outcome of the cluster test, for display."""
    components: list[dict[str, Any]] = store_as("Components")
    """The `Peak`, `Explained` and `Agreement` (None for one subject) of each component."""
    settings: dict[str, Any] = store_as("Settings")
    """The keys of the configuration's `summary` section that apply to groups."""
    design: dict[str, Any] | None = store_as("Design", default=None)
    """The fields of `GroupDesign`. This key and those below are absent in release 0.1.0."""
    subject_units: str | None = store_as("SubjectUnits", default=None)
    """Of the subjects' effect maps, values and scores: a value of `Units`."""
    effect_units: str | None = store_as("EffectUnits", default=None)
    """Of the group's effect: `SubjectUnits`, followed for a slope by "per unit of ..."."""
    bin_seconds: float | None = store_as("BinSeconds", default=None)
    """The time resolution of the tests; None for maps without time."""
    global_change: dict[str, float] | None = store_as("GlobalChange", default=None)
    """For power, the effect on each subject's median over the cortex: the `effect`, `ci_low`,
    `ci_high`, `cohens_d`, `t` and `p_value`. None if nothing was tested."""

    @property
    def is_tested(self) -> bool:
        """Whether the group met the requirements of the cluster test."""
        return not self.result.startswith(UNTESTED_PREFIX)
