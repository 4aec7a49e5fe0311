"""The rows of status.tsv."""

from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from cuvee.bids.tables import MISSING, read_table
from cuvee.errors import InputError


class Status(StrEnum):
    """Members are in the order in which the index lists subjects."""

    FAILED = "failed"
    PENDING = "pending"
    OK = "ok"
    SKIPPED = "skipped"  # it has no recording or no trials for any analysis
    EXCLUDED = "excluded"


class StatusRow(NamedTuple):
    participant_id: str
    session: str
    status: Status
    step: str = MISSING
    reason: str = MISSING
    log: str = MISSING


def select_unfinished(status_path: Path, labels: list[str]) -> list[str]:
    """Return the `labels` that the table lists as failed or pending; all if it is unreadable."""
    try:
        rows = read_table(status_path, "participant_id")
    except InputError:
        return labels
    unfinished = Status.FAILED, Status.PENDING
    participant_ids = {row["participant_id"] for row in rows if row.get("status") in unfinished}
    return [label for label in labels if f"sub-{label}" in participant_ids]
