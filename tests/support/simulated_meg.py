"""Raw MEG with a known patch, for any sensors. It uses a sphere model, which no analysis does."""

import mne
import numpy as np
from mne.io.constants import FIFF
from mne.transforms import apply_trans
from scipy.spatial.transform import Rotation
from support.bids_datasets import (
    EEG_INFO,
    compute_eeg_model,
    make_left_patch,
    write_meg,
    write_table,
)

from cuvee.anatomy import template
from cuvee.anatomy.cortex import Cortex
from cuvee.simulation import head_models, signals

HEAD_SCALE = 0.92  # relative to the template
MRI_TO_HEAD = mne.channels.compute_native_head_t(
    mne.channels.make_standard_montage("fsaverage_1005")
)
TOUCH_EVENTS = [(onset, "touch") for onset in range(1, 21)]
RECORDING_NAME = "sub-01/meg/sub-01_task-a"


def digitize_head(info, sfreq):
    """Return `info` at `sfreq`, with the scaled template's landmarks and head shape."""
    info = mne.Info(
        info.copy(), sfreq=sfreq, lowpass=sfreq / 2, highpass=0.0, dig=None, line_freq=50
    )
    montage_points = head_models.make_eeg_info().get_montage().get_positions()
    landmarks = {name: HEAD_SCALE * montage_points[name] for name in ("nasion", "lpa", "rpa")}
    scalp_points = HEAD_SCALE * apply_trans(MRI_TO_HEAD, template.read_scalp().points)
    head_shape = np.random.default_rng(0).permutation(scalp_points[scalp_points[:, 2] > 0])[:80]
    montage = mne.channels.make_dig_montage(**landmarks, hsp=head_shape, coord_frame="head")
    return info.set_montage(montage)


def move_head(info, shift_mm):
    """Return a copy of `info` whose head is translated and rotated by about `shift_mm`."""
    info, motion = info.copy(), np.eye(4)
    motion[:3, :3] = Rotation.from_euler("z", shift_mm / 4, degrees=True).as_matrix()
    motion[:3, 3] = 1e-3 * shift_mm * np.array([0.6, 0, 0.7])
    info["dev_head_t"] = mne.Transform("meg", "head", motion @ info["dev_head_t"]["trans"])
    return info


def compute_cortical_fields(info):
    """Return the patch's field, a background lead field, and the patch's MNI position in mm.

    Both fields are zero for channels other than MEG.
    """
    source_space = head_models.get_template_source_space("ico5")
    cortex = Cortex.from_source_space(source_space)
    patch_weights = make_left_patch(cortex)
    patch_vertices = np.flatnonzero(patch_weights)
    vertices = np.r_[patch_vertices, np.arange(0, len(patch_weights), 60)]
    all_normals = np.concatenate([space["nn"][space["vertno"]] for space in source_space])
    normals = apply_trans(MRI_TO_HEAD, all_normals[vertices], move=False)
    positions = HEAD_SCALE * apply_trans(MRI_TO_HEAD, cortex.positions[vertices])
    dipoles = mne.setup_volume_source_space(pos={"rr": positions, "nn": normals})
    sphere = mne.make_sphere_model(HEAD_SCALE * np.array([0, 0.01, 0.045]), None)
    solution = mne.make_forward_solution(info, None, dipoles, sphere)["sol"]

    free_leadfield = solution["data"].reshape(-1, len(vertices), 3)
    picks = [info.ch_names.index(name) for name in solution["row_names"]]
    leadfield = np.zeros((info["nchan"], len(vertices)))
    leadfield[picks] = np.einsum("csk,sk->cs", free_leadfield, normals)
    patch_leadfield, background_leadfield = np.hsplit(leadfield, [len(patch_vertices)])
    patch_field = patch_leadfield @ patch_weights[patch_vertices]
    return patch_field, background_leadfield, 1e3 * patch_weights @ cortex.positions


def _make_time_course(sfreq, moment):
    return moment * np.tile(signals.make_gabor_pulse(np.arange(sfreq) / sfreq, 0.1, 0.02), 22)


def make_sensor_noise_mixing(info, level=3e-14):
    """Return a diagonal mixing matrix, with the standard deviation `level` for magnetometers."""
    scales = [25.0 if channel_type == "grad" else 1.0 for channel_type in info.get_channel_types()]
    return level * np.diag(scales)


def simulate_recording(info, noise_mixing, seed, moment=50e-9):
    """Return 22 s with a response 100 ms after each event, and the patch's MNI position in mm."""
    rng = np.random.default_rng(seed)
    patch_field, background_leadfield, patch_position = compute_cortical_fields(info)
    time_course = _make_time_course(round(info["sfreq"]), moment)
    noise = signals.simulate_ar1_noise(
        noise_mixing, (len(noise_mixing), len(time_course)), rng, 0.6
    )
    data = noise + np.outer(patch_field, time_course)
    if moment:
        background = rng.standard_normal((background_leadfield.shape[1], len(time_course)))
        data += 1e-9 * background_leadfield @ background
    return mne.io.RawArray(data, info, first_samp=1234 * seed), patch_position


