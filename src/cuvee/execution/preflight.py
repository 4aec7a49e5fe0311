"""What a run would find, compute and fail at, without reading any samples."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field

import mne

from cuvee.anatomy.coregistration.fit import fit_coregistration
from cuvee.anatomy.forward import check_reference_channels
from cuvee.anatomy.individual import load_scalp
from cuvee.bids.completeness import INVALID_SUBJECT_REASON
from cuvee.bids.recording_id import RecordingId
from cuvee.constants import MIN_TRIALS
from cuvee.errors import InputError
from cuvee.io.annotations import annotate_runs
from cuvee.io.runs import Run, open_runs
from cuvee.planning.analyses import count_trials, get_against_recording
from cuvee.planning.anatomy import check_anatomy
from cuvee.planning.study import StudyPlan
from cuvee.planning.subject import SubjectPlan
from cuvee.planning.validation import LATE_WINDOW_SECONDS
from cuvee.preprocessing.channel_projection import get_data_channel_names
from cuvee.preprocessing.concatenation import align_runs
from cuvee.preprocessing.maxwell import is_maxwell_required
from cuvee.preprocessing.parameters import CHANNEL_PROJECTION
from cuvee.preprocessing.resampling import compute_recording_sfreq
from cuvee.preprocessing.windows import check_window_length


@dataclass
class _RecordingCheck:
    lines: list[str] = field(default_factory=list)
    will_fail: bool = False
    sfreq: float | None = None  # after preprocessing; None if the runs cannot be opened

    def add_failure(self, error: Exception) -> None:
        is_expected = isinstance(error, InputError)
        self.lines.append(f"WILL FAIL: {'' if is_expected else f'{type(error).__name__}: '}{error}")
        self.will_fail = True


def _describe_runs(subject: SubjectPlan, runs: list[Run]) -> Iterator[str]:
    """Align `runs`, and give the first the bad channels of all."""
    head_shifts_mm = align_runs({run.path: run.raw for run in runs})
    info = runs[0].raw.info
    info["bads"] = sorted({channel for run in runs for channel in run.raw.info["bads"]})
    types = info.get_channel_types()
    channel_counts = ", ".join(f"{types.count(name)} {name}" for name in dict.fromkeys(types))
    seconds = sum(run.raw.duration for run in runs)
    run_count = f"{len(runs)} run{'s' if len(runs) > 1 else ''}"
    yield f"{run_count}, {seconds:.0f} s at {info['sfreq']:g} Hz; {channel_counts}"
    if info["bads"]:
        yield f"marked bad: {', '.join(info['bads'])}"
    if runs[0].electrode_source:
        yield f"electrodes: {runs[0].electrode_source}"
    if is_maxwell_required(runs, subject.config.preprocessing):
        yield "will be Maxwell-filtered"
    if len(head_shifts_mm) > 1:
        yield f"the head moves by up to {max(head_shifts_mm):.1f} mm between runs"
    if (channel_count := len(get_data_channel_names(info))) < CHANNEL_PROJECTION.min_rank:
        raise InputError(
            f"Source imaging needs at least {CHANNEL_PROJECTION.min_rank} good channels, but "
            f"{runs[0].path} has {channel_count}."
        )


def _describe_anatomy(
    subject: SubjectPlan, recording: RecordingId, info: mne.Info
) -> Iterator[str]:
    result = check_anatomy(subject.bids_root, subject.config.anatomy, recording)
    yield f"anatomy: {result.anatomy}, coregistered by {result.coregistration}"
    if result.error_message:
        raise InputError(result.error_message)
    anatomy = subject.get_anatomy(recording.session)
    spec = anatomy.find_coregistration(recording, subject.config.anatomy.trans_dir)
    fit_coregistration(info, load_scalp(anatomy.subject), spec)
    check_reference_channels(info)


def _check_recording(subject: SubjectPlan, recording: RecordingId) -> _RecordingCheck:
    check, settings = _RecordingCheck(), subject.config.preprocessing
    if subject.config.bids_root is None:  # the demo does not exist yet
        return check
    if summary := subject.event_summaries.get(recording):
        check.lines += summary.notes + summary.span_notes
    try:
        if message := subject.error_messages.get(recording):
            raise InputError(message)
        run_paths = list(subject.recordings[recording].runs)
        runs = open_runs(subject.bids_root, run_paths, settings.montage)
        annotate_runs(runs, subject.get_events_config(recording))
        check.lines = list(dict.fromkeys(check.lines + [n for run in runs for n in run.notes]))
        check.sfreq = compute_recording_sfreq(runs, settings)
        check.lines.extend(_describe_runs(subject, runs))
        check.lines.extend(_describe_anatomy(subject, recording, runs[0].raw.info))
    except Exception as error:  # whatever stops this would stop the recording's job too
        check.add_failure(error)
    return check


def _describe_analysis(
    subject: SubjectPlan, recording: RecordingId, name: str, sfreq: float | None
) -> Iterator[str]:
    analysis = subject.get_analyses(recording)[name]
    details = [analysis.describe()]
    if not analysis.segment_seconds:
        trial_count = count_trials(recording, analysis, subject.trial_counts)
        if trial_count < MIN_TRIALS:
            raise InputError(f"too few trials: {trial_count}, where {MIN_TRIALS} are needed.")
        details.append(f"{trial_count} trials")
    if analysis.has_time_courses and sfreq:
        check_window_length(analysis.window, sfreq, analysis.baseline)
    if subject.needs_empty_room(recording, name):
        if (empty_room := subject.empty_rooms[recording]).path is None:
            raise InputError(f"no empty room: {empty_room.rejection_reason or 'there is none'}.")
        details.append(f"noise from {empty_room.path.name}")
    yield f"will run {name}: {', '.join(details)}"
    if analysis.has_time_courses and analysis.window[1] >= LATE_WINDOW_SECONDS:
        yield (
            f"note: the window of {name} ends {analysis.window[1]:g} seconds after its event; "
            "did you mean milliseconds?"
        )


def _check_subject(subject: SubjectPlan) -> bool:
    """Print the checks of each recording that is used, and return whether one will fail."""
    if not subject.recordings:
        print(f"sub-{subject.label}\n  no MEG or EEG recording")
    for note in subject.ignored_notes:
        print(f"sub-{subject.label}\n  {note}")
    used_recordings = set(subject.unreadable_recordings)
    for files in subject.analysis_files:
        used_recordings |= {files.recording, files.against_recording}
    checks = {
        recording: _check_recording(subject, recording)
        if recording in used_recordings
        else _RecordingCheck()
        for recording in subject.recordings
    }
    for recording, check in checks.items():
        for name, analysis in subject.get_analyses(recording).items():
            sfreqs = check.sfreq, checks[get_against_recording(recording, analysis)].sfreq
            sfreq = min(filter(None, sfreqs), default=None)
            try:
                check.lines.extend(_describe_analysis(subject, recording, name, sfreq))
            except InputError as error:
                check.add_failure(InputError(f"{name}: {error}"))
        if lines := check.lines + [f"note: {note}" for note in subject.list_notes(recording)]:
            print("\n  ".join([recording.name, *lines]), flush=True)
    return any(check.will_fail for check in checks.values())


def _print_designs(study: StudyPlan) -> None:
    """Print each group analysis, and the subjects that it leaves out."""
    for key, group in study.groups.items():
        if not (design := group.design).is_default:
            lines = [
                f"group task-{key.task}_desc-{key.analysis}",
                f"will test {design.description}",
                f"{len(design.subjects)} subjects; columns: {', '.join(design.columns)}",
                *(f"without {name}: {reason}" for name, reason in group.absence_reasons.items()),
            ]
            print("\n  ".join(lines))


def _check_group(study: StudyPlan) -> bool:
    """Print why the group step will fail, and return whether it will."""
    try:
        if study.groups:
            study.read_participants()
    except InputError as error:
        print(f"group\n  WILL FAIL: {error}")
        return True
    return False


def run_preflight(study: StudyPlan) -> int:
    """Print what a run would do, and return an exit code: 1 if something will fail."""
    subjects = study.selected_subjects
    for name in study.ignored_directories:
        print(f"{name}\n  ignored: {INVALID_SUBJECT_REASON}")
    with mne.use_log_level("error"), warnings.catch_warnings(action="ignore"):
        failing = [f"sub-{subject.label}" for subject in subjects if _check_subject(subject)]
    if not study.is_subset:
        _print_designs(study)
    if _check_group(study):
        failing.append("the group")
    group_count = 0 if study.is_subset else len(study.groups)
    analysis_count = sum(len(subject.analysis_keys) for subject in subjects)
    print(
        f"\nSubjects: {len(subjects)} ({len(study.excluded_labels)} excluded). "
        f"Analyses: {analysis_count}. Group summaries: {group_count}. "
        f"Results go to {study.output_dir}"
    )
    print(f"Will fail: {', '.join(failing)}" if failing else "No failure is foreseen.")
    return int(bool(failing))
