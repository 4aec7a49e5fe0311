"""The outputs of the group step, each loaded on first use."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cuvee.bids.tables import read_table
from cuvee.config import Analysis
from cuvee.derivatives.schemas.group_arrays import GroupComponentArrays, GroupMaps
from cuvee.derivatives.schemas.group_design import GroupDesign
from cuvee.derivatives.schemas.group_sidecars import GroupSidecar
from cuvee.report.contrasts import Contrast
from cuvee.report.sidecars import read_group_design


@dataclass(frozen=True)
class GroupResult:
    """The outputs of the group step, and the analysis that they summarize."""

    components_path: Path
    clusters_path: Path
    values_path: Path
    region_tests_path: Path
    maps_path: Path
    sidecar_path: Path
    analysis: Analysis
    paired_sides: Sequence[str] = ()  # from `label_paired_sides`

    @cached_property
    def sidecar(self) -> GroupSidecar:
        return GroupSidecar.load(self.sidecar_path)

    @cached_property
    def design(self) -> GroupDesign:
        return read_group_design(self.sidecar)

    @cached_property
    def clusters(self) -> list[dict[str, str]]:
        return read_table(self.clusters_path)

    @cached_property
    def subject_values(self) -> list[dict[str, str]]:
        return read_table(self.values_path)

    @cached_property
    def maps(self) -> GroupMaps:
        return GroupMaps.load(self.maps_path)

    @cached_property
    def components(self) -> GroupComponentArrays:
        return GroupComponentArrays.load(self.components_path)

    @property
    def contrast(self) -> Contrast:
        if self.is_paired:
            return Contrast(*self.paired_sides)
        return Contrast.from_analysis(self.analysis)

    @property
    def is_paired(self) -> bool:
        return bool(self.paired_sides)

    @property
    def is_mean(self) -> bool:
        """Whether the effect is the intercept."""
        return set(self.design.effect_values) == {""}

    @property
    def has_signed_values(self) -> bool:
        """Whether a subject's value is zero without an effect, which plain power is not."""
        return self.analysis.has_time_courses or self.contrast.against is not None

    @property
    def has_effect(self) -> bool:
        """Whether the group's effect is zero under a null hypothesis."""
        return self.has_signed_values or not self.is_mean
