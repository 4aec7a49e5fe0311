"""Simulated source estimates with known components, as inputs to the GPCA summary."""

from dataclasses import dataclass

import mne
import numpy as np
from cases import TIMES, TRIAL_COUNT, get_assumed_forward, get_true_leadfield
from scipy.optimize import linear_sum_assignment
from scipy.signal import butter, sosfiltfilt
from scipy.spatial.distance import cdist

from cuvee.algorithms.covariance import (
    Subspace,
    compute_residuals,
    compute_sample_covariance,
    estimate_shrunk_covariance,
)
from cuvee.anatomy.cortex import Cortex
from cuvee.inverse import solver
from cuvee.inverse.source_model import SourceModel
from cuvee.preprocessing.channel_projection import ChannelProjection
from cuvee.simulation import head_models, signals

SFREQ = 1 / TIMES[1]
_MAX_LOCALIZATION_ERROR = 0.03  # m
_PADDING_SAMPLES = 60  # on each side, to absorb the filters' edge transients


@dataclass(frozen=True)
class SimulatedStudy:
    kernel: np.ndarray  # (vertices, orientations, k)
    time_courses: np.ndarray  # (k, times)
    noise: np.ndarray  # (trials, k, times), distributed as the noise in `time_courses`
    patterns: np.ndarray  # (vertices * orientations, sources): the ground truth
    waveforms: np.ndarray  # (times, sources): the ground truth

    @property
    def source_count(self):
        return self.waveforms.shape[1]

    @property
    def patch_kernels(self):
        """The kernel, split equally into one patch for each source."""
        return np.repeat(self.kernel[None] / self.source_count, self.source_count, axis=0)


def _draw_waveform(rng):
    """Return a wavelet, or two deflections of opposite sign that rise faster than they decay."""
    if rng.random() < 0.5:
        latency, width, frequency = rng.uniform((0.12, 0.02, 0), (0.38, 0.07, 15))
        return signals.make_gabor_pulse(TIMES, latency, width, frequency)
    onset, scale = rng.uniform((0.04, 0.006), (0.25, 0.02))
    first, second = ((TIMES - onset - lag * scale).clip(0) / scale for lag in (0, 4))
    return first**3 * np.exp(-first) - rng.uniform() * (second / 2) ** 3 * np.exp(-second / 2)


def _draw_sources(cortex, rng):
    """Return one to three patches of 2 to 10 cm², and waveforms of similar norm."""
    source_count = rng.integers(1, 4)
    centers = rng.choice(len(cortex.areas), source_count)
    patterns = np.array(
        [
            signals.make_patch_weights(cortex, center, rng.uniform(2, 10), tapered=True)
            for center in centers
        ]
    )
    waveforms = [_draw_waveform(rng) for _ in centers]
    waveforms = np.transpose(waveforms) / np.linalg.norm(waveforms, axis=1)
    return patterns.T, waveforms * rng.lognormal(0, 0.2, source_count)


def _simulate_background(mixing, rng):
    """Return trials of autoregressive noise and two alpha rhythms, low-pass filtered at 40 Hz."""
    sample_count, generator_count = len(TIMES) + 2 * _PADDING_SAMPLES, mixing.shape[1]
    shape = TRIAL_COUNT, generator_count, sample_count
    trials = signals.simulate_ar1_noise(mixing, shape, rng, rng.uniform(0.5, 0.95))
    bandpass = butter(2, (8, 12), "bandpass", fs=SFREQ, output="sos")
    alpha = sosfiltfilt(bandpass, rng.standard_normal((TRIAL_COUNT, 2, sample_count)))
    trials += 0.5 * mixing @ rng.standard_normal((generator_count, 2)) @ alpha / alpha.std()
    lowpass = butter(4, 40, fs=SFREQ, output="sos")
    return sosfiltfilt(lowpass, trials)[..., _PADDING_SAMPLES:-_PADDING_SAMPLES]


def _draw_snr(rng):
    """Return a power ratio between -10 and 5 dB."""
    return 10 ** (rng.uniform(-10, 5) / 10)


