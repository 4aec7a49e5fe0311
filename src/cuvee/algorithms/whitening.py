"""Spatiotemporal whitening, starting from a spatial whitener of single samples.

The noise of adjacent samples is correlated, so they are not independent evidence. The correlation
differs between directions: brain noise is low-frequency, and sensor noise is broadband. So the rows
of the spatial whitener are sorted by their sensitivity to the cortex, and the temporal noise
covariance is estimated on the leading rows.

Time is represented in the first `n_cosines` basis functions of the discrete cosine transform.
"""

from dataclasses import dataclass

import numpy as np
from scipy.fft import dct, irfft, rfft
from scipy.linalg import cholesky, eigh, solve_triangular, toeplitz

from cuvee.algorithms.covariance import compute_residuals, compute_sample_covariance
from cuvee.algorithms.types import Array

_CHI2_MEDIAN = 0.455  # of the chi-squared distribution with one degree of freedom


@dataclass(frozen=True)
class WhiteningParameters:
    """The constants of spatiotemporal whitening."""

    cortical_rank: int = 64
    """Leading whitener rows; they span about 95 % of the lead field of 306 MEG and 60 EEG."""
    ridge: float = 1e-3
    """Relative to the noise power; keeps the whitener from amplifying a filter's stop band."""
    stationary_ridge: float = 1e-6
    """Keeps the temporal covariance estimated from one average positive definite."""
    max_signal_rank: int = 4
    """Dimensions of an average that may be excluded as signal; more would exclude noise too."""
    max_signal_rank_fraction: float = 0.25
    """The same limit, as a fraction of the row count and of the cosine count."""
    signal_threshold: float = 0.95
    """Singular values above this multiple of the largest one expected of noise count as signal."""
    iteration_count: int = 3
    """Alternations between the signal subspace and the temporal whitener, at one SVD each."""
    min_cosine_count: int = 20
    """An average with fewer cosines does not determine its own noise level."""
    noise_band_threshold: float = 0.5
    """Cosines whose expected relative response power is below this are treated as noise."""
    min_noise_cosine_count: int = 8
    """With fewer noise cosines, `default_variance_inflation` replaces the estimate."""
    default_variance_inflation: float = 2.0
    """The value that is typical of EEG."""
    max_variance_inflation: float = 3.0
    """Limits the loss of sensitivity when the estimate is too high."""


WHITENING = WhiteningParameters()


def rotate_to_leadfield_basis(whitener: Array, leadfield: Array) -> Array:
    """Rotate a whitener so that its rows descend in their sensitivity to the lead field.

    Parameters
    ----------
    whitener : array, shape (rank, n_channels)
    leadfield : array, shape (n_channels, n_columns)
        Each column counts equally, whatever its norm.

    Returns
    -------
    array, shape (rank, n_channels)
    """
    white_leadfield = whitener @ leadfield
    white_leadfield /= np.linalg.norm(white_leadfield, axis=0).clip(1e-300)
    _, eigenvectors = np.linalg.eigh(white_leadfield @ white_leadfield.T)
    return np.asarray(eigenvectors.T[::-1] @ whitener)


def _make_dct_basis(n_times: int, n_cosines: int) -> Array:
    """Return (n_cosines, n_times) orthonormal cosines of ascending frequency."""
    return np.asarray(dct(np.eye(n_times), norm="ortho", axis=0)[:n_cosines])


def _compute_temporal_whitener(cosine_cov: Array, dct_basis: Array) -> Array:
    """Return (n_times, n_cosines): the cosines, decorrelated in order under `cosine_cov`."""
    ridge = WHITENING.ridge * cosine_cov.diagonal().mean()
    cholesky_factor = cholesky(cosine_cov + ridge * np.eye(len(dct_basis)), lower=True)
    return np.asarray(solve_triangular(cholesky_factor, dct_basis, lower=True).T)


def estimate_trial_whiteners(
    trials: Array, whitener: Array, spectrum: Array, subtract_average: bool = False
) -> tuple[Array, Array]:
    """Estimate a separable spatial and temporal whitener from trials.

    Parameters
    ----------
    trials : array, shape (n_trials, n_channels, n_times)
    whitener : array, shape (rank, n_channels)
        A spatial whitener from `rotate_to_leadfield_basis`.
    spectrum : array, shape (n_cosines,)
        The expected relative response power in each cosine.
    subtract_average : bool
        Whether to whiten the residuals around the average, instead of the trials.

    Returns
    -------
    spatial_whitener : array, shape (rank, n_channels)
        `whitener`, with each row scaled to unit power at the frequencies of the response.
    temporal_whitener : array, shape (n_times, n_cosines)
    """
    dct_basis = _make_dct_basis(trials.shape[2], len(spectrum))
    coefficients = whitener @ (trials @ dct_basis.T)
    if subtract_average:
        compute_residuals(coefficients, out=coefficients)
    cosine_cov = compute_sample_covariance(
        coefficients[:, : WHITENING.cortical_rank].swapaxes(1, 2)
    )
    temporal_whitener = _compute_temporal_whitener(cosine_cov, dct_basis)
    cosine_whitener = dct_basis @ temporal_whitener
    trial_power = (coefficients @ cosine_whitener) ** 2 @ spectrum
    row_power = np.mean(trial_power, axis=0) / spectrum.sum()
    return whitener / np.sqrt(row_power)[:, None], temporal_whitener


