"""The workflow on a real Neuromag recording, and on real sensor layouts and noise."""

import mne
import numpy as np
import pytest
from support.bids_datasets import write_meg
from support.simulated_eeg import compute_localization_errors
from support.simulated_meg import (
    TOUCH_EVENTS,
    add_eeg_channels,
    add_uniform_field,
    digitize_head,
    make_sensor_noise_mixing,
    mark_active_shielding,
    move_head,
    simulate_recording,
)
from support.workflow import read_tsv, run_snakemake, run_workflow

from cuvee.derivatives.enums import NoiseSource
from cuvee.derivatives.schemas.preprocessing_sidecars import CovarianceSidecar, RawSidecar

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def test_short_recording_is_read_and_its_unrelated_empty_room_rejected(real_data, tmp_path):
    output_directory, bids_root = tmp_path / "out", real_data / "neuromag-short"
    preflight = run_snakemake(output_directory, "check", bids_root=bids_root)
    assert preflight.returncode == 1
    assert "WILL FAIL" in preflight.stdout
    assert "the empty room is refused" in preflight.stdout
    assert not (output_directory / "status.tsv").exists()
    assert run_snakemake(output_directory, "--until", "epochs", bids_root=bids_root).returncode
    status = read_tsv(output_directory, "status.tsv").iloc[0]
    assert (status.status, status.step) == ("failed", "epochs")
    assert "too few trials" in status.reason
    assert read_tsv(output_directory, "quality.tsv").trials_found[0] == 1
    assert len(mne.io.read_info(next(output_directory.glob("**/*_raw.fif"))).ch_names) == 364


def compute_matrix_root(covariance):
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    return eigenvectors * np.sqrt(eigenvalues.clip(0))


def read_noise_mixing(covariance_path, info):
    """Return a mixing matrix for the noise of a covariance file, with added sensor noise."""
    covariance = mne.read_cov(covariance_path).pick_channels(info.ch_names).data
    scales = make_sensor_noise_mixing(info, 1).diagonal()
    scaled_root = compute_matrix_root(covariance / np.outer(scales, scales))
    return scales[:, None] * scaled_root + make_sensor_noise_mixing(info, 1e-14)


def write_neuromag_subjects(real_data, bids_root):
    """Write sub-plain (with EEG and an empty room) and sub-shielded; return the patch position."""
    info = mne.io.read_info(next(real_data.glob("neuromag-short/sub-sample/meg/*.fif")))
    info = digitize_head(mne.pick_info(info, mne.pick_types(info, meg=True, exclude=())), 500)
    subject_mixing, empty_room_mixing = (
        read_noise_mixing(next(real_data.glob(f"mne-sample-evoked/**/{pattern}")), info)
        for pattern in ("test-cov.fif*", "test_erm-cov.fif*")
    )
    for run_number, shift_mm in enumerate((0, 10), 1):
        raw, position = simulate_recording(move_head(info, shift_mm), subject_mixing, run_number)
        plain_raw = add_eeg_channels(raw.copy(), run_number)
        plain_name = f"sub-plain_ses-1_task-a_run-{run_number}"
        write_meg(bids_root, plain_raw, TOUCH_EVENTS, plain_name, "sub-plain/ses-1")
        shielded_raw = mark_active_shielding(add_uniform_field(raw.del_proj(), 2e-11))
        write_meg(bids_root, shielded_raw, TOUCH_EVENTS, f"sub-shielded_task-a_run-{run_number}")
    empty_room = simulate_recording(info, empty_room_mixing, 3, moment=0)[0]
    write_meg(bids_root, empty_room, name="sub-plain_ses-1_task-noise", directory="sub-plain/ses-1")
    return position


def write_ctf_subject(real_data, bids_root):
    """Write sub-ctf, without compensation and with each event listed twice."""
    noise = mne.read_evokeds(real_data / "ctf-somato-evoked/somato-ave.fif")[1]
    info = digitize_head(noise.pick(["meg", "ref_meg"], exclude=()).info, 300)
    scaled_noise = 3 * noise.data / np.sqrt(len(noise.times))
    noise_mixing = compute_matrix_root(scaled_noise @ scaled_noise.T)
    noise_mixing += make_sensor_noise_mixing(info, 1e-14)
    raw = simulate_recording(info, noise_mixing, 4, 30e-9)[0]
    write_meg(bids_root, raw.apply_gradient_compensation(0), TOUCH_EVENTS * 2, "sub-ctf_task-a")


def test_real_sensors_and_noise_localise_within_10_mm(real_data, tmp_path):
    bids_root, output_directory = tmp_path / "raw", tmp_path / "out"
    patch_position = write_neuromag_subjects(real_data, bids_root)
    write_ctf_subject(real_data, bids_root)

    def find_output(pattern):
        return next(output_directory.glob(pattern))

    run_workflow(output_directory, "participants", bids_root=bids_root)
    for subject in ("plain", "shielded", "ctf"):
        clusters = read_tsv(output_directory, f"sub-{subject}/**/*touch_clusters.tsv")
        assert compute_localization_errors(clusters[:1], [patch_position])[0] < 10, subject
        assert abs(clusters.latency_s[0] - 0.1) < 0.009
    quality = read_tsv(output_directory, "quality.tsv").set_index("participant_id")
    assert quality.head_shift_mm["sub-plain"] == pytest.approx(10, abs=2.5)
    assert quality["rank"]["sub-shielded"] <= 80
    forward = mne.read_forward_solution(find_output("sub-ctf/**/*fwd.fif"))
    assert forward["info"].compensation_grade == 3
    assert RawSidecar.load(find_output("sub-ctf/**/*_raw.json")).compensation_grade == 3

    analyses = {"touch": {"condition": "touch"}, "theta": {"band": [4, 8]}}
    run_workflow(
        output_directory,
        bids_root=bids_root,
        subjects="plain",
        noise="emptyroom",
        analyses=analyses,
    )
    clusters = read_tsv(output_directory, "sub-plain/**/*touch_clusters.tsv")
    assert compute_localization_errors(clusters[:1], [patch_position])[0] < 10
    sidecar = CovarianceSidecar.load(find_output("sub-plain/**/*touch_cov.json"))
    assert sidecar.noise_source is NoiseSource.EMPTY_ROOM
