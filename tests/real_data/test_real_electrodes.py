"""Electrode checks and sidecar digitisations on real recordings."""

import shutil

import mne
import numpy as np
import pytest
from mne.transforms import apply_trans
from support.workflow import read_tsv, run_workflow

from cuvee.anatomy import template
from cuvee.anatomy.coregistration.fit import fit_coregistration
from cuvee.bids.coregistration import CoregistrationSpec
from cuvee.errors import InputError
from cuvee.io.channels import get_electrode_positions, get_fiducials
from cuvee.io.electrodes import set_electrode_positions
from cuvee.io.runs import Run, open_run
from cuvee.preprocessing.electrode_checks import check_electrodes

VISUAL_RUN = "eeglab-visual/sub-01/eeg/sub-01_task-attention_eeg.vhdr"
EYES_CLOSED_RUN = "physionet-motor/sub-001/eeg/sub-001_task-eyesclosed_eeg.edf"


def load_run(real_data, relative_path):
    path = real_data / relative_path
    run = open_run(path.parents[2], path)
    run.raw.load_data()
    return run


def find_socket_indices(channel_names):
    """Return the position of each of PhysioNet's channels in BioSemi's 64-channel wiring."""
    cap_names = mne.channels.make_standard_montage("biosemi64").ch_names
    cap_names = [name.lower().replace("p9", "t9").replace("p10", "t10") for name in cap_names]
    return {name: cap_names.index(name.rstrip(".").lower()) for name in channel_names}


def test_every_recording_fits_its_positions_and_no_shuffled_one_does(real_data):
    rng = np.random.default_rng(0)
    for path in (VISUAL_RUN, *sorted(real_data.glob("physionet-*/sub-*/eeg/*run-1_eeg.edf"))):
        run = load_run(real_data, path)
        check_electrodes(run.raw, run, should_clean=False)
        run.raw.apply_function(rng.permutation, "eeg", channel_wise=False)
        with pytest.raises(InputError, match="do not fit its data"):
            check_electrodes(run.raw, run, should_clean=False)


def test_socket_labels_give_occipital_alpha_with_the_right_cap_only(real_data):
    run = load_run(real_data, EYES_CLOSED_RUN)
    indices = find_socket_indices(run.raw.ch_names)
    raw = run.raw.copy()
    raw.rename_channels({name: f"{'AB'[i // 32]}{i % 32 + 1}" for name, i in indices.items()})
    set_electrode_positions(raw, run.path, [], "biosemi64")
    check_electrodes(raw, run, should_clean=False)
    alpha_power = raw.set_eeg_reference().filter(8, 13).get_data().var(axis=1)
    assert get_electrode_positions(raw.info)[raw.ch_names[alpha_power.argmax()]][1] < -0.07
    with pytest.raises(InputError, match="the names fit biosemi64"):
        set_electrode_positions(raw, run.path, [], "biosemi128")

    raw = run.raw.rename_channels({name: f"E{i + 1}" for name, i in indices.items()})
    description = set_electrode_positions(raw, run.path, [], "GSN-HydroCel-64_1.0")
    with pytest.raises(InputError, match="do not fit its data"):
        check_electrodes(raw, Run(run.path, [], raw, [], description), should_clean=False)


def test_socket_labels_localize_alpha_to_occipital_cortex(real_data, demo, tmp_path):
    (directory := tmp_path / "raw/sub-001/eeg").mkdir(parents=True)
    for path in real_data.glob("physionet-motor/sub-001/eeg/*task-eyes*_eeg.edf"):
        raw = mne.io.read_raw_edf(path, preload=True, verbose="error")
        indices = find_socket_indices(raw.ch_names)
        raw.rename_channels({name: f"{'AB'[i // 32]}{i % 32 + 1}" for name, i in indices.items()})
        raw.save(directory / path.with_suffix(".fif").name)
    shutil.copytree(demo / "anatomy", (output_dir := tmp_path / "out") / "anatomy")
    alpha = {"task": "eyesclosed", "band": [8, 13], "against": {"task": "eyesopen"}}
    settings = {"analyses": {"alpha": alpha}, "preprocessing": {"montage": "biosemi64"}}
    run_workflow(output_dir, "--until", "power", bids_root=tmp_path / "raw", **settings)
    strongest = read_tsv(output_dir, "sub-001/eeg/*clusters.tsv").iloc[0]
    assert strongest.y < -70
    assert strongest.sign == 1


def test_only_the_inserted_bridge_is_found(real_data):
    run, names = load_run(real_data, VISUAL_RUN), ["P8", "PO8"]
    check_electrodes(run.raw, run, should_clean=True)
    assert not run.raw.info["projs"]
    data = run.raw.get_data(names)
    run.raw[names, :] = data.mean(axis=0) + np.random.default_rng(0).normal(0, 3e-7, data.shape)
    assert check_electrodes(run.raw, run, should_clean=True) == [names]
    assert [proj["data"]["col_names"] for proj in run.raw.info["projs"]] == [names]


@pytest.mark.parametrize("is_inside_recording", [False, True])
def test_ctf_head_shape_moves_the_anatomy_and_not_the_sensors(
    real_data, tmp_path, is_inside_recording
):
    source = real_data / "meg-vendor-formats/sub-ctf"
    shutil.copytree(source, tmp_path / "sub-ctf", copy_function=shutil.copyfile)
    path = tmp_path / "sub-ctf/meg/sub-ctf_task-dipole_meg.ds"
    expected_info = mne.io.read_raw_ctf(path, verbose="error").info
    if is_inside_recording:
        for directory in (path, path.parent):
            directory.chmod(0o755)
        path.with_name("sub-ctf_headshape.pos").rename(path / "digitization.pos")
    info = open_run(tmp_path, path).raw.info
    assert info["dev_head_t"] == expected_info["dev_head_t"]
    assert get_fiducials(info)["nasion"][2] == pytest.approx(-0.0188, abs=1e-4)
    fit = fit_coregistration(info, template.read_scalp(), CoregistrationSpec())
    assert fit.method == "fiducials, refined by ICP"
    dipole_position = apply_trans(fit.head_to_mri, [-0.042, 0.01, 0.085])
    cortex_points = template.read_surface("white", "lh")[0] / 1e3
    assert np.linalg.norm(cortex_points - dipole_position, axis=1).min() < 0.005