def _estimate_stationary_covariance(noise: Array, noise_rank: int) -> Array:
    """Return the (n_times, n_times) covariance of stationary noise plus a random offset."""
    n_times = noise.shape[1]
    periodogram = np.sum(np.abs(rfft(noise, 2 * n_times)) ** 2, axis=0)
    autocovariance = irfft(periodogram)[:n_times] / n_times
    stationary_cov = toeplitz(autocovariance)
    offset_variance = max(np.sum(noise.mean(axis=1) ** 2) - stationary_cov.mean(), 0)
    return np.asarray(
        (stationary_cov + offset_variance) / noise_rank
        + WHITENING.stationary_ridge * np.eye(n_times)
    )


def _compute_covariance_maximum(first_cov: Array, second_cov: Array) -> Array:
    """Return the covariance with the larger of the two variances on each joint eigenvector."""
    variance_ratios, eigenvectors = eigh(first_cov, second_cov)
    patterns = second_cov @ eigenvectors
    return np.asarray(patterns * np.maximum(variance_ratios, 1) @ patterns.T)


def estimate_temporal_whitener(white_average: Array, spectrum: Array, n_drift: int) -> Array:
    """Estimate a temporal whitener from the dimensions of one average that hold no response.

    A response has low rank and noise has high rank, so only a few dimensions may be excluded as
    signal. The noise variance is never estimated below that of the spatial noise covariance.

    Parameters
    ----------
    white_average : array, shape (rank, n_times)
        The spatially whitened average.
    spectrum : array, shape (n_cosines,)
        The expected relative response power in each cosine.
    n_drift : int
        The number of lowest cosines that do not affect which dimensions are excluded. One average
        cannot distinguish drift from a slow response.

    Returns
    -------
    array, shape (n_times, n_cosines)
    """
    average = white_average[: WHITENING.cortical_rank]
    n_rows, n_cosines = len(average), len(spectrum)
    dct_basis = _make_dct_basis(average.shape[1], n_cosines)
    drift_basis = dct_basis * (np.arange(n_cosines) < n_drift)[:, None]

    def fit_whitener(noise: Array, drift: Array, noise_rank: int) -> Array:
        temporal_cov = _estimate_stationary_covariance(noise, noise_rank)
        noise_variance = temporal_cov.diagonal().mean()
        if n_cosines < WHITENING.min_cosine_count:
            # In so short a window, the noise may be as constant as the response.
            temporal_cov /= noise_variance
            offset_variance = min(np.mean(average.mean(axis=1) ** 2), 1)
            temporal_cov += max(offset_variance - temporal_cov.mean(), 0)
        else:
            temporal_cov /= min(noise_variance, 1)
        drift_cov = drift_basis @ drift.T @ drift @ drift_basis.T / noise_rank
        cosine_cov = _compute_covariance_maximum(drift_cov, dct_basis @ temporal_cov @ dct_basis.T)
        return _compute_temporal_whitener(cosine_cov, dct_basis)

    size_limit = int(WHITENING.max_signal_rank_fraction * min(n_rows, n_cosines))
    max_signal_rank = max(min(WHITENING.max_signal_rank, size_limit), 1)
    max_noise_singular_value = np.sqrt(n_rows) + np.sqrt(spectrum.sum())
    threshold = WHITENING.signal_threshold * max_noise_singular_value
    noise, signal_rank = average, 0
    for _ in range(WHITENING.iteration_count):
        temporal_whitener = fit_whitener(noise, average, n_rows - signal_rank)
        weighted_average = average @ temporal_whitener * np.sqrt(spectrum)
        patterns, singular_values, _ = np.linalg.svd(weighted_average, full_matrices=False)
        signal_rank = min(int(np.sum(singular_values > threshold)), max_signal_rank)
        signal_basis = patterns[:, :signal_rank]
        noise = average - signal_basis @ (signal_basis.T @ average)
    return fit_whitener(noise, noise, n_rows - signal_rank)


def estimate_variance_inflation(white_average: Array, spectrum: Array) -> float:
    """Estimate by what factor the null variance of a whitened average exceeds white noise's.

    If spatial directions differ in spectrum, as alpha and muscle activity do, no spatial whitener
    fits all frequencies. The high-frequency columns hold no response, and their mean squared
    cosine similarity is tr(C²) / tr(C)², where C is their spatial covariance.

    Parameters
    ----------
    white_average : array, shape (rank, n_cosines)
        The average, whitened in space and time.
    spectrum : array, shape (n_cosines,)
        The expected relative response power in each cosine.

    Returns
    -------
    float
        The factor, from 1 to `WHITENING.max_variance_inflation`.
    """
    noise = white_average[: WHITENING.cortical_rank, spectrum < WHITENING.noise_band_threshold]
    n_rows, n_columns = noise.shape
    if n_columns < WHITENING.min_noise_cosine_count:
        return WHITENING.default_variance_inflation
    noise = noise / np.linalg.norm(noise, axis=0).clip(1e-300)
    similarities = (noise.T @ noise)[np.triu_indices(n_columns, 1)]
    inflation = n_rows * np.median(similarities**2) / _CHI2_MEDIAN
    return float(np.clip(inflation, 1, WHITENING.max_variance_inflation))
