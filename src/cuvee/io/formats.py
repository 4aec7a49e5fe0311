"""Opening a data file of any format without its samples, and rejecting an incomplete one."""

import re
import warnings
from pathlib import Path

import mne
import numpy as np

from cuvee.bids.layout import filter_by_suffix, is_cleaned_epochs, list_data_files, read_metadata
from cuvee.bids.recording_id import parse_entities
from cuvee.bids.tables import read_table
from cuvee.errors import InputError, translate_read_errors
from cuvee.io.bids_reader import read_with_mne_bids
from cuvee.io.ctf import read_ctf
from cuvee.io.edf import read_edf
from cuvee.io.fil import read_fil
from cuvee.io.kit import read_kit

_TRUNCATION_WARNING = re.compile("Invalid tag|tag directory missing|buffer could not be read")


def _read_brainvision(run_path: Path) -> mne.io.BaseRaw:
    """Prefer the files with the header's stem: a renamed or copied header names its old files."""
    sibling_paths = {
        "data_fname": run_path.with_suffix(".eeg"),
        "marker_fname": run_path.with_suffix(".vmrk"),
    }
    overrides = {key: path for key, path in sibling_paths.items() if path.exists()}
    raw = read_with_mne_bids(run_path, overrides=overrides)
    # The recorder writes this marker when it resumes after a pause.
    labels = {label for label in raw.annotations.description if label.startswith("New Segment/")}
    raw.annotations.rename(dict.fromkeys(labels, "boundary"))
    return raw


def _read_fif(run_path: Path) -> mne.io.BaseRaw:
    """Open FIF, with boundaries around the zeros that stand for a pause of the acquisition."""
    raw = read_with_mne_bids(run_path, allow_maxshield="yes")
    skips = raw.annotations[raw.annotations.description == "BAD_ACQ_SKIP"]
    if len(skips):
        raw.annotations.append(np.r_[skips.onset, skips.onset + skips.duration], 0, "boundary")
    return raw


def _convert_epochs_to_raw(epochs: mne.BaseEpochs) -> mne.io.BaseRaw:
    """Concatenate epochs in time, with a boundary annotation between each two."""
    raw = mne.io.RawArray(np.hstack(epochs.get_data(copy=False)), epochs.info)
    boundary_onsets = np.arange(1, len(epochs)) * len(epochs.times) / raw.info["sfreq"]
    return raw.set_annotations(mne.Annotations(boundary_onsets, 0, "boundary"))


def _read_eeglab(run_path: Path) -> mne.io.BaseRaw:
    """Open a continuous or an epoched EEGLAB file."""
    try:
        return read_with_mne_bids(run_path)
    except TypeError as error:
        if "number of trials" not in str(error):
            raise
    return _convert_epochs_to_raw(mne.io.read_epochs_eeglab(run_path))


def _read_bti(run_path: Path, sidecar_paths: list[Path]) -> mne.io.BaseRaw:
    """Open a 4D/BTi directory with its head shape, which mne-bids leaves out."""
    file_paths = list_data_files(run_path)
    data_paths = [path for path in file_paths if re.match(r"0$|h?c,rf|e,rf", path.name)]
    if len(data_paths) != 1:
        raise InputError(
            f"{run_path} must hold one 4D/BTi data file, such as c,rfDC, not {len(data_paths)}."
        )
    head_shape_path = run_path / "hs_file"
    # mne-bids lists the sensors under Neuromag names, and other converters under 4D's.
    has_neuromag_names = any(
        row["name"] == "MEG 001"
        for table_path in filter_by_suffix(sidecar_paths, "channels.tsv")
        for row in read_table(table_path, "name")
    )
    return mne.io.read_raw_bti(
        data_paths[0],
        run_path / "config",
        head_shape_path if head_shape_path in file_paths else None,
        rename_channels=has_neuromag_names,
    )


def _dispatch_reader(run_path: Path, sidecar_paths: list[Path], notes: list[str]) -> mne.io.BaseRaw:
    match run_path.suffix.lower():
        case ".fif" if is_cleaned_epochs(run_path):
            return _convert_epochs_to_raw(mne.read_epochs(run_path, proj=False))
        case ".fif":
            return _read_fif(run_path)
        case ".vhdr":
            return _read_brainvision(run_path)
        case ".edf" | ".bdf":
            return read_edf(run_path)
        case ".set":
            return _read_eeglab(run_path)
        case ".ds":
            recording_type = read_metadata(run_path, sidecar_paths).get("RecordingType")
            return read_ctf(run_path, recording_type, notes)
        case ".con" | ".sqd":
            return read_kit(run_path, sidecar_paths, notes)
        case ".bin":
            return read_fil(run_path, sidecar_paths)
    return _read_bti(run_path, sidecar_paths)


def open_data_file(run_path: Path, sidecar_paths: list[Path]) -> mne.io.BaseRaw:
    """Open a run with the annotations and stim channels of its own file.

    Parameters
    ----------
    run_path : Path
        The data file or directory; of a split recording, the first split.
    sidecar_paths : list of Path
        The run's sidecars, from the most specific to the inherited.

    Returns
    -------
    raw : mne.io.BaseRaw
        Not preloaded, unless the file holds epochs. Each discontinuity that the format records is
        annotated as "boundary". The samples have the header's units, which `open_run` checks.

    Raises
    ------
    InputError
        If a file is missing, empty, truncated or unreadable.
    """
    return read_data_file(run_path, sidecar_paths, [])


def read_data_file(run_path: Path, sidecar_paths: list[Path], notes: list[str]) -> mne.io.BaseRaw:
    """Do as `open_data_file`, and append each guess to `notes`."""
    file_paths = list_data_files(run_path)
    for path in (run_path, *file_paths, *sidecar_paths):
        if not path.exists():
            raise InputError(f"{path} is a broken symbolic link; fetch it, as with `datalad get`.")
    if run_path.is_file() and not run_path.stat().st_size:
        raise InputError(f"{run_path} is empty; restore it from its source.")
    if int(parse_entities(run_path.name).get("split", "1")) != 1:
        raise InputError(
            f"{run_path} is not split 1, and earlier splits are missing; restore them."
        )
    with (
        translate_read_errors(run_path),
        warnings.catch_warnings(record=True) as caught_warnings,
        mne.use_log_level("warning"),
    ):
        warnings.simplefilter("always")
        raw = _dispatch_reader(run_path, sidecar_paths, notes)
        if any(_TRUNCATION_WARNING.search(str(warning.message)) for warning in caught_warnings):
            raise InputError(f"{run_path} is truncated or corrupt; restore it from its source.")
        raw.get_data([0], raw.n_times - 1)  # fails if the last sample is missing
    split_paths = [path for path in file_paths if "_split-" in path.name]
    if not is_cleaned_epochs(run_path) and len(split_paths) > len(raw.filenames):
        raise InputError(
            f"{run_path} links {len(raw.filenames)} of {len(split_paths)} splits, and not "
            f"{split_paths[-1].name}; write the splits again."
        )
    return raw
