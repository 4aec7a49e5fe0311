"""The files that describe a whole study: status.tsv, quality.tsv, the index and the settings."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

from cuvee.bids.tables import MISSING, write_table, write_text
from cuvee.config.files import format_config
from cuvee.derivatives import paths
from cuvee.derivatives.output_directory import write_description
from cuvee.derivatives.status import Status, StatusRow
from cuvee.errors import format_list
from cuvee.execution.archive import find_outdated_files
from cuvee.execution.job_graph import Job, JobGraph
from cuvee.execution.quality import QUALITY_COLUMNS, build_quality_rows
from cuvee.execution.status import build_failure_row, build_status_rows
from cuvee.execution.subject_state import SubjectState
from cuvee.packages import get_version
from cuvee.planning.study import StudyPlan
from cuvee.report.inputs import IndexContent

_OVERVIEW_FILES = (
    *(paths.STATUS, paths.QUALITY, paths.INDEX),
    *(paths.RESOLVED_CONFIG, paths.DESCRIPTION),
)
_MAX_LISTED_FAILURES = 20


def _format_failure(row: StatusRow) -> str:
    session = f" ses-{row.session}" if row.session != MISSING else ""
    return f"{row.participant_id}{session} failed at {row.step}: {row.reason} (log: {row.log})"


@dataclass(frozen=True)
class Overview:
    """A snapshot of all subjects, selected for this run or not."""

    study: StudyPlan
    graph: JobGraph

    @cached_property
    def subjects(self) -> list[SubjectState]:
        plans = map(self.study.get_subject, self.study.included_labels)
        return [SubjectState(plan, self.graph) for plan in plans]

    @cached_property
    def status_rows(self) -> list[StatusRow]:
        return build_status_rows(self.study, self.subjects)

    @cached_property
    def _group_jobs(self) -> list[Job]:
        sidecars = [paths.GROUP_SIDECAR.format(**key._asdict()) for key in self.study.groups]
        return self.graph.find_jobs([*sidecars, *self.study.list_group_targets()])

    @cached_property
    def _current_jobs(self) -> list[Job]:
        subject_jobs = (job for state in self.subjects for job in state.current_jobs)
        return [*dict.fromkeys(subject_jobs), *filter(self.graph.is_current, self._group_jobs)]

    @cached_property
    def _group_messages(self) -> list[str]:
        failures = {job: self.graph.read_failure(job) for job in self._group_jobs}
        if any(failures.values()):
            return [
                _format_failure(build_failure_row("The group", MISSING, job, failure))
                for job, failure in failures.items()
                if failure
            ]
        if all(map(self.graph.is_current, self._group_jobs)):
            return []
        if self.study.is_subset:
            return ["Only some subjects were chosen; the target `groups` summarises just those."]
        if failed := sorted(
            {r.participant_id for r in self.status_rows if r.status == Status.FAILED}
        ):
            listed = format_list(failed)
            return [f"The group waits for {listed}: fix the cause, or list them under `exclude`."]
        return ["The group is not up to date; run again without a target to make it."]

    def find_outdated_files(self) -> list[str]:
        """Return the results in the output directory that a fresh run would not write."""
        current_paths: set[str] = set()
        for job in self._current_jobs:
            provenance = self.graph.get_current_provenance(job)
            current_paths.update(
                job.outputs.values(), provenance.output_sizes if provenance else ()
            )
        patterns = [pattern for rule in self.graph.rules for pattern in rule.outputs.values()]
        return find_outdated_files(self.study.output_dir, patterns, current_paths)

    def compute_signature(self) -> str:
        """Return a hash of the overview files, and of everything that they are written from."""
        digests = list(map(self.graph.compute_digest, self._current_jobs))
        config = self.study.resolved_config.model_dump_json()
        content = get_version(), config, self.status_rows, self._group_messages, digests
        signature = hashlib.sha256(repr(content).encode())
        for path in (self.study.output_dir / name for name in _OVERVIEW_FILES):
            signature.update(path.read_bytes() if path.exists() else b"missing")
        return signature.hexdigest()

    def _collect_index_content(self) -> IndexContent:
        analyses = [files for state in self.subjects for files in state.finished_analyses]
        return IndexContent(
            title="The demo study" if self.study.is_demo else self.study.bids_root.name,
            status_rows=self.status_rows,
            quality_rows=list(build_quality_rows(self.subjects)),
            analyses=analyses,
            reported_subjects={
                f"sub-{state.plan.label}" for state in self.subjects if state.has_report
            },
            groups=[
                key
                for key in self.study.groups
                if self.graph.is_current(
                    self.graph.get_job(paths.GROUP_SIDECAR.format(**key._asdict()))
                )
            ],
            group_messages=self._group_messages,
        )

    def write_files(self) -> None:
        from cuvee.report.index import write_index  # a run with nothing to do need not load it

        output_dir, content = self.study.output_dir, self._collect_index_content()
        write_description(output_dir, self.study.bids_root)
        write_text(output_dir / paths.RESOLVED_CONFIG, format_config(self.study.resolved_config))
        write_table(output_dir / paths.STATUS, StatusRow._fields, self.status_rows)
        quality_cells = (row.values() for row in content.quality_rows)
        write_table(output_dir / paths.QUALITY, QUALITY_COLUMNS, quality_cells)
        write_index(output_dir, content)

    def format_summary(self) -> list[str]:
        """Return the lines that end a run on the terminal."""
        lines = [_format_failure(row) for row in self.status_rows if row.status == Status.FAILED]
        if (hidden_count := len(lines) - _MAX_LISTED_FAILURES) > 0:
            lines[_MAX_LISTED_FAILURES:] = [f"... and {hidden_count} more in status.tsv."]
        statuses = [row.status for row in self.status_rows]
        counts = [f"{statuses.count(status)} {status}" for status in Status if status in statuses]
        index_path = self.study.output_dir / paths.INDEX
        return [*lines, *self._group_messages, f"{', '.join(counts)}. Open {index_path}"]
