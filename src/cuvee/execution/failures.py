"""The record that a failed step leaves beside its log."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from cuvee.bids.tables import read_json, write_text
from cuvee.errors import InputError

STOPPED = "It was stopped before it finished: killed, cancelled, or out of memory, time or disk."


def get_failure_path(log_path: Path) -> Path:
    return log_path.with_suffix(".failed")


@dataclass(frozen=True)
class Failure:
    reason: str = STOPPED
    is_input_error: bool = False  # a retry would fail in the same way
    metrics: dict[str, float] = field(default_factory=dict)  # what a validation measured
    digest: str | None = None  # of the job's provenance; None if the job never started

    def save(self, log_path: Path) -> None:
        log_path.parent.mkdir(parents=True, exist_ok=True)
        stored = {
            "reason": self.reason,
            "final": self.is_input_error,
            "figures": self.metrics,
            "digest": self.digest,
        }
        write_text(get_failure_path(log_path), json.dumps(stored))

    @classmethod
    def load(cls, log_path: Path) -> Self | None:
        """Return the failure recorded beside `log_path`, or None if there is none."""
        if not (path := get_failure_path(log_path)).exists():
            return None
        try:
            stored = read_json(path)
            return cls(stored["reason"], stored["final"], stored["figures"], stored.get("digest"))
        except InputError, KeyError:
            return cls()


def has_input_error(log_paths: Iterable[Path]) -> bool:
    return any(failure.is_input_error for failure in map(Failure.load, log_paths) if failure)


def record_silent_failure(log_paths: list[Path]) -> None:
    """Record the failure of a job, or a group of jobs, that ended before any step started."""
    if log_paths and not any(map(Failure.load, log_paths)):
        Failure().save(log_paths[0])
