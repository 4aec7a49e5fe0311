"""Noise covariances: from residuals, from the baseline, or from an empty room."""

from dataclasses import dataclass
from pathlib import Path

import mne
import numpy as np

from cuvee.algorithms.covariance import (
    Subspace,
    compute_residuals,
    compute_sample_covariance,
    estimate_shrunk_covariance,
)
from cuvee.algorithms.types import Array
from cuvee.derivatives.enums import NoiseSource
from cuvee.derivatives.schemas.preprocessing_arrays import EmptyRoomArrays
from cuvee.errors import InputError
from cuvee.preprocessing.channel_projection import (
    ChannelProjection,
    check_covariance_sample_count,
    find_channel_indices,
)
from cuvee.preprocessing.epoch_data import read_analysis_epochs
from cuvee.preprocessing.parameters import EMPTY_ROOM, NOISE_COVARIANCE
from cuvee.preprocessing.windows import find_window_slice


@dataclass(frozen=True)
class EpochCovariances:
    """The covariances of a single epoch, over the good MEG and EEG channels."""

    noise_cov: mne.Covariance
    total_cov: mne.Covariance
    """Of noise and response together, in the window."""
    noise_source: NoiseSource
    rank: int
    shrinkage: float
    """Of `noise_cov`, between 0 and 1."""
    whitened_noise_power: float
    """The mean power of the window's residuals after whitening by `noise_cov`; ideally 1."""


def _estimate_shrunk_covariance(data: Array, subspace: Subspace) -> tuple[Array, float]:
    """Return the covariance of (n_epochs, n_channels, n_times) and its shrinkage."""
    check_covariance_sample_count(data, len(subspace.variances))
    return estimate_shrunk_covariance(data, subspace)


def estimate_empty_room_covariance(
    empty_room_paths: list[Path],
    projection: ChannelProjection,
    data_cov: Array,
    band: tuple[float, float] | None = None,
) -> tuple[Array, float] | None:
    """Estimate the covariance of an empty room, scaled to the level of the subject's data.

    The scaling makes up for the background brain activity that an empty room lacks.

    Parameters
    ----------
    empty_room_paths : list of Path
        No path, or that of one `EmptyRoomArrays` file.
    projection : ChannelProjection
        The channels and projectors of the subject's data.
    data_cov : ndarray, shape (n_channels, n_channels)
        The subject's covariance, which gives the subspace and the level.
    band : (float, float) or None
        The passband to filter the empty room to, in Hz.

    Returns
    -------
    covariance : ndarray, shape (n_channels, n_channels)
        Zero for EEG.
    shrinkage : float
        None replaces the pair if there is no usable empty room.
    """
    if not empty_room_paths:
        return None
    empty_room = EmptyRoomArrays.load(empty_room_paths[0])
    if empty_room.data is None or empty_room.channel_names is None:
        return None
    meg_indices = np.flatnonzero(projection.channel_types != "eeg")
    meg_block = np.ix_(meg_indices, meg_indices)
    meg_names = [projection.channel_names[index] for index in meg_indices]
    picks = find_channel_indices(meg_names, empty_room.channel_names.tolist(), "empty room")
    data = projection.projector[meg_block] @ empty_room.data[picks]
    if band:
        data = mne.filter.filter_data(data, empty_room.sfreq, *band)
    segment_count = EMPTY_ROOM.segment_count
    sample_count = data.shape[1] // segment_count * segment_count
    segmented_data = np.stack(np.split(data[:, :sample_count], segment_count, axis=1))

    subspace = Subspace.from_covariance(data_cov[meg_block], projection.channel_types[meg_indices])
    empty_room_cov, shrinkage = _estimate_shrunk_covariance(segmented_data, subspace)
    reduced_empty_room_cov = (
        subspace.reduction_matrix @ empty_room_cov @ subspace.reduction_matrix.T
    )
    reduced_data_cov = subspace.reduction_matrix @ data_cov[meg_block] @ subspace.reduction_matrix.T
    scale = np.mean(np.linalg.solve(reduced_empty_room_cov, reduced_data_cov).diagonal())
    covariance = np.zeros_like(data_cov)
    covariance[meg_block] = empty_room_cov * scale
    return covariance, shrinkage


def _check_whitened_power(power: float, noise_source: NoiseSource, epochs_path: Path) -> None:
    min_power, max_power = NOISE_COVARIANCE.whitened_power_range
    if not min_power < power < max_power:
        remedy = "add trials" if noise_source is NoiseSource.RESIDUALS else "set noise to auto"
        raise InputError(
            f"Whitened by the {noise_source}, the noise in {epochs_path.name} has power "
            f"{power:.2g}, outside the range {min_power:g} to {max_power:g}; {remedy}, and check "
            "the bad channels.",
            WhitenedNoisePower=power,
        )


def estimate_epoch_covariances(
    epochs_path: Path,
    empty_room_paths: list[Path],
    window: tuple[float, float],
    baseline: tuple[float, float] | None,
) -> EpochCovariances:
    """Estimate the noise covariance and the total covariance of an evoked analysis.

    Parameters
    ----------
    epochs_path : Path
        The analysis's epochs. They are read here, since they are overwritten to save memory.
    empty_room_paths : list of Path
        No path, or that of one `EmptyRoomArrays` file. A usable one gives the noise of the MEG.
    window : (float, float)
        The imaged interval, in s.
    baseline : (float, float) or None
        The interval whose residuals give the noise, in s. The default is `window`.

    Returns
    -------
    covariances : EpochCovariances

    Raises
    ------
    InputError
        If there are too few samples, or the noise covariance does not whiten the residuals.
    """
    epochs = read_analysis_epochs(epochs_path, None)
    projection = ChannelProjection(epochs.info, epochs.ch_names)
    data = epochs.get_data(copy=False)
    subspace = projection.compute_subspace(compute_sample_covariance(data))
    window_data = data[..., find_window_slice(epochs.times, window)]
    total_matrix, _ = _estimate_shrunk_covariance(window_data, subspace)

    compute_residuals(data, out=data)  # `window_data` is a view, and holds residuals from here on
    residual_cov = compute_sample_covariance(window_data)
    noise_source = NoiseSource.BASELINE if baseline else NoiseSource.RESIDUALS
    noise_data = data[..., find_window_slice(epochs.times, baseline or window)]
    noise_matrix, shrinkage = _estimate_shrunk_covariance(noise_data, subspace)
    if empty_room_estimate := estimate_empty_room_covariance(
        empty_room_paths, projection, residual_cov
    ):
        empty_room_cov, shrinkage = empty_room_estimate
        is_eeg = projection.channel_types == "eeg"
        noise_matrix = np.where(np.outer(is_eeg, is_eeg), noise_matrix, empty_room_cov)
        noise_source = NoiseSource.EMPTY_ROOM

    noise_whitener = projection.compute_whitener(noise_matrix)
    whitened_variances = np.sum(noise_whitener @ residual_cov * noise_whitener, axis=1)
    whitened_power = float(np.mean(whitened_variances))
    _check_whitened_power(whitened_power, noise_source, epochs_path)

    sample_count = window_data[:, 0].size
    noise_cov, total_cov = (
        mne.Covariance(covariance, projection.channel_names, [], epochs.info["projs"], sample_count)
        for covariance in (noise_matrix, total_matrix)
    )
    rank = len(subspace.variances)
    return EpochCovariances(noise_cov, total_cov, noise_source, rank, shrinkage, whitened_power)
