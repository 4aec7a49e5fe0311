"""The scientific constants of preprocessing. None of its methods draws random numbers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ResamplingParameters:
    """Polyphase resampling, and the sampling rate of band-limited epochs."""

    kaiser_beta: float = 10.0
    """Attenuates by 100 dB, and is flat to two thirds of the new Nyquist frequency."""
    margin_sample_count: int = 11
    """The overlap of blocks at the new rate: just over half of the anti-aliasing filter."""
    max_ratio_denominator: int = 1000
    """Trades the accuracy of the ratio of sampling rates against the length of the filter."""
    min_band_sfreq_hz: float = 50.0
    """For the epochs of a band; moves an event by at most 10 ms."""
    band_oversampling: float = 3.75
    """Times a band's upper edge: the band-pass filter's transition is then free of aliasing."""


@dataclass(frozen=True)
class RawCleaningParameters:
    """The treatment of continuous data, apart from the methods of `cuvee.denoise`."""

    max_excess_nan_fraction: float = 0.1
    """Above the median channel's: a channel with more NaN samples would cost too many epochs."""
    max_excerpt_size: int = 30_000_000
    """The number of values that artefacts are learnt from: 6 minutes of 306 channels."""
    excerpt_segment_count: int = 6
    """Trades coverage of a long recording against the length of each continuous segment."""
    ctf_compensation_grade: int = 3
    """Third-order gradiometers, the highest of CTF's compensation grades."""
    min_hfc_sensor_count: int = 16
    """Homogeneous field correction removes three dimensions, which fewer OPMs cannot spare."""


@dataclass(frozen=True)
class HeadPositionParameters:
    """Maxwell filtering, and the realignment of MEG runs to one head position."""

    origin_m: tuple[float, float, float] = (0.0, 0.0, 0.04)
    """The centre of the brain in head coordinates."""
    max_shift_mm: float = 30.0
    """Between runs. Trades the number of usable runs against the error of realignment."""
    min_shift_mm: float = 1.0
    """A smaller shift is not corrected, which saves two forward solutions for little error."""
    shell_radius_m: float = 0.065
    """Currents on a shell of this radius can represent any in the brain."""
    shell_source_count: int = 400
    """Trades the spatial resolution of the shell against the time of the forward solutions."""
    shell_height: float = 1.6
    """In radii from the top: down to the temporal lobes and the cerebellum."""
    regularization: float = 1e-4
    """Of the largest eigenvalue. Trades the residual field error against amplified noise."""
    rank_sample_count: int = 20_000
    """The data are strided to about this many samples for the subspace of a Maxwell filter."""


@dataclass(frozen=True)
class MaxwellParameters:
    """Bad channels before Maxwell filtering, tSSS, and movement compensation."""

    bad_channel_window_s: float = 5.0
    """MNE's default for `find_bad_channels_maxwell`, whose limits are also MNE's."""
    bad_channel_window_count: int = 20
    """Evenly spaced in a run. Bounds the time, and a channel that is bad in five is bad."""
    min_tsss_sample_count: int = 1000
    """In a buffer. With few more samples than sensors, any two subspaces intersect."""
    position_step_s: float = 0.25
    """Between cHPI fits. Trades the speed of the movements that are followed against time."""
    position_time_tolerance_s: float = 1.0
    """By which the times in a file of head positions may lie outside their run."""
    empty_room_pose_count: int = 8
    """The head positions that an empty room is filtered at. Each costs two decompositions."""
    coil_fit_step_s: float = 0.05
    """Between the fits by which cHPI signals are subtracted: a quarter of a usual window."""
    coil_fit_margin_s: float = 1.0
    """Read on both sides of a block, so that the fits at its ends have whole windows."""


@dataclass(frozen=True)
class EmptyRoomParameters:
    """Validation of an empty-room recording, and the estimate of its covariance."""

    max_duration_s: float = 180.0
    """Trades the precision of the covariance against time and memory."""
    max_sensor_distance_m: float = 0.005
    """From the same sensor in the recording. Accepts a recalibration, but not another system."""
    min_lowpass_fraction: float = 0.99
    """Of the recording's low-pass frequency; below 1 to accept rounding."""
    segment_count: int = 10
    """The segments that take the role of epochs when the shrinkage is cross-validated."""


@dataclass(frozen=True)
class NoiseCovarianceParameters:
    """Validation of a noise covariance."""

    min_samples_per_dimension: int = 2
    """Times the rank. Trades the shortest usable window against the error of the estimate."""
    whitened_power_range: tuple[float, float] = (0.2, 5.0)
    """Of the whitened residuals: 1 for an exact covariance, and 0.7 to 1 with shrinkage."""


@dataclass(frozen=True)
class ChannelProjectionParameters:
    """The projection and whitening of sensor data, and the limits of what is imaged."""

    min_rank: int = 8
    """Trades support of sparse montages against results that cannot localise a source."""
    max_sample_count: int = 6000
    """In an imaged window. Temporal whitening builds a square matrix of this size."""
    projector_rank_tolerance: float = 1e-3
    """Relative singular value below which projection vectors count as linearly dependent."""
    source_stride: int = 4
    """Subsamples the lead field for the whitener's rotation. Trades accuracy against time."""
    drift_cutoff_hz: float = 3.0
    """Below it, a single average cannot distinguish drift from a slow response."""


RESAMPLING = ResamplingParameters()
RAW_CLEANING = RawCleaningParameters()
HEAD_POSITION = HeadPositionParameters()
MAXWELL = MaxwellParameters()
EMPTY_ROOM = EmptyRoomParameters()
NOISE_COVARIANCE = NoiseCovarianceParameters()
CHANNEL_PROJECTION = ChannelProjectionParameters()
