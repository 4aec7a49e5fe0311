"""Head movement, active shielding and optically pumped magnetometers."""

import mne
import numpy as np
import pytest
from mne.io.constants import FIFF
from support.bids_datasets import ingest_first_recording, make_neuromag_info, write_meg
from support.simulated_meg import (
    TOUCH_EVENTS,
    add_uniform_field,
    compute_cortical_fields,
    compute_relative_error,
    digitize_head,
    make_sensor_noise_mixing,
    mark_active_shielding,
    move_head,
    simulate_recording,
)

from cuvee.config import PreprocessingConfig
from cuvee.errors import InputError
from cuvee.preprocessing.channel_projection import ChannelProjection
from cuvee.preprocessing.head_position import compute_head_shift_mm, compute_realignment_operator
from cuvee.preprocessing.parameters import HEAD_POSITION

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
INFO = digitize_head(make_neuromag_info(100), 100)


def simulate_raw(info=INFO):
    return simulate_recording(info, make_sensor_noise_mixing(info), 0)[0]


@pytest.mark.parametrize("shift_mm", [4, 20])
def test_realignment_gives_the_field_at_the_reference_position(shift_mm):
    moved_info = move_head(INFO, shift_mm)
    expected_field = compute_cortical_fields(INFO)[0]
    measured_field = compute_cortical_fields(moved_info)[0]
    assert compute_head_shift_mm(moved_info, INFO) == pytest.approx(shift_mm, rel=0.25)
    realigned_field = compute_realignment_operator(moved_info, INFO) @ measured_field
    uncorrected_error = compute_relative_error(measured_field, expected_field, INFO)
    assert compute_relative_error(realigned_field, expected_field, INFO) < 0.15 * uncorrected_error


def test_excessive_head_shift_is_rejected(tmp_path):
    for run_index, info in enumerate((INFO, move_head(INFO, 45))):
        write_meg(tmp_path, simulate_raw(info), name=f"sub-01_task-a_run-{run_index}")
    with pytest.raises(InputError, match=r"run-1_meg\.fif is 4\d mm from"):
        ingest_first_recording(tmp_path)


def test_active_shielding_is_maxwell_filtered_as_by_mne_with_the_calibration_file(tmp_path):
    raw = add_uniform_field(simulate_raw(), 1e-11)
    write_meg(tmp_path, mark_active_shielding(raw))
    gains = np.random.default_rng(0).normal(1, 0.01, 306)
    calibration = {
        "ch_names": [name.replace(" ", "") for name in INFO.ch_names],
        "locs": np.array([channel["loc"] for channel in INFO["chs"]]),
        "imb_cals": [
            [gain] if channel_type == "mag" else [0.0]
            for gain, channel_type in zip(gains, raw.get_channel_types(), strict=True)
        ],
    }
    path = tmp_path / "sub-01/meg/sub-01_acq-calibration_meg.dat"
    mne.preprocessing.write_fine_calibration(path, calibration)
    filtered, sidecar = ingest_first_recording(tmp_path)
    assert sidecar.maxwell_calibration_files == [path.name]
    expected = mne.preprocessing.maxwell_filter(raw, HEAD_POSITION.origin_m, calibration=path)
    np.testing.assert_allclose(filtered.get_data(), expected.get_data(), atol=1e-16)


def test_uniform_field_is_projected_out_of_opm_data(tmp_path):
    info = mne.pick_info(INFO, mne.pick_types(INFO, meg="mag"))
    for channel in info["chs"]:
        channel["coil_type"] = FIFF.FIFFV_COIL_QUSPIN_ZFOPM_MAG2
    info["chs"][0]["loc"][:] = np.nan
    noise = mne.io.RawArray(1e-13 * np.random.default_rng(0).standard_normal((102, 2000)), info)
    write_meg(tmp_path, add_uniform_field(noise, 1e-10))
    raw, sidecar = ingest_first_recording(tmp_path, PreprocessingConfig())
    assert sidecar.channels_without_position == info.ch_names[:1]
    assert raw.apply_proj().get_data().std() < 1e-13


def test_dewhitening_restores_both_sensor_types_after_maxwell_filtering():
    raw = mne.preprocessing.maxwell_filter(simulate_raw(), HEAD_POSITION.origin_m)
    events = np.array([[100 * onset, 0, 1] for onset, _ in TOUCH_EVENTS])
    epochs = mne.Epochs(raw, events, tmin=0, tmax=0.3, baseline=None, preload=True)
    noise_cov = mne.Covariance(np.cov(raw.get_data()), INFO.ch_names, [], [], raw.n_times)
    leadfield = compute_cortical_fields(INFO)[1][..., None]
    result = ChannelProjection(INFO, INFO.ch_names).fit_evoked_dss(epochs, leadfield, noise_cov)
    average = epochs.average().data
    restored = result.dewhitener @ result.whitener @ average
    assert compute_relative_error(restored[:, 10], average[:, 10], INFO) < 1e-3
