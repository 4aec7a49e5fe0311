"""Detection of blinks and heartbeats in a recording. Ambiguous evidence gives no events."""

from collections.abc import Iterator

import mne
import numpy as np

from cuvee.algorithms.artifacts.parameters import BLINKS, CLEANING, HEARTBEATS
from cuvee.algorithms.artifacts.peak_detection import (
    NO_PEAKS,
    apply_bandpass,
    find_blink_peaks,
    find_qrs_candidates,
    find_qrs_peaks,
    has_cardiac_rhythm,
    is_time_locked,
)
from cuvee.algorithms.types import Array
from cuvee.denoise.biases import EventAverage
from cuvee.denoise.estimator import Denoiser
from cuvee.io.spans import make_good_sample_mask

# An annotation that contains one of these marks the artifact itself, and is not a stimulus.
_BLINK_KEYWORDS = ("blink", "eog")
_HEARTBEAT_KEYWORDS = ("heart", "ecg", "qrs", "pulse artifact")


def _iter_reference_channels(raw: mne.io.BaseRaw, channel_type: str) -> Iterator[Array]:
    """Yield the time course of each good channel of `channel_type`, "eog" or "ecg"."""
    for pick in mne.pick_types(raw.info, **{channel_type: True}):
        yield np.nan_to_num(raw.get_data([pick])[0])


def _get_sensor_data(raw: mne.io.BaseRaw, channel_type: str) -> tuple[Array, Array]:
    """Return the data and head coordinates of the good sensors with a position, if enough."""
    is_eeg = channel_type == "eeg"
    picks = mne.pick_types(
        raw.info, eeg=is_eeg, meg=False if is_eeg else channel_type, ref_meg=False
    )
    positions = np.array([raw.info["chs"][pick]["loc"][:3] for pick in picks]).reshape(-1, 3)
    has_position = np.isfinite(positions).all(axis=1) & positions.any(axis=1)
    if has_position.sum() < CLEANING.min_channel_count:
        return np.empty((0, raw.n_times)), np.empty((0, 3))
    if not is_eeg and raw.info["dev_head_t"] is not None:
        positions = mne.transforms.apply_trans(raw.info["dev_head_t"], positions)
    return np.nan_to_num(raw.get_data(picks[has_position]), copy=False), positions[has_position]


def _is_stimulus_locked(raw: mne.io.BaseRaw, peaks: Array, keywords: tuple[str, ...]) -> bool:
    """Return whether `peaks` are time-locked to the annotations that have none of `keywords`."""
    descriptions = [description.lower() for description in raw.annotations.description]
    is_stimulus = [
        not (text.startswith(("bad", "edge")) or any(keyword in text for keyword in keywords))
        for text in descriptions
    ]
    onsets = raw.annotations.onset[np.array(is_stimulus, bool)] - raw.first_time
    return is_time_locked(peaks / raw.info["sfreq"], onsets, raw.times[-1])


class _BlinkTopography:
    """The sensors of one type, grouped by their distance from the eyes."""

    def __init__(self, data: Array, positions: Array, sfreq: float, is_eeg: bool):
        mirrored_positions = np.column_stack([np.abs(positions[:, 0]), positions[:, 1:]])
        eye_distances = np.linalg.norm(mirrored_positions - BLINKS.eye_position, axis=1)
        self.is_frontal = eye_distances < eye_distances.min() + BLINKS.frontal_distance
        self.is_distant = eye_distances > eye_distances.min() + BLINKS.distant_distance
        self.hemisphere_masks = (
            positions[:, 0] < BLINKS.midline_half_width,
            positions[:, 0] > -BLINKS.midline_half_width,
        )
        self.is_eeg = is_eeg
        self.filtered_data = apply_bandpass(data, BLINKS.band, sfreq)
        self.frontal_data = data[self.is_frontal]
        if is_eeg and self.is_distant.any():  # re-reference to the distant electrodes
            self.filtered_data -= self.filtered_data[self.is_distant].mean(axis=0)
            self.frontal_data -= data[self.is_distant].mean(axis=0)

    def compute_frontal_components(self, is_good: Array) -> Array:
        """Return the unfiltered time courses of the leading frontal principal components."""
        filtered = self.filtered_data[self.is_frontal][:, is_good]
        _, eigenvectors = np.linalg.eigh(filtered @ filtered.T)
        return eigenvectors[:, -BLINKS.principal_component_count :].T @ self.frontal_data

    def _is_ocular(self, field: Array) -> bool:
        """Return whether `field` is strong at both eyes and weak at the distant sensors."""
        magnitudes = np.abs(field)
        amplitudes = field if self.is_eeg else magnitudes  # a blink is positive in frontal EEG
        eye_amplitudes = [
            np.max(amplitudes[self.is_frontal & in_hemisphere], initial=0)
            for in_hemisphere in self.hemisphere_masks
        ]
        distant_rms = np.sqrt(np.mean(field[self.is_distant] ** 2))
        return bool(
            self.is_frontal[magnitudes.argmax()]
            and min(eye_amplitudes) > BLINKS.min_eye_amplitude * magnitudes.max()
            and distant_rms <= BLINKS.max_distant_amplitude * magnitudes.max()
        )

    def select_ocular_peaks(self, peaks: Array) -> Array:
        """Return the `peaks` whose fields match their median field, if that one is ocular."""
        if not len(peaks) or not self.is_distant.any():
            return NO_PEAKS
        fields = self.filtered_data[:, peaks]
        median_field = np.median(fields, axis=1)
        if not self._is_ocular(median_field):
            return NO_PEAKS
        relative_amplitudes = median_field @ fields / (median_field @ median_field)
        projections = relative_amplitudes * np.linalg.norm(median_field)
        is_similar = projections > BLINKS.min_cosine * np.linalg.norm(fields, axis=0)
        return peaks[is_similar & (relative_amplitudes < BLINKS.max_relative_amplitude)]


