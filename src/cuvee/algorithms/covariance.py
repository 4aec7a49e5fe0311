"""Covariances of trials, their effective rank, and cross-validated shrinkage."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cuvee.algorithms.types import Array
from cuvee.errors import InputError

_BATCH_SIZE = 4_000_000  # array elements


@dataclass(frozen=True)
class CovarianceParameters:
    """The constants of rank estimation and of the shrinkage estimator."""

    rank_tolerance: float = 1e-12
    """Eigenvalues below this fraction of the largest are rounding error."""
    min_eigenvalue_gap: float = 300.0
    """The ratio of consecutive eigenvalues that ends the rank; no brain or sensor noise has it."""
    min_rank_fraction: float = 0.125
    """A gap before this fraction of the channel count follows a large artifact, and is ignored."""
    min_rank: int = 3
    """A gap before this many eigenvalues is ignored for the same reason."""
    fold_count: int = 5
    """Cross-validation folds: more use more trials per fit, at one eigendecomposition each."""
    min_shrinkage: float = 1e-7
    """The lower end of the geometric search grid, which leaves the covariance almost unchanged."""
    shrinkage_grid_size: int = 29
    """Four grid points per decade, up to a shrinkage of 1."""


COVARIANCE = CovarianceParameters()


def split_into_batches(trials: Array) -> list[Array]:
    """Split `trials` along the first axis into views that are small enough to copy."""
    batch_count = min(1 + trials.size // _BATCH_SIZE, len(trials))
    return np.array_split(trials, batch_count)


def compute_sample_covariance(trials: Array) -> Array:
    """Compute the mean outer product of the samples, without subtracting their mean.

    Parameters
    ----------
    trials : array, shape (..., n_channels, n_times)

    Returns
    -------
    array, shape (n_channels, n_channels)
    """
    outer_product_sum: Array | float = 0.0
    n_channels = trials.shape[-2]
    for batch in split_into_batches(trials) if trials.ndim > 2 else [trials]:
        samples = np.moveaxis(batch, -2, 0).reshape(n_channels, -1)
        outer_product_sum = outer_product_sum + samples @ samples.T
    n_samples = trials.size // n_channels
    return np.asarray(outer_product_sum / n_samples)


def pool_covariances(covariances: Sequence[Array], trial_sets: Sequence[Array]) -> Array:
    """Average the `covariances` of `trial_sets`, with equal weight for every sample.

    The result is blind to the labels; a smaller set with larger weights would be overfitted.
    """
    return np.asarray(np.average(covariances, 0, [trials.size for trials in trial_sets]))


def compute_residuals(trials: Array, out: Array | None = None) -> Array:
    """Subtract the average from each trial, with Bessel's correction of the noise variance.

    Parameters
    ----------
    trials : array, shape (n_trials, ...)
    out : array, optional
        The array to write to; it may be `trials`.

    Returns
    -------
    array, shape (n_trials, ...)
    """
    noise = np.subtract(trials, trials.mean(axis=0), out=out)
    noise *= np.sqrt(len(trials) / (len(trials) - 1))
    return np.asarray(noise)


def _estimate_rank(eigenvalues: Array) -> int:
    """Count the descending `eigenvalues` that precede the first gap or the rounding error."""
    rank = int(np.count_nonzero(eigenvalues > COVARIANCE.rank_tolerance * eigenvalues[0]))
    is_gap = eigenvalues[: rank - 1] > COVARIANCE.min_eigenvalue_gap * eigenvalues[1:rank]
    gap_ranks = 1 + np.flatnonzero(is_gap)
    min_rank = max(len(eigenvalues) * COVARIANCE.min_rank_fraction, COVARIANCE.min_rank)
    gap_ranks = gap_ranks[gap_ranks >= min_rank]
    return int(gap_ranks[0]) if len(gap_ranks) else rank


@dataclass(frozen=True)
class Subspace:
    """The range of a covariance, after scaling the channel types to a common variance.

    Attributes
    ----------
    scales : array, shape (n_channels,)
        The median standard deviation of each channel's type.
    basis : array, shape (n_channels, rank)
        Orthonormal eigenvectors of the scaled covariance.
    variances : array, shape (rank,)
        Their eigenvalues, in descending order.
    """

    scales: Array
    basis: Array
    variances: Array

    @classmethod
    def from_covariance(cls, covariance: Array, channel_types: Array | None = None) -> Subspace:
        """Estimate the range of a covariance.

        A reference, a projector or an interpolated channel removes a dimension. If the data were
        then quantised to 16 bits, the eigenvalue spectrum has a gap there instead of a zero.

        Parameters
        ----------
        covariance : array, shape (n_channels, n_channels)
        channel_types : array, shape (n_channels,), optional
            Channels of one type have the same unit. By default all have one type.

        Returns
        -------
        Subspace
        """
        if channel_types is None:
            channel_types = np.full(len(covariance), "data")
        channel_types = np.asarray(channel_types)
        scales = np.empty(len(covariance))
        for channel_type in np.unique(channel_types):
            has_type = channel_types == channel_type
            median_variance = np.median(covariance.diagonal()[has_type])
            if not 0 < median_variance < np.inf:
                raise InputError(
                    f"The median noise variance of the {channel_type} channels must be positive "
                    f"and finite, got {median_variance:g}."
                )
            scales[has_type] = np.sqrt(median_variance)
        eigenvalues, eigenvectors = np.linalg.eigh(covariance / np.outer(scales, scales))
        eigenvalues, eigenvectors = eigenvalues[::-1], eigenvectors[:, ::-1]
        rank = _estimate_rank(eigenvalues)
        return cls(scales, eigenvectors[:, :rank], eigenvalues[:rank])

    @property
    def reduction_matrix(self) -> Array:
        """The (rank, n_channels) map from channels to subspace coordinates."""
        return self.basis.T / self.scales

    @property
    def whitener(self) -> Array:
        """The (rank, n_channels) map under which the covariance is the identity."""
        return self.reduction_matrix / np.sqrt(self.variances)[:, None]


def _select_shrinkage(fold_scatters: Array, fold_sizes: list[int]) -> float:
    """Return the shrinkage that minimises the Gaussian negative log-likelihood of the folds."""
    grid = np.geomspace(COVARIANCE.min_shrinkage, 1, COVARIANCE.shrinkage_grid_size)
    total_scatter, n_trials = fold_scatters.sum(axis=0), sum(fold_sizes)
    loss = np.zeros(len(grid))
    for test_scatter, test_size in zip(fold_scatters, fold_sizes, strict=True):
        training_cov = (total_scatter - test_scatter) / (n_trials - test_size)
        eigenvalues, eigenvectors = np.linalg.eigh(training_cov)
        variances = np.outer(1 - grid, eigenvalues.clip(0)) + grid[:, None] * eigenvalues.mean()
        test_power = np.sum(eigenvectors * (test_scatter @ eigenvectors), axis=0)
        loss += np.sum(test_power / variances + test_size * np.log(variances), axis=1)
    return float(grid[loss.argmin()])


def estimate_shrunk_covariance(trials: Array, subspace: Subspace) -> tuple[Array, float]:
    """Estimate a covariance that is shrunk towards a multiple of the identity in `subspace`.

    The rank is preserved. The shrinkage is cross-validated over whole trials, because adjacent
    samples are correlated.

    Parameters
    ----------
    trials : array, shape (n_trials, n_channels, n_times)
    subspace : Subspace
        The range of the data.

    Returns
    -------
    covariance : array, shape (n_channels, n_channels)
    shrinkage : float
        The weight of the shrinkage target, from 0 to 1.
    """
    folds = np.array_split(trials, min(COVARIANCE.fold_count, len(trials)))
    fold_scatters = np.array(
        [len(fold) * compute_sample_covariance(subspace.reduction_matrix @ fold) for fold in folds]
    )
    shrinkage = _select_shrinkage(fold_scatters, [len(fold) for fold in folds])
    total_scatter = fold_scatters.sum(axis=0)
    target = np.eye(len(total_scatter)) * total_scatter.diagonal().mean()
    shrunk_scatter = (1 - shrinkage) * total_scatter + shrinkage * target
    to_channels = subspace.basis * subspace.scales[:, None]
    return to_channels @ shrunk_scatter @ to_channels.T / len(trials), shrinkage
