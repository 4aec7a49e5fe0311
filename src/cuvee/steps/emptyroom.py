"""Preprocess the empty room as its recording was, or record why it cannot be used."""

from pathlib import Path
from typing import Any

import mne

from cuvee.config import PreprocessingConfig
from cuvee.denoise.cleaning import CLEANING_PARAMETER_SETS
from cuvee.derivatives.schemas.base import serialize_parameters
from cuvee.derivatives.schemas.preprocessing_arrays import EmptyRoomArrays
from cuvee.derivatives.schemas.preprocessing_sidecars import EmptyRoomSidecar, RawSidecar
from cuvee.errors import InputError
from cuvee.io.parameters import RUN_VALIDATION
from cuvee.preprocessing.empty_room import preprocess_empty_room
from cuvee.preprocessing.parameters import (
    EMPTY_ROOM,
    HEAD_POSITION,
    MAXWELL,
    RAW_CLEANING,
    RESAMPLING,
)


def run(
    raw: Path,
    raw_sidecar: Path,
    archive: Path,
    sidecar: Path,
    bids_root: str,
    empty_room_path: str | None,
    rejection_reason: str | None,
    is_required: bool,
    preprocessing: dict[str, Any],
) -> None:
    """An unusable empty room is an error if `is_required`, and else gives an empty archive."""
    recording_sidecar = RawSidecar.load(raw_sidecar)
    try:
        if empty_room_path is None:
            raise InputError(rejection_reason or "the dataset has none")
        info, settings = mne.io.read_info(raw), PreprocessingConfig(**preprocessing)
        arrays = preprocess_empty_room(
            Path(bids_root), Path(empty_room_path), info, recording_sidecar, settings
        )
    except InputError as error:
        arrays = EmptyRoomArrays()
        rejection_reason = str(error).rstrip(".")
        if is_required:
            raise InputError(
                f"noise is 'emptyroom', but no empty room can be used: {rejection_reason}; "
                "set noise to auto, or provide a matching empty room."
            ) from None
    arrays.save(archive)
    EmptyRoomSidecar(
        source_path=empty_room_path and str(Path(empty_room_path).relative_to(bids_root)),
        rejection_reason=rejection_reason,
        parameters=serialize_parameters(
            *CLEANING_PARAMETER_SETS,
            EMPTY_ROOM,
            RUN_VALIDATION,
            RESAMPLING,
            RAW_CLEANING,
            HEAD_POSITION,
            MAXWELL,
        ),
    ).save(sidecar)
