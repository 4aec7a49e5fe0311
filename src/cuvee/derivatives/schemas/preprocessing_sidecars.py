"""The sidecars of the ingest, emptyroom, epochs and covariance steps."""

from dataclasses import dataclass
from typing import Any

from cuvee.derivatives.enums import NoiseSource
from cuvee.derivatives.schemas.base import store_as
from cuvee.derivatives.schemas.sidecar import Sidecar


@dataclass(frozen=True, kw_only=True)
class RawSidecar(Sidecar):
    """`*_raw.json`: how a recording was preprocessed."""

    source_paths: list[str] = store_as("Sources")
    """The runs, relative to the BIDS root, in the order of concatenation."""
    sfreq: float = store_as("SamplingFrequency")
    """After decimation, in Hz."""
    passband: list[float] = store_as("Passband")
    """The high-pass and the low-pass frequency, in Hz."""
    duration: float = store_as("Duration")
    """Of all runs, in s."""
    bad_duration: float = store_as("BadSeconds")
    """The time that BAD annotations cover, in s."""
    marked_bad_channels: list[str] = store_as("BadChannels")
    """Those that the dataset marks bad in any run."""
    detected_bad_channels: dict[str, str] = store_as("DetectedBadChannels")
    """The other bad channels, each with its reason: "flat", "missing" or "noisy"."""
    channels_without_position: list[str] = store_as("ChannelsWithoutPosition")
    """Dropped from the recording."""
    electrode_source: str | None = store_as("ElectrodePositions")
    """The source of the electrode positions, as text for the report; None without EEG."""
    head_shifts_mm: list[float] = store_as("HeadShiftsMM")
    """Of each run from the first; empty without MEG."""
    compensation_grade: int | None = store_as("CompensationGrade")
    """None for a system without gradient compensation."""
    maxwell_calibration_files: list[str] | None = store_as("MaxwellFilter")
    """The file names, possibly none; None if the step applied no Maxwell filter."""
    removed_components: list[dict[str, Any]] = store_as("Removed")
    """The line-noise components of each run, then the artefact components of the recording."""
    notes: list[str] = store_as("Notes", default_factory=list)
    """Each guess that was made in reading the runs."""
    maxwell_bad_channels: list[str] | None = store_as("MaxwellBadChannels", default=None)
    """The detected channels that the Maxwell basis revealed; None if it was not searched."""
    tsss_duration: float | None = store_as("TSSSDuration", default=None)
    """The length of a buffer, in s; None without tSSS."""
    tsss_correlation: float | None = store_as("TSSSCorrelation", default=None)
    """The correlation limit; None without tSSS."""
    head_movements_mm: list[float | None] = store_as("HeadMovementsMM", default_factory=list)
    """The largest within each run, or None if it was not followed; empty if none was."""
    head_poses: list[list[float]] = store_as("HeadPoses", default_factory=list)
    """Quaternion and translation at evenly spaced times; empty without movement compensation."""
    bridged_groups: list[list[str]] = store_as("BridgedElectrodes", default_factory=list)
    """The names in each group of electrodes that projectors average."""


@dataclass(frozen=True, kw_only=True)
class EmptyRoomSidecar(Sidecar):
    """`*_emptyroom.json`: which empty room was matched to a recording."""

    source_path: str | None = store_as("Source")
    """Relative to the BIDS root; None if none was matched."""
    rejection_reason: str | None = store_as("Refusal")
    """Why no empty room is used; None if one is."""


@dataclass(frozen=True, kw_only=True)
class EpochsSidecar(Sidecar):
    """`*_epo.json`: an analysis's epochs. Counts are by "condition" and "against"."""

    analysis: dict[str, Any] = store_as("Analysis")
    """The analysis's configuration."""
    time_range: list[float] = store_as("Times")
    """The times of an epoch's first and last sample, in s."""
    baseline: list[float] | None = store_as("Baseline")
    """The interval whose mean was subtracted, in s; None without baseline correction."""
    event_counts: dict[str, int] = store_as("TrialsFound")
    """Before any epoch was dropped."""
    kept_counts: dict[str, int] = store_as("TrialsKept")
    """After bad spans, boundaries and outliers were dropped."""
    rejection_threshold: float | None = store_as("RejectionThreshold")
    """In multiples of a channel's median peak-to-peak amplitude; None without rejection."""
    bad_channels: list[str] = store_as("BadChannels")
    """Marked or detected, in any recording of the analysis."""


@dataclass(frozen=True, kw_only=True)
class CovarianceSidecar(Sidecar):
    """`*_cov.json`: an evoked analysis's noise covariance."""

    noise_source: NoiseSource = store_as("Noise")
    """With EMPTY_ROOM, the noise of EEG channels still comes from the residuals."""
    rank: int = store_as("Rank")
    """Of the data after projection."""
    shrinkage: float = store_as("Shrinkage")
    """Between 0 and 1, chosen by cross-validation."""
    whitened_noise_power: float = store_as("WhitenedNoisePower")
    """The mean power of the whitened residuals; 1 if the covariance describes them exactly."""
