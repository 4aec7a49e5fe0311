"""The head's positions within a MEG run."""

from pathlib import Path

import mne
import numpy as np
from mne.transforms import apply_trans, quat_to_rot

from cuvee.algorithms.types import Array
from cuvee.errors import InputError, translate_read_errors
from cuvee.io.channels import pick_meg_sensors
from cuvee.io.runs import Run
from cuvee.preprocessing.parameters import HEAD_POSITION, MAXWELL


def _compute_shifts_mm(poses: Array, reference: Array, info: mne.Info) -> Array:
    """Return the median sensor's distance between each of `poses` and the 4×4 `reference`."""
    sensors = np.array([info["chs"][index]["loc"][:3] for index in pick_meg_sensors(info)])
    reference_sensors = apply_trans(reference, sensors)
    distances = (
        np.linalg.norm(apply_trans(_make_transform(pose), sensors) - reference_sensors, axis=1)
        for pose in poses
    )
    return 1e3 * np.array([np.median(row) for row in distances])


def _make_transform(pose: Array) -> Array:
    """Return the device-to-head matrix of three quaternion parameters and a translation."""
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = quat_to_rot(pose[:3]), pose[3:]
    return transform


def read_without_coil_signals(raw: mne.io.BaseRaw, start: int, stop: int) -> Array:
    """Return the samples `start` to `stop`, shape (n_channels, n_times), without cHPI signals.

    Those are a thousand times the noise. A low-pass filter alone would turn them into transients
    of several seconds at the ends of a run.
    """
    margin = round(MAXWELL.coil_fit_margin_s * raw.info["sfreq"])
    first_sample = max(start - margin, 0)
    data = raw.get_data(None, first_sample, min(stop + margin, raw.n_times))
    block = mne.io.RawArray(data, raw.info)
    mne.chpi.filter_chpi(block, include_line=False, t_step=MAXWELL.coil_fit_step_s)
    return np.asarray(block.get_data(None, start - first_sample, stop - first_sample))


def _read_position_file(path: Path, raw: mne.io.BaseRaw) -> Array:
    with translate_read_errors(path):
        positions = mne.chpi.read_head_pos(path)
    positions = positions[np.unique(positions[:, 0], return_index=True)[1]]
    positions = positions[positions[:, 1:7].any(axis=1)]  # MaxFilter writes zeros for a failed fit
    # MaxFilter's times start with the acquisition, which may be before the file's first sample.
    times = positions[:, 0] - raw.first_time
    tolerance = MAXWELL.position_time_tolerance_s
    if not len(times) or times[0] < -tolerance or times[-1] > raw.duration + tolerance:
        raise InputError(
            f"{path} must have head positions between {raw.first_time:.1f} and "
            f"{raw.first_time + raw.duration:.1f} s, the times of its recording; correct or "
            "remove it."
        )
    return np.asarray(positions)


def _fit_positions(raw: mne.io.BaseRaw, bad_names: list[str]) -> Array:
    raw = raw.copy()
    raw.info["bads"] = bad_names
    amplitudes = mne.chpi.compute_chpi_amplitudes(raw, t_step_min=MAXWELL.position_step_s)
    locations = mne.chpi.compute_chpi_locs(raw.info, amplitudes, verbose="error")
    return np.asarray(mne.chpi.compute_head_pos(raw.info, locations, verbose="error"))


def _drop_redundant_positions(positions: Array, info: mne.Info) -> Array:
    """Keep the positions on both sides of each movement, since each costs a decomposition."""
    kept_indices = [0]
    for index in range(1, len(positions)):
        reference = _make_transform(positions[kept_indices[-1], 1:7])
        shift_mm = _compute_shifts_mm(positions[[index], 1:7], reference, info)[0]
        if shift_mm >= HEAD_POSITION.min_shift_mm:
            kept_indices += [index - 1, index]
    return np.asarray(positions[np.unique(kept_indices)])


