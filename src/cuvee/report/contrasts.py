"""The sides of a contrast, and the meaning of its sign, in the user's names. Imports no NumPy."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple, Self

from cuvee.config import Analysis
from cuvee.derivatives.schemas.group_design import GroupDesign
from cuvee.planning.groups import GroupMember

_SIDE_FIELDS = {
    "session": attrgetter("recording.session"),
    "analysis": attrgetter("analysis"),
    "task": attrgetter("recording.task"),
}


class Contrast(NamedTuple):
    """The labels of `condition` and `against` in effect.npz and values.tsv."""

    condition: str
    against: str | None  # None if nothing is subtracted

    @classmethod
    def from_analysis(cls, analysis: Analysis) -> Self:
        condition = " + ".join(analysis.condition or [])
        if against := analysis.resolved_against:
            reference = " + ".join(against.condition or [])
            if against.task == analysis.task:
                return cls(condition, reference)
            return cls(
                f"{condition} in the task {analysis.task}".removeprefix(" in "),
                f"{reference} in the task {against.task}".removeprefix(" in "),
            )
        all_trials = "the whole recording" if analysis.segment_seconds else "all events"
        return cls(condition or all_trials, "its baseline" if analysis.against else None)


def label_paired_sides(members: Sequence[GroupMember]) -> list[str]:
    """Return the labels of the added and the subtracted results; empty if none is subtracted."""
    sides = [m for m in members if m.weight > 0], [m for m in members if m.weight < 0]
    if not sides[1]:
        return []
    labels: tuple[list[str], list[str]] = [], []
    for field, get_value in _SIDE_FIELDS.items():
        added, subtracted = (set(map(get_value, side)) for side in sides)
        if added.isdisjoint(subtracted):
            for label, values in zip(labels, (added, subtracted), strict=True):
                label.append(f"{field} {' + '.join(sorted(map(str, values)))}")
    if not labels[0]:  # a column of sessions.tsv assigns the sides differently in each subject
        return ["the sessions that the model adds", "those that it subtracts"]
    return [", ".join(label) for label in labels]


def describe_positive_value(analysis: Analysis, contrast: Contrast, is_paired: bool = False) -> str:
    """Return what a positive value of one subject means, as a clause."""
    quantity = "the response" if analysis.has_time_courses else "power"
    if is_paired and analysis.against:
        quantity = "the analysis's contrast"
    if contrast.against is not None:
        return f"{quantity} is larger for {contrast.condition} than for {contrast.against}"
    if analysis.has_time_courses:
        return f"there is a response to {contrast.condition}, of either polarity"
    return "the power exceeds one squared unit of the filter's output"


def get_covariate_label(design: GroupDesign) -> str | None:
    """Return the name of `effect_values` if they are a covariate, and None if they are levels."""
    if isinstance(design.effect_values[0], str):
        return None
    column = design.columns[design.effect_index]
    return f"first covariate of {column}" if ":" in column else column


def describe_positive_effect(design: GroupDesign) -> str:
    """Return what a positive effect means for the subjects' values, as a clause."""
    levels = set(design.effect_values)
    if ":" not in design.columns[design.effect_index]:
        if covariate := get_covariate_label(design):
            return f"the subjects' values increase with {covariate}"
        if len(levels) == 2:
            codes = (row[design.effect_index] for row in design.matrix)
            code_by_level = dict(zip(design.effect_values, codes, strict=True))
            reference, level = sorted(levels, key=code_by_level.__getitem__)
            return f"the subjects' values are higher for {level} than for {reference}"
    return f"the effect ({design.description}) is positive"
