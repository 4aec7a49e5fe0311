"""What the covariance of EEG channels shows about their electrodes: wrong positions, bridges."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from cuvee.algorithms.types import Array


@dataclass(frozen=True)
class ElectrodeLayoutParameters:
    """Checks of electrode positions and contacts against the data."""

    window_s: float = 1.0
    """Resolves 1 Hz, and confines a transient to few spectral coefficients."""
    max_window_count: int = 120
    """Evenly spaced. Bounds the time; the sampling error of a correlation is then about 0.02."""
    min_window_count: int = 10
    """With fewer, the sampling error of a correlation exceeds 0.06, and nothing is checked."""
    band_hz: tuple[float, float] = (2.0, 30.0)
    """Above electrode drift, and below most muscle activity and line noise, which are local."""
    min_channel_count: int = 8
    """The rank that source imaging needs. Fewer channels are not checked."""
    min_third_eigenvalue: float = 1.5
    """Of the correlation matrix, cross-validated. Fields on a scalp vary along three axes, whereas
    independent channels give 1, and a single source raises only the first."""
    min_smooth_fraction: float = 1 / 3
    """Of the variance, in those three components. With less, sensor noise dominates."""
    min_source_count: int = 6
    """Components above the noise floor. The correlations of fewer sources follow their particular
    topographies rather than distance."""
    min_source_to_floor_ratio: float = 2.0
    """Of such a component's variance to the median of the weaker ones: as much signal as noise."""
    min_reliability: float = 0.8
    """Split-half, of the channels' correlations. Noise then lowers the agreement by under 6 %."""
    min_layout_agreement: float = 0.5
    """Midway between shuffled positions (0) and a correlation that falls strictly with distance."""
    max_row_offset: int = 2
    """Positions that are off by a row or two keep the cap's coarse order, so they are tried."""
    max_offset_misfit_ratio: float = 0.5
    """Such an offset is established if it leaves less than this of the misfit, 1 - agreement."""
    neighbour_count: int = 4
    """The nearest electrodes, as on a grid, which define a cap's usual electrical distance."""
    bridge_candidate_count: int = 8
    """The surrounding electrodes, as on a grid, which gel can reach."""
    max_bridge_distance_ratio: float = 1 / 16
    """Of the usual electrical distance. In a smooth field that grows with the square of the
    spacing, so a bridged pair behaves as if it were at under a quarter of its spacing."""


ELECTRODE_LAYOUT = ElectrodeLayoutParameters()


def compute_robust_covariance(windows: Array, sfreq: float) -> Array:
    """Compute a spatial sign covariance, on the average reference.

    Every window and frequency has the same weight, so no artefact or rhythm dominates.

    Parameters
    ----------
    windows : ndarray, shape (n_channels, n_windows, n_times)
    sfreq : float
        In Hz.

    Returns
    -------
    covariance : ndarray, shape (n_channels, n_channels)
        In arbitrary units.
    """
    time_count = windows.shape[2]
    frequencies = np.fft.rfftfreq(time_count, 1 / sfreq)
    low_hz, high_hz = ELECTRODE_LAYOUT.band_hz
    spectra = np.fft.rfft((windows - windows.mean(axis=2, keepdims=True)) * np.hanning(time_count))
    patterns = spectra[..., (frequencies >= low_hz) & (frequencies <= high_hz)]
    patterns = patterns.reshape(len(windows), -1)
    patterns -= patterns.mean(axis=0)
    patterns /= np.linalg.norm(patterns, axis=0).clip(np.finfo(float).tiny)
    return np.asarray((patterns @ patterns.conj().T).real)


def _convert_to_correlation(covariance: Array) -> Array:
    deviations = np.sqrt(covariance.diagonal()).clip(np.finfo(float).eps)
    return np.asarray(covariance / np.outer(deviations, deviations))


def _correlate_pair_ranks(first_matrix: Array, second_matrix: Array) -> float:
    pairs = np.triu_indices(len(first_matrix), 1)
    ranks = [matrix[pairs].argsort().argsort() for matrix in (first_matrix, second_matrix)]
    return float(np.asarray(np.corrcoef(ranks))[0, 1])


