"""The constants of automatic cleaning. Times are in s, frequencies in Hz and distances in m."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CleaningParameters:
    """The constants that the detectors share, and those of the artifact projectors."""

    min_channel_count: int = 8
    """With fewer channels of a type, a projector would remove too much of the signal."""
    min_window_count: int = 3
    """Good one-second windows; the median of fewer is not robust."""
    min_duration: float = 10.0
    """Shorter good data cannot hold enough blinks or heartbeats."""
    highpass: float = 0.5
    """Applied to the copy from which projectors are fitted, since drift blurs their patterns."""
    filter_order: int = 2
    """Of the zero-phase Butterworth band-pass; a higher order rings around a pulse."""
    max_relative_cutoff: float = 0.45
    """Times the sampling frequency; keeps the upper cutoff below the Nyquist frequency."""
    polarity_percentiles: tuple[float, float] = (0.3, 99.7)
    """The larger of these gives the sign of sparse pulses, without depending on one outlier."""
    min_event_count: int = 4
    """Events in good data; gives the alternating-sign average at least two pairs."""
    min_score_ratio: float = 2.0
    """A component's score over the best score of an average in which the artifact cancels."""
    min_peak_amplitude: float = 1.0
    """Of the first component's average, in standard deviations: it must show in single events."""


@dataclass(frozen=True)
class BadChannelParameters:
    """The thresholds for flat and noisy channels, relative to the median channel."""

    flat_amplitude: float = 0.01
    """A channel below this amplitude records nothing."""
    weak_amplitude: float = 0.15
    """Below this, a channel is flat if it follows no other channel or lacks sensor noise."""
    sensor_noise_deficit: float = 3.0
    """A channel lacks sensor noise if its residual is smaller than the median by this factor."""
    neighbor_count: int = 8
    """The most correlated channels that predict a channel; more would also fit its noise."""
    max_residual_fraction: float = 0.5
    """A channel follows no other if its residual has more than this fraction of its power."""
    noisy_residual: float = 4.0
    """A channel that follows no other is noisy above this residual amplitude."""
    extreme_residual: float = 15.0
    """Above this, a channel is noisy whatever fraction of it its neighbours explain."""
    burst_fraction: float = 0.1
    """Of the windows; a contact that fails this frequently would cost too many trials."""


@dataclass(frozen=True)
class LineNoiseParameters:
    """The constants of line noise removal."""

    flank_offsets: tuple[float, float] = (3.0, 4.0)
    """Reference frequencies beside a harmonic, outside the main lobe of a one-second window."""
    threshold_margin: float = 2.0
    """A peak must exceed the Marchenko-Pastur edge, which DSS reaches on noise, by this factor."""
    max_components: int = 24
    """DSS components that are tested for peaks; bounds the run time and the memory."""
    highpass_order: int = 4
    """Of the Butterworth filter that keeps drift out of the demodulation."""
    highpass_divisor: float = 3.0
    """That filter's cutoff is the harmonic divided by this, so its gain there is about 1."""


