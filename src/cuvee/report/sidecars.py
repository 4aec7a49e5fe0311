"""The sidecars of one analysis, each loaded on first use. Imports no NumPy."""

from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from cuvee.config.analysis import Analysis, parse_analysis
from cuvee.derivatives.analysis_files import AnalysisFiles
from cuvee.derivatives.schemas.anatomy_sidecars import ForwardSidecar
from cuvee.derivatives.schemas.group_design import GroupDesign
from cuvee.derivatives.schemas.group_sidecars import GroupSidecar
from cuvee.derivatives.schemas.inverse_sidecars import EstimateSidecar
from cuvee.derivatives.schemas.preprocessing_sidecars import EpochsSidecar, RawSidecar


class ArtifactKind(StrEnum):
    """The `kind` of an item of `RawSidecar.removed_components`."""

    BLINK = "blink"
    HEARTBEAT = "heartbeat"
    LINE_NOISE = "line"


def group_removed_components(raw_sidecar: RawSidecar) -> dict[ArtifactKind, list[dict[str, Any]]]:
    """Return the removed components by kind, omitting kinds that have none."""
    components_by_kind: dict[ArtifactKind, list[dict[str, Any]]] = {}
    for component in raw_sidecar.removed_components:
        components_by_kind.setdefault(ArtifactKind(component["kind"]), []).append(component)
    return components_by_kind


def read_group_design(sidecar: GroupSidecar) -> GroupDesign:
    """Return the stored design; release 0.1.0 stored none, and had only the mean."""
    if sidecar.design is None:
        return GroupDesign.for_mean(sidecar.subjects)
    return GroupDesign(**sidecar.design)


class AnalysisSidecars:
    """The sidecars that every analysis type has. A section loads any other from `get_path`."""

    def __init__(self, files: AnalysisFiles, output_dir: Path = Path()):
        self.files = files
        self._output_dir = output_dir

    def get_path(self, suffix: str) -> Path:
        return self._output_dir / self.files.paths[suffix]

    @cached_property
    def raw(self) -> RawSidecar:
        return RawSidecar.load(self.get_path("raw.json"))

    @cached_property
    def forward(self) -> ForwardSidecar:
        return ForwardSidecar.load(self.get_path("fwd.json"))

    @cached_property
    def epochs(self) -> EpochsSidecar:
        return EpochsSidecar.load(self.get_path("epo.json"))

    @cached_property
    def estimate(self) -> EstimateSidecar:
        return EstimateSidecar.load(self.get_path("stc.json"))

    @cached_property
    def analysis(self) -> Analysis:
        return parse_analysis(self.epochs.analysis)

    @property
    def is_tested(self) -> bool:
        return self.estimate.alpha is not None
