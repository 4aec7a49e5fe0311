"""The record of how a job's outputs were computed, stored beside them."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cuvee.derivatives.schemas.base import store_as
from cuvee.derivatives.schemas.sidecar import Sidecar
from cuvee.errors import InputError

SUFFIX = "provenance.json"


@dataclass(frozen=True, kw_only=True)
class Provenance(Sidecar):
    """Paths are relative to the output directory, or start with `bids::` for the dataset's root."""

    step: str = store_as("Step")
    version: int = store_as("Version")
    """The version of the step's algorithm."""
    settings: dict[str, Any] = store_as("Settings")
    sources: dict[str, str] = store_as("Sources")
    """The fingerprint of each file that was read from outside the output directory."""
    upstream: dict[str, str | None] = store_as("Upstream")
    """The digest of each job whose outputs were read, by the path of its provenance file."""
    output_sizes: dict[str, int] = store_as("OutputSizes", default_factory=dict)
    """The size of each written file in bytes."""

    @property
    def digest(self) -> str:
        """A hash of everything that determines the outputs, upstream jobs included."""
        content = [self.step, self.version, self.settings, self.sources, self.upstream]
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]

    def has_intact_outputs(self, directory: Path) -> bool:
        """Return whether every output is in `directory` with its recorded size."""
        try:
            return all(
                (directory / path).stat().st_size == size
                for path, size in self.output_sizes.items()
            )
        except OSError:
            return False


def read_provenance(path: Path) -> Provenance | None:
    """Return the record in `path`, or None if it is missing or unreadable."""
    try:
        return Provenance.load(path)
    except InputError:
        return None
