"""Simulated experiments with known patches, on a head model that the solvers are not given."""

from dataclasses import dataclass
from functools import cache

import mne
import numpy as np
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.transform import Rotation

from cuvee.algorithms.covariance import (
    Subspace,
    compute_residuals,
    compute_sample_covariance,
    estimate_shrunk_covariance,
)
from cuvee.anatomy.cortex import Cortex
from cuvee.simulation import head_models, signals

CHANNEL_COUNTS = {"eeg32": 32, "eeg64": 64, "meg": 306}
TIMES = np.arange(100) / 200
TRIAL_COUNT = 60
ASSUMED_SKULL_CONDUCTIVITY = 0.006  # S/m
TRUE_SKULL_CONDUCTIVITIES = (0.004, 0.009, 0.012)  # S/m


@dataclass(frozen=True)
class Resolution:
    """The size of the head model and of the MEG array."""

    solver_spacing: str
    truth_spacing: str
    is_spherical: bool  # a sphere model avoids solving a BEM, which takes seconds
    meg_channel_step: int


FULL = Resolution("ico4", "ico5", is_spherical=False, meg_channel_step=1)
TINY = Resolution("ico2", "ico3", is_spherical=True, meg_channel_step=7)


@cache
def _make_sphere_model():
    return mne.make_sphere_model((0, 0.01, 0.045), 0.15)  # large enough to exclude no source


def make_forward(
    info,
    spacing,
    is_spherical,
    skull_conductivity=ASSUMED_SKULL_CONDUCTIVITY,
    trans="fsaverage",
    medial_wall=False,
):
    """Return a free-orientation forward model on the template: one BEM layer for MEG, else 3."""
    is_meg = "eeg" not in info.get_channel_types()
    if is_spherical:
        src = head_models.get_template_source_space(spacing, medial_wall)
        sphere = _make_sphere_model()
        if is_meg:
            sphere = mne.make_sphere_model(sphere["r0"], None)
        return mne.make_forward_solution(info, trans, src, sphere)
    conductivity = (0.3,) if is_meg else (0.3, skull_conductivity, 0.3)
    return head_models.make_template_forward(info, spacing, conductivity, trans, medial_wall)


def get_assumed_forward(sensors, resolution=FULL):
    """Return the measurement info and the fixed-orientation forward model that solvers get."""
    return _make_cached_forward(sensors, resolution)  # one cache key with or without the default


@cache
def _make_cached_forward(sensors, resolution):
    is_meg = sensors == "meg"
    if is_meg:
        picks = range(0, CHANNEL_COUNTS[sensors], resolution.meg_channel_step)
        info = mne.pick_info(head_models.make_meg_info(), picks)
    else:
        info = head_models.make_eeg_info(CHANNEL_COUNTS[sensors])
    forward = make_forward(info, resolution.solver_spacing, resolution.is_spherical)
    evoked = mne.EvokedArray(np.zeros((info["nchan"], 1)), info)
    if not is_meg:
        evoked.set_eeg_reference(projection=True)
    with evoked.info._unlock():
        evoked.info["sfreq"], evoked.info["lowpass"] = 200.0, 100.0
    return evoked.info, mne.convert_forward_solution(forward, surf_ori=True, force_fixed=True)


def get_true_leadfield(sensors, variant, resolution=FULL):
    """Return the lead field and cortex of a finer mesh, another skull, and a 3 mm, 2° offset."""
    return _make_cached_leadfield(sensors, variant, resolution)


@cache
def _make_cached_leadfield(sensors, variant, resolution):
    rng = np.random.default_rng(variant)
    shift, axis = (vector / np.linalg.norm(vector) for vector in rng.standard_normal((2, 3)))
    coregistration_error = np.eye(4)
    coregistration_error[:3, :3] = Rotation.from_rotvec(np.radians(2) * axis).as_matrix()
    coregistration_error[:3, 3] = shift / 333
    info, assumed_forward = get_assumed_forward(sensors, resolution)
    mri_to_head = coregistration_error @ assumed_forward["mri_head_t"]["trans"]
    forward = make_forward(
        info,
        resolution.truth_spacing,
        resolution.is_spherical,
        TRUE_SKULL_CONDUCTIVITIES[variant % 3],
        mne.Transform("mri", "head", mri_to_head),
    )
    cortex = Cortex.from_source_space(
        head_models.get_template_source_space(resolution.truth_spacing)
    )
    return head_models.compute_normal_leadfield(forward), cortex


