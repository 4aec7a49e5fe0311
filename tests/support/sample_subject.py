"""MNE's sample subject, with the template's cortex warped into its skull."""

import mne
import numpy as np
from mne.transforms import apply_trans

from cuvee.simulation import head_models

BAD_CHANNELS = ["MEG 2443", "EEG 053"]


def load_sample_subject(directory):
    """Return the evoked responses by comment, the noise covariance and the forward model."""
    subjects_dir = directory / "subjects"
    evokeds = {
        evoked.comment: evoked
        for evoked in mne.read_evokeds(directory / "test-ave.fif.gz", baseline=(None, 0))
    }
    for evoked in evokeds.values():
        evoked.info["bads"] = BAD_CHANNELS
    mni_to_mri = np.linalg.inv(mne.read_talxfm("sample", subjects_dir)["trans"])
    src = head_models.get_template_source_space().copy()
    for space in src:
        space["rr"] = apply_trans(mni_to_mri, space["rr"])
        space["nn"] = space["nn"] @ np.linalg.inv(mni_to_mri[:3, :3])
        space["nn"] /= np.linalg.norm(space["nn"], axis=1, keepdims=True)
    bem = mne.make_bem_solution(
        mne.read_bem_surfaces(subjects_dir / "sample/bem/sample-1280-1280-1280-bem.fif")
    )
    trans = directory / "sample_audvis_trunc-trans.fif"
    forward = mne.make_forward_solution(evoked.info, trans, src, bem, mindist=3)
    return evokeds, mne.read_cov(directory / "test-cov.fif.gz"), forward
