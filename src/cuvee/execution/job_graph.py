"""The jobs behind each output file, and whether their stored results match the configuration.

Snakemake's own DAG holds only the subjects of one run, and its record of settings is lost with
the `.snakemake` directory. This graph evaluates the same rules for any subject, and compares each
job with the provenance stored beside its outputs.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from cuvee.derivatives.provenance import Provenance, read_provenance
from cuvee.execution.failures import Failure
from cuvee.execution.fingerprints import compute_fingerprint
from cuvee.execution.step_request import StepRequest

PROVENANCE_OUTPUT = "provenance"  # the name of the output that every step rule declares
_ORDER_ONLY_INPUT = "needs"  # such inputs are dependencies, but no arguments of the step

type WildcardFunction[T] = Callable[[Any], T]


@dataclass(frozen=True)
class StepDefinition:
    """What determines a step's results, apart from its input files."""

    version: int
    get_settings: WildcardFunction[dict[str, Any]]
    list_sources: WildcardFunction[Iterable[Path | str]]


@dataclass(frozen=True)
class Rule:
    """A workflow rule that runs a step. Patterns have plain `{wildcard}` fields."""

    name: str
    step: StepDefinition
    inputs: dict[str, str | list[str] | WildcardFunction[str | list[str]]]
    outputs: dict[str, str]
    output_regexes: list[re.Pattern[str]]  # with the rule's wildcard constraints
    log: str


@dataclass(frozen=True, eq=False)
class Job:
    """One application of a rule. Paths are relative to the output directory."""

    rule: Rule
    wildcards: SimpleNamespace
    overrides: dict[str, Any] = field(default_factory=dict)  # of the rule's settings
    input_override: list[str] | None = None  # replaces the order-only inputs

    def _expand_pattern(self, pattern: Any) -> Any:
        if callable(pattern):
            return pattern(self.wildcards)
        if isinstance(pattern, str):
            return pattern.format_map(vars(self.wildcards))
        return [self._expand_pattern(item) for item in pattern]

    @cached_property
    def inputs(self) -> dict[str, Any]:
        inputs = {name: self._expand_pattern(pattern) for name, pattern in self.rule.inputs.items()}
        if self.input_override is not None:
            inputs[_ORDER_ONLY_INPUT] = self.input_override
        return inputs

    @cached_property
    def outputs(self) -> dict[str, str]:
        return {name: self._expand_pattern(pattern) for name, pattern in self.rule.outputs.items()}

    @property
    def settings(self) -> dict[str, Any]:
        return self.rule.step.get_settings(self.wildcards) | self.overrides

    @property
    def provenance_path(self) -> str:
        return self.outputs[PROVENANCE_OUTPUT]

    @property
    def log_path(self) -> str:
        return str(self._expand_pattern(self.rule.log))


