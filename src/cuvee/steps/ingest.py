"""Read, filter, concatenate and clean a recording's runs."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cuvee.algorithms.artifacts.electrode_layout import ELECTRODE_LAYOUT
from cuvee.algorithms.covariance import COVARIANCE
from cuvee.config import EventsConfig, PreprocessingConfig
from cuvee.denoise.cleaning import CLEANING_PARAMETER_SETS
from cuvee.derivatives.schemas.base import serialize_parameters
from cuvee.errors import InputError
from cuvee.io.digitization import SIDECAR_DIGITIZATION
from cuvee.io.electrodes import ELECTRODE_FRAMES
from cuvee.io.event_timing import EVENT_TIMING
from cuvee.io.montages import NUMBERED_CAPS
from cuvee.io.parameters import ELECTRODES, RUN_VALIDATION
from cuvee.preprocessing.parameters import HEAD_POSITION, MAXWELL, RAW_CLEANING, RESAMPLING
from cuvee.preprocessing.recording import preprocess_recording


def run(
    raw: Path,
    sidecar: Path,
    bids_root: str,
    runs: list[str],
    preprocessing: dict[str, Any],
    events: dict[str, Any] | None,
    error_message: str | None,
) -> None:
    """Write `raw` and its sidecar, or raise the error that planning found."""
    if error_message:
        raise InputError(error_message)
    run_paths, settings = list(map(Path, runs)), PreprocessingConfig(**preprocessing)
    with TemporaryDirectory(dir=raw.parent) as scratch_name:
        recording, raw_sidecar = preprocess_recording(
            Path(bids_root),
            run_paths,
            settings,
            Path(scratch_name),
            None if events is None else EventsConfig(**events),
        )
        recording.save(raw)
    parameters = serialize_parameters(
        RUN_VALIDATION,
        EVENT_TIMING,
        ELECTRODES,
        ELECTRODE_FRAMES,
        NUMBERED_CAPS,
        ELECTRODE_LAYOUT,
        SIDECAR_DIGITIZATION,
        RESAMPLING,
        RAW_CLEANING,
        HEAD_POSITION,
        MAXWELL,
        COVARIANCE,
        *CLEANING_PARAMETER_SETS,
    )
    replace(raw_sidecar, parameters=parameters).save(sidecar)
