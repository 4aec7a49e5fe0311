"""Stored values that code branches on. Each member's value is its spelling in the files."""

from enum import StrEnum


class NoiseSource(StrEnum):
    """The data that a noise covariance is estimated from."""

    RESIDUALS = "residuals"
    BASELINE = "baseline"
    EMPTY_ROOM = "empty room"
    WHITE = "white"


class Units(StrEnum):
    """The unit of a source estimate or map."""

    AMPERE_METRE = "A m"
    NANOAMPERE_METRE = "nAm"
    CURRENT_DENSITY = "nAm/cm2"
    NOISE_STANDARD_DEVIATIONS = "noise standard deviations"
    DECIBELS = "dB"


class InverseMethod(StrEnum):
    """The solver of a source estimate."""

    BLOCK_CHAMPAGNE = "block-champagne"
    ELORETA = "eLORETA"
    DSPM = "dSPM"
    LCMV = "LCMV"
