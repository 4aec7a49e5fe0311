"""Measured and modelled values at the channels, for the reports, which do not import MNE."""

from collections.abc import Sequence

import mne
import numpy as np

from cuvee.algorithms.evoked_dss import EvokedDSSResult
from cuvee.algorithms.types import Array
from cuvee.derivatives.schemas.inverse_arrays import EvokedSensorFields, SensorFields
from cuvee.inverse.estimate import Estimate
from cuvee.preprocessing.channel_projection import ChannelProjection


def _get_positions(info: mne.Info, sensors: ChannelProjection) -> Array:
    """Return the channel positions in head coordinates."""
    positions = np.array([channel["loc"][:3] for channel in info["chs"]])
    is_meg = sensors.channel_types != "eeg"
    if is_meg.any():
        positions[is_meg] = mne.transforms.apply_trans(info["dev_head_t"], positions[is_meg])
    return positions


def _predict_patterns(estimate: Estimate, sensors: ChannelProjection) -> Array | None:
    """Return the topographies of the detected kernel; a dense map's cluster predicts none."""
    if not any(patch.sources for patch in estimate.detected):
        return None
    return np.asarray(
        sensors.projector @ estimate.source_model.compute_topographies(estimate.kernel)
    )


def build_evoked_fields(
    estimate: Estimate,
    epochs: mne.BaseEpochs,
    averages: list[mne.Evoked],
    response: EvokedDSSResult,
    sensors: ChannelProjection,
    noise_cov: mne.Covariance,
) -> EvokedSensorFields:
    """Compare an evoked estimate with the data.

    `epochs` cover the analysis window, and `averages` the entire epoch before and after DSS.
    """
    trials = sensors.get_data(epochs)
    average = trials.mean(axis=0)
    alternating_signs = np.resize([1.0, -1.0], len(trials))
    surrogate_average = np.tensordot(alternating_signs, trials, 1) / len(trials)
    whitened = sensors.compute_whitener(noise_cov) @ np.array([average, surrogate_average])
    patterns = _predict_patterns(estimate, sensors)
    return EvokedSensorFields(
        channel_names=np.array(sensors.channel_names),
        channel_types=sensors.channel_types,
        positions=_get_positions(epochs.info, sensors),
        measured=sensors.projector @ average,
        modelled=None if patterns is None else patterns @ estimate.time_courses,
        epoch_times=averages[0].times,
        averages=np.array([evoked.data for evoked in averages], np.float32),
        dss_patterns=response.patterns[:, : response.n_significant],
        times=epochs.times,
        whitened_power=len(trials) * np.mean(whitened**2, axis=1),
    )


def build_power_fields(
    estimate: Estimate, data_covs: Sequence[Array], info: mne.Info, sensors: ChannelProjection
) -> SensorFields:
    """Compare a power estimate with the data.

    `data_covs` holds the covariance of the condition and, for a contrast, that of the reference.
    """
    projector = sensors.projector
    powers = np.array([np.diag(projector @ cov @ projector)[:, None] for cov in data_covs])
    mean_power = powers.mean(axis=0).clip(1e-300)
    measured = np.sqrt(mean_power) if len(powers) == 1 else (powers[0] - powers[1]) / mean_power
    patterns = _predict_patterns(estimate, sensors)
    modelled = (
        None if patterns is None else (patterns**2 @ estimate.time_courses)[:, None] / mean_power
    )
    return SensorFields(
        channel_names=np.array(sensors.channel_names),
        channel_types=sensors.channel_types,
        positions=_get_positions(info, sensors),
        measured=measured,
        modelled=modelled,
    )
