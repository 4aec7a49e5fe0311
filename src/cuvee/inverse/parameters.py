"""The constants of the source model, of the spatial filters and of the stored maps."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SourceModelParameters:
    """The orientation constraint."""

    loose_variance: float = 0.2
    """The variance of an isotropic current, relative to that along the normal; MNE's default."""


@dataclass(frozen=True)
class DenseClusterParameters:
    """The division of an eLORETA, dSPM or LCMV map into candidate patches."""

    cluster_threshold: float = 0.5
    """Clusters are the connected parts above this fraction of the peak: the half maximum."""
    max_clusters: int = 10
    """As many as the patch model has sources. A change of power has half of them for each sign."""


@dataclass(frozen=True)
class SpatialFilterParameters:
    """The default spatial filter."""

    diagonal_loading: float = 0.03
    """Of the mean variance. Without it, lead-field error in the weakest dimensions dominates."""
    orientation_floor: float = 0.01
    """Of a source's strongest orientation, in power; MEG's radial one is not amplified beyond."""
    max_rank: int = 100
    """The dimensions to keep, by sensitivity to the cortex. SSS keeps 80 of a MEG system."""


@dataclass(frozen=True)
class MNEFilterParameters:
    """The regularisation of eLORETA, dSPM and LCMV."""

    lambda2: float = 1 / 9
    """Of the minimum norm; MNE's default, for a signal-to-noise ratio of 3."""
    depth: float = 0.8
    """The exponent of dSPM's depth weighting; MNE's default."""
    lcmv_regularization: float = 0.05
    """Of the mean variance of the whitened data; MNE's default."""
    noise_loading: float = 1e-3
    """Of the mean variance of the trials' covariance. It bounds the condition number, and is small
    so that the output stays in standard deviations of the noise."""


@dataclass(frozen=True)
class ExportParameters:
    """What the stored arrays omit."""

    min_relative_amplitude: float = 1e-5
    """Values below this fraction of a map's peak become 0: they would dominate the file's size."""
    max_noise_trials: int = 200
    """The residuals stored for GPCA's noise model. Trades its precision against the file's size."""


SOURCE_MODEL = SourceModelParameters()
DENSE_CLUSTERS = DenseClusterParameters()
MNE_FILTER = MNEFilterParameters()
SPATIAL_FILTER = SpatialFilterParameters()
EXPORT = ExportParameters()
