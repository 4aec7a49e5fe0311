"""Fingerprints of the files outside the output directory that a result depends on."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from cuvee.bids import layout

# A smaller file is identified by its content, so that touching it changes nothing.
_MAX_HASHED_BYTES = 1_000_000


def compute_fingerprint(path: Path | str) -> str:
    """Return a string that changes with the file, even if its new time stamp is older."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            status = os.fstat(file.fileno())
            if status.st_size < _MAX_HASHED_BYTES:
                return f"sha256:{hashlib.sha256(file.read()).hexdigest()[:32]}"
            return f"size:{status.st_size} mtime_ns:{status.st_mtime_ns}"
    except OSError:  # the step reports the cause
        return "unreadable"


def list_run_files(bids_root: Path, runs: Iterable[Path]) -> set[Path]:
    """Return the data files and sidecars of `runs`."""
    paths: set[Path] = set()
    for run in runs:
        paths.update(layout.list_data_files(run), layout.find_sidecars(bids_root, run))
        if run.suffix == ".fif" and (head_position_path := layout.find_head_position_file(run)):
            paths.add(head_position_path)
    return paths
