"""The participants.tsv of a BIDS dataset, and the sessions.tsv of its subjects."""

from dataclasses import dataclass, field
from pathlib import Path

from cuvee.bids.tables import is_missing, normalize_column_name, read_json, read_table
from cuvee.errors import InputError


@dataclass(frozen=True)
class Participants:
    """The columns other than `participant_id`. The default is a dataset without the table."""

    columns: list[str] = field(default_factory=list)
    rows: dict[str, list[str | None]] = field(default_factory=dict)  # by label, without "sub-"

    def get_row(self, participant_id: str) -> list[str | None] | None:
        """Return the participant's values in the order of `columns`, or None if not listed."""
        return self.rows.get(participant_id.removeprefix("sub-"))


def read_participants(path: Path) -> Participants:
    """Read participants.tsv.

    Parameters
    ----------
    path : Path

    Returns
    -------
    participants : Participants
        Missing values are None. Identical duplicate rows count once.

    Raises
    ------
    InputError
        If the table is unreadable or malformed, lacks `participant_id`, or has two different rows
        for one participant.
    """
    columns: list[str] = []
    rows: dict[str, list[str | None]] = {}
    for row in read_table(path, "participant_id"):
        participant_id = row.pop("participant_id")
        columns = list(row)
        values = [None if is_missing(cell) else cell for cell in row.values()]
        if rows.setdefault(participant_id.removeprefix("sub-"), values) != values:
            raise InputError(f"{path} has two different rows for {participant_id}; keep one.")
    return Participants(columns, rows)


def read_sessions(path: Path) -> dict[str, dict[str, str | None]]:
    """Return the rows of a sessions.tsv by label, without "ses-". Missing values are None."""
    rows: dict[str, dict[str, str | None]] = {}
    for row in read_table(path, "session_id"):
        session_id = row.pop("session_id")
        values = {column: None if is_missing(cell) else cell for column, cell in row.items()}
        if rows.setdefault(session_id.removeprefix("ses-"), values) != values:
            raise InputError(f"{path} has two different rows for {session_id}; keep one.")
    return rows


def read_factor_columns(sidecar_path: Path) -> set[str]:
    """Return the columns that have `Levels` in a table's JSON sidecar, which may be absent."""
    fields = read_json(sidecar_path) if sidecar_path.exists() else {}
    return {
        normalize_column_name(column)
        for column, description in fields.items()
        if isinstance(description, dict) and description.get("Levels")
    }
