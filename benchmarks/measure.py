"""Timing a command, and the largest memory of any one of its processes."""

import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
BIN_DIR = Path(sys.executable).parent


def measure_command(command: list, log: Path, **options: object) -> tuple[float, float]:
    """Return the seconds and MB of a command, which must succeed."""
    start = time.perf_counter()
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
        _, exit_status, usage = os.wait4(process.pid, 0)
    if exit_status:
        raise RuntimeError(f"{command[0]} failed:\n{log.read_text()[-3000:]}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024
