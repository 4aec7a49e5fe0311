"""Detection of channels that are flat or dominated by their own noise."""

import numpy as np

from cuvee.algorithms.artifacts.parameters import BAD_CHANNELS
from cuvee.algorithms.types import Array


def _fit_residual_operator(data: Array) -> Array:
    """Return the matrix that regresses each row of `data` on its most correlated rows."""
    covariance = data @ data.T
    similarity = np.abs(covariance) / np.sqrt(covariance.diagonal())
    np.fill_diagonal(similarity, -1)
    neighbor_indices = np.argsort(similarity, axis=1)[:, -BAD_CHANNELS.neighbor_count :]
    operator = np.eye(len(data))
    for channel, neighbors in enumerate(neighbor_indices):
        neighbor_cov = covariance[np.ix_(neighbors, neighbors)]
        coefficients = np.linalg.lstsq(neighbor_cov, covariance[neighbors, channel])[0]
        operator[channel, neighbors] = -coefficients
    return operator


def find_flat_and_noisy_channels(windows: Array) -> tuple[Array, Array]:
    """Classify the channels of one type by their amplitude and their regression residual.

    The residual is what the most correlated channels do not predict. Blinks and rhythms reach
    several channels, so they are not in it. Amplitudes are medians over the windows.

    Parameters
    ----------
    windows : array, shape (n_channels, n_windows, n_times)

    Returns
    -------
    is_flat, is_noisy : arrays of bool, shape (n_channels,)
        No channel is both.
    """
    windows = windows - windows.mean(axis=2, keepdims=True)
    window_stds = windows.std(axis=2)
    amplitudes = np.median(window_stds, axis=1)
    median_amplitude = np.median(amplitudes)
    flat_threshold = BAD_CHANNELS.flat_amplitude * median_amplitude
    is_flat = amplitudes <= flat_threshold
    is_noisy = np.zeros(len(amplitudes), bool)
    active = np.flatnonzero(~is_flat)
    if len(active) <= BAD_CHANNELS.neighbor_count:
        return is_flat, is_noisy

    # Scale down the windows with a burst in any channel, which would dominate the regression.
    window_scales = np.max(window_stds[active] / amplitudes[active, None], axis=0).clip(1)
    normalized = (windows[active] / window_scales[:, None]).reshape(len(active), -1)
    operator = _fit_residual_operator(normalized)
    residual = (operator @ normalized).reshape(len(active), len(window_scales), -1)
    residual *= window_scales[:, None]

    residual_amplitudes = np.median(residual.std(axis=2), axis=1)
    median_residual = float(np.median(residual_amplitudes))
    reference_residual = max(median_residual, flat_threshold)  # low-rank data have no residual
    is_uncorrelated = (
        residual_amplitudes**2 > BAD_CHANNELS.max_residual_fraction * amplitudes[active] ** 2
    )

    # Differencing suppresses blinks and slow waves. The minimum excludes a neighbour's burst,
    # which is in the residual but not in the channel.
    roughness = np.minimum(np.diff(residual).std(axis=2), np.diff(windows[active]).std(axis=2))
    bursts = np.quantile(roughness, 1 - BAD_CHANNELS.burst_fraction, axis=1, method="lower")
    reference_burst = max(float(np.median(bursts)), flat_threshold)

    is_weak = amplitudes[active] < BAD_CHANNELS.weak_amplitude * median_amplitude
    lacks_sensor_noise = BAD_CHANNELS.sensor_noise_deficit * residual_amplitudes < median_residual
    is_flat[active] = is_weak & (is_uncorrelated | lacks_sensor_noise)

    has_large_residual = residual_amplitudes > BAD_CHANNELS.noisy_residual * reference_residual
    has_extreme_residual = residual_amplitudes > BAD_CHANNELS.extreme_residual * reference_residual
    has_bursts = bursts > BAD_CHANNELS.extreme_residual * reference_burst
    is_noisy[active] = (is_uncorrelated & has_large_residual) | has_extreme_residual | has_bursts
    return is_flat, is_noisy & ~is_flat