def simulate_in_source_space(seed, is_structured, is_blurred=False):
    """Add noise to patches on the cortex, so that the true patterns are exact.

    Structured noise is background activity at 64 electrodes, through a minimum-norm kernel, plus a
    tenth of white noise, which has equal power in each dimension of the kernel's range.
    With `is_blurred`, the patches pass through the kernel too, so they are wide and overlap.
    """
    rng = np.random.default_rng([seed, 1])
    cortex = Cortex.from_source_space(head_models.get_template_source_space())
    patterns, waveforms = _draw_sources(cortex, rng)
    leadfield = head_models.compute_normal_leadfield(get_assumed_forward("eeg64")[1])
    leadfield = (leadfield - leadfield.mean(axis=0)) / np.linalg.norm(leadfield, axis=1).mean()
    inverse = np.linalg.solve(leadfield @ leadfield.T + np.eye(len(leadfield)) / 9, leadfield).T
    patterns = inverse @ (leadfield @ patterns) if is_blurred else patterns
    patterns /= np.linalg.norm(patterns, axis=0)
    kernel = np.linalg.qr(inverse[:, 1:] if is_blurred else np.c_[inverse[:, 1:], patterns])[0]
    trials = rng.standard_normal((TRIAL_COUNT, kernel.shape[1], len(TIMES)))
    if is_structured:
        mixing = signals.draw_background_mixing(leadfield, rng)
        background = kernel.T @ inverse @ _simulate_background(mixing, rng)
        trials = 3 * background / background.std() + trials
    signal = kernel.T @ patterns @ waveforms.T
    trials *= np.sqrt(TRIAL_COUNT * np.mean(signal**2) / np.mean(trials**2) / _draw_snr(rng))
    noise = compute_residuals(trials) / np.sqrt(TRIAL_COUNT)
    return SimulatedStudy(kernel[:, None], signal + trials.mean(axis=0), noise, patterns, waveforms)


def _is_each_source_detected(estimate, source_positions):
    """Return whether the detected patches match the sources one to one."""
    peak_indices = [
        np.sum((patch.kernel @ estimate.time_courses) ** 2, axis=(1, 2)).argmax()
        for patch in estimate.detected
    ]
    if len(peak_indices) != len(source_positions):
        return False
    # The estimate's own positions are in head coordinates, not MNI.
    mni_positions = Cortex.from_source_space(head_models.get_template_source_space()).positions
    distances = cdist(source_positions, mni_positions[peak_indices])
    return distances[linear_sum_assignment(distances)].max() <= _MAX_LOCALIZATION_ERROR


def simulate_in_sensor_space(seed, is_structured, has_model_error=True):
    """Pass trials at 64 electrodes through DSS and Block-Champagne with free orientation.

    No summary can undo localisation error, so a true pattern is the estimate's kernel applied to
    a source's noise-free topography. Nor can it recover a source that the inverse missed: the
    result is None unless the detected patches match the sources one to one.
    Without `has_model_error`, the trials are simulated with the solver's own forward model.
    """
    rng = np.random.default_rng([seed, 2])
    info, forward = get_assumed_forward("eeg64")
    if has_model_error:
        leadfield, cortex = get_true_leadfield("eeg64", seed % 3)
    else:
        leadfield, cortex = (
            head_models.compute_normal_leadfield(forward),
            Cortex.from_source_space(head_models.get_template_source_space()),
        )
    patterns, waveforms = _draw_sources(cortex, rng)
    if is_structured:
        mixing = 1e-5 * signals.draw_background_mixing(leadfield, rng)
        trials = _simulate_background(mixing, rng)
    else:
        mixing = 1e-5 * np.eye(len(leadfield))
        trials = mixing @ rng.standard_normal((TRIAL_COUNT, len(leadfield), len(TIMES)))
    topographies = leadfield @ patterns
    topographies /= np.linalg.norm(np.linalg.solve(mixing, topographies), axis=0)
    topographies *= np.sqrt(_draw_snr(rng) * trials[0].size / TRIAL_COUNT / waveforms.shape[1])
    epochs = mne.EpochsArray(trials + topographies @ waveforms.T, info)
    trials, channel_types = epochs.get_data(), np.array(info.get_channel_types())
    noise_cov = estimate_shrunk_covariance(
        compute_residuals(trials),
        Subspace.from_covariance(compute_sample_covariance(trials), channel_types),
    )[0]
    noise_cov = mne.Covariance(noise_cov, info.ch_names, [], info["projs"], trials[:, 0].size)

    projection = ChannelProjection(epochs.info, info.ch_names)
    free_forward = mne.convert_forward_solution(forward, force_fixed=False)
    source_model = SourceModel.from_forward(free_forward, info.ch_names, "free")
    response = projection.fit_evoked_dss(epochs, source_model.leadfield, noise_cov)
    estimate = solver.localize_response(
        epochs.average(), response, projection, source_model, 0.05, ()
    )
    if not _is_each_source_detected(estimate, patterns.T @ cortex.positions):
        return None
    noise = response.filters @ compute_residuals(trials) / np.sqrt(TRIAL_COUNT)
    referenced_topographies = topographies - topographies.mean(axis=0)
    true_patterns = estimate.kernel @ (response.filters @ referenced_topographies)
    true_patterns = true_patterns.reshape(-1, waveforms.shape[1])
    return SimulatedStudy(estimate.kernel, estimate.time_courses, noise, true_patterns, waveforms)
