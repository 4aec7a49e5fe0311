"""Simulated blinks and heartbeats, from dipoles in an infinite conductor, and line noise."""

from dataclasses import dataclass

import mne
import numpy as np

from cuvee.algorithms.types import Array
from cuvee.simulation.signals import make_gabor_pulse

# In head coordinates, m.
_EYE_POSITIONS = np.array([[-0.032, 0.082, -0.015], [0.032, 0.082, -0.015]])
_HEART_POSITION = np.array([-0.04, 0.03, -0.28])
_GRADIOMETER_BASELINE = 0.0168  # m, of a planar gradiometer
# The Q, R, S and T waves: latency (s), width (s) and relative dipole moment.
_CARDIAC_WAVES = [
    (-0.025, 0.008, (0.15, 0.1, 0.1)),
    (0.0, 0.011, (-0.7, 0.2, -0.7)),
    (0.028, 0.009, (0.1, -0.35, 0.2)),
    (0.26, 0.045, (-0.15, 0.15, -0.12)),
]
_MAX_HARMONICS = 3


@dataclass(frozen=True)
class SimulatedArtifact:
    """An event-locked artifact.

    Attributes
    ----------
    data : array, shape (n_channels, n_times)
        In the units of the channels.
    reference : array, shape (n_times,)
        The noise-free EOG or ECG signal, in V.
    times : array, shape (n_events,)
        The event times, in seconds.
    """

    data: Array
    reference: Array
    times: Array


def _compute_dipole_leadfield(info: mne.Info, dipole_position: Array) -> Array:
    """Return the (n_channels, 3) lead field. EEG and MEG each have an arbitrary scale."""

    def compute_flux(position: Array, normal: Array) -> Array:
        offset = position - dipole_position
        return np.cross(offset, normal) / np.linalg.norm(offset) ** 3

    rows = []
    for channel, channel_type in zip(info["chs"], info.get_channel_types(), strict=True):
        position, x_axis, _, normal = channel["loc"].reshape(4, 3)
        if channel_type == "eeg":
            offset = position - dipole_position
            rows.append(offset / np.linalg.norm(offset) ** 3)
            continue
        device_to_head = info["dev_head_t"]
        position = mne.transforms.apply_trans(device_to_head, position)
        x_axis, normal = mne.transforms.apply_trans(device_to_head, [x_axis, normal], move=False)
        if channel_type == "grad":
            coil_offset = x_axis * _GRADIOMETER_BASELINE / 2
            first_flux = compute_flux(position + coil_offset, normal)
            second_flux = compute_flux(position - coil_offset, normal)
            rows.append((first_flux - second_flux) / _GRADIOMETER_BASELINE)
        else:
            rows.append(compute_flux(position, normal))
    return np.array(rows)


def _scale_to_peak(info: mne.Info, data: Array, eeg_peak: float, mag_peak: float) -> Array:
    """Scale `data` in place to peaks in V (average-referenced EEG) and T (magnetometers)."""
    channel_types = np.array(info.get_channel_types())
    is_eeg = channel_types == "eeg"
    if is_eeg.any():
        data[is_eeg] *= eeg_peak / np.abs(data[is_eeg] - data[is_eeg].mean(axis=0)).max()
    if not is_eeg.all():
        data[~is_eeg] *= mag_peak / np.abs(data[channel_types == "mag"]).max()
    return data


