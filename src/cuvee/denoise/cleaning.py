"""Automatic cleaning of bad channels, blinks, heartbeats and line noise, each only if detected."""

from dataclasses import dataclass
from typing import Any

import mne
import numpy as np

from cuvee.algorithms.artifacts import line_noise
from cuvee.algorithms.artifacts.bad_channels import find_flat_and_noisy_channels
from cuvee.algorithms.artifacts.parameters import (
    BAD_CHANNELS,
    BLINKS,
    CLEANING,
    HEARTBEATS,
    LINE_NOISE,
    STIMULUS_LOCKING,
)
from cuvee.algorithms.artifacts.peak_detection import apply_bandpass
from cuvee.algorithms.dss import DSS
from cuvee.algorithms.types import Array
from cuvee.denoise.artifact_components import ArtifactComponent, fit_artifact_components
from cuvee.denoise.biases import SPECTRAL_BIAS, Line
from cuvee.denoise.channel_groups import iter_channel_types, iter_modalities
from cuvee.denoise.estimator import Denoiser
from cuvee.denoise.event_detection import find_blinks, find_heartbeats
from cuvee.errors import InputError
from cuvee.io.spans import iter_segments, make_good_sample_mask

CLEANING_PARAMETER_SETS = (
    CLEANING,
    BAD_CHANNELS,
    LINE_NOISE,
    BLINKS,
    HEARTBEATS,
    STIMULUS_LOCKING,
    DSS,
    SPECTRAL_BIAS,
)
"""Every parameter set that the functions of this module use, for a sidecar."""

# In the order of removal: the label, the event detector and the parameters.
_ARTIFACTS = (("blink", find_blinks, BLINKS), ("heartbeat", find_heartbeats, HEARTBEATS))


@dataclass(frozen=True)
class Cleaning:
    """The result of `clean`. `dataclasses.asdict` makes it JSON-serialisable.

    Attributes
    ----------
    bad_channels : dict of str to str
        The newly detected channels, each "flat" or "noisy".
    components : tuple of ArtifactComponent
        One for each added projector.
    """

    bad_channels: dict[str, str]
    components: tuple[ArtifactComponent, ...]


def _validate_raw(raw: mne.io.BaseRaw) -> None:
    if not isinstance(raw, mne.io.BaseRaw):
        raise InputError(f"raw must be an MNE Raw, got {type(raw).__name__}.")
    if not raw.preload:
        raise InputError("raw.preload is False, but cleaning works in place; call raw.load_data().")
    for _, channel_names in iter_modalities(raw):
        nonfinite = [name for name in channel_names if not np.isfinite(raw.get_data([name])).all()]
        if nonfinite:
            raise InputError(
                f"raw is not finite in the channels {', '.join(nonfinite[:8])}; mark them bad."
            )


def _split_into_windows(data: Array, is_good: Array, sfreq: float) -> Array:
    """Return (n_channels, n_windows, n_times): the one-second windows without a bad sample."""
    window_length = round(sfreq)
    n_used = len(is_good) // window_length * window_length
    is_good_window = is_good[:n_used].reshape(-1, window_length).all(axis=1)
    return data[:, :n_used].reshape(len(data), -1, window_length)[:, is_good_window]


def _list_line_harmonics(info: mne.Info, lowpass: float | None) -> Array:
    """Return the harmonics below the stop band of MNE's default low-pass filter, in Hz."""
    if not info["line_freq"]:
        return np.empty(0)
    max_frequency = info["sfreq"] / 2
    if lowpass is not None:
        transition_bandwidth = max(lowpass / 4, 2)
        max_frequency = min(max_frequency, lowpass + transition_bandwidth)
    return np.arange(info["line_freq"], max_frequency, info["line_freq"])


def _estimate_component_line_noise(
    time_courses: Array, harmonics: Array, has_peak: Array, sfreq: float
) -> Array:
    """Sum the harmonics that the (n_harmonics, n_components) mask `has_peak` selects."""
    noise = np.zeros(time_courses.shape)
    for harmonic, is_selected in zip(harmonics, has_peak, strict=True):
        if is_selected.any():
            noise[is_selected] += line_noise.estimate_line_noise(
                time_courses[is_selected], harmonic, sfreq
            )
    return noise


