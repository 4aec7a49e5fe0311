"""The first level of a repeated-measures design: one weighted sum of sessions for each subject."""

from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from cuvee.bids.design_matrix import DesignMatrix, build_design_matrix
from cuvee.bids.formula import Effect, Formula, format_term
from cuvee.errors import InputError

type SessionRows = dict[str, dict[str, dict[str, str]]]  # by subject label, session and column

_TOLERANCE = 1e-8


@dataclass(frozen=True)
class WithinSubjectDesign:
    design: DesignMatrix  # of all sessions of all subjects
    weights: dict[str, dict[str, float]]  # by label and session, where the effect is estimable


def split_formula(
    formula: Formula, effect: Effect, within_columns: Container[str]
) -> tuple[Formula, Formula]:
    """Return the within-subject terms, and the between-subject terms that modify the effect."""
    within_effect = {variable for variable in effect if variable.column in within_columns}
    within_terms, between_terms = [], []
    for term in formula.terms:
        between_part = tuple(variable for variable in term if variable.column not in within_columns)
        if not between_part:
            within_terms.append(term)
        elif set(term) - set(between_part) == within_effect:
            between_terms.append(between_part)
    return Formula(tuple(within_terms)), Formula(tuple(between_terms))


def _compute_weights(matrix: list[list[float]], effect_index: int) -> list[float] | None:
    """Return the effect's row of the pseudo-inverse, or None if the effect is not estimable."""
    norms = np.linalg.norm(matrix, axis=0)
    norms[norms == 0] = 1
    normalized = np.array(matrix) / norms
    weights = np.linalg.pinv(normalized, rcond=_TOLERANCE)[effect_index]
    if not np.allclose(weights @ normalized, np.eye(len(norms))[effect_index], atol=1e-6):
        return None
    weights[abs(weights) < _TOLERANCE * abs(weights).max()] = 0
    # Rounded, so that the provenance does not depend on the machine's LAPACK.
    return [float(f"{weight:.10g}") for weight in weights / norms[effect_index]]


def _check_extrapolation(
    design: DesignMatrix, formula: Formula, label: str, indices: range
) -> None:
    """An effect is taken at the mean of each covariate, which the subject's sessions must span."""
    for variable, predictor in design.predictors.items():
        if predictor.is_factor or variable in design.effect_levels:
            continue
        values = [predictor.regressors[""][index] for index in indices]
        is_modifier = formula.has_term([*design.effect_levels, variable])
        if is_modifier and (min(values) > 0 or max(values) < 0):
            raise InputError(
                f"{variable.label} varies both within and between subjects, and the sessions of "
                f"sub-{label} do not span its mean; select one session, or put one value for each "
                "subject in participants.tsv"
            )


def build_within_design(
    rows: SessionRows, formula: Formula, effect: Effect, factor_columns: Container[str]
) -> WithinSubjectDesign:
    """Fit `formula`, which has only within-subject terms, to each subject's sessions."""
    named_rows = {
        f"sub-{label} ses-{session}": row
        for label, sessions in rows.items()
        for session, row in sessions.items()
    }
    design = build_design_matrix(named_rows, formula, effect, factor_columns)
    weights, indices = {}, range(0)
    for label, sessions in rows.items():
        indices = range(indices.stop, indices.stop + len(sessions))
        matrix = [design.matrix[index] for index in indices]
        if matrix and (subject_weights := _compute_weights(matrix, design.effect_index)):
            _check_extrapolation(design, formula, label, indices)
            weights[label] = dict(zip(sessions, subject_weights, strict=True))
    if not weights:
        raise InputError(
            f"no subject has sessions that separate {design.columns[design.effect_index]} from the "
            f"other within-subject terms of {' + '.join(map(format_term, formula.terms))}; remove "
            "a term or, in a crossover, put each subject's order in participants.tsv and model "
            "its interaction with the treatment"
        )
    return WithinSubjectDesign(design, weights)