@dataclass(frozen=True)
class BlinkParameters:
    """The constants of blink detection.

    A stricter threshold misses blinks, and a looser one removes frontal brain activity.
    """

    band: tuple[float, float] = (0.5, 10.0)
    """Passes a blink, and attenuates drift and muscle activity."""
    min_height: float = 5.0
    """The height and prominence of a peak, in robust standard deviations."""
    width_range: tuple[float, float] = (0.05, 0.5)
    """The duration of a blink at half height."""
    min_interval: float = 0.3
    """Closer peaks belong to one blink."""
    prominence_window: float = 1.5
    """Measures the prominence against the local baseline."""
    trough_window: float = 0.4
    """The time on each side of a peak in which its trough is measured."""
    max_trough_ratio: float = 0.6
    """Trough depth over peak height: a blink is monophasic, and a burst of a rhythm is not."""
    min_monophasic_fraction: float = 0.5
    """If fewer of the peaks are monophasic, the time course shows a rhythm."""
    min_event_count: int = 5
    """Fewer blinks give too noisy a pattern."""
    eye_position: tuple[float, float, float] = (0.033, 0.09, -0.01)
    """The right eye in head coordinates; the left one is its mirror image."""
    frontal_distance: float = 0.035
    """A frontal sensor is at most this much further from an eye than the nearest sensor."""
    distant_distance: float = 0.08
    """A distant sensor is at least this much further from an eye than the nearest sensor."""
    midline_half_width: float = 0.01
    """Sensors this near the midline count for both eyes."""
    principal_component_count: int = 3
    """Frontal principal components that are searched, since slow waves may be the first."""
    min_eye_amplitude: float = 0.4
    """The field at each eye relative to its maximum; excludes one-sided activity."""
    max_distant_amplitude: float = 0.2
    """The RMS field at the distant sensors relative to its maximum; excludes broad activity."""
    min_cosine: float = 0.7
    """The cosine similarity of one blink's field to the median field."""
    max_relative_amplitude: float = 4.0
    """A peak above this multiple of the median field would dominate the average."""
    detection_window: tuple[float, float] = (-0.1, 0.1)
    """Around the peaks, for the DSS filter that reveals smaller blinks."""
    projection_window: tuple[float, float] = (-0.15, 0.2)
    """Around the blinks, for the projector; the lids open more slowly than they close."""
    max_components: int = 1
    """Each projector also removes a dimension of the brain signal."""


@dataclass(frozen=True)
class HeartbeatParameters:
    """The constants of heartbeat detection.

    A stricter threshold misses heartbeats, and a looser one removes periodic brain activity.
    """

    band: tuple[float, float] = (8.0, 30.0)
    """The band of the QRS complex."""
    min_height: float = 4.0
    """The typical peak height, in robust standard deviations."""
    relative_height_range: tuple[float, float] = (0.55, 3.0)
    """Of one peak over the typical height; excludes T waves and movement artifacts."""
    interval_range: tuple[float, float] = (0.33, 1.7)
    """About 180 to 35 beats per minute."""
    min_event_count: int = 20
    """Fewer beats give too noisy a pattern."""
    max_interval_change: float = 0.12
    """The median change between successive intervals over the median interval."""
    min_interval_iqr: int = 2
    """In samples; a machine's or a stimulator's intervals vary less."""
    principal_component_count: int = 8
    """Principal components of the magnetometers that are searched without an ECG channel."""
    candidate_count: int = 3
    """Those with the highest peaks are refined, at one DSS fit each."""
    min_inferior_power: float = 0.1
    """The mean power of the lowest third of the sensors over the maximum: the source is distant."""
    detection_window: tuple[float, float] = (-0.04, 0.04)
    """The QRS complex, for the DSS filter that refines the peaks."""
    projection_window: tuple[float, float] = (-0.1, 0.4)
    """Around the beats, for the projectors; includes the T wave."""
    max_components: int = 3
    """A rotating dipole has three dimensions."""


@dataclass(frozen=True)
class StimulusLockingParameters:
    """The constants of the test that distinguishes evoked responses from artifacts."""

    latency_range: tuple[float, float] = (-0.5, 1.0)
    """The latencies after an annotated event that are searched."""
    latency_tolerance: float = 0.05
    """An evoked response keeps its latency this well, and neither blinks nor heartbeats do."""
    min_locked_fraction: float = 0.3
    """Of the peaks, above the expected count; a few blinks after stimuli are still blinks."""
    significance_level: float = 1e-4
    """Of the Poisson test; low because the best of many latencies is tested."""


CLEANING = CleaningParameters()
BAD_CHANNELS = BadChannelParameters()
LINE_NOISE = LineNoiseParameters()
BLINKS = BlinkParameters()
HEARTBEATS = HeartbeatParameters()
STIMULUS_LOCKING = StimulusLockingParameters()
