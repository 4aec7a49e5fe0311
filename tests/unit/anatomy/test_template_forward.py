"""Forward models on a scaled template."""

import mne
import numpy as np
import pytest

from cuvee.anatomy import template
from cuvee.anatomy.coregistration.transforms import CoregistrationFit
from cuvee.anatomy.forward import make_forward
from cuvee.simulation import head_models


@pytest.fixture(scope="module")
def subjects_dir(tmp_path_factory):
    directory = tmp_path_factory.mktemp("subjects")
    template.write_subject(directory)
    return directory


def make_eeg_info(scale=1.0):
    positions = head_models.make_eeg_info().get_montage().get_positions()
    electrodes = {name: scale * position for name, position in positions["ch_pos"].items()}
    fiducials = {name: scale * positions[name] for name in ("nasion", "lpa", "rpa")}
    montage = mne.channels.make_dig_montage(electrodes, **fiducials, coord_frame="head")
    return mne.create_info(list(electrodes), 200, "eeg").set_montage(montage)


def test_eeg_leadfield_falls_with_the_square_of_the_head_scale():
    src, bem = (
        head_models.get_template_source_space("ico3"),
        head_models.get_template_bem(template.CONDUCTIVITY),
    )
    unscaled = mne.make_forward_solution(make_eeg_info(), "fsaverage", src, bem)
    trans = mne.transforms.invert_transform(unscaled["mri_head_t"])
    trans["trans"][:3, 3] *= 0.8
    scaled = make_forward(make_eeg_info(0.8), CoregistrationFit(trans, 0.8), src, bem)
    expected = unscaled["sol"]["data"] / 0.8**2
    assert np.linalg.norm(scaled["sol"]["data"] - expected) < 1e-3 * np.linalg.norm(expected)


def test_meg_leadfield_from_a_scaled_solution_equals_that_of_a_recomputed_bem(subjects_dir):
    src, info = head_models.get_template_source_space("ico3"), head_models.make_meg_info()
    fit = CoregistrationFit(
        mne.transforms.invert_transform(
            head_models.make_template_forward(info, "ico3", (0.3,))["mri_head_t"]
        ),
        0.9,
    )
    reused = make_forward(info, fit, src, head_models.get_template_bem((0.3,)))
    model, src = mne.make_bem_model("fsaverage", None, (0.3,), subjects_dir), src.copy()
    for mesh in (*model, *src):
        mesh["rr"] = 0.9 * mesh["rr"]
    mne.write_bem_surfaces(subjects_dir / "small-bem.fif", model)
    bem = mne.make_bem_solution(mne.read_bem_surfaces(subjects_dir / "small-bem.fif"))
    expected = mne.make_forward_solution(info, fit.trans, src, bem)["sol"]["data"]
    assert np.linalg.norm(reused["sol"]["data"] - expected) < 1e-3 * np.linalg.norm(expected)
