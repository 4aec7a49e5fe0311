"""The second-level linear model of a group: one row for each subject."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class GroupDesign:
    """A design with JSON values, so `GroupDesign(**asdict(design))` survives a step request.

    The response of a row is the sum of `weight` times the map over that subject's members.
    """

    subjects: list[str]  # the participant_id of each row, sorted
    columns: list[str]
    matrix: list[list[float]]  # (subjects, columns), of full column rank
    effect_index: int  # the tested column, whose coefficient is the effect
    variance_groups: list[str]  # subjects with equal labels share an error variance
    effect_values: list[str | float]  # each subject's level or raw covariate; "" for the intercept
    model: str = "1"
    description: str = "mean over subjects"
    unit_suffix: str = ""  # follows the units of the maps, such as " per unit of age"
    is_default: bool = False  # the one-sample group that each analysis gets

    @classmethod
    def for_mean(cls, subjects: Iterable[str]) -> Self:
        """Return the default one-sample design. Repeated `subjects` count once."""
        rows = sorted(set(subjects))
        return cls(
            subjects=rows,
            columns=["intercept"],
            matrix=[[1.0] for _ in rows],
            effect_index=0,
            variance_groups=["" for _ in rows],
            effect_values=["" for _ in rows],
            is_default=True,
        )
