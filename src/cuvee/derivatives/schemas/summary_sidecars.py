"""The sidecar of the summary step."""

from dataclasses import dataclass
from typing import Any

from cuvee.derivatives.schemas.base import store_as
from cuvee.derivatives.schemas.sidecar import Sidecar


@dataclass(frozen=True, kw_only=True)
class SummarySidecar(Sidecar):
    """A recording's `gpca.json`. Without components, the optional fields are empty or absent."""

    component_count: int = store_as("NumberOfComponents")
    explained: list[float] = store_as("Explained")
    """Each component's fraction of the power of the currents."""
    noise_trial_count: int = store_as("NoiseTrials")
    """The number of residual trials from which the metrics were estimated."""
    metrics: dict[str, Any] = store_as("Metrics", default_factory=dict)
    """The `Space` and `Time` models, and their fitted parameters."""
    smoothing_widths: list[float] = store_as("SmoothingSamples", default_factory=list)
    """The width of each time course's Gaussian basis functions, in samples; 0 if unsmoothed."""
    stability: list[dict[str, Any]] = store_as("Stability", default_factory=list)
    """For each `MetricPower`, the `PatternCosines` and `CourseCosines` with the refit."""
    settings: dict[str, Any] = store_as("Settings")
    """The `summary` section of the configuration, without `group`."""
