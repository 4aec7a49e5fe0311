"""Blockwise access to arrays, Raw, Epochs and Evoked, which avoids copying the whole data."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import mne
import numpy as np

from cuvee.algorithms.types import Array
from cuvee.errors import InputError
from cuvee.io.spans import make_good_sample_mask

Data = Any  # an array of shape ([n_trials,] n_channels, n_times), a Raw, Epochs or an Evoked
BlockIndex = tuple[slice, slice]  # of the trials and of the times

_MIN_BLOCK_LENGTH = 2048  # samples
_MIN_BLOCK_DURATION = 4.0  # s, for a frequency resolution of 0.25 Hz


def _get_array(data: Data) -> Array:
    """Return the validated values of anything but a Raw, without a copy if possible."""
    if isinstance(data, mne.BaseEpochs):
        array = data.get_data(copy=False)
    else:
        array = data.data if isinstance(data, mne.Evoked) else np.asarray(data)
    if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "fiu":
        raise InputError(
            "X must be Raw, Epochs, Evoked, or a real array of shape "
            f"([n_trials,] n_channels, n_times), got {array.dtype} of shape {array.shape}."
        )
    return array


class SampleBlocks:
    """Selected channels as blocks of (n_trials, n_channels, n_times), with a weight per sample.

    Continuous data count as one trial.

    Parameters
    ----------
    data : Raw, Epochs, Evoked, or array of shape ([n_trials,] n_channels, n_times)
    channel_names : list of str, optional
        The channels of an MNE object to use; by default the good MEG and EEG channels.
    sfreq : float, optional
        The sampling frequency of an array, in Hz.
    """

    def __init__(
        self, data: Data, channel_names: list[str] | None = None, sfreq: float | None = None
    ):
        self.data, self._sfreq = data, sfreq
        self.channel_names: list[str] | None = None
        self.is_raw = isinstance(data, mne.io.BaseRaw)
        shape: tuple[int, ...]
        if self.is_raw:
            shape = (len(data.ch_names), data.n_times)
        else:
            array = _get_array(data)
            shape = array.shape
            self._array = array if array.ndim == 3 else array[None]
        self.has_trials = len(shape) == 3
        self.n_trials = shape[0] if self.has_trials else 1
        self.n_times = shape[-1]
        self.picks, self.channel_types = np.arange(shape[-2]), np.zeros(shape[-2])
        if isinstance(data, mne.io.BaseRaw | mne.BaseEpochs | mne.Evoked):
            self._pick_channels(data.info, channel_names)
        self.n_channels = len(self.picks)
        self.weights = np.ones((self.n_trials, self.n_times))
        min_length = max(_MIN_BLOCK_LENGTH, _MIN_BLOCK_DURATION * (self._sfreq or 0))
        self.block_length = 2 ** int(np.ceil(np.log2(min_length)))

    def _pick_channels(self, info: mne.Info, channel_names: list[str] | None) -> None:
        if channel_names is None:
            self.picks = mne.pick_types(info, meg=True, eeg=True, ref_meg=False)
        elif missing := [name for name in channel_names if name not in info["ch_names"]]:
            raise InputError(f"X lacks the fitted channels {', '.join(missing[:8])}.")
        else:
            self.picks = np.array([info["ch_names"].index(name) for name in channel_names])
        if not len(self.picks):
            raise InputError("X has no MEG or EEG channel outside info['bads'].")
        self.channel_names = [info["ch_names"][pick] for pick in self.picks]
        if bads := [name for name in self.channel_names if name in info["bads"]]:
            raise InputError(
                f"info['bads'] of X has the fitted channels {', '.join(bads[:8])}; "
                "fit without those channels."
            )
        self.channel_types = np.array(info.get_channel_types(self.picks))
        self._sfreq = info["sfreq"]

    @property
    def sfreq(self) -> float:
        if not self._sfreq:
            raise InputError(
                f"This bias needs the sampling rate, got sfreq={self._sfreq}; set it for arrays."
            )
        return self._sfreq

    def broadcast_to_samples(self, values: Any, parameter_name: str) -> Array:
        """Return `values` as (n_trials, n_times). With trials, a vector has one value per trial."""
        values, shape = np.asarray(values), (self.n_trials, self.n_times)
        if values.shape == shape:
            return values
        unit, length = ("trial", self.n_trials) if self.has_trials else ("sample", self.n_times)
        if values.shape != (length,):
            raise InputError(
                f"{parameter_name} must have one value for each {unit}: "
                f"expected shape ({length},), got {values.shape}."
            )
        return np.broadcast_to(values[:, None] if self.has_trials else values, shape)

    def set_weights(self, sample_weight: Array | None) -> None:
        """Set the weights, before `mean` is first read. BAD annotations get zero weight."""
        if sample_weight is not None:
            self.weights = self.broadcast_to_samples(sample_weight, "sample_weight").astype(float)
        if self.is_raw:
            self.weights = self.weights * make_good_sample_mask(self.data)
        minimum, maximum = self.weights.min(), self.weights.max()
        if not (minimum >= 0 and 0 < maximum < np.inf):
            raise InputError(
                "sample_weight must be finite, non-negative, and positive for a sample outside "
                f"the BAD annotations, got weights from {minimum:g} to {maximum:g}."
            )

    def iter_block_indices(self) -> Iterator[BlockIndex]:
        """Partition the data into intervals of a recording, or into groups of whole trials."""
        length = self.n_times if self.has_trials else self.block_length
        trials_per_block = max(1, _MIN_BLOCK_LENGTH // length)
        for first_trial in range(0, self.n_trials, trials_per_block):
            trials = slice(first_trial, first_trial + trials_per_block)
            for start in range(0, self.n_times, length):
                yield trials, slice(start, min(start + length, self.n_times))

    def read_block(self, index: BlockIndex) -> Array:
        """Return a copy of one block."""
        trials, times = index
        if self.is_raw:
            return self.data.get_data(self.picks, times.start, times.stop)[None]
        return self._array[trials, :, times].take(self.picks, axis=1).astype(float, copy=False)

    def write_block(self, index: BlockIndex, block: Array) -> None:
        """Overwrite one block of the underlying data."""
        trials, times = index
        if self.is_raw:
            self.data[self.picks, times] = block[0]
        else:
            self._array[trials, self.picks, times] = block

    def _mask_block(self, block: Array, index: BlockIndex) -> Array:
        """Zero the samples of zero weight in place, since they may be NaN."""
        if not (weights := self.weights[index]).all():
            np.copyto(block, 0, where=weights[:, None] == 0)
        return block

    def _compute_weighted_sum(self, index: BlockIndex) -> Array:
        block = self._mask_block(self.read_block(index), index)
        return np.sum(block @ self.weights[index][..., None], axis=0)

    @cached_property
    def mean(self) -> Array:
        """The (n_channels, 1) weighted mean."""
        total = sum(self._compute_weighted_sum(index) for index in self.iter_block_indices())
        if nonfinite_count := np.count_nonzero(~np.isfinite(total)):
            raise InputError(
                f"X is not finite in {nonfinite_count} of {self.n_channels} channels; "
                "mark those channels or time spans bad."
            )
        return np.asarray(total / self.weights.sum())

    def read_centered_block(self, index: BlockIndex) -> Array:
        """Return a block minus the channel means, with zeros at the samples of zero weight."""
        block = self.read_block(index)
        block -= self.mean
        return self._mask_block(block, index)

    def compute_covariance(self, weights: Array | None = None) -> Array:
        """Return the covariance under the (n_trials, n_times) `weights`, by default the stored."""
        weights = self.weights if weights is None else weights
        total = sum(
            sum_outer_products(self.read_centered_block(index), weights[index])
            for index in self.iter_block_indices()
        )
        return np.asarray(total / weights.sum())


def sum_outer_products(block: Array, weights: Array | None = None) -> Array:
    """Sum the weighted outer products of the samples of (n_trials, n_channels, n_times)."""
    if weights is not None and not np.all(weights == 1):
        block = block * np.sqrt(weights)[:, None]
    samples = block.transpose(1, 0, 2).reshape(block.shape[1], -1)
    return samples @ samples.T
