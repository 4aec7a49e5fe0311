"""The tables and arrays of one analysis, each loaded on first use."""

from collections.abc import Iterator
from functools import cached_property

from cuvee.algorithms.types import Array
from cuvee.anatomy.atlas import Atlas
from cuvee.bids.tables import read_table
from cuvee.derivatives.enums import InverseMethod, Units
from cuvee.derivatives.schemas.inverse_arrays import SensorFields
from cuvee.report.plots.topography import CHANNEL_TYPES, ChannelType, SensorLayout
from cuvee.report.sidecars import AnalysisSidecars


class AnalysisResult(AnalysisSidecars):
    """What the sections of a subject's report share."""

    @cached_property
    def patches(self) -> list[dict[str, str]]:
        """The rows of clusters.tsv."""
        return read_table(self.get_path("clusters.tsv"))

    @property
    def has_map(self) -> bool:
        return bool(self.patches) or not self.is_tested

    @property
    def has_patch_posterior(self) -> bool:
        """Whether patches have a posterior and a modelled field, unlike a dense map's clusters."""
        return bool(self.patches) and self.estimate.method is InverseMethod.BLOCK_CHAMPAGNE

    @property
    def is_current(self) -> bool:
        """Whether the estimate is a current, as opposed to a noise-normalized statistic."""
        return self.estimate.units is Units.AMPERE_METRE

    @property
    def display_units(self) -> tuple[float, Units]:
        """The factor from the estimate's units to those of the figures, and the latter."""
        return (1e9, Units.NANOAMPERE_METRE) if self.is_current else (1.0, self.estimate.units)

    @cached_property
    def atlas(self) -> Atlas:
        return Atlas.load(self.get_path("atlas.npz"))

    @cached_property
    def sensor_fields(self) -> SensorFields:
        return SensorFields.load(self.get_path("fields.npz"))

    @cached_property
    def _layouts(self) -> dict[str, SensorLayout]:
        channel_types, positions = self.sensor_fields.channel_types, self.sensor_fields.positions
        return {
            type_name: SensorLayout(positions[channel_types == type_name])
            for type_name in CHANNEL_TYPES
            if type_name in channel_types
        }

    def iter_channel_types(self) -> Iterator[tuple[ChannelType, Array, SensorLayout]]:
        """Yield each channel type, with its mask over `sensor_fields` and its layout."""
        for type_name, layout in self._layouts.items():
            yield CHANNEL_TYPES[type_name], self.sensor_fields.channel_types == type_name, layout