def simulate_blinks(info: mne.Info, n_times: int, rng: np.random.Generator) -> SimulatedArtifact:
    """Simulate a blink about every 5 s, varying in amplitude and width and between the eyes.

    Parameters
    ----------
    info : mne.Info
        EEG and MEG channels, with positions.
    n_times : int
    rng : numpy.random.Generator

    Returns
    -------
    SimulatedArtifact
        With a peak of about 200 µV and 4 pT.
    """
    times = np.arange(n_times) / info["sfreq"]
    event_times = np.cumsum(0.8 + rng.exponential(4.2, int(times[-1])))
    event_times = event_times[event_times < times[-1] - 0.5]
    time_courses = np.zeros((2, n_times))
    for event_time in event_times:
        # The lids open more slowly than they close.
        widths = rng.uniform(0.04, 0.07) * np.where(times < event_time, 1, 1.6)
        eye_amplitudes = rng.lognormal(0, 0.2) * rng.lognormal(0, 0.03, (2, 1))
        time_courses += eye_amplitudes * np.exp(-0.5 * ((times - event_time) / widths) ** 2)
    moment = rng.normal((0, 0.6, 0.8), 0.08)
    patterns = [_compute_dipole_leadfield(info, position) @ moment for position in _EYE_POSITIONS]
    data = np.column_stack(patterns) @ time_courses
    scale = rng.uniform(0.7, 1.4)
    data = _scale_to_peak(info, data, 200e-6 * scale, 4e-12 * scale)
    return SimulatedArtifact(data, 300e-6 * time_courses[0], event_times)


def simulate_heartbeats(
    info: mne.Info, n_times: int, rng: np.random.Generator
) -> SimulatedArtifact:
    """Simulate a rotating dipole in the chest, whose rate and amplitude follow respiration.

    Parameters
    ----------
    info : mne.Info
        EEG and MEG channels, with positions.
    n_times : int
    rng : numpy.random.Generator

    Returns
    -------
    SimulatedArtifact
        With a peak of about 25 µV and 2.5 pT.
    """
    times = np.arange(n_times) / info["sfreq"]
    beat_indices = np.arange(int(2 * times[-1]))
    sinus_arrhythmia = 0.05 * np.sin(1.4 * beat_indices)
    relative_intervals = 1 + sinus_arrhythmia + 0.025 * rng.standard_normal(len(beat_indices))
    event_times = np.cumsum(rng.uniform(0.65, 1.1) * relative_intervals)
    event_times = event_times[event_times < times[-1] - 0.5]
    beat_boundaries = (event_times[1:] + event_times[:-1]) / 2 + 0.15
    lags = times - event_times[np.searchsorted(beat_boundaries, times)]
    respiratory_gain = 1 + 0.08 * np.sin(2 * np.pi * 0.25 * times)
    moments = respiratory_gain * sum(
        np.outer(rng.normal(moment, 0.04), make_gabor_pulse(lags, latency, width))
        for latency, width, moment in _CARDIAC_WAVES
    )
    scale = rng.uniform(0.7, 1.4)
    data = _compute_dipole_leadfield(info, _HEART_POSITION) @ moments
    data = _scale_to_peak(info, data, 25e-6 * scale, 2.5e-12 * scale)
    return SimulatedArtifact(data, -1e-3 * moments[0], event_times)


def simulate_line_noise(
    info: mne.Info, amplitudes: Array, n_times: int, rng: np.random.Generator
) -> Array:
    """Simulate line noise that drifts in frequency and amplitude, with a phase per channel.

    Parameters
    ----------
    info : mne.Info
        With `line_freq`.
    amplitudes : array, shape (n_channels,)
        The median amplitude of the fundamental. Harmonic k has 1/k of it.
    n_times : int
    rng : numpy.random.Generator

    Returns
    -------
    array, shape (n_channels, n_times)
    """
    n_channels, times = len(amplitudes), np.arange(n_times) / info["sfreq"]
    drift_cycles = times / rng.uniform(15, 60, (2, 1)) + rng.random((2, 1))
    frequency_drift, amplitude_drift = np.sin(2 * np.pi * drift_cycles)
    phase = 2 * np.pi * np.cumsum(info["line_freq"] + 0.04 * frequency_drift) / info["sfreq"]
    first_aliased_harmonic = int(np.ceil(info["sfreq"] / 2 / info["line_freq"]))
    data = np.zeros((n_channels, n_times))
    for harmonic in range(1, min(_MAX_HARMONICS + 1, first_aliased_harmonic)):
        magnitudes = amplitudes * rng.lognormal(0, 0.5, n_channels) / harmonic
        pattern = magnitudes * np.exp(1j * rng.normal(0, 0.7, n_channels))
        time_course = (1 + 0.2 * amplitude_drift) * np.exp(1j * harmonic * phase)
        data += np.outer(pattern, time_course).real
    return data
