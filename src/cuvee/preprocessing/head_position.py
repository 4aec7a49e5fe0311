"""The head shift between MEG runs, and its correction without Maxwell filtering."""

from pathlib import Path

import mne
import numpy as np
from mne.transforms import apply_trans

from cuvee.algorithms.types import Array
from cuvee.errors import InputError
from cuvee.io.channels import pick_meg_sensors
from cuvee.preprocessing.channel_projection import ChannelProjection, find_channel_indices
from cuvee.preprocessing.parameters import HEAD_POSITION


def _get_sensors_in_head_frame(info: mne.Info) -> Array:
    device_positions = [info["chs"][index]["loc"][:3] for index in pick_meg_sensors(info)]
    return np.asarray(apply_trans(info["dev_head_t"], device_positions))


def compute_head_shift_mm(info: mne.Info, reference_info: mne.Info) -> float:
    """Return the median displacement of the MEG sensors in head coordinates between two runs."""
    displacements = _get_sensors_in_head_frame(info) - _get_sensors_in_head_frame(reference_info)
    return float(1e3 * np.median(np.linalg.norm(displacements, axis=1)))


def check_head_shift(shift_mm: float, path: Path, reference_path: Path) -> None:
    """Raise `InputError` if the head shift between two files is too large to be corrected."""
    if shift_mm > HEAD_POSITION.max_shift_mm:
        raise InputError(
            f"The head position in {path} is {shift_mm:.0f} mm from that in {reference_path.name}, "
            f"and at most {HEAD_POSITION.max_shift_mm:g} mm can be realigned; put the two in "
            "different sessions.",
            HeadShiftsMM=shift_mm,
        )


def _compute_shell_leadfield(info: mne.Info, channel_names: list[str]) -> Array:
    """Return the (n_channels, 3 * n_sources) lead field of a Fibonacci lattice on a shell."""
    source_indices = np.arange(HEAD_POSITION.shell_source_count)
    heights = 1 - HEAD_POSITION.shell_height * source_indices / len(source_indices)
    golden_angle = np.pi * (3 - np.sqrt(5))
    horizontal = np.sqrt(1 - heights**2) * np.exp(1j * golden_angle * source_indices)
    normals = np.column_stack([horizontal.real, horizontal.imag, heights])
    origin = np.array(HEAD_POSITION.origin_m)
    positions = origin + HEAD_POSITION.shell_radius_m * normals
    source_space = mne.setup_volume_source_space(pos={"rr": positions, "nn": normals})
    sphere = mne.make_sphere_model(origin, head_radius=None)
    solution = mne.make_forward_solution(info, None, source_space, sphere, eeg=False)["sol"]
    picks = find_channel_indices(channel_names, solution["row_names"], "forward model")
    return np.asarray(solution["data"][picks])


def compute_realignment_operator(info: mne.Info, reference_info: mne.Info) -> Array | None:
    """Compute the matrix that moves MEG data to another head position.

    A minimum-norm estimate on a shell explains the field, and only the change in that estimate's
    field is added. The unexplained part is unchanged, so the data keep their rank and their noise.

    Parameters
    ----------
    info : mne.Info
        With the head position of the data.
    reference_info : mne.Info
        With the same channels, and the target position, bad channels and projectors.

    Returns
    -------
    operator : ndarray, shape (n_channels, n_channels), or None
        None if the shift is below `HEAD_POSITION.min_shift_mm`.
    """
    if compute_head_shift_mm(info, reference_info) < HEAD_POSITION.min_shift_mm:
        return None
    picks = pick_meg_sensors(reference_info, "bads")
    projection = ChannelProjection(
        reference_info, [reference_info["ch_names"][index] for index in picks]
    )
    leadfield = _compute_shell_leadfield(info, projection.channel_names)
    reference_leadfield = _compute_shell_leadfield(reference_info, projection.channel_names)

    row_norms = np.linalg.norm(leadfield, axis=1)
    type_scales = np.array(
        [
            np.median(row_norms[projection.channel_types == channel_type])
            for channel_type in projection.channel_types
        ]
    )
    weights = projection.projector / type_scales[:, None]
    weighted_leadfield = weights @ leadfield
    gram = weighted_leadfield @ weighted_leadfield.T
    gram += HEAD_POSITION.regularization * np.linalg.norm(gram, 2) * np.eye(len(gram))

    field_change = (reference_leadfield - leadfield) @ weighted_leadfield.T
    operator = np.eye(info["nchan"])
    operator[np.ix_(picks, picks)] += field_change @ np.linalg.solve(gram, weights)
    return operator