def add_eeg_channels(raw, seed):
    """Add digitised EEG with the same response, in place."""
    topography, noise_mixing = compute_eeg_model()
    sfreq, rng = round(raw.info["sfreq"]), np.random.default_rng(seed)
    data = signals.simulate_ar1_noise(noise_mixing, (len(topography), raw.n_times), rng)
    data += np.outer(topography / HEAD_SCALE**2, _make_time_course(sfreq, 50e-9))
    eeg = mne.io.RawArray(data, mne.create_info(EEG_INFO.ch_names, sfreq, "eeg"), raw.first_samp)
    electrode_positions = EEG_INFO.get_montage().get_positions()["ch_pos"]
    montage_points = raw.get_montage().get_positions()
    montage_points["ch_pos"] = {
        name: HEAD_SCALE * position for name, position in electrode_positions.items()
    }
    raw.add_channels([eeg], force_update_info=True)
    return raw.set_montage(mne.channels.make_dig_montage(**montage_points))


def add_uniform_field(raw, amplitude_tesla):
    """Return a copy with a distant source, to which planar gradiometers are insensitive."""
    coil_normals = np.array([channel["loc"][9:12] for channel in raw.info["chs"]])
    coil_normals[np.array(raw.get_channel_types()) != "mag"] = 0
    field = amplitude_tesla * np.random.default_rng(5).standard_normal((3, raw.n_times))
    return mne.io.RawArray(raw.get_data() + coil_normals @ field, raw.info, raw.first_samp)


def mark_active_shielding(raw):
    return mne.io.RawArray(raw.get_data(), mne.Info(raw.info, maxshield=True), raw.first_samp)


def compute_relative_error(actual_field, expected_field, info):
    """Return the relative error of a field, with channels weighted by their noise level."""
    weights = 1 / make_sensor_noise_mixing(info).diagonal()
    error_norm = np.linalg.norm(weights * (actual_field - expected_field))
    return error_norm / np.linalg.norm(weights * expected_field)


def write_empty_room_dataset(bids_root, info, associated_empty_room=None):
    """Write RECORDING_NAME of 2 March, and empty rooms of 1 March, 20 March and without a date."""
    noise_mixing = make_sensor_noise_mixing(info)
    sidecar = {"AssociatedEmptyRoom": associated_empty_room, "Manufacturer": "Elekta"}
    write_meg(
        bids_root, simulate_recording(info, noise_mixing, 1)[0], TOUCH_EVENTS, sidecar=sidecar
    )
    scans = [("filename", "acq_time"), ("meg/sub-01_task-a_meg.fif", "2020-03-02T10:00:00")]
    write_table(bids_root / "sub-01/sub-01_scans.tsv", scans)
    empty_room = simulate_recording(info, noise_mixing, 2, moment=0)[0]
    for session in ("ses-20200301", "ses-20200320", ""):
        name = "_".join(filter(None, ["sub-emptyroom", session, "task-noise"]))
        write_meg(bids_root, empty_room, name=name, directory=f"sub-emptyroom/{session}")


def add_head_coils(info):
    """Return `info` with four cHPI coils, which are digitised, and their status channel."""
    coils = 0.001 * np.array([[-70, 10, 45], [-30, 80, 65], [30, 80, 65], [70, 10, 45]])
    points = info.get_montage().get_positions() | {"hpi": coils}
    raw = mne.io.RawArray(np.zeros((info["nchan"], 1)), info)
    raw.set_montage(mne.channels.make_dig_montage(**points))
    status = mne.io.RawArray(np.zeros((1, 1)), mne.create_info(["STI201"], info["sfreq"], "stim"))
    info = raw.add_channels([status], force_update_info=True).info
    device_coils = apply_trans(np.linalg.inv(info["dev_head_t"]["trans"]), coils)
    fitted_points = [
        {"kind": FIFF.FIFFV_POINT_HPI, "ident": index + 1, "r": point, "coord_frame": 0}
        for index, point in enumerate(device_coils)
    ]
    fit = {
        "dig_points": fitted_points,
        "order": np.arange(1, 5),
        "used": np.arange(1, 5),
        "coord_trans": info["dev_head_t"],
        "dist_limit": 0.005,
        "good_limit": 0.98,
    }
    frequencies = [{"number": k + 1, "coil_freq": 154.0 + 11 * k} for k in range(4)]
    bits = [{"event_bits": np.array([256, 0, 256, 256]) << k} for k in range(4)]
    return mne.Info(
        info,
        hpi_results=[fit],
        hpi_meas=[{"hpi_coils": frequencies}],
        hpi_subsystem={"event_channel": "STI201", "ncoil": 4, "hpi_coils": bits},
    )


def make_head_positions(times, infos):
    """Return the head positions of `infos` as `mne.chpi.read_head_pos` does."""
    transforms = np.array([info["dev_head_t"]["trans"] for info in infos])
    rotations = mne.transforms.rot_to_quat(transforms[:, :3, :3])
    return np.column_stack([times, rotations, transforms[:, :3, 3], np.zeros((len(times), 3))])
