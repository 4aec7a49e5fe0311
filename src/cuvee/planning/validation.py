"""Checks of a configuration against the dataset, before any job starts."""

from collections import Counter, defaultdict
from itertools import pairwise
from statistics import median

from cuvee.bids.conditions import matches_condition
from cuvee.bids.empty_room import list_shared_empty_rooms
from cuvee.bids.trial_counts import TrialCounts
from cuvee.config import Against, Analysis, Config
from cuvee.derivatives.output_directory import check_output_dir
from cuvee.errors import InputError, format_list, format_suggestion
from cuvee.io.recording_events import select_trials
from cuvee.planning.group_analyses import check_formula
from cuvee.planning.recording import read_planned_events
from cuvee.planning.study import StudyPlan
from cuvee.planning.subject import SubjectPlan

# No evoked component is this late in seconds, whereas in milliseconds it is a brainstem response.
LATE_WINDOW_SECONDS = 5.0


def _check_names_exist(
    name: str, selection: Analysis | Against, counts_by_task: dict[str, TrialCounts]
) -> None:
    if selection.task is not None and selection.task not in counts_by_task:
        raise InputError(
            f"The analysis '{name}' has the unknown task '{selection.task}'"
            f"{format_suggestion(selection.task, counts_by_task)}; the tasks are "
            f"{', '.join(counts_by_task)}."
        )
    counts = [counts_by_task[selection.task]] if selection.task else counts_by_task.values()
    for condition in selection.condition or ():
        if not any(task_counts.count_trials([condition]) for task_counts in counts):
            trial_types = sorted({t for task_counts in counts for t in task_counts.trial_types})
            raise InputError(
                f"The analysis '{name}' has the unknown condition '{condition}'"
                f"{format_suggestion(condition, trial_types)}; the conditions are "
                f"{format_list(trial_types, max_count=100) or 'none'}."
            )


def _check_tasks_and_conditions(config: Config, subjects: list[SubjectPlan]) -> None:
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for subject in subjects:
        for recording in subject.recordings:
            counts = subject.trial_counts.get(recording)
            totals[recording.task].update(counts.by_label if counts else ())
    counts_by_task = {task: TrialCounts(counts) for task, counts in totals.items()}
    # A condition may be in events that cannot be read, whose ingest jobs report the cause.
    unreadable_tasks = {r.task for subject in subjects for r in subject.unreadable_recordings}
    unknown_tasks = {task for task in unreadable_tasks if not totals[task]}
    for name, analysis in (config.analyses or {}).items():
        for selection in filter(None, (analysis, analysis.resolved_against)):
            if selection.task in unknown_tasks or (unknown_tasks and selection.task is None):
                continue
            _check_names_exist(name, selection, counts_by_task)


def _check_window_units(study: StudyPlan, name: str, analysis: Analysis) -> None:
    """Refuse a late window that starts after the next trial, as one in milliseconds does."""
    recordings = [
        recording
        for subject in study.selected_subjects
        for recording in subject.recordings.values()
        if name in subject.get_analyses(recording.id)
    ]
    intervals = []
    for recording in recordings:
        planned = read_planned_events(study.config, study.bids_root, study.output_dir, recording)
        for events in planned.events_by_run.values():
            onsets = {
                event.onset
                for event in select_trials(events)
                if matches_condition(analysis.condition, event.label, analysis.exact)
            }
            intervals += [later - earlier for earlier, later in pairwise(sorted(onsets))]
    start, end = analysis.window
    if intervals and start > median(intervals):
        raise InputError(
            f"The window of '{name}' starts {start:g} s after its event, but the next trial "
            f"follows after {median(intervals):.3g} s; times are in seconds, so for "
            f"milliseconds write [{start / 1000:g}, {end / 1000:g}]."
        )


def _check_group_analyses(study: StudyPlan, has_group_target: bool) -> None:
    """A run that computes no group may have too few subjects for a design."""
    for name, settings in study.group_analyses.items():
        check_formula(name, settings, study.covariates)
    if study.group_analyses and (has_group_target or not study.is_subset):
        study.groups = study.plan_groups(study.selected_labels, is_strict=True)


def check_study(study: StudyPlan, has_group_target: bool = False) -> None:
    """Raise `InputError` if the configuration asks for something that the dataset lacks.

    With `has_group_target`, groups are computed even if the run has only some of the subjects.
    """
    if not (subjects := study.selected_subjects):
        raise InputError("No subject is left to analyse; see 'subjects' and 'exclude'.")
    check_output_dir(study.output_dir, study.config.bids_root)
    list_shared_empty_rooms.cache_clear()
    if not any(subject.recordings for subject in subjects):
        raise InputError(f"The chosen subjects of {study.bids_root} have no MEG or EEG recordings.")
    try:
        _check_tasks_and_conditions(study.config, subjects)
    except InputError:  # the task or condition may belong to subjects that are not selected
        _check_tasks_and_conditions(study.config, list(map(study.get_subject, study.all_labels)))
    if not any(subject.targets for subject in subjects):
        skip_reasons = {
            reason
            for subject in subjects
            for reason_by_name in subject.selection.skip_reasons.values()
            for reason in reason_by_name.values()
        }
        reasons = format_list(sorted(skip_reasons), "; ", 5) or "the chosen subjects lack the task"
        raise InputError(f"There is nothing to analyse: {reasons}.")
    for name, analysis in (study.config.analyses or {}).items():
        if analysis.window[0] >= LATE_WINDOW_SECONDS and not study.is_demo:
            _check_window_units(study, name, analysis)
    _check_group_analyses(study, has_group_target)


def plan_study(config: Config, has_group_target: bool = False) -> StudyPlan:
    """Plan all selected subjects, and check the configuration against them."""
    study = StudyPlan(config)
    check_study(study, has_group_target)
    return study
