"""The base class of JSON sidecars."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from cuvee.bids.tables import read_json, write_text
from cuvee.derivatives.schemas.base import (
    FORMAT_VERSION,
    check_format_version,
    parse_fields,
    serialize_fields,
    store_as,
)
from cuvee.packages import get_version


@dataclass(frozen=True, kw_only=True)
class Sidecar:
    """A JSON file beside a result. Subclasses declare each field with `store_as`."""

    parameters: dict[str, dict[str, Any]] = store_as("Parameters", default_factory=dict)
    """The step's scientific constants, from `serialize_parameters`."""
    software: dict[str, str] = store_as(
        "Software", default_factory=lambda: {"cuvee": get_version()}
    )

    def save(self, path: Path) -> None:
        stored = serialize_fields(self)
        # The step's own keys come first, for the reader.
        stored |= {key: stored.pop(key) for key in ("Parameters", "Software")}
        stored["FormatVersion"] = FORMAT_VERSION
        write_text(path, json.dumps(stored, indent=2, ensure_ascii=False) + "\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = read_json(path)
        check_format_version(stored.get("FormatVersion"), path)
        return cls(**parse_fields(cls, stored, path))
