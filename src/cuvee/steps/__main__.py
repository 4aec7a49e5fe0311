"""Run one step for Snakemake: `python -m cuvee.steps LOG THREADS`, in the output directory.

Standard input has a `StepRequest`; a group's is too long for an argument. Outputs are written to
hidden directories and renamed when all are complete. A failure record is written beside the log
before the step starts, in case the process is killed.
"""

import gc
import os
import shutil
import sys
import traceback
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from cuvee.derivatives.provenance import Provenance, read_provenance
from cuvee.errors import InputError
from cuvee.execution.archive import restore_outputs
from cuvee.execution.failures import Failure, get_failure_path
from cuvee.execution.lock import is_superseded
from cuvee.execution.step_request import StepRequest

_OUTPUT_DIR = Path()


def _build_provenance(request: StepRequest) -> Provenance:
    upstream = {path: read_provenance(Path(path)) for path in request.upstream_paths}
    digests = {path: stored.digest if stored else None for path, stored in upstream.items()}
    return request.to_provenance(digests)


def _create_scratch_directory(output_path: Path) -> Path:
    for abandoned in output_path.parent.glob(f".{output_path.name}.*.partial"):
        shutil.rmtree(abandoned, ignore_errors=True)
    directory = output_path.with_name(f".{output_path.name}.{os.getpid()}.partial")
    directory.mkdir(parents=True)
    return directory


def _call_step(request: StepRequest, scratch_paths: dict[str, Path]) -> None:
    inputs: dict[str, Any] = {
        name: Path(paths) if isinstance(paths, str) else list(map(Path, paths))
        for name, paths in request.inputs.items()
    }
    gc.disable()  # importing creates many objects and no garbage
    module = import_module(f"cuvee.steps.{request.step}")
    gc.freeze()
    gc.enable()
    module.run(**inputs, **scratch_paths, **request.settings)


def _publish_outputs(directories: list[Path], provenance: Provenance, path: Path) -> None:
    """Write the provenance first: a job that sees the outputs over NFS then sees it too."""
    output_sizes = {
        str(directory.parent / file.relative_to(directory)): file.stat().st_size
        for directory in directories
        for file in sorted(directory.rglob("*"))
        if file.is_file()
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    replace(provenance, output_sizes=output_sizes).save(path)
    for directory in directories:
        for file in sorted(directory.iterdir()):  # the splits of a FIF file come before it
            file.replace(directory.parent / file.name)


def _run_step(request: StepRequest, provenance: Provenance) -> None:
    if restore_outputs(_OUTPUT_DIR, request.provenance_path, provenance.digest):
        print("Restored from the outdated results, which had the same provenance.")
        return
    scratch_paths: dict[str, Path] = {}
    try:
        for name, path in request.outputs.items():
            scratch_paths[name] = _create_scratch_directory(Path(path)) / Path(path).name
        _call_step(request, scratch_paths)
        if not is_superseded(_OUTPUT_DIR):
            directories = [path.parent for path in scratch_paths.values()]
            _publish_outputs(directories, provenance, Path(request.provenance_path))
    finally:
        for scratch_path in scratch_paths.values():
            shutil.rmtree(scratch_path.parent, ignore_errors=True)


def _exit_if_superseded() -> None:
    if is_superseded(_OUTPUT_DIR):
        sys.exit("A later run has taken over the output directory, so this job writes nothing.")


def main(log: str, thread_count: str) -> int:
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = thread_count
    os.environ["MNE_LOGGING_LEVEL"] = "INFO"
    # Cluster file systems may have no locks, and a step writes HDF5 only to its own directory.
    os.environ["HDF5_USE_FILE_LOCKING"] = "FALSE"
    request, log_path = StepRequest.from_json(sys.stdin.read()), Path(log)
    _exit_if_superseded()
    provenance = _build_provenance(request)
    Failure(digest=provenance.digest).save(log_path)
    failure = None
    try:
        _run_step(request, provenance)
    except InputError as error:
        failure = Failure(" ".join(str(error).split()), is_input_error=True, metrics=error.metrics)
    except Exception as error:
        failure = Failure(" ".join(f"{type(error).__name__}: {error}".split()))
        traceback.print_exc()
    _exit_if_superseded()
    if failure is None:
        get_failure_path(log_path).unlink()
        return 0
    replace(failure, digest=provenance.digest).save(log_path)
    print(failure.reason, file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
