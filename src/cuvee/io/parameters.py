"""The constants by which runs are validated and electrodes are positioned."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RunValidationParameters:
    """Size limits of a run, and tolerances between a run and its sidecars."""

    max_channel_count: int = 1024
    """Bounds memory, which follows the largest run."""
    max_duration_hours: int = 12
    """Bounds memory, as `max_channel_count` does."""
    max_event_overrun_s: float = 5.0
    """The time that a stimulus program may continue after the recording has stopped."""
    min_duration_fraction: float = 0.99
    """Of RecordingDuration. Trades detection of truncation against rounding in the sidecar."""
    duration_tolerance_s: float = 1.0
    """Subtracted from that fraction, for a RecordingDuration that is rounded to seconds."""
    sfreq_relative_tolerance: float = 0.01
    """Accepts a rounded SamplingFrequency, but not that of another recording."""
    amplitude_band_hz: tuple[float, float] = (3.0, 35.0)
    """Amplitudes are measured above offsets and drift, and below line noise and cHPI signals."""
    amplitude_window_count: int = 5
    """Windows of 1 s. Their median ignores two with artefacts, and the preflight stays fast."""
    eeg_amplitude_range_v: tuple[float, float] = (1e-7, 1e-3)
    """From below an amplifier's noise to above a seizure; 1 to 100 µV, times 1000, is outside."""
    magnetometer_amplitude_range_t: tuple[float, float] = (1e-15, 1e-8)
    """From below a SQUID's noise to beyond the range of an OPM. Also for axial gradiometers."""
    gradiometer_amplitude_range_t_per_m: tuple[float, float] = (1e-14, 1e-6)
    """About the range of magnetometers, divided by a planar gradiometer's baseline of 17 mm."""
    max_marker_shift_mm: float = 30.0
    """Between KIT's markers before and after a run; the same limit as between runs."""
    min_join_step_ratio: float = 3.0
    """Of the step between two CTF trials to the adjacent steps, which is 1 in continuous data."""


@dataclass(frozen=True)
class ElectrodeParameters:
    """Inference of the units, axes and landmarks of electrode positions."""

    min_positioned_fraction: float = 0.8
    """Of the EEG channels. With fewer, names such as A1 to H32 match a montage by accident."""
    head_radius_range_m: tuple[float, float] = (0.05, 0.13)
    """Covers any head, and spans less than a factor of ten, so at most one unit fits."""
    normalized_radii: tuple[float, float] = (0.5, 1.0)
    """The radii of positions that are given on a sphere without units."""
    normalized_radius_tolerance: float = 0.02
    """Relative. Trades rounded coordinates against accepting an unknown unit."""
    default_head_radius_m: float = 0.095
    """A typical head radius, to which positions without units are scaled."""
    max_montage_distance_m: float = 0.02
    """Median distance from a standard montage. Trades head shape against a false match."""
    max_lateral_offset: float = 0.03
    """Of the electrodes' centroid, in head radii: a cap is symmetric about the midline."""
    max_anterior_offset: float = 0.02
    """Of the electrodes' centroid, in head radii: a cap reaches lower at the back."""
    landmark_depth: float = 0.42
    """Of the plane of assumed landmarks below the centre of the fitted sphere, in head radii."""
    landmark_radius: float = 0.91
    """Of the circle of assumed landmarks, in head radii; with the depth, it lies on the sphere."""


RUN_VALIDATION = RunValidationParameters()
ELECTRODES = ElectrodeParameters()
