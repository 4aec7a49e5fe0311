"""The status of each subject and session, derived from the provenance of its results."""

from collections import defaultdict
from collections.abc import Iterator

from cuvee.bids.completeness import INVALID_SUBJECT_REASON
from cuvee.bids.recording_id import RecordingId
from cuvee.bids.tables import MISSING
from cuvee.derivatives.status import Status, StatusRow
from cuvee.execution.failures import Failure
from cuvee.execution.job_graph import Job
from cuvee.execution.subject_state import SubjectState
from cuvee.planning.study import StudyPlan


def build_failure_row(participant_id: str, session: str, job: Job, failure: Failure) -> StatusRow:
    return StatusRow(
        participant_id, session, Status.FAILED, job.rule.name, failure.reason, job.log_path
    )


def _build_session_row(
    state: SubjectState, session: str, recordings: list[RecordingId]
) -> StatusRow:
    plan, participant_id = state.plan, f"sub-{state.plan.label}"
    summaries = filter(None, map(plan.event_summaries.get, recordings))
    all_notes = [note for summary in summaries for note in summary.notes]
    all_notes += [note for recording in recordings for note in plan.list_notes(recording)]
    notes = "; ".join(dict.fromkeys(all_notes + plan.ignored_notes))
    if not (jobs := state.graph.collect_jobs(plan.list_outputs(recordings))):
        reason = f"Nothing to analyse: {notes or 'it has no recording of the tasks'}."
        return StatusRow(participant_id, session, Status.SKIPPED, reason=reason)
    for job in (*jobs, state.full_report_job):
        if job in state.failures:
            return build_failure_row(participant_id, session, job, state.failures[job])
    if all(map(state.graph.is_current, jobs)) and state.has_report:
        reason = f"Note: {notes}." if notes else MISSING
        return StatusRow(participant_id, session, Status.OK, reason=reason)
    return StatusRow(participant_id, session, Status.PENDING)


def _build_subject_rows(state: SubjectState) -> Iterator[StatusRow]:
    recordings_by_session = defaultdict(list)
    for recording in state.plan.recordings:
        recordings_by_session[recording.session or MISSING].append(recording)
    for session, recordings in (recordings_by_session or {MISSING: []}).items():
        yield _build_session_row(state, session, recordings)


def build_status_rows(study: StudyPlan, states: list[SubjectState]) -> list[StatusRow]:
    """Return the rows of status.tsv, given the state of every subject that is not excluded."""
    rows = [row for state in states for row in _build_subject_rows(state)]
    rows += [
        StatusRow(f"sub-{label}", MISSING, Status.EXCLUDED, reason="Listed under exclude.")
        for label in study.excluded_labels
    ]
    rows += [
        StatusRow(name, MISSING, Status.SKIPPED, reason=f"Ignored: {INVALID_SUBJECT_REASON}.")
        for name in study.ignored_directories
    ]
    return sorted(rows, key=lambda row: row.participant_id)