@dataclass(frozen=True)
class Case:
    """One simulated experiment and its ground truth."""

    sensors: str  # a key of SENSORS
    snr_db: float
    epochs: mne.Epochs
    average: mne.Evoked
    noise_cov: mne.Covariance
    patch_weights: np.ndarray  # (patches, fine vertices): the fraction of each patch's current
    time_courses: np.ndarray  # (patches, samples), A·m
    resolution: Resolution = FULL


def _sample_patches(cortex, patch_count, rng):
    patch_weights = []
    for _ in range(patch_count):
        centre, area = rng.integers(len(cortex.areas)), rng.uniform(0.3, 15)
        end_vertex = None
        if rng.random() < 0.5:  # about three times as long as wide
            length = 0.014 * np.sqrt(area)
            distances = dijkstra(cortex.edges, indices=centre)
            end_vertex = rng.choice(np.argsort(np.abs(distances - length))[:20])
        is_tapered = rng.random() < 0.5
        patch_weights.append(
            signals.make_patch_weights(cortex, centre, area, end_vertex, tapered=is_tapered)
        )
    return np.array(patch_weights)


def _sample_wavelet(rng):
    latency, width = rng.uniform(0.12, 0.38), rng.uniform(0.02, 0.07)
    wavelet = signals.make_gabor_pulse(TIMES, latency, width, rng.uniform(0, 15))
    return wavelet / np.linalg.norm(wavelet)


def _sample_time_courses(patch_weights, rng):
    common_wavelet = _sample_wavelet(rng)
    correlation = rng.uniform(0.5, 0.95) * (rng.random() < 0.5)
    wavelets = np.array([_sample_wavelet(rng) for _ in patch_weights])
    time_courses = np.sqrt(correlation) * common_wavelet + np.sqrt(1 - correlation) * wavelets
    # From equal moments (exponent 0) to equal current densities (exponent 1).
    moments = np.count_nonzero(patch_weights, axis=1) ** rng.uniform(0, 1)
    return time_courses * (moments * rng.lognormal(0, 0.2, len(patch_weights)))[:, None]


def simulate_case(
    sensors, seed, patch_count=None, snr_db=None, sample_patches=None, resolution=FULL
):
    """Return one case. SNR is the average's mean signal power over its noise's, after whitening.

    `sample_patches(cortex, patch_count, rng)` overrides the default distribution of patches.
    """
    rng = np.random.default_rng([seed, CHANNEL_COUNTS[sensors]])
    info, _ = get_assumed_forward(sensors, resolution)
    leadfield, cortex = get_true_leadfield(sensors, 3 * (seed // 1000) + seed % 3, resolution)
    channel_types = np.array(info.get_channel_types())
    unique_types, type_indices = np.unique(channel_types, return_inverse=True)
    type_scales = np.array([leadfield[channel_types == name].std() for name in unique_types])
    channel_scales = 1e-7 * type_scales[type_indices, None]
    mixing = channel_scales * signals.draw_background_mixing(leadfield / channel_scales * 1e-7, rng)
    trials = signals.simulate_ar1_noise(
        mixing, (TRIAL_COUNT, len(leadfield), len(TIMES)), rng, rng.uniform(0.5, 0.95)
    )
    n_patches = 1 + seed % 4 if patch_count is None else patch_count
    snr_db = rng.uniform(-10, 10) if snr_db is None else snr_db
    patch_weights = (sample_patches or _sample_patches)(cortex, n_patches, rng)
    time_courses = np.empty((0, len(TIMES)))
    if n_patches:
        time_courses = _sample_time_courses(patch_weights, rng)
        topographies = leadfield @ patch_weights.T
        power = np.mean(np.linalg.solve(mixing, topographies @ time_courses) ** 2) * TRIAL_COUNT
        time_courses *= np.sqrt(10 ** (snr_db / 10) / power)
        trials += topographies @ time_courses
    epochs = mne.EpochsArray(trials, info)
    trials = epochs.get_data()
    subspace = Subspace.from_covariance(compute_sample_covariance(trials), channel_types)
    noise_matrix, _ = estimate_shrunk_covariance(compute_residuals(trials), subspace)
    noise_cov = mne.Covariance(noise_matrix, info["ch_names"], [], info["projs"], trials[:, 0].size)
    average = epochs.average()
    return Case(
        sensors, snr_db, epochs, average, noise_cov, patch_weights, time_courses, resolution
    )
