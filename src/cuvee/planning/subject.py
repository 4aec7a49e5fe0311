"""The plan of one subject: its recordings, their analyses, and the files that these need."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cuvee.bids.completeness import SubjectInventory, inspect_subject
from cuvee.bids.empty_room import EmptyRoomMatch, match_empty_room
from cuvee.bids.layout import Recording, find_recordings
from cuvee.bids.recording_id import Datatype, RecordingId
from cuvee.bids.trial_counts import TrialCounts
from cuvee.config import Analysis, Config, EventsConfig
from cuvee.derivatives import paths
from cuvee.derivatives.analysis_files import AnalysisFiles
from cuvee.errors import InputError, format_list
from cuvee.planning.analyses import (
    AnalysisSelection,
    get_against_recording,
    list_task_analyses,
    select_analyses,
)
from cuvee.planning.anatomy import AnatomySpec, find_anatomy
from cuvee.planning.recording import EventSummary, summarize_events
from cuvee.simulation import demo_design

_MAX_SKIP_NOTES = 10  # for each recording; a study may have thousands of rare trial types


@dataclass(frozen=True)
class SubjectPlan:
    """Each part is computed on first use. No part raises: the job that meets an error does."""

    config: Config
    bids_root: Path
    output_dir: Path
    label: str

    @cached_property
    def recordings(self) -> dict[RecordingId, Recording]:
        is_demo = self.config.bids_root is None
        list_recordings = demo_design.list_recordings if is_demo else find_recordings
        return {
            recording.id: recording for recording in list_recordings(self.bids_root, self.label)
        }

    @cached_property
    def inventory(self) -> SubjectInventory:
        return inspect_subject(self.bids_root, self.label, list(self.recordings.values()))

    def get_events_config(self, recording: RecordingId) -> EventsConfig | None:
        """Return the settings of events, or None if no analysis needs the trials of `recording`."""
        if self.config.analyses is None:
            return self.config.events
        analyses = list_task_analyses(self.config.analyses, recording.task)
        needs_trials = any(
            not a.segment_seconds or (a.resolved_against or a).condition for a in analyses
        )
        return self.config.events if needs_trials else None

    def _summarize_events(self, recording: Recording) -> EventSummary:
        if self.config.bids_root is None:
            return EventSummary(TrialCounts(Counter(demo_design.TRIAL_COUNTS)))
        if self.config.analyses and not list_task_analyses(self.config.analyses, recording.id.task):
            return EventSummary(TrialCounts(()))
        if message := self.inventory.missing_runs.get(recording.id):
            raise InputError(message)
        if not self.get_events_config(recording.id):
            return EventSummary(TrialCounts(()))
        ignored_paths = self.inventory.ignored_paths
        return summarize_events(
            self.config, self.bids_root, self.output_dir, recording, ignored_paths
        )

    @cached_property
    def _summaries_or_errors(self) -> dict[RecordingId, EventSummary | str]:
        results: dict[RecordingId, EventSummary | str] = {}
        for recording in self.recordings.values():
            try:
                results[recording.id] = self._summarize_events(recording)
            except InputError as error:
                results[recording.id] = str(error)
        return results

    @cached_property
    def event_summaries(self) -> dict[RecordingId, EventSummary]:
        """Only for the recordings that are complete, and whose events can be read."""
        return {r: s for r, s in self._summaries_or_errors.items() if isinstance(s, EventSummary)}

    @cached_property
    def error_messages(self) -> dict[RecordingId, str]:
        """Why each other recording cannot be planned. Its ingest job fails with this message."""
        return {r: m for r, m in self._summaries_or_errors.items() if isinstance(m, str)}

    @cached_property
    def trial_counts(self) -> dict[RecordingId, TrialCounts]:
        return {recording: summary.counts for recording, summary in self.event_summaries.items()}

    @property
    def unreadable_recordings(self) -> list[RecordingId]:
        return list(self.error_messages)

    @cached_property
    def selection(self) -> AnalysisSelection:
        return select_analyses(self.config, self.event_summaries)

    def get_analyses(self, recording: RecordingId) -> dict[str, Analysis]:
        return self.selection.analyses.get(recording, {})

    @cached_property
    def analysis_keys(self) -> list[tuple[RecordingId, str]]:
        return [(r, name) for r in self.recordings for name in self.get_analyses(r)]

    @cached_property
    def empty_rooms(self) -> dict[RecordingId, EmptyRoomMatch]:
        return {r.id: match_empty_room(self.bids_root, r) for r in self.recordings.values()}

    def needs_empty_room(self, recording: RecordingId, name: str) -> bool:
        if recording.datatype != Datatype.MEG:
            return False
        has_empty_room = self.empty_rooms[recording].path is not None
        return self.get_analyses(recording)[name].needs_empty_room(
            self.config.noise, has_empty_room
        )

    def get_anatomy(self, session: str | None) -> AnatomySpec:
        return find_anatomy(self.bids_root, self.config.anatomy, self.label, session)

    def list_notes(self, recording: RecordingId) -> list[str]:
        """Return what is left out of the analysis of `recording`, and why."""
        notes = list(self.selection.skip_reasons.get(recording, {}).values())
        if (hidden_count := len(notes) - _MAX_SKIP_NOTES) > 1:
            notes[_MAX_SKIP_NOTES:] = [f"{hidden_count:,} more analyses are left out"]
        if reason := self.empty_rooms[recording].rejection_reason:
            notes.append(f"the empty room is refused, since {reason}")
        return notes

    @property
    def ignored_notes(self) -> list[str]:
        """A note on the subject's files that are not analysed, if there are any."""
        ignored_paths = self.inventory.ignored_paths
        return (
            [f"ignored as missing or not valid BIDS: {format_list(ignored_paths)}"]
            if ignored_paths
            else []
        )

    @cached_property
    def analysis_files(self) -> list[AnalysisFiles]:
        files = []
        for recording, name in self.analysis_keys:
            analysis = self.get_analyses(recording)[name]
            anatomy_stem = self.get_anatomy(recording.session).name
            against_recording = get_against_recording(recording, analysis)
            files.append(
                AnalysisFiles(recording, name, analysis.type, anatomy_stem, against_recording)
            )
        return files

    def list_outputs(self, recordings: list[RecordingId] | None = None) -> list[str]:
        """Return the files that complete `recordings` (default: all), apart from the report."""
        selected = set(self.recordings if recordings is None else recordings)
        analyses = (files for files in self.analysis_files if files.recording in selected)
        outputs = {path for files in analyses for path in files.paths.values()}
        unreadable = selected.intersection(self.unreadable_recordings)
        return sorted(outputs | {paths.RAW.format(recording=recording) for recording in unreadable})

    @property
    def report_path(self) -> str | None:
        return paths.SUBJECT_REPORT.format(subject=self.label) if self.analysis_keys else None

    @property
    def targets(self) -> list[str]:
        return [self.report_path] if self.report_path else self.list_outputs()
