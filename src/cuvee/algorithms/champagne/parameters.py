"""The constants of Block-Champagne."""

from dataclasses import dataclass


@dataclass(frozen=True)
class UpdateSchedule:
    """A sequence of updates. A block's load, g Z, is the degrees of freedom that it explains."""

    exponent: float
    """p in g <- g (T / Z)^p."""
    min_load: float
    """A block whose variance falls is pruned below this fraction of the largest load."""
    tolerance: float
    """Convergence is a total change of the loads below this fraction of their sum."""
    max_iterations: int


@dataclass(frozen=True)
class ChampagneParameters:
    """Every threshold is relative, so scaling the data only scales the estimate."""

    default_correlation: float = 0.95
    """r, between the vertices of a block; also the initial value if r is learned."""
    correlation_bounds: tuple[float, float] = (0.6, 0.9999)
    """The range of a learned r (Feng, Guan and Sun 2025)."""
    min_noise_fraction: float = 1e-9
    """Of the data's power. Keeps the model covariance invertible on noiseless data."""
    min_block_power: float = 1e-12
    """A block below this fraction of the largest lead-field power is dropped as unobservable."""
    min_total_load: float = 1e-6
    """Below this sum of loads the data need no block, and the updates stop."""
    screening: UpdateSchedule = UpdateSchedule(
        exponent=1.0, min_load=2e-2, tolerance=0.0, max_iterations=30
    )
    """Omits the (1 - r) term, which halves the atoms while there are many. Its tolerance is 0
    because the cost is flat at the start."""
    mackay: UpdateSchedule = UpdateSchedule(
        exponent=1.0, min_load=3e-3, tolerance=1e-2, max_iterations=300
    )
    """MacKay's update: fast, but it may increase the cost."""
    convex: UpdateSchedule = UpdateSchedule(
        exponent=0.5, min_load=1e-14, tolerance=1e-3, max_iterations=1000
    )
    """The convex-bound update: slow, and it never increases the cost."""


CHAMPAGNE = ChampagneParameters()
