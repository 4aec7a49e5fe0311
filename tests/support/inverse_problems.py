"""Small inverse problems on a sphere model, and trials with a known source."""

from functools import cache

import mne
import numpy as np

from cuvee.config import InverseConfig
from cuvee.inverse.problem import InverseProblem
from cuvee.simulation import head_models, signals

SOURCE_INDEX = 0
_NOISE_STD = {"eeg": 3e-6, "mag": 1e-13, "grad": 3e-12}


@cache
def get_info_and_forward(modality="eeg"):
    """`modality` is "eeg" (32 channels), "meg" (77), "mag" (26) or "meg+eeg"."""
    evoked = mne.EvokedArray(np.zeros((32, 1)), head_models.make_eeg_info(32))
    if modality != "eeg":
        meg_info = mne.Info(head_models.make_meg_info(), sfreq=200.0, lowpass=100.0, highpass=0.0)
        meg = mne.EvokedArray(np.zeros((306, 1)), meg_info).pick(np.arange(0, 306, 4))
        if modality == "meg+eeg":
            evoked.add_channels([meg], force_update_info=True)
            evoked.info["dev_head_t"] = meg_info["dev_head_t"]
        else:
            evoked = meg.pick(modality)
    if "eeg" in evoked:
        evoked.set_eeg_reference(projection=True)
    sphere = mne.make_sphere_model((0, 0.01, 0.045), 0.105 if "eeg" in evoked else None)
    src = head_models.get_template_source_space("ico2")
    return evoked.info, mne.make_forward_solution(evoked.info, "fsaverage", src, sphere)


@cache
def get_problem(modality="eeg", method="block-champagne", orientation="free"):
    settings = InverseConfig(method=method, orientation=orientation)
    return InverseProblem.from_settings(settings, *get_info_and_forward(modality), None, [])


def get_normal_leadfield(modality="eeg"):
    """Return (channels, sources), in the channel order of the problem."""
    return get_problem(modality, orientation="fixed").source_model.leadfield[..., 0]


@cache
def get_noise_mixing(modality="eeg"):
    """Return the (channels, channels) root of the covariance of background and sensor noise."""
    leadfield, types = get_normal_leadfield(modality), get_problem(modality).sensors.channel_types
    scales = get_problem(modality).sensors.compute_channel_type_scales(leadfield)
    mixing = signals.draw_background_mixing(leadfield / scales[:, None], np.random.default_rng(0))
    return np.array([_NOISE_STD[name] for name in types])[:, None] * mixing


def simulate_noise(rng, trial_count, sample_count=41, modality="eeg"):
    mixing = get_noise_mixing(modality)
    return mixing @ rng.standard_normal((trial_count, mixing.shape[1], sample_count))


def simulate_responses(rng, trial_count, moment, modality="eeg"):
    """Return trials of 41 samples whose source peaks at `moment` (A·m) at sample 20."""
    response = moment * np.outer(get_normal_leadfield(modality)[:, SOURCE_INDEX], np.hanning(41))
    return response + simulate_noise(rng, trial_count, 41, modality)


def simulate_oscillations(rng, trial_count, moment, sample_count=41, modality="eeg"):
    """Return trials whose source has the root mean square `moment` (A·m)."""
    time_courses = moment * rng.standard_normal((trial_count, 1, sample_count))
    signal = get_normal_leadfield(modality)[:, [SOURCE_INDEX]] * time_courses
    return signal + simulate_noise(rng, trial_count, sample_count, modality)


def compute_source_distance(problem, source_index):
    """Return the distance in mm from a source to the simulated one."""
    positions = problem.forward["source_rr"]
    return 1e3 * np.linalg.norm(positions[source_index] - positions[SOURCE_INDEX])
