"""The groups of `group_analyses`: which results each selects, and which it subtracts."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from cuvee.bids.formula import parse_effect
from cuvee.config import Analysis, Config, GroupAnalysis
from cuvee.config.analysis import MapQuantity
from cuvee.config.group_analysis import check_analysis_names
from cuvee.errors import InputError, format_list, format_suggestion
from cuvee.planning.covariates import Covariates
from cuvee.planning.groups import (
    GroupKey,
    GroupPlan,
    Results,
    SubjectResults,
    collect_results,
    explain_absence,
)
from cuvee.planning.subject import SubjectPlan


class _Side(NamedTuple):
    """The results on one side of a comparison."""

    session: str | None  # None for all
    analysis: str
    task: str

    @property
    def key(self) -> GroupKey:
        return GroupKey(self.task, self.analysis)


@contextmanager
def _prefix_errors(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"In the group analysis '{name}': {str(error).rstrip('.')}.") from None


def check_formula(name: str, settings: GroupAnalysis, covariates: Covariates) -> None:
    """Raise `InputError` for the errors in `model` and `effect` that no subject can change."""
    if settings.model is not None:
        with _prefix_errors(name):
            parse_effect(covariates.parse_model(settings.model), settings.effect)


def _describe_comparison(side: _Side, against: _Side) -> str:
    fields = zip(_Side._fields, side, against, strict=True)
    return ", ".join(f"{field} {a} minus {b}" for field, a, b in fields if a != b)


@dataclass(frozen=True)
class GroupAnalysisPlanner:
    config: Config
    subjects: list[SubjectPlan]
    reason_by_omitted_label: dict[str, str]  # for the dataset's other subjects
    covariates: Covariates

    @cached_property
    def _results(self) -> dict[GroupKey, Results]:
        return collect_results(self.subjects)

    def _get_analysis(self, side: _Side) -> Analysis:
        recording, name = self._results[side.key][0]
        subject = next(subject for subject in self.subjects if subject.label == recording.subject)
        return subject.get_analyses(recording)[name]

    def _list_tasks(self, analysis: str, task: str | None) -> list[str]:
        tasks = sorted(key.task for key in self._results if key.analysis == analysis)
        if not tasks:
            raise InputError(f"no subject has the analysis '{analysis}'")
        if task is not None and task not in tasks:
            raise InputError(
                f"the analysis '{analysis}' has no task '{task}'{format_suggestion(task, tasks)}; "
                f"its tasks are {format_list(tasks)}"
            )
        return tasks if task is None else [task]

    def _resolve_session(self, session: str | None, keys: list[GroupKey]) -> str | None:
        """Return the dataset's spelling of `session`. YAML reads a bare 01 as 1."""
        labels = sorted({r.session for key in keys for r, _ in self._results[key] if r.session})
        if session is None or session in labels:
            return session
        if len(matches := [k for k in labels if k.isdecimal() and str(int(k)) == session]) == 1:
            return matches[0]
        raise InputError(
            f"the analysis '{keys[0].analysis}' has no session '{session}'"
            f"{format_suggestion(session, labels)}; its sessions are "
            f"{format_list(labels) or 'none'}"
        )

    def _list_sides(self, analysis: str, task: str | None, session: str | None) -> list[_Side]:
        """Return one side for each task that has `session`."""
        keys = [GroupKey(name, analysis) for name in self._list_tasks(analysis, task)]
        label = self._resolve_session(session, keys)
        return list(filter(self._select_results, (_Side(label, analysis, k.task) for k in keys)))

    def _select_results(self, side: _Side) -> dict[str, Results]:
        results = defaultdict(list)
        for recording, name in self._results[side.key]:
            if side.session in (None, recording.session):
                results[recording.subject].append((recording, name))
        return results

    def _list_comparisons(self, settings: GroupAnalysis) -> list[list[_Side]]:
        """Return for each task its side, followed by the subtracted side if there is one."""
        sides = self._list_sides(settings.analysis, settings.task, settings.session)
        if (against := settings.against) is None:
            return [[side] for side in sides]
        analysis = against.analysis or settings.analysis
        candidates = self._list_sides(analysis, against.task, against.session or settings.session)
        tasks = [candidate.task for candidate in candidates]
        pairs = [[a, b] for a in sides for b in candidates if against.task or a.task == b.task]
        if not pairs and analysis != settings.analysis and len(candidates) == 1:
            pairs = [[side, candidates[0]] for side in sides]
        if not pairs:
            raise InputError(
                f"the results to subtract are in other tasks; set against.task to "
                f"{' or '.join(tasks)}"
            )
        if not (pairs := [pair for pair in pairs if pair[0] != pair[1]]):
            raise InputError("against selects the same results; name another session or task")
        return pairs

    def _check_comparable(self, side: _Side, against: _Side) -> None:
        first, second = self._get_analysis(side), self._get_analysis(against)
        inverse, against_inverse = (self.config.get_inverse(s.analysis) for s in (side, against))
        descriptions = [
            f"{analysis.get_map_quantity(settings)} from {settings.method}"
            for analysis, settings in ((first, inverse), (second, against_inverse))
        ]
        if descriptions[0] != descriptions[1]:
            raise InputError(
                f"'{side.analysis}' is {descriptions[0]} and '{against.analysis}' is "
                f"{descriptions[1]}, so their maps cannot be subtracted"
            )
        durations = [end - start for start, end in (x.epoch_intervals[0] for x in (first, second))]
        if first.get_map_quantity(inverse) is MapQuantity.POWER and not math.isclose(*durations):
            raise InputError(
                f"the windows of '{side.analysis}' and '{against.analysis}' last {durations[0]:g} "
                f"and {durations[1]:g} s, and log power depends on that, so their maps cannot be "
                "subtracted; give them equal lengths"
            )
        starts, ends = zip(first.window, second.window, strict=True)
        if first.has_time_courses and max(starts) >= min(ends):
            raise InputError(
                f"the windows of '{side.analysis}' and '{against.analysis}' do not overlap, so "
                "their maps cannot be subtracted"
            )

    def _plan_group(self, settings: GroupAnalysis, sides: list[_Side]) -> GroupPlan:
        from cuvee.planning.group_model import GroupModel  # imports NumPy

        inverse = self.config.get_inverse(sides[0].analysis)
        if self._get_analysis(sides[0]).get_map_quantity(inverse) is MapQuantity.NORMALIZED_POWER:
            raise InputError(
                f"a plain power map from {inverse.method} is relative to each recording's own "
                f"power, so recordings cannot be compared; use eLORETA for '{sides[0].analysis}'"
            )
        if is_paired := len(sides) > 1:
            self._check_comparable(*sides)
        selections = {side: self._select_results(side) for side in sides}
        results, reasons = {}, {}
        for subject in self.subjects:
            label = subject.label
            if side := next((s for s in sides if label not in selections[s]), None):
                reasons[label] = explain_absence(subject, side.key, side.session)
            else:
                results[label] = SubjectResults(*(selections[s][label] for s in sides))
        settings = settings.model_copy(update={"session": sides[0].session})
        try:
            if not results:
                raise InputError("no subject has both sides of the comparison")
            model = GroupModel(settings, self.covariates, results, reasons)
            is_session_pair = sides[0].session != sides[-1].session
            comparison = _describe_comparison(*sides) if is_paired else None
            members, design = model.build_design(comparison, is_session_pair)
        except InputError as error:
            absent = format_list((f"sub-{k}: {reasons[k]}" for k in sorted(reasons)), "; ", 5)
            suffix = f" (task {sides[0].task}, without {absent})" if absent else ""
            raise InputError(str(error).rstrip(".") + suffix) from None
        reasons |= self.reason_by_omitted_label
        analyses = list(map(self._get_analysis, sides))
        tasks = {s.task for s in sides} | {(a.resolved_against or a).task for a in analyses}
        return GroupPlan(
            analysis=analyses[0],
            members=members,
            design=design,
            absence_reasons={f"sub-{label}": reasons[label] for label in sorted(reasons)},
            unreadable_recordings=[
                recording
                for subject in self.subjects
                for recording in subject.unreadable_recordings
                if recording.task in tasks
                and any(s.session in (None, recording.session) for s in sides)
            ],
        )

    def plan_groups(self, name: str, settings: GroupAnalysis) -> dict[GroupKey, GroupPlan]:
        """Return the groups of one entry of `group_analyses`, or raise `InputError`."""
        names = self.config.analyses or {key.analysis for key in self._results}
        try:
            check_analysis_names(name, settings, names)
        except ValueError as error:
            raise InputError(f"In the configuration: {error}.") from None
        with _prefix_errors(name):
            comparisons = self._list_comparisons(settings)
            # As for default groups, a task that only one subject has gets no group.
            shared = [sides for sides in comparisons if len(self._select_results(sides[0])) > 1]
            return {
                GroupKey(sides[0].task, name): self._plan_group(settings, sides)
                for sides in shared or comparisons
            }
