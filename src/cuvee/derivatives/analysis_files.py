"""The files of one analysis of one recording that reports read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from cuvee.bids.recording_id import RecordingId
from cuvee.config.analysis import ANALYSIS_TYPES
from cuvee.derivatives import paths

_RECORDING_SUFFIXES = "raw.json", "fwd.json", "coreg.npz"
_ANATOMY_SUFFIXES = "atlas.npz", "morph.npz"
AGAINST_RAW_SIDECAR = "against_raw.json"  # the key of the subtracted recording's raw.json


@dataclass(frozen=True)
class AnalysisFiles:
    """The report rule declares these files as inputs, and a report can name no others."""

    recording: RecordingId
    name: str
    type_name: str
    anatomy_stem: str
    against_recording: RecordingId  # `recording` itself, unless another task is subtracted

    def to_json(self) -> dict[str, str]:
        return {key: str(getattr(self, key)) for key in self.__dataclass_fields__}

    @classmethod
    def from_json(cls, values: dict[str, str]) -> Self:
        recording, against = (
            RecordingId.from_stem(values[k]) for k in ("recording", "against_recording")
        )
        return cls(recording, values["name"], values["type_name"], values["anatomy_stem"], against)

    @cached_property
    def paths(self) -> dict[str, str]:
        """The paths by suffix, relative to the output directory."""
        analysis_suffixes = ANALYSIS_TYPES[self.type_name].output_suffixes
        patterns = {suffix: paths.get_analysis_pattern(suffix) for suffix in analysis_suffixes}
        patterns |= {suffix: paths.get_recording_pattern(suffix) for suffix in _RECORDING_SUFFIXES}
        patterns |= {suffix: paths.get_anatomy_pattern(suffix) for suffix in _ANATOMY_SUFFIXES}
        wildcards = {
            "recording": str(self.recording),
            "analysis": self.name,
            "anatomy": self.anatomy_stem,
        }
        against_path = patterns["raw.json"].format(recording=self.against_recording)
        path_by_suffix = {
            suffix: pattern.format_map(wildcards) for suffix, pattern in patterns.items()
        }
        return path_by_suffix | {AGAINST_RAW_SIDECAR: against_path}