def _compute_held_out_variances(training_matrix: Array, test_matrix: Array) -> Array:
    """Return the variance of `test_matrix` along the principal axes of `training_matrix`."""
    eigenvectors = np.fliplr(np.linalg.eigh(training_matrix)[1])
    return np.asarray(np.sum(eigenvectors * (test_matrix @ eigenvectors), axis=0))


def has_spatial_structure(first_covariance: Array, second_covariance: Array) -> bool:
    """Return whether two halves of a recording have the structure to contradict a layout.

    Independent channels, or a few sources in noise, are compatible with any layout.
    """
    first, second = map(_convert_to_correlation, (first_covariance, second_covariance))
    variances = _compute_held_out_variances(first, second)
    # Sensor noise is white in the covariance, but not in the correlation matrix.
    powers = _compute_held_out_variances(first_covariance, second_covariance)
    source_count = ELECTRODE_LAYOUT.min_source_count
    noise_floor = max(np.median(powers[source_count:]), np.finfo(np.float32).eps * powers[0])
    return bool(
        variances[2] >= ELECTRODE_LAYOUT.min_third_eigenvalue
        and variances[:3].sum() >= ELECTRODE_LAYOUT.min_smooth_fraction * len(variances)
        and powers[source_count - 1] >= ELECTRODE_LAYOUT.min_source_to_floor_ratio * noise_floor
        and _correlate_pair_ranks(first, second) >= ELECTRODE_LAYOUT.min_reliability
    )


def compute_layout_agreement(covariance: Array, positions: Array) -> float:
    """Compute the rank correlation of electrodes' proximity with their channels' correlation.

    Parameters
    ----------
    covariance : ndarray, shape (n_channels, n_channels)
        On the average reference.
    positions : ndarray, shape (n_channels, 3)

    Returns
    -------
    agreement : float
        Over all pairs (Mantel's statistic). It is blind to a rotation or reflection of the cap.
    """
    return _correlate_pair_ranks(-cdist(positions, positions), _convert_to_correlation(covariance))


def compute_relative_electrical_distances(covariance: Array, positions: Array) -> Array:
    """Compute the variance of each difference of two channels, relative to the cap's usual one.

    Parameters
    ----------
    covariance : ndarray, shape (n_channels, n_channels)
    positions : ndarray, shape (n_channels, 3)

    Returns
    -------
    ratios : ndarray, shape (n_channels, n_channels)
        About 1 for adjacent electrodes, whatever the reference; infinite for all other pairs.
    """
    variances = covariance.diagonal()
    electrical_distances = variances + variances[:, None] - 2 * covariance
    distances = cdist(positions, positions)
    np.fill_diagonal(distances, np.inf)
    nearest = distances.argsort(axis=1)[:, :-1]
    neighbours = nearest[:, : ELECTRODE_LAYOUT.neighbour_count]
    usual_spacing = np.median(np.take_along_axis(distances, neighbours, axis=1))
    usual_distance = np.median(np.take_along_axis(electrical_distances, neighbours, axis=1))
    # Electrodes that are closer than usual are expected to be more alike.
    expected = usual_distance * np.minimum(distances / usual_spacing, 1) ** 2
    is_candidate = np.zeros(distances.shape, bool)
    candidates = nearest[:, : ELECTRODE_LAYOUT.bridge_candidate_count]
    np.put_along_axis(is_candidate, candidates, True, axis=1)
    ratios = np.full(distances.shape, np.inf)
    np.divide(electrical_distances, expected, out=ratios, where=is_candidate & (expected > 0))
    return ratios


def find_bridged_groups(covariance: Array, positions: Array) -> list[Array]:
    """Return the channel indices of each group of adjacent electrodes that share one signal."""
    ratios = compute_relative_electrical_distances(covariance, positions)
    is_bridged = ratios < ELECTRODE_LAYOUT.max_bridge_distance_ratio
    _, labels = connected_components(is_bridged, directed=False)
    return [np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels) > 1)]
