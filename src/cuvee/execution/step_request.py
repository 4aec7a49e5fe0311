"""What the workflow passes to a step's process, as one line of JSON on standard input."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from cuvee.derivatives.provenance import Provenance


@dataclass(frozen=True)
class StepRequest:
    """Paths of inputs and outputs are relative to the output directory."""

    step: str
    version: int
    inputs: dict[str, str | list[str]]
    outputs: dict[str, str]
    settings: dict[str, Any]
    provenance_path: str
    portable_settings: dict[str, Any]  # `settings`, independent of the dataset's location
    sources: dict[str, str]  # fingerprints by portable path
    upstream_paths: list[str]  # the provenance files of the jobs that wrote the inputs

    def to_provenance(self, upstream_digests: Mapping[str, str | None]) -> Provenance:
        return Provenance(
            step=self.step,
            version=self.version,
            settings=self.portable_settings,
            sources=self.sources,
            upstream=dict(upstream_digests),
        )

    def to_json(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))
