"""The constants of the patch model. Variances and energies are in units of the noise variance."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PatchPriorParameters:
    """The prior over the location, size and shape of a source."""

    radii: tuple[float, float, float] = (0.008, 0.013, 0.019)
    """Geodesic radii (m) of the round shapes: about 2, 5 and 11 cm². Probes have the middle one."""
    taper_fraction: float = 0.3
    """The current density falls from 1 to 0 between 1 - f and 1 + f times the radius."""
    elongation: float = 1.9
    """The distance, in radii, between the two round halves of an elongated shape: they touch."""
    source_odds: float = 0.3
    """The prior odds of one more source. Higher odds find weaker sources, and more false ones."""
    neighbourhood_radius: float = 0.02
    """The Euclidean radius (m) within which lead-field error mixes vertices, and patches touch."""
    blur_std: float = 0.004
    """The uncertainty (m) from coregistration and the mesh, which no data reduce."""
    seed: int = 0
    """Of the directions in which shapes are elongated."""


@dataclass(frozen=True)
class LeadfieldErrorParameters:
    """The log-normal prior and the search grid of both error terms, as fractions of power."""

    local_median: float = 0.06
    """The prior median of the local term: 25 % of the amplitude."""
    sensor_median: float = 0.002
    """The prior median of the per-sensor term: 4 % of the amplitude."""
    log_stds: tuple[float, float] = (0.7, 1.5)
    """The prior standard deviations of the log of the local and of the per-sensor fraction."""
    local_grid: tuple[float, float, int] = (0.03, 0.24, 7)
    """The first value, last value and size of a geometric grid; each costs a factorisation."""
    sensor_grid: tuple[float, float, int] = (1e-4, 0.05, 9)
    """The same for the per-sensor term."""
    min_vertex_weight: float = 0.01
    """Vertices below this fraction of the neighbourhood's largest weight are omitted, for speed."""


@dataclass(frozen=True)
class PatchSearchParameters:
    """The search for the number and the initial shapes of the sources."""

    max_sources: int = 10
    """Time grows with it; the model is for a few focal sources."""
    initial_error_fraction: float = 0.3
    """Isotropic error, as a fraction of a component's power, until the sources are known."""
    residual_error_fraction: float = 0.02
    """The isotropic error that remains in addition to the estimated lead-field error."""
    max_snr: float = 1e5
    """Of a component. More would be lost in float32, and no head model is that accurate."""
    min_block_cosine: float = 0.8
    """Blocks whose topographies have a larger cosine belong to one source."""
    min_group_power: float = 3.0
    """The power that a group of blocks needs to become a source; ICM can add weaker ones."""
    faulty_sensor_energy: float = 30.0
    """A sensor whose noise term has more energy is excluded."""
    faulty_sensor_attenuation: float = 0.999
    """The fraction of its amplitude that is removed: nearly all, without a loss of rank."""
    icm_sweep_count: int = 2
    """Sweeps of iterated conditional modes in each stage; the Gibbs sampler refines the result."""
    error_iteration_count: int = 2
    """Alternations between estimating the lead-field error and the sources."""
    shortlist_size: int = 3000
    """The shapes that the later stages consider; their time grows in proportion."""
    selection_bias: float = 2.0
    """The noise power in a component that DSS selected from pure noise."""
    noise_probe_stride: int = 8
    """Every n-th probe measures the residual noise, for speed."""


@dataclass(frozen=True)
class GibbsParameters:
    """The sampler that averages over the shapes of the sources."""

    sweep_count: int = 16
    """Few suffice, since each sweep adds whole conditional distributions, not single samples."""
    burn_in_count: int = 4
    """Discarded sweeps; the chain starts at a mode."""
    min_prior_variance: float = 10.0
    """The variance of the weakest source that is worth detecting."""
    prior_variance_fraction: float = 0.25
    """Above that minimum, a source's prior variance is this fraction of a component's energy."""
    squaring_count: int = 3
    """Matrix squarings that find a source's orientation: 3 give the eighth power."""
    seed: int = 0
    """Of the sampler's uniform numbers."""


@dataclass(frozen=True)
class PatchDetectionParameters:
    """The conversion of sources into candidate patches."""

    min_presence_probability: float = 0.5
    """A source is a candidate if it is more probably present than absent."""
    min_time_course_cosine: float = 0.9
    """Adjacent sources whose time courses have a larger cosine are one patch."""
    min_adjacency: float = 0.1
    """Two sources are adjacent if more than this fraction of their vertex pairs are neighbours."""
    min_probe_amplitude: float = 0.1
    """Evidence is measured at vertices near the peak with more than this fraction of it."""


PATCH_PRIOR = PatchPriorParameters()
LEADFIELD_ERROR = LeadfieldErrorParameters()
PATCH_SEARCH = PatchSearchParameters()
GIBBS = GibbsParameters()
PATCH_DETECTION = PatchDetectionParameters()
