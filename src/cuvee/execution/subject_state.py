"""What the output directory holds for one subject: finished analyses, failures and the report."""

from dataclasses import dataclass, replace
from functools import cached_property

from cuvee.derivatives.analysis_files import AnalysisFiles
from cuvee.execution.failures import Failure
from cuvee.execution.job_graph import Job, JobGraph
from cuvee.planning.subject import SubjectPlan
from cuvee.report.inputs import FailureNote


@dataclass(frozen=True)
class SubjectState:
    """A snapshot: create a new one after the output directory has changed."""

    plan: SubjectPlan
    graph: JobGraph

    @cached_property
    def jobs(self) -> list[Job]:
        """All jobs that the subject depends on, with those that all subjects share."""
        return self.graph.collect_jobs(self.plan.targets)

    @cached_property
    def failures(self) -> dict[Job, Failure]:
        return {job: failure for job in self.jobs if (failure := self.graph.read_failure(job))}

    def collect_analysis_jobs(self, files: AnalysisFiles) -> list[Job]:
        return self.graph.collect_jobs(files.paths.values())

    @cached_property
    def finished_analyses(self) -> list[AnalysisFiles]:
        return [
            files
            for files in self.plan.analysis_files
            if all(map(self.graph.is_current, self.collect_analysis_jobs(files)))
        ]

    @cached_property
    def full_report_job(self) -> Job | None:
        return self.graph.get_job(self.plan.report_path) if self.plan.report_path else None

    @cached_property
    def report_job(self) -> Job | None:
        """The job of the report that is due: after a failure, that of the finished analyses.

        Snakemake never runs a job with a failed input, so the run's last hook runs that variant.
        """
        full_job = self.full_report_job
        if not (full_job and self.failures and self.finished_analyses) or full_job in self.failures:
            return full_job
        notes = [
            FailureNote(_describe_job(job), job.rule.name, failure.reason, job.log_path)
            for job, failure in self.failures.items()
        ]
        input_paths = {path for files in self.finished_analyses for path in files.paths.values()}
        overrides = {"analyses": self.finished_analyses, "failures": notes}
        return replace(full_job, overrides=overrides, input_override=sorted(input_paths))

    @property
    def has_report(self) -> bool:
        return self.report_job is not None and self.graph.is_current(self.report_job)

    @property
    def current_jobs(self) -> list[Job]:
        jobs = dict.fromkeys([*self.jobs, *filter(None, [self.report_job])])
        return list(filter(self.graph.is_current, jobs))


def _describe_job(job: Job) -> str:
    """Return the analysis and the recording or anatomy of `job`, as far as it has them."""
    wildcards = vars(job.wildcards)
    stem = wildcards.get("recording", wildcards.get("anatomy", "")).rpartition("/")[2]
    return f"{wildcards['analysis']} of {stem}" if "analysis" in wildcards else stem
