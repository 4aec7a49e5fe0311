# The plan of the study, and how a rule calls its step.

import gc
import math
import os
import sys

from cuvee.bids.recording_id import RecordingId
from cuvee.config import validate_config
from cuvee.config.files import read_config
from cuvee.derivatives import paths
from cuvee.derivatives.paths import (
    get_analysis_pattern,
    get_anatomy_pattern,
    get_group_pattern,
    get_recording_pattern,
)
from cuvee.errors import InputError
from cuvee.execution import snakemake_compat
from cuvee.execution.job_graph import JobGraph, StepDefinition
from cuvee.execution.resources import estimate_megabytes
from cuvee.execution.snakemake_compat import WorkflowAdapter
from cuvee.planning.analyses import get_against_recording
from cuvee.planning.study import StudyPlan
from cuvee.planning.validation import check_study

# Snakemake creates millions of objects for a large study, which makes garbage collection slow.
gc.set_threshold(200_000, 50, 1000)


def exit_with_error(error):
    print(f"cuvee: {error}", file=sys.stderr, flush=True)
    raise SystemExit(2) from None


snakemake_compat.cache_function_signatures()
adapter = WorkflowAdapter(workflow)
adapter.set_default_core_count()
try:
    study = StudyPlan(validate_config(config))
    if adapter.is_main_process:  # a cluster job reads this file again, and needs one subject
        for path in adapter.config_paths:
            read_config(path)
        check_study(study)
except InputError as error:
    exit_with_error(error)
graph = JobGraph(adapter.list_step_rules, study.output_dir, study.bids_root)


workdir: study.output_dir


wildcard_constraints:
    **paths.WILDCARD_REGEXES,


PYTHON = sys.executable
RUN_STEP = (
    "printf '%s\\n' {params.request:q} | {PYTHON:q} -m cuvee.steps {log:q} {threads} > {log:q} 2>&1"
)


def define_step(version, settings=lambda wildcards: {}, sources=lambda wildcards: ()):
    """Declare what a rule's results depend on, apart from its inputs.

    Raise `version` when a change to the code changes the results. `settings` returns the step's
    keyword arguments, and `sources` the files that it reads outside the output directory.
    """

    def build_request(wildcards, output):
        return graph.build_request(graph.get_job(str(output.provenance))).to_json()

    build_request.step_definition = StepDefinition(version, settings, sources)
    return build_request


def get_recording_id(wildcards):
    return RecordingId.from_stem(wildcards.recording)


def get_recording(wildcards):
    return study.get_recording(get_recording_id(wildcards))


def get_subject(wildcards):
    return study.get_subject(get_recording_id(wildcards).subject)


def get_analysis(wildcards):
    return study.get_analysis(get_recording_id(wildcards), wildcards.analysis)


def list_job_recordings(wildcards):
    """Return the job's recording, and the one that its analysis subtracts."""
    recording = get_recording_id(wildcards)
    if not hasattr(wildcards, "analysis"):
        return [recording]
    against_recording = get_against_recording(recording, get_analysis(wildcards))
    return list(dict.fromkeys([recording, against_recording]))


def scale_resource(base, per_megabyte):
    """Return a resource that follows the size of the job's data, and doubles with each attempt."""

    def compute_amount(wildcards, attempt):
        recordings = list_job_recordings(wildcards) if per_megabyte else ()
        settings = study.config.preprocessing
        megabytes = sum(
            estimate_megabytes(study.bids_root, study.get_recording(recording).runs, settings)
            for recording in recordings
        )
        return math.ceil((base + per_megabyte * megabytes) * 2 ** (attempt - 1))

    return compute_amount


def request_memory(per_megabyte=0, base=800):
    return scale_resource(base, per_megabyte)


def request_minutes(per_gigabyte=0, base=5):
    return scale_resource(base, per_gigabyte / 1000)
