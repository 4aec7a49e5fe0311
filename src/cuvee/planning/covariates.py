"""The columns that a group's formula may name. Each table is read on first use."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cuvee.bids.formula import Formula, parse_formula
from cuvee.bids.participants import Participants, read_factor_columns, read_sessions
from cuvee.bids.tables import normalize_column_name

SESSION = "session"  # the column of the recordings' session labels


@dataclass(frozen=True)
class Covariates:
    """A column of participants.tsv takes precedence over one of sessions.tsv with its name."""

    read_participants: Callable[[], Participants]
    bids_root: Path | None  # None for the demo, which has no files yet
    labels: list[str]

    @cached_property
    def _participants(self) -> Participants:
        return self.read_participants()

    @cached_property
    def _session_paths(self) -> dict[str, Path]:
        if self.bids_root is None:
            return {}
        paths = {k: self.bids_root / f"sub-{k}/sub-{k}_sessions.tsv" for k in self.labels}
        return {label: path for label, path in paths.items() if path.exists()}

    @cached_property
    def _sessions(self) -> dict[str, dict[str, dict[str, str | None]]]:
        return {label: read_sessions(path) for label, path in self._session_paths.items()}

    def parse_model(self, model: str) -> Formula:
        """Return the formula, with the tables' spelling of its columns."""
        formula, names = parse_formula(model), [*self._participants.columns, SESSION]
        if not set(map(normalize_column_name, formula.columns)) <= set(names):
            names += [n for rows in self._sessions.values() for row in rows.values() for n in row]
        return formula.resolve_columns(dict.fromkeys(names))

    def list_factor_columns(self, formula: Formula) -> set[str]:
        """Return the columns that are factors whatever their values."""
        if self.bids_root is None:
            return {SESSION}
        factors = {SESSION} | read_factor_columns(self.bids_root / "participants.json")
        if session_columns := set(formula.columns) - {*self._participants.columns, SESSION}:
            for path in (self.bids_root / "sessions.tsv", *self._session_paths.values()):
                factors |= read_factor_columns(path.with_suffix(".json")) & session_columns
        return factors

    def get_value(self, column: str, label: str, session: str | None) -> str | None:
        """Return a subject's value in `session`, or None if it is missing."""
        if column in self._participants.columns:
            row = self._participants.get_row(label)
            return row[self._participants.columns.index(column)] if row else None
        if column == SESSION:
            return session
        return self._sessions.get(label, {}).get(session or "", {}).get(column)

    def explain_missing(self, column: str, label: str, session: str | None) -> str:
        """Return why `get_value` is None."""
        if column in self._participants.columns:
            if self._participants.get_row(label) is None:
                return "no row in participants.tsv"
            return f"no value of {column} in participants.tsv"
        if session is None:
            return f"no session, so no value of {column}"
        missing = f"value of {column}" if session in self._sessions.get(label, {}) else "row"
        return f"no {missing} for ses-{session} in sub-{label}_sessions.tsv"
