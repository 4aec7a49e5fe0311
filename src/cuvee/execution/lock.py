"""One run at a time in an output directory, however the previous run ended.

Each run has a generation number, which its jobs inherit. A job that finds a higher number in the
output directory has outlived its run. A lower number is a stale value from the cache of a network
file system, and is ignored.
"""

import fcntl
import os
import time
from pathlib import Path

from cuvee.bids.tables import write_text
from cuvee.derivatives import paths
from cuvee.errors import InputError

GENERATION_VARIABLE = "CUVEE_RUN"


def _read_generation(output_dir: Path) -> int:
    try:
        return int((output_dir / paths.RUN_TOKEN).read_text())
    except OSError, ValueError:
        return 0


def acquire_lock(output_dir: Path) -> None:
    """Lock `output_dir` until this process ends. Unlike Snakemake's, this lock dies with it."""
    token_path = output_dir / paths.RUN_TOKEN
    token_path.parent.mkdir(exist_ok=True)
    descriptor = os.open(token_path.with_suffix(".lock"), os.O_WRONLY | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(
            f"Another run is working in {output_dir}; wait for it, or set another output_dir."
        ) from None
    except OSError:  # no locks on this file system; the generation still separates runs
        pass
    # The clock keeps the number growing when logs/ has been deleted.
    generation = str(max(_read_generation(output_dir) + 1, time.time_ns()))
    os.environ[GENERATION_VARIABLE] = generation
    write_text(token_path, generation)


def is_superseded(output_dir: Path) -> bool:
    """Return whether a later run than this process's own has taken over `output_dir`."""
    generation = os.environ.get(GENERATION_VARIABLE)
    return bool(generation and int(generation) < _read_generation(output_dir))
