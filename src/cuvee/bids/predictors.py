"""From a column of text to the centred regressors of a covariate or a factor."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean, stdev

from cuvee.bids.formula import POWERS, Variable
from cuvee.errors import InputError, format_list, format_suggestion

MIN_LEVEL_COUNT = 2  # rows of each level

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?")
_ELEMENTWISE = {"log": math.log, "log2": math.log2, "log10": math.log10, "sqrt": math.sqrt}


@dataclass(frozen=True)
class Predictor:
    """A coded variable.

    A covariate has one regressor, under the key "", with mean zero. A factor of k levels has one
    for each level but the reference: its indicator minus 1/k. That sums to zero over the levels,
    so other effects are averaged over them, and its coefficient is the level minus the reference.
    """

    variable: Variable
    values: list[str | float]  # each row's level, or its number before any transform
    regressors: dict[str, list[float]]
    reference: str | None = None  # None for a covariate

    @property
    def is_factor(self) -> bool:
        return self.reference is not None

    def format_name(self, level: str) -> str:
        return f"{self.variable.label}[{level}]" if self.is_factor else self.variable.label

    def select_level(self, level: str | None) -> str:
        """Return the key of the regressor that an effect with `level` tests."""
        label = self.variable.label
        if level is None and len(self.regressors) == 1:
            return next(iter(self.regressors))
        if not self.is_factor:
            raise InputError(f"{label} is numeric and has no level '{level}'; write C({label})")
        for spelling in (level, level.removeprefix("T.")) if level else ():
            if spelling in self.regressors:
                return spelling
        if level is None:
            cause = f"{label} has {len(self.regressors) + 1} levels"
        elif level == self.reference:
            cause = f"'{level}' is the reference level of {label}"
        else:
            cause = f"{label} has no level '{level}'{format_suggestion(level, self.regressors)}"
        choices = format_list(map(self.format_name, self.regressors), " or ")
        raise InputError(
            f"{cause}; in effect, write {choices} (minus {self.reference}), or choose another "
            f"reference in the model with C({label}, contr.treatment('level'))"
        )


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def normalize_cell(cell: str) -> str | float:
    """Return a key that is equal for two spellings of one value, such as 1 and 1.0, or M and m."""
    return float(cell) if _is_number(cell) else cell.strip().casefold()


def _is_numeric(variable: Variable, cells: Mapping[str, str]) -> bool:
    """Raise `InputError` for a column that is meant to be numeric, but has other values."""
    strays = {row: cell for row, cell in cells.items() if not _is_number(cell)}
    has_decimal_commas = all(_is_number(cell.replace(",", ".")) for cell in strays.values())
    if strays and (variable.transforms or has_decimal_commas or 2 * len(strays) <= len(cells)):
        listed = format_list((f"{row} has '{cell}'" for row, cell in strays.items()), max_count=5)
        raise InputError(
            f"{variable.label} needs numbers, but {listed}; write a number with a decimal point "
            f"or n/a, or C({variable.column}) in the model for a factor"
        )
    return not strays


def _apply_transform(transform: str, values: list[float]) -> list[float]:
    if transform in POWERS:
        return [value ** POWERS[transform] for value in values]
    if transform in _ELEMENTWISE:
        return list(map(_ELEMENTWISE[transform], values))
    mean, divisor = fmean(values), (stdev(values) or 1.0) if transform == "scale" else 1.0
    return [(value - mean) / divisor for value in values]


def _encode_covariate(variable: Variable, cells: Mapping[str, str]) -> Predictor:
    values = numbers = list(map(float, cells.values()))
    for transform in variable.transforms:
        try:
            values = _apply_transform(transform, values)
        except ValueError, OverflowError:
            row = list(cells)[values.index(min(values))]
            raise InputError(
                f"{variable.label} is undefined for {row}, whose {variable.column} is {cells[row]}"
            ) from None
    if math.isclose(min(values), max(values), rel_tol=1e-12):
        raise InputError(f"{variable.label} is constant ({values[0]:g}); remove it from the model")
    return Predictor(variable, list(numbers), {"": _apply_transform("center", values)})


def _list_levels(column: str, cells: Mapping[str, str]) -> list[str]:
    """Return the sorted levels, by value if all are numbers."""
    first_rows: dict[str | float, str] = {}
    for row, cell in cells.items():
        if cells[first_row := first_rows.setdefault(normalize_cell(cell), row)] != cell:
            raise InputError(
                f"{column} is '{cells[first_row]}' for {first_row} but '{cell}' for {row}; spell "
                "each level in one way"
            )
    counts = Counter(cells.values())
    for row, cell in cells.items():
        if counts[cell] < MIN_LEVEL_COUNT:
            raise InputError(
                f"only {row} has the level '{cell}' of {column}"
                f"{format_suggestion(cell, counts.keys() - {cell})}, and a level needs at least "
                f"{MIN_LEVEL_COUNT}; correct the value, or set it to n/a"
            )
    return sorted(counts, key=float if all(map(_is_number, counts)) else str)


def _encode_factor(variable: Variable, cells: Mapping[str, str]) -> Predictor:
    levels = _list_levels(variable.column, cells)
    named = levels[0] if variable.reference is None else variable.reference
    if (reference := {normalize_cell(k): k for k in levels}.get(normalize_cell(named))) is None:
        raise InputError(
            f"{variable.column} has no level '{named}'{format_suggestion(named, levels)}; its "
            f"levels are {format_list(levels)}"
        )
    regressors = {
        level: [(cell == level) - 1 / len(levels) for cell in cells.values()]
        for level in levels
        if level != reference
    }
    return Predictor(variable, list(cells.values()), regressors, reference)


def encode_variable(variable: Variable, cells: Mapping[str, str], has_levels: bool) -> Predictor:
    """Code `cells`, which are by row name. With `has_levels`, numbers are levels of a factor."""
    if len(distinct_cells := set(cells.values())) == 1:
        raise InputError(
            f"{variable.column} is constant ('{distinct_cells.pop()}'); remove it from the model"
        )
    is_declared_factor = variable.is_factor or (has_levels and not variable.transforms)
    if not is_declared_factor and _is_numeric(variable, cells):
        return _encode_covariate(variable, cells)
    return _encode_factor(variable, cells)