def find_blinks(raw: mne.io.BaseRaw) -> Array:
    """Detect blinks in the EOG channels and the frontal sensors.

    The pulses must have the field of a blink in the EEG or, without EEG, in the MEG. Pulses that
    only the frontal sensors show and that are time-locked to annotated events are treated as an
    evoked response.

    Parameters
    ----------
    raw : mne.io.Raw
        A recording with sensor positions. Samples in BAD annotations are ignored.

    Returns
    -------
    array, shape (n_blinks,)
        The peak times, in seconds from the first sample; empty if there are fewer than five.
    """
    is_good, sfreq = make_good_sample_mask(raw), raw.info["sfreq"]
    for channel_type in ("eeg", "mag", "grad"):
        data, positions = _get_sensor_data(raw, channel_type)
        if len(data):
            break
    if not len(data) or is_good.sum() < CLEANING.min_duration * sfreq:
        return np.empty(0)
    topography = _BlinkTopography(data, positions, sfreq, is_eeg=channel_type == "eeg")

    def find_ocular_peaks(time_course: Array) -> Array:
        return topography.select_ocular_peaks(find_blink_peaks(time_course, is_good, sfreq))

    candidates = [find_ocular_peaks(eog) for eog in _iter_reference_channels(raw, "eog")]
    for time_course in topography.compute_frontal_components(is_good):
        frontal_peaks = find_ocular_peaks(time_course)
        if len(frontal_peaks) and not _is_stimulus_locked(raw, frontal_peaks, _BLINK_KEYWORDS):
            candidates.append(frontal_peaks)
    peaks = max(candidates, key=len, default=NO_PEAKS)
    if len(peaks) < BLINKS.min_event_count:
        return np.empty(0)

    # The first DSS component has a higher signal-to-noise ratio, and reveals smaller blinks.
    denoiser = Denoiser(EventAverage(peaks / sfreq, BLINKS.detection_window), sfreq=sfreq)
    denoiser.fit(topography.filtered_data, sample_weight=is_good)
    dss_peaks = find_ocular_peaks(denoiser.components(data, [0])[0])
    if len(dss_peaks) > len(peaks) and not _is_stimulus_locked(raw, dss_peaks, _BLINK_KEYWORDS):
        peaks = dss_peaks
    return peaks / sfreq


def _compute_principal_components(data: Array, is_good: Array, n_components: int) -> Array:
    """Return the (n_components, n_times) time courses, fitted on the good samples."""
    _, eigenvectors = np.linalg.eigh(np.atleast_2d(np.cov(data[:, is_good])))
    return eigenvectors[:, ::-1][:, :n_components].T @ data


def _has_inferior_source(pattern: Array, positions: Array) -> bool:
    """Return whether `pattern` is broad, and stronger at the lowest sensors than the highest."""
    order = np.argsort(positions[:, 2])
    power = pattern**2
    inferior_power = power[order[: len(order) // 3]].mean()
    superior_power = power[order[-len(order) // 3 :]].mean()
    return bool(inferior_power > max(superior_power, HEARTBEATS.min_inferior_power * power.max()))


def _find_magnetometer_heartbeats(raw: mne.io.BaseRaw, is_good: Array) -> Array:
    """Refine the peaks of principal components by DSS, and return the first cardiac set."""
    data, positions = _get_sensor_data(raw, "mag")
    if not len(data):
        return NO_PEAKS
    sfreq = raw.info["sfreq"]
    data = apply_bandpass(data, HEARTBEATS.band, sfreq)
    n_components = HEARTBEATS.principal_component_count
    candidates = [
        find_qrs_candidates(time_course, is_good, sfreq)
        for time_course in _compute_principal_components(data, is_good, n_components)
    ]
    candidates.sort(key=lambda candidate: -candidate[1])  # by descending peak height
    for initial_peaks, _ in candidates[: HEARTBEATS.candidate_count]:
        if len(initial_peaks) < HEARTBEATS.min_event_count:
            continue
        bias = EventAverage(initial_peaks / sfreq, HEARTBEATS.detection_window)
        denoiser = Denoiser(bias, n_components=1, sfreq=sfreq)
        time_course = denoiser.fit_transform(data, sample_weight=is_good)[0]
        peaks = find_qrs_peaks(time_course, is_good, sfreq)
        is_inferior = _has_inferior_source(denoiser.patterns_[:, 0], positions)
        if len(peaks) and is_inferior and has_cardiac_rhythm(peaks):
            return peaks
    return NO_PEAKS


def find_heartbeats(raw: mne.io.BaseRaw) -> Array:
    """Detect heartbeats in an ECG channel or, failing that, in the magnetometers.

    Beats that are time-locked to annotated events are not returned, since their average would
    contain the evoked response.

    Parameters
    ----------
    raw : mne.io.Raw
        Samples in BAD annotations are ignored.

    Returns
    -------
    array, shape (n_beats,)
        The peak times, in seconds from the first sample; empty if there are fewer than twenty.
    """
    is_good, sfreq = make_good_sample_mask(raw), raw.info["sfreq"]
    if is_good.sum() < CLEANING.min_duration * sfreq:
        return np.empty(0)
    for ecg in _iter_reference_channels(raw, "ecg"):
        peaks = find_qrs_peaks(apply_bandpass(ecg, HEARTBEATS.band, sfreq), is_good, sfreq)
        if len(peaks):
            break
    else:
        peaks = _find_magnetometer_heartbeats(raw, is_good)
    if len(peaks) and _is_stimulus_locked(raw, peaks, _HEARTBEAT_KEYWORDS):
        return np.empty(0)
    return peaks / sfreq
