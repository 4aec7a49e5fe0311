"""Small simulated EEG experiments on the template, for the tests of source localisation."""

from functools import cache
from typing import NamedTuple

import mne
import numpy as np

from cuvee.algorithms.covariance import compute_residuals, compute_sample_covariance
from cuvee.anatomy.cortex import Cortex
from cuvee.simulation import head_models, signals

TIMES = np.arange(80) / 200
LEFT_CENTRAL_MNI = (-40, -24, 58)  # MNI mm
RIGHT_OCCIPITAL_MNI = (30, -90, 8)
MOMENT = 40e-9  # A·m


class HeadModel(NamedTuple):
    """The forward models that solvers get, and the finer model that generates the data."""

    info: mne.Info
    free_forward: mne.Forward
    fixed_forward: mne.Forward
    true_leadfield: np.ndarray
    true_cortex: Cortex


@cache
def get_head_model() -> HeadModel:
    info = head_models.make_eeg_info()
    free_forward = head_models.make_template_forward(info)
    fixed_forward = mne.convert_forward_solution(free_forward, surf_ori=True, force_fixed=True)
    leadfield = head_models.compute_normal_leadfield(
        head_models.make_template_forward(info, "ico5")
    )
    cortex = Cortex.from_source_space(head_models.get_template_source_space("ico5"))
    return HeadModel(info, free_forward, fixed_forward, leadfield, cortex)


def make_patch_weights(position_mm):
    """Return the current fractions of a 5 cm² patch on the true cortex, at an MNI position."""
    cortex = get_head_model().true_cortex
    centre = np.linalg.norm(1e3 * cortex.positions - position_mm, axis=1).argmin()
    return signals.make_patch_weights(cortex, centre, 5)


def simulate_experiment(
    seed, positions=(LEFT_CENTRAL_MNI,), moment=MOMENT, trial_count=40, noise_std=3e-6
):
    """Return epochs with a patch at each position, their noise covariance, and the centres (mm)."""
    info, _, _, leadfield, cortex = get_head_model()
    rng = np.random.default_rng(seed)
    mixing = noise_std * signals.draw_background_mixing(leadfield, rng)
    trials = signals.simulate_ar1_noise(mixing, (trial_count, len(leadfield), len(TIMES)), rng, 0.8)
    centres = []
    for index, position in enumerate(positions):
        weights = make_patch_weights(position)
        time_course = signals.make_gabor_pulse(TIMES, 0.15 + 0.1 * index, 0.03)
        trials += moment * np.outer(leadfield @ weights, time_course)
        centres.append(1e3 * weights @ cortex.positions)
    epochs = mne.EpochsArray(trials, info)
    return epochs, compute_noise_cov(epochs), np.array(centres)


def compute_noise_cov(epochs):
    noise = compute_residuals(epochs.get_data())
    return mne.Covariance(
        compute_sample_covariance(noise), epochs.ch_names, [], [], noise[:, 0].size
    )


def compute_localization_errors(clusters, centres):
    """Return the distance from each of `centres` to the nearest peak in `clusters`, in mm."""
    peaks = clusters[["x", "y", "z"]].to_numpy(float)
    return np.linalg.norm(peaks - np.asarray(centres)[:, None], axis=2).min(axis=1)
