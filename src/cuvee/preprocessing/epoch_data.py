"""Reading stored epochs as an analysis needs them."""

import sys
from dataclasses import dataclass
from pathlib import Path

import mne
import numpy as np

from cuvee.algorithms.evoked_dss import convert_to_difference_trials
from cuvee.algorithms.types import Array
from cuvee.preprocessing.channel_projection import get_data_channel_names
from cuvee.preprocessing.windows import find_window_slice

# The keys of `Epochs.event_id`: an analysis's condition, and the one that is subtracted from it.
CONDITION, AGAINST = "condition", "against"
EPOCH_BATCH_SIZE = 64


def _open_without_trial_table(path: Path) -> mne.BaseEpochs:
    """Importing pandas for the metadata would be a quarter of a small job's time.

    MNE does without it if the import fails, which a None in `sys.modules` makes it do.
    """
    is_imported = sys.modules.setdefault("pandas", None) is not None  # type: ignore[arg-type]
    try:
        return mne.read_epochs(path, proj=False, preload=False)
    finally:
        if not is_imported:
            del sys.modules["pandas"]


@dataclass(frozen=True)
class EpochData:
    """The good data channels of epochs in one array, which may fill half of a job's memory."""

    data: Array
    """Shape (n_epochs, n_channels, n_times): the epochs of CONDITION, then those of AGAINST."""
    condition_epoch_count: int
    """The number of epochs of CONDITION."""
    info: mne.Info
    tmin: float
    """The time of the first sample, in s."""

    @classmethod
    def from_file(cls, path: Path, window: tuple[float, float] | None) -> EpochData:
        """Read `window` (in s; None for all samples) in batches, without applying projectors."""
        epochs = _open_without_trial_table(path)
        picks = mne.pick_channels(epochs.ch_names, get_data_channel_names(epochs.info))
        samples = find_window_slice(epochs.times, window)
        is_against = epochs.events[:, 2] != epochs.event_id[CONDITION]
        epoch_order = np.argsort(is_against, kind="stable")
        data = np.empty((len(epoch_order), len(picks), samples.stop - samples.start))
        with mne.use_log_level("warning"):
            for start in range(0, len(epoch_order), EPOCH_BATCH_SIZE):
                batch = slice(start, start + EPOCH_BATCH_SIZE)
                data[batch] = epochs.get_data(item=epoch_order[batch])[:, picks, samples]
        info = mne.pick_info(epochs.info, picks)
        return cls(data, int(np.sum(~is_against)), info, epochs.times[samples.start])

    @property
    def trial_sets(self) -> list[Array]:
        """Views of the epochs of CONDITION and, if there are any, of those of AGAINST."""
        return [part for part in np.split(self.data, [self.condition_epoch_count]) if len(part)]

    def compute_averages(self) -> list[mne.EvokedArray]:
        """Return the average of each of `trial_sets`, with CONDITION or AGAINST as its comment."""
        return [
            mne.EvokedArray(trials.mean(axis=0), self.info, self.tmin, comment, len(trials))
            for comment, trials in zip((CONDITION, AGAINST), self.trial_sets, strict=False)
        ]

    def convert_to_epochs(self) -> mne.EpochsArray:
        """Return epochs whose average is the response or the difference wave; overwrites `data`."""
        if self.condition_epoch_count < len(self.data):
            convert_to_difference_trials(self.data, self.condition_epoch_count)
        return mne.EpochsArray(self.data, self.info, tmin=self.tmin, proj=False)


def read_analysis_epochs(path: Path, window: tuple[float, float] | None) -> mne.BaseEpochs:
    """Read epochs whose average is the evoked response or, for a contrast, the difference wave.

    Parameters
    ----------
    path : Path
        The output of the epochs step.
    window : (float, float) or None
        In s; None selects all samples.

    Returns
    -------
    epochs : mne.EpochsArray
        The good MEG and EEG channels, with projectors that are not yet applied.
    """
    return EpochData.from_file(path, window).convert_to_epochs()
