"""Temporary storage for the parts of a recording that is too long for memory."""

from pathlib import Path

import mne

_MAX_IN_MEMORY_SIZE = 40_000_000  # values


class RawDiskCache:
    """Keeps the parts of a long recording on disk, so that memory holds one at a time.

    Parameters
    ----------
    directory : Path
        Must exist for as long as the stored parts are in use.
    raws : list of mne.io.BaseRaw
        All parts. Their total size decides whether any is written.
    sfreq : float
        The sampling rate at which they will be stored, in Hz.
    """

    def __init__(self, directory: Path, raws: list[mne.io.BaseRaw], sfreq: float):
        self.directory = directory
        self.file_count = 0
        total_size = sum(len(raw.ch_names) * raw.duration * sfreq for raw in raws)
        self.is_enabled = len(raws) > 1 and total_size > _MAX_IN_MEMORY_SIZE

    def store_raw(self, raw: mne.io.BaseRaw) -> mne.io.BaseRaw:
        """Return a file-backed copy of `raw`, or `raw` itself if all parts fit in memory."""
        if not self.is_enabled:
            return raw
        self.file_count += 1
        path = self.directory / f"part{self.file_count}_raw.fif"
        raw.save(path)
        return mne.io.read_raw_fif(path, allow_maxshield="yes")
