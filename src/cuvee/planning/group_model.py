"""A group analysis's formula, applied to its subjects: member weights and the design matrix."""

from collections import Counter
from dataclasses import dataclass

from cuvee.bids.design_matrix import DesignMatrix, build_design_matrix, describe_effect
from cuvee.bids.formula import Effect, Formula, parse_effect
from cuvee.bids.predictors import MIN_LEVEL_COUNT, Predictor, normalize_cell
from cuvee.config import GroupAnalysis
from cuvee.derivatives.schemas.group_design import GroupDesign
from cuvee.errors import InputError
from cuvee.planning.covariates import Covariates
from cuvee.planning.groups import GroupMember, SubjectResults
from cuvee.planning.within_subject import SessionRows, build_within_design, split_formula

_MIN_VARIANCE_GROUP_SIZE = 3  # subjects, for the cells of factors that are not tested


def _join_levels(factors: list[Predictor], row_count: int) -> list[str]:
    return [", ".join(str(f.values[index]) for f in factors) for index in range(row_count)]


def _list_variance_groups(design: DesignMatrix, subjects: list[str]) -> list[str]:
    factors = [predictor for predictor in design.predictors.values() if predictor.is_factor]
    tested_factors = [factor for factor in factors if factor.variable in design.effect_levels]
    cells = _join_levels(tested_factors or factors, len(subjects))
    smallest_cell, size = Counter(cells).most_common()[-1]
    if tested_factors and size < MIN_LEVEL_COUNT:
        raise InputError(
            f"only {subjects[cells.index(smallest_cell)]} has the levels ({smallest_cell}), and "
            f"each combination in the effect needs at least {MIN_LEVEL_COUNT} subjects"
        )
    return cells if tested_factors or size >= _MIN_VARIANCE_GROUP_SIZE else [""] * len(subjects)


def _list_effect_values(design: DesignMatrix) -> list[str | float]:
    """Return the effect's first covariate, or else the levels of its factors."""
    predictors = [design.predictors[variable] for variable in design.effect_levels]
    if covariates := [predictor for predictor in predictors if not predictor.is_factor]:
        return covariates[0].values
    return list(_join_levels(predictors, len(design.matrix)))


@dataclass
class GroupModel:
    """Subjects that the model cannot use move from `results` to `absence_reasons`."""

    settings: GroupAnalysis
    covariates: Covariates
    results: dict[str, SubjectResults]  # by label
    absence_reasons: dict[str, str]  # by label

    def _exclude_subject(self, label: str, reason: str) -> None:
        del self.results[label]
        self.absence_reasons[label] = reason

    def _list_values(self, column: str, label: str) -> list[str]:
        sessions = self.results[label].sessions
        return list(filter(None, (self.covariates.get_value(column, label, s) for s in sessions)))

    def _find_within_columns(self, formula: Formula) -> list[str]:
        return [
            column
            for column in formula.columns
            if any(
                len(set(map(normalize_cell, self._list_values(column, label)))) > 1
                for label in self.results
            )
        ]

    def _exclude_incomplete(self, columns: list[str]) -> None:
        for label, results in list(self.results.items()):
            if column := next((c for c in columns if not self._list_values(c, label)), None):
                reason = self.covariates.explain_missing(column, label, results.sessions[0])
                self._exclude_subject(label, reason)
        if not self.results:
            raise InputError("no subject has all the values that the model needs")

    def _collect_session_rows(self, columns: list[str]) -> tuple[SessionRows, dict[str, str]]:
        """Return the complete sessions, and by label why a subject's other sessions are not."""
        rows: SessionRows = {label: {} for label in self.results}
        reasons = {}
        for label, results in self.results.items():
            for session in filter(None, results.sessions):
                row = {c: self.covariates.get_value(c, label, session) or "" for c in columns}
                if column := next((c for c in columns if not row[c]), None):
                    reasons[label] = self.covariates.explain_missing(column, label, session)
                elif not results.select_session(session).is_complete:
                    reasons[label] = f"ses-{session} has only one side of the comparison"
                else:
                    rows[label][session] = row
        if not any(rows.values()):
            raise InputError("no session has all the values and results that the model needs")
        return rows, reasons

    def _weight_sessions(
        self, formula: Formula, effect: Effect, factor_columns: set[str]
    ) -> tuple[list[GroupMember], DesignMatrix]:
        rows, reasons = self._collect_session_rows(formula.columns)
        within = build_within_design(rows, formula, effect, factor_columns)
        for label in self.results.keys() - within.weights.keys():
            sessions = ", ".join(f"ses-{session}" for session in rows[label]) or "none"
            reason = f"its sessions ({sessions}) cannot estimate the effect of "
            self._exclude_subject(label, reasons.get(label, reason + ", ".join(formula.columns)))
        members = [
            member
            for label, weights in within.weights.items()
            for session, weight in weights.items()
            if weight
            for member in self.results[label].select_session(session).list_members(weight)
        ]
        return members, within.design

    def build_design(
        self, comparison: str | None, is_session_pair: bool
    ) -> tuple[list[GroupMember], GroupDesign]:
        """`comparison` describes the paired difference, if there is one, such as of sessions."""
        model = self.settings.model
        formula = Formula(()) if model is None else self.covariates.parse_model(model)
        effect = parse_effect(formula, self.settings.effect)
        factor_columns = self.covariates.list_factor_columns(formula) if formula.terms else set()
        within_columns = self._find_within_columns(formula)
        if within_columns and is_session_pair:
            raise InputError(
                f"{within_columns[0]} differs between the sessions that are subtracted; put one "
                "value for each subject in participants.tsv, or remove session and against to "
                "test it within subjects"
            )
        within_formula, between_formula = split_formula(formula, effect, within_columns)
        self._exclude_incomplete(between_formula.columns)
        designs = []
        if within_columns:
            members, within_design = self._weight_sessions(within_formula, effect, factor_columns)
            designs.append(within_design)
        else:
            members = [m for results in self.results.values() for m in results.list_members()]
        rows = {
            f"sub-{label}": {c: self._list_values(c, label)[0] for c in between_formula.columns}
            for label in sorted(self.results)
        }
        designs.append(design := build_design_matrix(rows, between_formula, effect, factor_columns))
        design.check_estimability("subjects")
        effect_levels = {v: level for d in designs for v, level in d.effect_levels.items()}
        predictors = {v: predictor for d in designs for v, predictor in d.predictors.items()}
        description = describe_effect(predictors, effect_levels, comparison or "mean over subjects")
        if comparison and effect_levels:
            description = f"{comparison}; {description}"
        if (session := self.settings.session) and not is_session_pair:
            description += f", in session {session}"
        return members, GroupDesign(
            subjects=list(rows),
            columns=design.columns,
            matrix=[[float(f"{value:.14g}") for value in row] for row in design.matrix],
            effect_index=design.effect_index,
            variance_groups=_list_variance_groups(design, list(rows)),
            effect_values=_list_effect_values(design),
            model=(model or "1").strip().removeprefix("~").strip(),
            description=description,
            unit_suffix="".join(d.unit_suffix for d in designs),
        )
