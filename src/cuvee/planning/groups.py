"""The groups of a study: one for each analysis of a task that two or more subjects have."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from cuvee.bids.recording_id import RecordingId
from cuvee.config import Analysis
from cuvee.derivatives.schemas.group_design import GroupDesign
from cuvee.planning.analyses import make_default_labels
from cuvee.planning.subject import SubjectPlan


class GroupKey(NamedTuple):
    """The fields are the wildcards of the group's files."""

    task: str
    analysis: str


class GroupMember(NamedTuple):
    """One map. A subject's response is the sum of `weight` times the map over its members."""

    recording: RecordingId
    analysis: str  # the analysis's name in this recording
    weight: float


type Results = list[tuple[RecordingId, str]]  # each recording, with the analysis's name there


@dataclass(frozen=True)
class GroupPlan:
    analysis: Analysis
    members: list[GroupMember]
    design: GroupDesign
    absence_reasons: dict[str, str]  # by participant_id
    unreadable_recordings: list[RecordingId]  # of its tasks; they may turn out to be members


def weight_equally(results: Results, total: float = 1.0) -> list[GroupMember]:
    """Return members whose weights are equal within each subject, and add up to `total`."""
    counts = Counter(recording.subject for recording, _ in results)
    return [GroupMember(r, name, total / counts[r.subject]) for r, name in results]


@dataclass(frozen=True)
class SubjectResults:
    """One subject's results for a group analysis."""

    added: Results
    subtracted: Results | None = None  # None unless the comparison is paired

    @property
    def sessions(self) -> list[str | None]:
        return list(dict.fromkeys(r.session for r, _ in self.added + (self.subtracted or [])))

    @property
    def is_complete(self) -> bool:
        return bool(self.added) and self.subtracted != []

    def select_session(self, session: str) -> SubjectResults:
        def select_results(results: Results) -> Results:
            return [(r, name) for r, name in results if r.session == session]

        subtracted = self.subtracted and select_results(self.subtracted)
        return SubjectResults(select_results(self.added), subtracted)

    def list_members(self, weight: float = 1.0) -> list[GroupMember]:
        """Return `weight` times the mean of `added` minus the mean of `subtracted`."""
        return weight_equally(self.added, weight) + weight_equally(self.subtracted or [], -weight)


def explain_absence(subject: SubjectPlan, key: GroupKey, session: str | None = None) -> str:
    """Return why `subject` has no result for `key`, in `session` or by default in any."""
    recordings = (r for r in subject.recordings if session in (None, r.session))
    recording = next((r for r in recordings if r.task == key.task), None)
    if recording is None:
        return f"no recording of {key.task}" + (f" in session {session}" if session else "")
    skip_reasons = subject.selection.skip_reasons.get(recording, {})
    return skip_reasons.get(key.analysis, f"no trials for {key.analysis}")


def collect_results(subjects: list[SubjectPlan]) -> dict[GroupKey, Results]:
    """Default analyses are matched by condition, since their names depend on the other events."""
    members = defaultdict(list)
    members_by_condition: dict[str, dict[str, Results]] = defaultdict(dict)
    for subject in subjects:
        for recording, name in subject.analysis_keys:
            condition = subject.get_analyses(recording)[name].condition
            if condition and not subject.config.analyses:
                task_members = members_by_condition[recording.task]
                task_members.setdefault(condition[0], []).append((recording, name))
            else:
                members[GroupKey(recording.task, name)].append((recording, name))
    for task, task_members in members_by_condition.items():
        for trial_type, name in make_default_labels(task_members).items():
            members[GroupKey(task, name)] = task_members[trial_type]
    return dict(members)


def plan_groups(
    subjects: list[SubjectPlan], reason_by_omitted_label: dict[str, str]
) -> dict[GroupKey, GroupPlan]:
    """Return the groups of `subjects`, given why each other subject of the dataset is omitted."""
    subject_by_label = {subject.label: subject for subject in subjects}
    unreadable = [recording for subject in subjects for recording in subject.unreadable_recordings]
    groups = {}
    for key, members in collect_results(subjects).items():
        present_labels = {recording.subject for recording, _ in members}
        if len(present_labels) < 2:
            continue
        reasons = reason_by_omitted_label | {
            label: explain_absence(subject_by_label[label], key)
            for label in subject_by_label.keys() - present_labels
        }
        first_recording, first_name = members[0]
        first_subject = subject_by_label[first_recording.subject]
        analysis = first_subject.get_analyses(first_recording)[first_name]
        tasks = key.task, (analysis.resolved_against or analysis).task
        groups[key] = GroupPlan(
            analysis=analysis,
            members=weight_equally(members),
            design=GroupDesign.for_mean(recording.participant_id for recording, _ in members),
            absence_reasons={f"sub-{label}": reasons[label] for label in sorted(reasons)},
            unreadable_recordings=[r for r in unreadable if r.task in tasks],
        )
    return groups