def remove_line_noise(raw: mne.io.BaseRaw, lowpass: float | None = None) -> list[dict[str, Any]]:
    """Remove line noise in place.

    Only DSS components with a spectral peak at a harmonic are changed, and only within 2 Hz of
    that harmonic, so the rank of the data is preserved.

    Parameters
    ----------
    raw : mne.io.Raw
        A preloaded recording. Nothing is removed unless `info["line_freq"]` is set.
    lowpass : float, optional
        The cutoff of a later low-pass filter, in Hz. Harmonics in its stop band are skipped.

    Returns
    -------
    list of dict
        For each changed component: `kind` ("line"), `channel_type` ("eeg" or "meg"),
        `frequencies` (Hz), `score` (the largest ratio of peak power to flank power) and `pattern`
        (by channel name).
    """
    _validate_raw(raw)
    sfreq, is_good = raw.info["sfreq"], make_good_sample_mask(raw)
    harmonics = _list_line_harmonics(raw.info, lowpass)
    if not len(harmonics):
        return []
    n_windows = _split_into_windows(is_good[None], is_good, sfreq).shape[1]
    if n_windows < CLEANING.min_window_count:
        return []
    removed_components = []
    for modality, channel_names in iter_modalities(raw):
        data = raw.get_data(channel_names)
        if not np.ptp(data, axis=1).any():
            continue
        denoiser = Denoiser(Line(harmonics[0], len(harmonics)), sfreq=sfreq)
        denoiser.fit(data, sample_weight=is_good)
        rank = len(denoiser.scores_)
        indices = np.arange(min(rank, LINE_NOISE.max_components))
        time_courses = denoiser.components(data, indices)
        windows = _split_into_windows(time_courses, is_good, sfreq)
        peak_ratios = np.array(
            [line_noise.compute_peak_ratios(windows, harmonic, sfreq) for harmonic in harmonics]
        )
        has_peak = peak_ratios > line_noise.compute_peak_threshold(rank, n_windows)
        if not has_peak.any():
            continue
        for start, stop in iter_segments(raw):  # the phase is discontinuous between segments
            segment = time_courses[:, start:stop]
            noise = _estimate_component_line_noise(segment, harmonics, has_peak, sfreq)
            data[:, start:stop] -= denoiser.patterns_[:, indices] @ noise
        raw[channel_names, :] = data
        for index in indices[has_peak.any(axis=0)]:
            pattern = denoiser.patterns_[:, index].tolist()
            removed_components.append(
                {
                    "kind": "line",
                    "channel_type": modality,
                    "frequencies": harmonics[has_peak[:, index]].tolist(),
                    "score": float(peak_ratios[:, index].max()),
                    "pattern": dict(zip(channel_names, pattern, strict=True)),
                }
            )
    return removed_components


def find_bad_channels(raw: mne.io.BaseRaw) -> dict[str, str]:
    """Detect flat and noisy MEG and EEG channels.

    Parameters
    ----------
    raw : mne.io.Raw
        Not modified. Channels in `info["bads"]` and samples in BAD annotations are ignored.

    Returns
    -------
    dict of str to str
        "flat" or "noisy", by channel name.
    """
    bad_channels, is_good = {}, make_good_sample_mask(raw)
    for _, channel_names in iter_modalities(raw):
        for _, type_names in iter_channel_types(raw, channel_names):
            windows = _split_into_windows(raw.get_data(type_names), is_good, raw.info["sfreq"])
            if windows.shape[1] < CLEANING.min_window_count:
                continue
            is_flat, is_noisy = find_flat_and_noisy_channels(windows)
            for index in np.flatnonzero(is_flat | is_noisy):
                bad_channels[type_names[index]] = "flat" if is_flat[index] else "noisy"
    return bad_channels


def _make_highpass_copy(raw: mne.io.BaseRaw) -> mne.io.BaseRaw:
    """Return a copy of `raw` without drift, filtered segment by segment."""
    filtered, band = raw.copy(), (CLEANING.highpass, np.inf)
    for start, stop in iter_segments(raw):
        # Bad channels may contain NaN.
        data = np.nan_to_num(filtered.get_data(None, start, stop), copy=False)
        filtered[:, start:stop] = apply_bandpass(data, band, raw.info["sfreq"])
    return filtered


def add_artifact_projectors(raw: mne.io.BaseRaw) -> tuple[ArtifactComponent, ...]:
    """Add projectors for blinks and heartbeats to `raw.info`, without applying them.

    Parameters
    ----------
    raw : mne.io.Raw
        A preloaded recording.

    Returns
    -------
    tuple of ArtifactComponent
        One for each added projector.
    """
    components: list[ArtifactComponent] = []
    with mne.use_log_level("error"):  # MNE would log that the projectors were applied
        filtered = _make_highpass_copy(raw)
        for kind, find_events, parameters in _ARTIFACTS:
            event_times = find_events(filtered.apply_proj())
            for component in list(fit_artifact_components(filtered, kind, event_times, parameters)):
                components.append(component)
                projector = component.make_projector(len(raw.info["projs"]) + 1)
                raw.add_proj(projector)
                filtered.add_proj(projector)
    return tuple(components)


def clean(raw: mne.io.BaseRaw) -> Cleaning:
    """Mark flat and noisy channels bad, and add projectors for blinks and heartbeats.

    Artifacts that the recording's projectors already remove are not detected again.

    Parameters
    ----------
    raw : mne.io.Raw
        A preloaded recording. Its `info` is modified in place, and its samples are unchanged.

    Returns
    -------
    Cleaning
        The detected `bad_channels` and artifact `components`.
    """
    _validate_raw(raw)
    bad_channels = find_bad_channels(raw)
    raw.info["bads"] = [*raw.info["bads"], *bad_channels]
    return Cleaning(bad_channels, add_artifact_projectors(raw))
