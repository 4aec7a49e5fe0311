"""A table of text, a formula and an effect to a design matrix with one tested column.

Rows may be subjects, sessions or trials. Error messages are clauses, without a full stop.
"""

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from cuvee.bids.formula import INTERCEPT, Effect, Formula, Variable
from cuvee.bids.predictors import Predictor, encode_variable
from cuvee.errors import InputError, format_list

MIN_RESIDUAL_DEGREES = 2
_RANK_TOLERANCE = 1e-8  # of singular values, for columns of unit norm


@dataclass(frozen=True)
class DesignMatrix:
    columns: list[str]
    matrix: list[list[float]]  # (rows, columns); the first column is the intercept
    effect_index: int  # the column whose coefficient is the effect
    predictors: dict[Variable, Predictor]
    effect_levels: dict[Variable, str]  # the tested level of each variable; "" for a covariate

    @property
    def description(self) -> str:
        return describe_effect(self.predictors, self.effect_levels)

    @property
    def unit_suffix(self) -> str:
        """What the coefficient is divided by, such as " per unit of age"."""
        covariates = (v for v in self.effect_levels if not self.predictors[v].is_factor)
        return "".join(map(_format_unit, covariates))

    def check_estimability(self, row_noun: str) -> None:
        """Raise `InputError` if there are too few rows (`row_noun`), or collinear columns."""
        row_count, required_count = len(self.matrix), len(self.columns) + MIN_RESIDUAL_DEGREES
        if row_count < required_count:
            raise InputError(
                f"the columns {format_list(self.columns)} need at least {required_count} "
                f"{row_noun}, for {MIN_RESIDUAL_DEGREES} residual degrees of freedom, but there "
                f"are {row_count}"
            )
        matrix = np.array(self.matrix)
        matrix /= np.linalg.norm(matrix, axis=0).clip(1e-300)
        _, singular_values, right_vectors = np.linalg.svd(matrix, full_matrices=False)
        null_loadings = np.linalg.norm(right_vectors[singular_values < _RANK_TOLERANCE], axis=0)
        if names := [n for n, x in zip(self.columns, null_loadings, strict=True) if x > 1e-6]:
            raise InputError(
                f"the design is singular, since the columns {format_list(names)} are collinear; "
                "remove one of their terms from the model"
            )


def _format_unit(variable: Variable) -> str:
    *inner_transforms, last_transform = variable.transforms or ("",)
    inner_label = Variable(variable.column, tuple(inner_transforms)).label
    if last_transform == "scale":
        return f" per standard deviation of {inner_label}"
    return f" per unit of {inner_label if last_transform == 'center' else variable.label}"


def describe_effect(
    predictors: Mapping[Variable, Predictor],
    effect_levels: Mapping[Variable, str],
    mean: str = "mean",
) -> str:
    """Return a phrase such as "group: b minus a, adjusted for age"; `mean` is the intercept's."""
    parts = [
        f"{variable.label}: {level} minus {predictors[variable].reference}"
        if predictors[variable].is_factor
        else f"slope of {variable.label}"
        for variable, level in effect_levels.items()
    ]
    if len(parts) > 1:
        parts = ["interaction of " + " and ".join(f"({part})" for part in parts)]
    nuisance = ", ".join(v.label for v in predictors if v not in effect_levels)
    return (parts[0] if parts else mean) + (f", adjusted for {nuisance}" if nuisance else "")


def build_design_matrix(
    rows: Mapping[str, Mapping[str, str]],
    formula: Formula,
    effect: Effect,
    factor_columns: Container[str] = (),
) -> DesignMatrix:
    """Code a table. Call `check_estimability` on the result before fitting it.

    Parameters
    ----------
    rows : mapping
        At least one row, by the name that messages use. Each has a value in every column of
        `formula`, so the caller drops the rows with missing values.
    formula : Formula
        From `parse_formula` and `Formula.resolve_columns`.
    effect : dict
        From `parse_effect`.
    factor_columns : container of str
        The columns that are factors even if their values are numbers.
    """
    predictors = {
        variable: encode_variable(
            variable,
            {name: row[variable.column] for name, row in rows.items()},
            has_levels=variable.column in factor_columns,
        )
        for variable in formula.variables
    }
    effect_levels = {v: predictors[v].select_level(effect[v]) for v in predictors if v in effect}
    names, columns, effect_index = [INTERCEPT], [[1.0] * len(rows)], 0
    for term in formula.terms:
        for levels in product(*(predictors[variable].regressors for variable in term)):
            level_by_variable = dict(zip(term, levels, strict=True))
            if level_by_variable == effect_levels:
                effect_index = len(names)
            parts = [(predictors[variable], level) for variable, level in level_by_variable.items()]
            names.append(":".join(predictor.format_name(level) for predictor, level in parts))
            regressors = [predictor.regressors[level] for predictor, level in parts]
            columns.append(list(map(math.prod, zip(*regressors, strict=True))))
    matrix = list(map(list, zip(*columns, strict=True)))
    return DesignMatrix(names, matrix, effect_index, predictors, effect_levels)
