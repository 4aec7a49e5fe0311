"""The sidecar of a source estimate."""

from dataclasses import dataclass

from cuvee.derivatives.enums import InverseMethod, NoiseSource, Units
from cuvee.derivatives.schemas.base import store_as
from cuvee.derivatives.schemas.sidecar import Sidecar


@dataclass(frozen=True, kw_only=True)
class EstimateSidecar(Sidecar):
    """`stc.json` of any analysis."""

    method: InverseMethod = store_as("Method")
    orientation: str = store_as("Orientation")
    """The orientation constraint that was used: fixed, loose or free."""
    units: Units = store_as("Units")
    alpha: float | None = store_as("Alpha")
    """The significance level; None if the map was not tested."""
    prior_names: list[str] = store_as("Priors")
    """The file names of the prior regions."""
    result_text: str = store_as("Result")
    """The outcome, for display only."""
    leadfield_error: float | None = store_as("LeadFieldError")
    """The local lead-field error, as a fraction of the sources' power; None for minimum norm."""
    sensor_error: float | None = store_as("SensorError")
    """The per-sensor error, as a fraction of the mean power; None for minimum norm."""
    faulty_channels: list[str] = store_as("FaultyChannels")
    """The channels that were excluded because no cortical source explains their signal."""


@dataclass(frozen=True, kw_only=True)
class PowerMapSidecar(EstimateSidecar):
    """`stc.json` of a power analysis without `against`, for which `alpha` is None."""

    noise_source: NoiseSource = store_as("Noise")
