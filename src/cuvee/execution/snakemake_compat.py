"""Every use of Snakemake's internals. Each has a test, and its version is held below 10."""

import argparse
import logging
import os
import sys
from collections.abc import Iterable
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any, NoReturn

import snakemake.common
import snakemake.rules
from snakemake import cli
from snakemake.dag import DAG
from snakemake.io import strip_wildcard_constraints
from snakemake.jobs import GroupJob
from snakemake.jobs import Job as SnakemakeJob
from snakemake.utils import update_config

from cuvee.execution.failures import has_input_error
from cuvee.execution.job_graph import PROVENANCE_OUTPUT, Job, JobGraph, Rule
from cuvee.execution.run_state import RunState

PROGRESS_VARIABLE = "CUVEE_PROGRESS"  # set by the `cuvee` command


def list_options() -> list[argparse.Action]:
    """Return the options of the `snakemake` command, with those of its plug-ins."""
    return [action for action in cli.get_argument_parser()._actions if action.option_strings]


def merge_config(file_settings: list[dict[str, Any]], assignments: list[str]) -> dict[str, Any]:
    """Merge configuration files and `KEY=VALUE` strings, as `snakemake` does."""
    merged: dict[str, Any] = {}
    for settings in (*file_settings, cli.parse_config(assignments)):
        update_config(merged, settings)
    return merged


def find_profile(name: str) -> Path | None:
    """Return the file of the profile that Snakemake knows by a name or path, if there is one."""
    if found := cli.get_profile_dir(name):
        return Path(found[1]).absolute()
    # Snakemake stops at a namesake in the working directory, even if that is no profile.
    directories = cli.get_appdirs()
    for directory in (directories.user_config_dir, directories.site_config_dir):
        if (path := Path(directory, name)).exists() and (found := cli.get_profile_dir(str(path))):
            return Path(found[1])
    return None


def run_snakemake(arguments: list[str]) -> NoReturn:
    """Run the `snakemake` command in this process, and exit with its status."""
    cli.main(arguments)
    raise AssertionError("snakemake.cli.main always exits")


def cache_function_signatures() -> None:
    """Cache the parameters of input and resource functions, which are inspected for every job."""
    get_cached_params = lru_cache(1024)(snakemake.common.get_function_params)
    snakemake.common.get_function_params = snakemake.rules.get_function_params = get_cached_params


def disable_retry_on_input_error() -> None:
    """Keep jobs from being retried after an input error. Snakemake has no option for that."""
    for job_class in (SnakemakeJob, GroupJob):

        def get_retry_count(job: Any, get_default: Any = job_class.restart_times.fget) -> int:
            return 0 if has_input_error(map(Path, job.log)) else int(get_default(job))

        job_class.restart_times = property(get_retry_count)


def _convert_input(item: Any) -> Any:
    if isinstance(item, list):
        return list(map(str, item))
    return str(item) if isinstance(item, str) else item


def _convert_rule(rule: Any) -> Rule:
    return Rule(
        name=rule.name,
        step=rule.params.request.step_definition,
        inputs={name: _convert_input(item) for name, item in rule.input.items()},
        outputs={name: strip_wildcard_constraints(str(path)) for name, path in rule.output.items()},
        output_regexes=[path.regex() for _, path in rule.output.items()],
        log=strip_wildcard_constraints(str(rule.log[0])),
    )


class WorkflowAdapter:
    """The parts of a Snakefile's `workflow` object that cuvee reads or changes."""

    def __init__(self, workflow: Any):
        self._workflow = workflow

    @property
    def is_main_process(self) -> bool:
        """False in a cluster job, which reads the Snakefile again."""
        return bool(self._workflow.is_main_process)

    @property
    def config_paths(self) -> list[Path]:
        return list(map(Path, self._workflow.overwrite_configfiles))

    @property
    def targets(self) -> set[str]:
        """The rules and files that were requested on the command line."""
        return set(map(str, self._workflow.dag_settings.targets))

    @property
    def local_core_count(self) -> int:
        settings = self._workflow.resource_settings
        return int((settings.cores if self._workflow.local_exec else settings.local_cores) or 1)

    def set_default_core_count(self) -> None:
        """Use all cores by default. A profile's default would override the user's own profile."""
        if self._workflow.resource_settings.cores is None:
            self._workflow.resource_settings.cores = os.process_cpu_count()

    def list_step_rules(self) -> list[Rule]:
        rules = self._workflow.rules
        return [_convert_rule(rule) for rule in rules if PROVENANCE_OUTPUT in rule.output.keys()]  # noqa: SIM118

    def force_outdated_jobs(self, run_state: RunState) -> None:
        """Make Snakemake run the jobs whose provenance is outdated, once it has built its DAG.

        Modification times are ignored: copying a directory changes them, and not the results.
        Hooks run only if there is a job, so an outdated overview forces the target rule.
        """
        update_needrun, graph = DAG.update_needrun, run_state.graph

        async def force_and_update(dag: Any, *arguments: Any, **options: Any) -> None:
            DAG.update_needrun = update_needrun
            jobs = _convert_jobs(graph, dag.jobs)
            run_state.plan_retained_groups(jobs)
            outdated_paths = [job.provenance_path for job in jobs if not graph.is_current(job)]
            dag.forcefiles.update(outdated_paths)
            if not outdated_paths and not run_state.is_overview_current():
                dag.forcerules.update(rule for rule in dag.targetrules if rule.norun)
            await update_needrun(dag, *arguments, **options)

        async def get_no_mtime(job: Any) -> None:
            return None

        DAG.update_needrun = force_and_update
        SnakemakeJob.output_mintime = property(get_no_mtime)

    def list_scheduled_jobs(self, graph: JobGraph) -> list[Job]:
        return _convert_jobs(graph, self._workflow.dag.needrun_jobs())

    def list_failed_logs(self) -> list[list[Path]]:
        """Return the logs of each failed job, or group of jobs."""
        return [list(map(Path, job.log)) for job in self._workflow.scheduler.failed]

    def show_progress(self, logger: logging.Logger) -> None:
        """Print one line for each finished job in place of Snakemake's. Its log file is whole."""
        titles = {
            job.jobid: _format_job_title(job.rule.name, job.wildcards_dict or {})
            for job in self._workflow.dag.needrun_jobs()
            if job.log
        }
        counter, total = count(1), str(len(titles))

        def filter_record(record: logging.LogRecord) -> bool:
            if title := titles.get(getattr(record, "job_id", None)):
                line = f"[{next(counter):>{len(total)}}/{total}] {title}"
                print(line, file=sys.stderr, flush=True)
            is_step_error = "cuvee.steps" in repr(vars(record))  # the final summary reports it
            return record.levelno >= logging.WARNING and not is_step_error

        for handler in logger.handlers:
            if not isinstance(handler, logging.FileHandler):
                handler.addFilter(filter_record)


def _convert_jobs(graph: JobGraph, snakemake_jobs: Iterable[Any]) -> list[Job]:
    paths = (job.output.get(PROVENANCE_OUTPUT) for job in snakemake_jobs)
    return graph.find_jobs(str(path) for path in paths if path)


def _format_job_title(rule_name: str, wildcards: dict[str, str]) -> str:
    words = [value.rpartition("/")[2].replace("_", " ") for value in wildcards.values()]
    prefix = "sub-" if "subject" in wildcards else ""
    return f"{rule_name:<12} {prefix}{' '.join(words)}".rstrip()
