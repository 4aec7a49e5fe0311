"""Opening a data file with mne-bids, apart from its sidecars."""

from pathlib import Path
from typing import Any

import mne
import mne_bids

_EXTENSIONS = (".fif", ".ds", ".vhdr", ".set", ".edf", ".EDF", ".bdf")


class _DataFilePath(mne_bids.BIDSPath):
    """A `BIDSPath` that resolves to one data file, and whose root has no sidecars."""

    def __init__(self, run_path: Path):
        self.run_path = run_path
        datatype = run_path.parent.name
        # With a split entity, mne-bids does not resolve a link to an annex, away from its splits.
        super().__init__(
            root=run_path / "no-sidecars",
            subject="0",
            task="0",
            split="01",
            datatype=datatype,
            suffix=datatype,
            extension=run_path.suffix.lower(),
            check=False,
        )

    @property
    def fpath(self) -> Path:
        is_data_file = self.extension == self.run_path.suffix.lower()
        return self.run_path if is_data_file else Path(super().fpath)


def read_with_mne_bids(run_path: Path, **reader_options: Any) -> mne.io.BaseRaw:
    """Open a FIF, CTF, BrainVision, EEGLAB, EDF or BDF file with `mne_bids.read_raw_bids`.

    The sidecars are withheld from it, because it replaces the file's annotations, does not merge
    inherited JSON, and rejects tables as editors save them. `open_run` applies them instead.

    Parameters
    ----------
    run_path : Path
        In an `eeg` or `meg` directory.
    **reader_options
        For MNE's reader of the format.

    Returns
    -------
    raw : mne.io.BaseRaw
    """
    if run_path.suffix not in _EXTENSIONS:  # such as .BDF, for which mne-bids has no reader
        return mne.io.read_raw(run_path, **reader_options)
    return mne_bids.read_raw_bids(_DataFilePath(run_path), reader_options)
