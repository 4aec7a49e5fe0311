"""The start and the end of a run. Whatever happens in between, nothing outdated looks current."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cuvee.bids.tables import write_text
from cuvee.derivatives.paths import GROUP_PROVENANCE, RUN_SIGNATURE
from cuvee.derivatives.provenance import read_provenance
from cuvee.execution.archive import archive_files, choose_archive_directory
from cuvee.execution.failures import get_failure_path, record_silent_failure
from cuvee.execution.job_graph import Job, JobGraph
from cuvee.execution.lock import acquire_lock, is_superseded
from cuvee.execution.overview import Overview
from cuvee.planning.study import StudyPlan

# These are most of the output's size, so an outdated one is not kept beside its replacement.
_LARGE_INTERMEDIATE = re.compile(r"_(raw|epo|fwd|src|bem)(-\d+)?\.fif$")


class RunState:
    """Keeps the output directory consistent with the configuration, around Snakemake's jobs."""

    def __init__(self, study: StudyPlan, graph: JobGraph):
        self.study, self.graph = study, graph
        self._archive_dir = choose_archive_directory(study.output_dir)

    def plan_retained_groups(self, requested_jobs: list[Job]) -> None:
        """Choose the groups to keep in a run of some subjects that does not compute any.

        Groups of exactly these subjects are kept. Otherwise those of all subjects are expected.
        """
        if not self.study.is_subset or any(job.rule.name == "group" for job in requested_jobs):
            return
        for key, group in self.study.groups.items():
            provenance_path = GROUP_PROVENANCE.format(**key._asdict())
            stored = read_provenance(self.study.output_dir / provenance_path)
            if stored and stored.settings.get("absence_reasons") == group.absence_reasons:
                return
        self.study.groups = self.study.plan_groups(self.study.included_labels)

    def is_overview_current(self) -> bool:
        """Return whether a run without jobs would leave the output directory unchanged."""
        signature_path = self.study.output_dir / RUN_SIGNATURE
        overview = Overview(self.study, self.graph)
        return (
            signature_path.exists()
            and signature_path.read_text() == overview.compute_signature()
            and not overview.find_outdated_files()
        )

    def _archive_files(self, paths: list[str]) -> None:
        archive_files(self.study.output_dir, paths, self._archive_dir)

    def _remove_replaced_intermediates(self) -> None:
        for archived in self._archive_dir.glob("**/*.fif"):
            path = self.study.output_dir / archived.relative_to(self._archive_dir)
            if _LARGE_INTERMEDIATE.search(path.name) and path.exists():
                archived.unlink()

    def start_run(self, scheduled_jobs: list[Job]) -> None:
        """Lock the output directory, move outdated results aside, and write the overview."""
        output_dir = self.study.output_dir
        acquire_lock(output_dir)
        (output_dir / RUN_SIGNATURE).unlink(missing_ok=True)
        for job in scheduled_jobs:  # a job that fails again writes a new record
            get_failure_path(output_dir / job.log_path).unlink(missing_ok=True)
        self.graph.reset_cache()
        self._archive_files(Overview(self.study, self.graph).find_outdated_files())
        self.graph.reset_cache(pending_jobs=scheduled_jobs)
        Overview(self.study, self.graph).write_files()

    def _run_job(self, job: Job) -> None:
        log_path = self.study.output_dir / job.log_path
        log_path.parent.mkdir(parents=True, exist_ok=True)
        with log_path.open("w") as log:
            subprocess.run(
                [sys.executable, "-m", "cuvee.steps", job.log_path, "1"],
                input=self.graph.build_request(job).to_json().encode(),
                stdout=log,
                stderr=log,
                cwd=self.study.output_dir,
                check=False,
            )

    def finalize_run(self, failed_log_paths: list[list[Path]], core_count: int) -> str:
        """Write the partial reports and the overview, and return a summary for the terminal.

        Parameters
        ----------
        failed_log_paths : list of list of Path
            The logs of each failed job, or group of jobs.
        core_count : int
            The number of partial reports to write at once.
        """
        output_dir = self.study.output_dir
        if is_superseded(output_dir):
            return f"A later run has taken over {output_dir}."
        for log_paths in failed_log_paths:
            record_silent_failure(log_paths)
        self.graph.reset_cache()
        overview = Overview(self.study, self.graph)
        self._archive_files(overview.find_outdated_files())
        self._remove_replaced_intermediates()
        partial_report_jobs = [
            state.report_job
            for state in overview.subjects
            if state.report_job
            and state.report_job is not state.full_report_job
            and not state.has_report
        ]
        if partial_report_jobs:
            with ThreadPoolExecutor(core_count) as executor:
                list(executor.map(self._run_job, partial_report_jobs))
            self.graph.reset_cache()
            overview = Overview(self.study, self.graph)
        overview.write_files()
        write_text(output_dir / RUN_SIGNATURE, overview.compute_signature())
        lines = overview.format_summary()
        if self._archive_dir.exists():
            lines.insert(0, f"Outdated results were moved to {self._archive_dir}")
        return "\n".join(["", *lines])
