"""The spatial filter of an analysis, and the dense maps that it gives."""

from dataclasses import dataclass

from cuvee.algorithms.types import Array
from cuvee.derivatives.enums import InverseMethod, Units
from cuvee.derivatives.schemas.array_file import ArrayFile
from cuvee.derivatives.schemas.base import store_as


@dataclass(frozen=True, kw_only=True)
class SpatialFilterArrays(ArrayFile):
    """`filter.npz`: the sources are `kernel @ whitener @ data`, with the data in SI units."""

    kernel: Array = store_as("kernel")
    """(sources, 1 or 3, rank), float32: along the normal, or along the head's x, y and z."""
    whitener: Array = store_as("whitener")
    """(rank, channels). It includes the average reference and the projectors."""
    channel_names: Array = store_as("channels")
    method: InverseMethod = store_as("method")
    units: Units = store_as("units")
    """Of the output: nAm, or standard deviations of a single trial's noise."""
    positions: Array = store_as("positions")
    """(sources, 3), in m, in head coordinates."""
    lh_vertices: Array = store_as("lh_vertices")
    rh_vertices: Array = store_as("rh_vertices")
    subject: str | None = store_as("subject", default=None)
    """The FreeSurfer subject of the vertices."""


@dataclass(frozen=True, kw_only=True)
class EffectArrays(ArrayFile):
    """`effect.npz`: float32 maps (sources, times). The effect is `condition` minus `against`."""

    condition: Array = store_as("condition")
    against: Array | None = store_as("against", default=None)
    squared_amplitudes: Array | None = store_as("squared_amplitudes", default=None)
    """Evoked: (1 or 2, sources, times), unbiased, of `condition` and of `against`."""
    noise_variance: float = store_as("noise_variance")
    """Of the effect at a typical source, from the variation between trials."""
    times: Array = store_as("times")
    """In s."""
    units: Units = store_as("units")
    lh_vertices: Array = store_as("lh_vertices")
    rh_vertices: Array = store_as("rh_vertices")

    @property
    def effect(self) -> Array:
        return self.condition if self.against is None else self.condition - self.against

    def list_conditions(self, is_squared: bool = False) -> list[Array]:
        """Return `condition` and, if there is one, `against`; or their squared amplitudes."""
        if is_squared and self.squared_amplitudes is not None:
            return list(self.squared_amplitudes)
        return [self.condition] if self.against is None else [self.condition, self.against]
