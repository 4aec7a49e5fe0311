"""Hybrid simulation: known sources on another person's cortex, in real EEG at random times."""

from collections.abc import Sequence
from dataclasses import dataclass

import mne
import numpy as np
from scipy.signal import butter, sosfilt

from cuvee.algorithms.artifacts.trial_rejection import find_outlier_trials
from cuvee.algorithms.types import Array
from cuvee.errors import InputError
from cuvee.preprocessing.channel_projection import ChannelProjection, get_data_channel_names
from cuvee.preprocessing.epoching import select_usable_onsets
from cuvee.simulation.signals import make_gabor_pulse
from cuvee.simulation.true_head import TrueHead


@dataclass(frozen=True)
class HybridParameters:
    """The variation between subjects and trials. Standard deviations of amplitudes are of logs."""

    position_std_mm: float = 5.0
    """Of each coordinate. On a folded cortex it also changes the source's orientation."""
    latency_std: float = 0.01
    amplitude_std: float = 0.3
    """Between subjects and, for a rhythm, also between trials."""
    min_visibility_quantile: float = 1 / 3
    """Sources are drawn from the cortex whose lead field is larger than this quantile."""
    baseline_seconds: float = 0.1
    rhythm_band: tuple[float, float] = (8.0, 13.0)
    rhythm_patch_cm2: float = 12.0
    """A larger rhythmic source consists of independent patches, one for each such area."""


HYBRID = HybridParameters()


@dataclass(frozen=True)
class Source:
    """A source as a study has it; each subject's differs by `HybridParameters`."""

    position_mm: Array  # MNI, on fsaverage
    area_cm2: float
    amplitudes: Sequence[float]  # V, the root mean square over the scalp, in each condition
    latency: float = 0.2  # s, of an evoked response
    width: float = 0.03  # s, the standard deviation of its Gaussian time course


def draw_source_position(head: TrueHead, rng: np.random.Generator) -> Array:
    """Return the MNI position (mm) of a random source that EEG is sensitive to."""
    norms = head.leadfields[0].std(axis=0)
    is_visible = norms > np.quantile(norms, HYBRID.min_visibility_quantile)
    return np.asarray(rng.choice(head.template_positions[is_visible]))


class HybridSubject:
    """A preprocessed recording as noise, under one of the caps of `head`.

    `raw` must have the channels of `head`, in that order. Trials have its good channels, in V.
    """

    def __init__(self, raw: mne.io.BaseRaw, head: TrueHead, cap_index: int):
        channel_names = get_data_channel_names(raw.info)
        picks = mne.pick_channels(raw.ch_names, channel_names)
        self.info, self._raw, self._head = mne.pick_info(raw.info, picks), raw, head
        self._leadfield = head.leadfields[cap_index]
        self._selection = (
            ChannelProjection(raw.info, channel_names).projector @ np.eye(len(raw.ch_names))[picks]
        )
        self._data = self._selection @ raw.get_data()

    def draw_noise(self, trial_count: int, sample_count: int, rng: np.random.Generator) -> Array:
        """Return (trials, channels, samples) that do not overlap, after outlier rejection."""
        last_onset = self._raw.n_times - sample_count
        onsets = np.arange(rng.integers(sample_count), last_onset, sample_count)
        onsets = rng.permutation(select_usable_onsets(self._raw, onsets, (0, sample_count - 1)))
        sample_indices = onsets[: 2 * trial_count, None] + np.arange(sample_count)
        trials = self._data[:, sample_indices].swapaxes(0, 1)
        trials = trials[~find_outlier_trials(np.ptp(trials, axis=2))[0]]
        if len(trials) < trial_count:
            raise InputError(
                f"The recording has {len(trials)} clean trials of {sample_count} samples, fewer "
                f"than trial_count={trial_count}."
            )
        return np.asarray(trials[:trial_count])

    def _draw_topography(
        self, position_mm: Array, area_cm2: float, rng: np.random.Generator
    ) -> Array:
        """Return a patch's field after cleaning, from a root mean square of 1 before it."""
        weights = self._head.make_patch(rng.normal(position_mm, HYBRID.position_std_mm), area_cm2)
        field = self._leadfield[:, weights > 0] @ weights[weights > 0]
        return np.asarray(self._selection @ field / field.std())

    def simulate_evoked(
        self,
        sources: Sequence[Source],
        trial_counts: Sequence[int],
        window: tuple[float, float],
        rng: np.random.Generator,
    ) -> list[Array]:
        """Return each condition's baseline-corrected trials in `window` (s after the event)."""
        sfreq = self.info["sfreq"]
        lags = np.arange(-round(HYBRID.baseline_seconds * sfreq), round(window[1] * sfreq))
        trials = self.draw_noise(sum(trial_counts), len(lags), rng)
        in_window = lags >= round(window[0] * sfreq)
        trials = trials[..., in_window] - trials[..., lags < 0].mean(axis=2, keepdims=True)
        for source in sources:
            latency = rng.normal(source.latency, HYBRID.latency_std)
            response = rng.lognormal(0, HYBRID.amplitude_std) * np.outer(
                self._draw_topography(source.position_mm, source.area_cm2, rng),
                make_gabor_pulse(lags[in_window] / sfreq, latency, source.width),
            )
            trials += np.repeat(source.amplitudes, trial_counts)[:, None, None] * response
        return np.split(trials, np.cumsum(trial_counts)[:-1])

    def simulate_rhythm(
        self,
        sources: Sequence[Source],
        trial_counts: Sequence[int],
        duration: float,
        rng: np.random.Generator,
    ) -> list[Array]:
        """Return each condition's trials of `duration` s, with rhythms of random phase."""
        sfreq, trial_count = self.info["sfreq"], sum(trial_counts)
        sample_count = round(duration * sfreq)
        trials = self.draw_noise(trial_count, sample_count, rng)
        band_pass = butter(2, HYBRID.rhythm_band, "bandpass", fs=sfreq, output="sos")
        for source in sources:
            positions = [source.position_mm]
            if (patch_count := int(source.area_cm2 / HYBRID.rhythm_patch_cm2)) > 1:
                weights = self._head.make_patch(source.position_mm, source.area_cm2)
                positions = list(rng.choice(self._head.template_positions, patch_count, p=weights))
            amplitudes = np.repeat(source.amplitudes, trial_counts) / np.sqrt(len(positions))
            amplitudes *= rng.lognormal(0, HYBRID.amplitude_std)
            amplitudes *= rng.lognormal(0, HYBRID.amplitude_std, trial_count)
            for position in positions:
                noise = rng.standard_normal((trial_count, 2 * sample_count))
                rhythm = sosfilt(band_pass, noise)[:, sample_count:]  # after the filter has settled
                area_cm2 = min(source.area_cm2, HYBRID.rhythm_patch_cm2)
                topography = self._draw_topography(position, area_cm2, rng)
                trials += (
                    topography[:, None] * (amplitudes[:, None] * rhythm / rhythm.std())[:, None]
                )
        return np.split(trials, np.cumsum(trial_counts)[:-1])
