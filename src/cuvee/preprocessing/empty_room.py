"""Preprocessing an empty-room recording in the same way as the subject's recording."""

from pathlib import Path

import mne
import numpy as np

from cuvee.bids.layout import find_sidecars
from cuvee.config import PreprocessingConfig
from cuvee.derivatives.schemas.preprocessing_arrays import EmptyRoomArrays
from cuvee.derivatives.schemas.preprocessing_sidecars import RawSidecar
from cuvee.errors import InputError
from cuvee.io.annotations import annotate_spans
from cuvee.io.channels import (
    get_channel_positions,
    is_opm_channel,
    match_channel_spelling,
    pick_meg_sensors,
)
from cuvee.io.runs import Run, open_run
from cuvee.preprocessing.head_movement import spread_poses
from cuvee.preprocessing.maxwell import MaxwellFilter, find_calibration_files, is_maxwell_filtered
from cuvee.preprocessing.parameters import EMPTY_ROOM, HEAD_POSITION
from cuvee.preprocessing.raw_segments import make_raw_like
from cuvee.preprocessing.recording import filter_run


def _check_compatibility(empty_room: Run, info: mne.Info, lowpass: float | None) -> None:
    """Reject an empty room from other sensors than `info`, or with a narrower passband."""
    file_name, empty_room_info = empty_room.path.name, empty_room.raw.info
    positions = get_channel_positions(empty_room_info, pick_meg_sensors(empty_room_info))
    expected_positions = get_channel_positions(info, pick_meg_sensors(info, "bads"))
    if missing_names := sorted(expected_positions.keys() - positions.keys()):
        raise InputError(
            f"{file_name} lacks {len(missing_names)} of the sensors, such as {missing_names[0]}"
        )
    # OPMs are mounted on the head, so their positions differ in the empty room.
    if not all(is_opm_channel(info["chs"][index]) for index in pick_meg_sensors(info)):
        max_distance = max(
            np.linalg.norm(positions[name] - expected_position)
            for name, expected_position in expected_positions.items()
        )
        if max_distance > EMPTY_ROOM.max_sensor_distance_m:
            raise InputError(
                f"{file_name} is from a system with other sensor positions, up to "
                f"{1e3 * max_distance:.0f} mm from the recording's"
            )
    required_lowpass = min(info["lowpass"], lowpass or np.inf)
    if empty_room_info["lowpass"] < EMPTY_ROOM.min_lowpass_fraction * required_lowpass:
        raise InputError(
            f"{file_name} is low-pass filtered at {empty_room_info['lowpass']:g} Hz, below the "
            f"recording's {required_lowpass:g} Hz"
        )


def preprocess_empty_room(
    bids_root: Path,
    empty_room_path: Path,
    info: mne.Info,
    raw_sidecar: RawSidecar,
    settings: PreprocessingConfig,
) -> EmptyRoomArrays:
    """Give an empty room the compensation, filters and Maxwell filter of a subject's recording.

    Parameters
    ----------
    bids_root : Path
        The root of the dataset.
    empty_room_path : Path
        The empty room's data file.
    info : mne.Info
        Of the subject's preprocessed recording.
    raw_sidecar : RawSidecar
        Of the same recording.
    settings : Preprocessing
        With which that recording was preprocessed.

    Returns
    -------
    empty_room : EmptyRoomArrays
        The good MEG channels of `info`; those that are bad in the empty room are interpolated.

    Raises
    ------
    InputError
        If the empty room is unreadable or does not match the recording.
    """
    empty_room = open_run(bids_root, empty_room_path)
    annotate_spans(empty_room)
    channel_names = [info["ch_names"][index] for index in pick_meg_sensors(info, "bads")]
    match_channel_spelling(empty_room.raw, info["ch_names"])
    _check_compatibility(empty_room, info, settings.lowpass)
    empty_room.raw.crop(0, min(EMPTY_ROOM.max_duration_s, empty_room.raw.times[-1]))
    if empty_room.raw.info["comps"]:
        empty_room.raw.apply_gradient_compensation(info.compensation_grade)
    sfreq = min(info["sfreq"], empty_room.raw.info["sfreq"])

    if raw_sidecar.maxwell_calibration_files is None:
        raw = filter_run(empty_room, sfreq, settings).raw
    else:
        bad_names = {*raw_sidecar.marked_bad_channels, *raw_sidecar.detected_bad_channels}
        bad_names.update(empty_room.raw.info["bads"])
        empty_room.raw.info["bads"] = sorted(bad_names & set(empty_room.raw.ch_names))
        empty_room.raw.info["dev_head_t"] = info["dev_head_t"]
        first_run_path = bids_root / raw_sidecar.source_paths[0]
        calibration_paths = find_calibration_files(find_sidecars(bids_root, first_run_path))
        maxwell = MaxwellFilter(info["dev_head_t"], calibration_paths, empty_room_path)
        raw = filter_run(empty_room, sfreq, settings, maxwell).raw
        # Movement compensation amplifies the noise, by an amount that depends on the positions.
        poses = raw_sidecar.head_poses
        positions = spread_poses(poses, raw.duration) if poses else None
        raw = make_raw_like(raw, *maxwell.apply_spatial_filter(raw, positions))
    if is_maxwell_filtered(raw.info) != is_maxwell_filtered(info):
        raise InputError(
            f"only one of {empty_room_path.name} and the recording is Maxwell-filtered"
        )

    if set(raw.info["bads"]) & set(channel_names):
        raw.info["dev_head_t"] = info["dev_head_t"]
        raw.interpolate_bads(origin=np.array(HEAD_POSITION.origin_m), mode="fast")
    raw.pick(channel_names)
    data = raw.get_data(reject_by_annotation="omit").astype(np.float32)
    return EmptyRoomArrays(data, np.array(raw.ch_names), raw.info["sfreq"])
