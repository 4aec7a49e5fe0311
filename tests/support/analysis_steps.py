"""Run the steps of one analysis in this process, on the problems of `inverse_problems`."""

import inspect

import mne
import numpy as np
from support.inverse_problems import get_info_and_forward

from cuvee.anatomy.registration import make_template_atlas
from cuvee.simulation import head_models

FILE_NAMES = {
    "epochs": "x_epo.fif",
    "forward": "x_fwd.fif",
    "atlas": "atlas.npz",
    "noise_cov": "x_cov.fif",
    "total_cov": "total_cov.fif",
    "evoked_dss": "dss.npz",
    "average": "x_ave.fif",
    "condition_averages": "conditions_ave.fif",
    "stc": "x_stc.h5",
    "unthresholded": "unthresholded_stc.h5",
    "clusters": "clusters.tsv",
    "factors": "factors.npz",
    "fields": "fields.npz",
    "native": "native.npz",
    "spatial_filter": "filter.npz",
    "effect_stc": "effect_stc.h5",
    "effect": "effect.npz",
    "sidecar": "sidecar.json",  # of the step that ran last
}


def write_inputs(directory, trial_sets, modality="eeg", tmin=0.0):
    """Write the epochs of the condition and of the reference, the forward model and the atlas."""
    info, forward = get_info_and_forward(modality)
    codes = np.repeat([1, 2][: len(trial_sets)], list(map(len, trial_sets)))
    events = np.c_[np.arange(len(codes)), np.zeros_like(codes), codes]
    event_id = dict(zip(("condition", "against"), np.unique(codes), strict=False))
    epochs = mne.EpochsArray(np.concatenate(trial_sets), info, events, tmin, event_id, proj=False)
    epochs.save(directory / FILE_NAMES["epochs"])
    mne.write_forward_solution(directory / FILE_NAMES["forward"], forward)
    atlas = make_template_atlas(head_models.get_template_source_space("ico2"), np.eye(4))
    atlas.save(directory / FILE_NAMES["atlas"])


def run_step(step, directory, **settings):
    names = inspect.signature(step.run).parameters.keys() - settings.keys()
    step.run(**{name: directory / FILE_NAMES[name] for name in names}, **settings)