def estimate_head_positions(run: Run, bad_names: list[str]) -> Array | None:
    """Read a run's head positions from their file, or fit them to its cHPI signals.

    Parameters
    ----------
    run : Run
        Its `notes` get the source of the positions, or the reason that there are none.
    bad_names : list of str
        The channels to leave out of the fit.

    Returns
    -------
    positions : ndarray, shape (n_positions, 10), or None
        As from `mne.chpi.read_head_pos`, but with times from the run's first sample.
    """
    if run.head_position_path:
        positions = _read_position_file(run.head_position_path, run.raw)
        run.notes.append(f"head movement: from {run.head_position_path.name}")
    elif run.has_head_coils:
        try:
            positions = _fit_positions(run.raw, bad_names)
        except RuntimeError, ValueError:  # the digitised coils are missing or inconsistent
            positions = np.empty((0, 10))
        if not len(positions):
            run.notes.append(f"head movement: not compensated, no cHPI fit in {run.path.name}")
            return None
        run.notes.append("head movement: from the cHPI coils")
    else:
        return None
    positions[:, 0] = (positions[:, 0] - run.raw.first_time).clip(0)
    positions = positions[np.diff(positions[:, 0], append=np.inf) > 0]
    return _drop_redundant_positions(positions, run.raw.info)


def restrict_to_samples(positions: Array, raw: mne.io.BaseRaw) -> Array:
    """Return at most one of `positions` for each sample of `raw`, with the first at time 0."""
    samples = np.round(positions[:, 0] * raw.info["sfreq"]).clip(0, raw.n_times - 1)
    samples[0] = 0
    samples, indices = np.unique(samples, return_index=True)
    return np.column_stack([samples / raw.info["sfreq"], positions[indices, 1:]])


def annotate_excursions(raw: mne.io.BaseRaw, positions: Array, destination: mne.Transform) -> float:
    """Annotate as bad the spans in which the head is too far from `destination` to be moved there.

    Returns
    -------
    max_movement_mm : float
        The largest shift from the first of `positions`.
    """
    shifts_mm = _compute_shifts_mm(positions[:, 1:7], destination["trans"], raw.info)
    times = np.r_[0, positions[:, 0], raw.duration]
    for index in np.flatnonzero(shifts_mm > HEAD_POSITION.max_shift_mm):
        # A position is interpolated with the one before it and the one after it.
        raw.annotations.append(times[index], times[index + 2] - times[index], "BAD head movement")
    first_transform = _make_transform(positions[0, 1:7])
    return float(_compute_shifts_mm(positions[:, 1:7], first_transform, raw.info).max())


def sample_poses(runs: list[Run], run_positions: list[Array | None]) -> list[list[float]]:
    """Return the head's pose at evenly spaced times of a recording, for its empty room.

    A pose is three quaternion parameters and a translation in m.
    """
    run_starts = np.cumsum([0, *(run.raw.duration for run in runs)])
    pose_count = MAXWELL.empty_room_pose_count
    poses = []
    for time in (np.arange(pose_count) + 0.5) * run_starts[-1] / pose_count:
        run_index = int(np.searchsorted(run_starts, time, "right")) - 1
        if (positions := run_positions[run_index]) is None:
            transform = runs[run_index].raw.info["dev_head_t"]["trans"]
            pose = np.r_[mne.transforms.rot_to_quat(transform[:3, :3]), transform[:3, 3]]
        else:
            index = np.searchsorted(positions[:, 0], time - run_starts[run_index], "right") - 1
            pose = positions[max(index, 0), 1:7]
        poses.append(pose.tolist())
    return poses


def spread_poses(poses: list[list[float]], duration: float) -> Array:
    """Return positions, shape (2 * n_poses, 10), that hold each pose for a part of `duration`."""
    starts = np.arange(len(poses)) * duration / len(poses)
    times = np.column_stack([starts, starts + 0.99 * duration / len(poses)]).ravel()
    return np.column_stack([times, np.repeat(poses, 2, axis=0), np.zeros((len(times), 3))])
