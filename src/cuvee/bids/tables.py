"""TSV and JSON files: read as editors save them, and written atomically."""

import csv
import io
import json
import re
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import Any

from cuvee.errors import InputError

MISSING = "n/a"
_MISSING_SPELLINGS = ("", MISSING, "N/A", "NA", "NaN", "nan")
_FORMULA = re.compile(r"[=@]|[+-](?![\d.]+(e[+-]?\d+)?$|$)")


def is_missing(cell: Any) -> bool:
    return cell is None or cell in _MISSING_SPELLINGS


def read_json(path: Path) -> dict[str, Any]:
    try:
        fields = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as JSON in UTF-8 ({error}).") from None
    if not isinstance(fields, dict):
        raise InputError(f"{path} must hold one JSON object, in braces.")
    return fields


def normalize_column_name(name: str) -> str:
    return name.lower().replace(" ", "_")


def read_table(
    path: Path, key: str | None = None, standard_names: Container[str] | None = None
) -> list[dict[str, str]]:
    """Return the rows by column name.

    A table that BIDS defines is known by its column `key`, and its names may be in any case.
    They are all normalised or, given `standard_names`, only those among them.
    """
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
        rows = [list(map(str.strip, row)) for row in csv.reader(lines, delimiter="\t", strict=True)]
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as UTF-8 text ({error}).") from None
    except csv.Error:
        raise InputError(f"{path} has a quotation mark that does not enclose a cell.") from None
    header, *rows = [row for row in rows if any(row)] or [[]]
    if key:
        header = [
            name if standard_names is None or name in standard_names else original
            for original, name in zip(header, map(normalize_column_name, header), strict=True)
        ]
        if key not in header:
            raise InputError(f"{path} needs a first row of tab-separated names, with '{key}'.")
    column_names = [name for name in header if name]
    if len(set(column_names)) < len(column_names):
        raise InputError(f"{path} has two columns of the same name.")
    for row in rows:
        if len(row) < len(column_names) or any(row[len(header) :]):
            raise InputError(f"{path} has a row with more or fewer cells than its header: {row}.")
    return [{k: cell for k, cell in zip(header, row, strict=False) if k} for row in rows]


def write_text(path: Path, text: str) -> None:
    """Write a file atomically."""
    temporary_path = path.with_name(f".{path.name}.partial")
    try:
        temporary_path.write_text(text, encoding="utf-8", errors="replace")
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _format_cell(value: Any) -> str:
    if isinstance(value, str):
        # The apostrophe keeps a spreadsheet from running the text as a formula.
        return "'" + value if _FORMULA.match(value) else value or MISSING
    if value is None or value != value:
        return MISSING
    return str(value) if hasattr(value, "__index__") else f"{value:.6g}"


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write rows of text and numbers in the order of `columns`; None and NaN become n/a."""
    table = io.StringIO()
    writer = csv.writer(table, delimiter="\t", lineterminator="\n")
    writer.writerow(map(_format_cell, columns))
    writer.writerows(map(_format_cell, row) for row in rows)
    write_text(path, table.getvalue())