def _serialize_value(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    return value.to_json() if hasattr(value, "to_json") else str(value)


class JobGraph:
    """Jobs are created on demand, so a cluster job evaluates only its own subject."""

    def __init__(self, list_rules: Callable[[], list[Rule]], output_dir: Path, bids_root: Path):
        self._list_rules = list_rules
        self.output_dir = output_dir
        quoted_root = json.dumps(str(bids_root)).removesuffix('"')
        self._root_prefix = re.compile(re.escape(quoted_root) + r'(?:/|(?="))')
        self._job_by_output: dict[str, Job | None] = {}
        self._upstream: dict[Job, list[Job]] = {}
        self._requests: dict[Job, StepRequest] = {}
        self._digests: dict[Job, str] = {}
        self._current_provenance: dict[Job, Provenance | None] = {}

    @cached_property
    def rules(self) -> list[Rule]:
        return self._list_rules()

    def _match_rule(self, path: str) -> Job | None:
        """The first matching rule wins, so rules must be defined in their `ruleorder`."""
        for rule in self.rules:
            for pattern, regex in zip(rule.outputs.values(), rule.output_regexes, strict=True):
                if path.endswith(pattern.rpartition("}")[2]) and (match := regex.match(path)):
                    return Job(rule, SimpleNamespace(**match.groupdict()))
        return None

    def find_jobs(self, paths: Iterable[str]) -> list[Job]:
        """Return the distinct jobs that write `paths`. Files that no rule writes are ignored."""
        jobs = []
        for path in paths:
            if path not in self._job_by_output:
                job = self._job_by_output[path] = self._match_rule(path)
                self._job_by_output |= dict.fromkeys(job.outputs.values() if job else (), job)
            jobs.append(self._job_by_output[path])
        return [job for job in dict.fromkeys(jobs) if job]

    def get_job(self, path: str) -> Job:
        """Return the job that writes `path`."""
        (job,) = self.find_jobs([path])
        return job

    def get_upstream(self, job: Job) -> list[Job]:
        """Return the jobs that write the inputs of `job`."""
        if job not in self._upstream:
            lists = ([paths] if isinstance(paths, str) else paths for paths in job.inputs.values())
            self._upstream[job] = self.find_jobs(str(path) for paths in lists for path in paths)
        return self._upstream[job]

    def collect_jobs(self, paths: Iterable[str]) -> list[Job]:
        """Return all jobs that `paths` depend on, each after its own dependencies."""
        ordered: dict[Job, None] = {}

        def visit_job(job: Job) -> None:
            if job not in ordered:
                for upstream_job in self.get_upstream(job):
                    visit_job(upstream_job)
                ordered[job] = None

        for job in self.find_jobs(paths):
            visit_job(job)
        return list(ordered)

    def _make_portable(self, json_text: str) -> Any:
        return json.loads(self._root_prefix.sub('"bids::', json_text))

    def build_request(self, job: Job) -> StepRequest:
        """Evaluate the settings of `job`, and the fingerprints of its sources."""
        if job not in self._requests:
            settings_text = json.dumps(job.settings, default=_serialize_value)
            source_paths = sorted(map(str, job.rule.step.list_sources(job.wildcards)))
            fingerprints = {path: compute_fingerprint(path) for path in source_paths}
            self._requests[job] = StepRequest(
                step=job.rule.name,
                version=job.rule.step.version,
                inputs=_omit_key(job.inputs, _ORDER_ONLY_INPUT),
                outputs=_omit_key(job.outputs, PROVENANCE_OUTPUT),
                settings=json.loads(settings_text),
                provenance_path=job.provenance_path,
                portable_settings=self._make_portable(settings_text),
                sources=self._make_portable(json.dumps(fingerprints)),
                upstream_paths=[other.provenance_path for other in self.get_upstream(job)],
            )
        return self._requests[job]

    def compute_digest(self, job: Job) -> str:
        """Return the digest that the provenance of `job` has after a fresh run."""
        if job not in self._digests:
            upstream = {u.provenance_path: self.compute_digest(u) for u in self.get_upstream(job)}
            self._digests[job] = self.build_request(job).to_provenance(upstream).digest
        return self._digests[job]

    def get_current_provenance(self, job: Job) -> Provenance | None:
        """Return the stored provenance of `job` if its outputs are those of a fresh run."""
        if job not in self._current_provenance:
            stored = read_provenance(self.output_dir / job.provenance_path)
            is_current = (
                stored is not None
                and stored.digest == self.compute_digest(job)
                and stored.has_intact_outputs(self.output_dir)
            )
            self._current_provenance[job] = stored if is_current else None
        return self._current_provenance[job]

    def is_current(self, job: Job) -> bool:
        return self.get_current_provenance(job) is not None

    def read_failure(self, job: Job) -> Failure | None:
        """Return why the last attempt at `job` failed, unless it had other settings or inputs."""
        failure = None if self.is_current(job) else Failure.load(self.output_dir / job.log_path)
        return failure if failure and failure.digest in (None, self.compute_digest(job)) else None

    def reset_cache(self, pending_jobs: Iterable[Job] = ()) -> None:
        """Read the output directory again, and count `pending_jobs` as not current."""
        self._current_provenance = dict.fromkeys(pending_jobs)


def _omit_key(mapping: Mapping[str, Any], key: str) -> dict[str, Any]:
    return {name: value for name, value in mapping.items() if name != key}
