"""Real CTF data, with third-order gradients and only fiducials, on the template."""

import mne
import numpy as np
import pytest
from mne.io.constants import FIFF
from support.simulated_eeg import compute_localization_errors

import cuvee
from cuvee.anatomy import template
from cuvee.anatomy.coregistration.digitization import Digitization
from cuvee.anatomy.coregistration.fit import fit_fiducials
from cuvee.anatomy.forward import make_forward
from cuvee.errors import InputError
from cuvee.simulation import head_models

HAND_AREA = np.array([-39, -26, 58])  # MNI mm, on the central sulcus
DIPOLE = np.array([-26, -9, 116])  # head coordinates, mm


@pytest.fixture(scope="module")
def evokeds(real_data):
    return mne.read_evokeds(real_data / "ctf-somato-evoked/somato-ave.fif", baseline=(None, -0.005))


def make_ctf_forward(info, spacing="ico2"):
    fit = fit_fiducials(Digitization.from_info(info), template.read_scalp(), is_individual=False)
    return make_forward(
        info,
        fit,
        head_models.get_template_source_space(spacing),
        head_models.get_template_bem((0.3,)),
    )


def test_finger_stimulation_localizes_to_the_hand_area(evokeds):
    """The dipole was fitted in a sphere, and lies 12 mm above the template's nearest source."""
    response, noise = (evoked.copy() for evoked in evokeds)
    forward = make_ctf_forward(response.info, "ico4")
    noise.pick("mag", exclude="bads")
    trial = mne.EpochsArray(noise.data[None], noise.info)
    cov = mne.compute_covariance(trial, method="shrunk", verbose="error")
    stc = cuvee.localize(response.crop(0.02, 0.08), forward, cov)
    assert stc.data.any()
    source = np.abs(stc.data[:, stc.time_as_index(0.054)[0]]).argmax()
    assert source < len(stc.lh_vertno)
    vertex = stc.lh_vertno[source]
    assert template.read_regions("lh")[vertex] in ("postcentral", "precentral")
    assert np.linalg.norm(1e3 * forward["source_rr"][source] - DIPOLE) < 20
    assert (
        compute_localization_errors(
            cuvee.find_sources(response, forward, cov).clusters, [HAND_AREA]
        ).min()
        < 15
    )


def remove_compensation(evoked):
    return mne.io.RawArray(evoked.data.copy(), evoked.info.copy()).apply_gradient_compensation(0)


def test_lead_field_is_compensated_like_the_data(evokeds):
    """Model the references as ordinary sensors, and let MNE compensate those fields as data."""
    raw = remove_compensation(evokeds[0].copy().drop_channels("STIM"))
    sensor_info = raw.info.copy()
    for channel in sensor_info["chs"]:
        channel["kind"] = FIFF.FIFFV_MEG_CH
    fit = fit_fiducials(
        Digitization.from_info(raw.info), template.read_scalp(), is_individual=False
    )
    model = head_models.get_template_source_space("ico2"), head_models.get_template_bem((0.3,))
    fields = mne.io.RawArray(make_forward(sensor_info, fit, *model)["sol"]["data"], raw.info)
    forward = make_ctf_forward(evokeds[0].info)
    uncompensated = fields.get_data(forward.ch_names)
    expected = fields.apply_gradient_compensation(3).get_data(forward.ch_names)
    error, effect = (
        np.linalg.norm(leadfield - expected)
        for leadfield in (forward["sol"]["data"], uncompensated)
    )
    assert error < 0.01 * effect


def test_missing_references_are_rejected_and_kit_references_ignored(evokeds):
    with pytest.raises(InputError, match="reference channels are missing"):
        make_ctf_forward(evokeds[0].copy().pick("mag").info)
    info = remove_compensation(evokeds[0]).info
    expected = make_ctf_forward(info)["sol"]["data"]
    for index in mne.pick_types(info, meg=False, ref_meg=True):
        info["chs"][index]["coil_type"] = FIFF.FIFFV_COIL_KIT_REF_MAG
    np.testing.assert_array_equal(make_ctf_forward(info)["sol"]["data"], expected)
