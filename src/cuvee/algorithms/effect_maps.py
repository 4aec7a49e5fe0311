"""Dense signed maps of the difference between two sets of trials, through a linear filter.

A kernel has the shape (sources, orientations, rank), and trials (trials, rank or channels, times).
"""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from cuvee.algorithms.covariance import compute_sample_covariance, split_into_batches
from cuvee.algorithms.types import Array

_BATCH_ELEMENT_COUNT = 2**18  # of one intermediate array, so that it stays in the cache
_POWER_BATCH_SIZE = 256  # sources


@dataclass(frozen=True)
class EffectMapParameters:
    """The constants of the cross-validated amplitude."""

    max_fold_count: int = 10
    """K folds have K / (K - 1) times the variance of leave-one-out; time grows in proportion."""
    direction_softening: float = 8.0
    """Noise variances added to a response's squared norm before it is made a direction. Directions
    of pure noise (3 variances on average) then get half of the weight of a clear response's."""


EFFECT_MAP = EffectMapParameters()


@dataclass(frozen=True)
class EffectMaps:
    """Maps of the shape (sources, times), in the units of the filter's output, or in dB."""

    condition: Array
    reference: Array | None
    noise_variance: float  # of the effect, at a typical source
    squared_amplitudes: Array | None = None
    """(sets, sources, times), of evoked responses. Their expectation, unlike an amplitude's, does
    not depend on the noise or the trial counts, so they can be compared between recordings."""

    @property
    def effect(self) -> Array:
        return self.condition if self.reference is None else self.condition - self.reference


def split_into_folds(trial_sets: list[Array]) -> list[list[Array]]:
    """Return, for each set, equally many views of consecutive trials, of at least two each."""
    fold_count = min(EFFECT_MAP.max_fold_count, min(map(len, trial_sets)) // 2)
    return [np.array_split(trials, fold_count) for trials in trial_sets]


def compute_fold_covariance(trial_sets: list[Array]) -> Array:
    """Return the covariance of the trials around the mean of their fold.

    It holds neither the response nor the effect, which a filter would otherwise suppress, and is
    independent of the fold means. Residuals around the overall average would inflate that average.
    """
    folds = list(chain.from_iterable(split_into_folds(trial_sets)))
    scatter = sum(len(x) * compute_sample_covariance(x - x.mean(axis=0)) for x in folds)
    return np.asarray(scatter / sum(len(fold) - 1 for fold in folds))


def compute_evoked_effect(
    kernel: Array, whitener: Array, trial_sets: list[Array], trial_cov: Array
) -> EffectMaps:
    """Measure each fold's response along the direction of the response in the other folds.

    The direction is that of the sum of the conditions, so an amplitude is positive whatever the
    dipole's polarity. It is independent of the fold's noise, so the effect has an expectation of
    zero if the conditions are equal, whatever their trial counts and noise.

    Parameters
    ----------
    kernel : array, shape (sources, orientations, rank)
    whitener : array, shape (rank, channels)
    trial_sets : list of one or two arrays, shape (trials, channels, times)
        The condition, and the reference.
    trial_cov : array, shape (channels, channels)
        From `compute_fold_covariance`.

    Returns
    -------
    maps : EffectMaps
    """
    fold_means = np.array(
        [
            [whitener @ fold.mean(axis=0) for fold in folds]
            for folds in split_into_folds(trial_sets)
        ],
        np.float32,
    )
    set_count, fold_count, _, time_count = fold_means.shape
    average_cov = whitener @ trial_cov @ whitener.T * sum(1 / len(x) for x in trial_sets)
    variances = np.mean(np.sum(kernel @ average_cov.astype(np.float32) * kernel, axis=2), axis=1)
    pooled = fold_means.sum(axis=0)
    held_out = (pooled.sum(axis=0) - pooled) / (fold_count - 1)
    inputs = np.concatenate([fold_means, held_out[None]])
    inputs = np.moveaxis(inputs, 2, 0).reshape(len(whitener), -1)

    amplitudes, squares = np.empty((2, set_count, len(kernel), time_count), np.float32)
    batch_size = 1 + _BATCH_ELEMENT_COUNT // inputs.shape[1]
    for start in range(0, len(kernel), batch_size):
        batch = slice(start, start + batch_size)
        weights = kernel[batch]
        outputs = weights.reshape(-1, len(whitener)) @ inputs
        outputs = outputs.reshape(*weights.shape[:2], set_count + 1, fold_count, time_count)
        products = np.einsum("vosft,voft->svft", outputs, outputs[:, :, -1])
        softening = EFFECT_MAP.direction_softening * variances[batch, None, None]
        norms = np.sqrt(products[-1] + softening + np.finfo(np.float32).tiny)
        folds = outputs[:, :, :-1]
        totals = folds.sum(axis=3)
        squares[:, batch] = np.einsum("vost,vost->svt", totals, totals)
        squares[:, batch] -= np.einsum("vosft,vosft->svt", folds, folds)
        amplitudes[:, batch] = (products[:-1] / norms).mean(axis=2)
    return EffectMaps(
        condition=amplitudes[0],
        reference=amplitudes[1] if set_count == 2 else None,
        noise_variance=float(np.median(variances)),
        squared_amplitudes=squares / (fold_count * (fold_count - 1)),
    )


def compute_segment_covs(trials: Array, whitener: Array, segment_length: int) -> Array:
    """Cut (trials, channels, samples) into segments, and return (trials, segments, rank, rank)."""
    sample_count = trials.shape[2]
    segment_count = round(sample_count / segment_length)
    starts = np.linspace(0, sample_count - segment_length, segment_count).astype(int)
    whitened = np.concatenate(
        [(whitener @ batch).astype(np.float32) for batch in split_into_batches(trials)]
    )
    segments = np.stack([whitened[..., start : start + segment_length] for start in starts], axis=1)
    return np.asarray(segments @ segments.swapaxes(2, 3) / segment_length)


def compute_log_power(kernel: Array, segment_covs: Array) -> Array:
    """Return each trial's power in dB (trials, sources), as the mean over its segments."""
    trial_count, segment_count, rank, _ = segment_covs.shape
    flat_covs = segment_covs.reshape(-1, rank**2)
    power = np.empty((len(flat_covs), len(kernel)), np.float32)
    for start in range(0, len(kernel), _POWER_BATCH_SIZE):
        weights = kernel[start : start + _POWER_BATCH_SIZE]
        outer_products = (weights.swapaxes(1, 2) @ weights).reshape(len(weights), -1)
        power[:, start : start + _POWER_BATCH_SIZE] = flat_covs @ outer_products.T
    decibels = 10 * np.log10(power.clip(np.finfo(np.float32).tiny))
    return np.asarray(decibels.reshape(trial_count, segment_count, -1).mean(axis=1))


def compute_power_effect(kernel: Array, whitener: Array, trial_sets: list[Array]) -> EffectMaps:
    """Average the log power of band-passed trials at each source.

    All segments have one length, since the log power of a shorter one has a lower expectation. A
    mean of logarithms, unlike the logarithm of a mean, does not depend on the number of trials.
    The parameters are those of `compute_evoked_effect`; the sets may differ in length.
    """
    segment_length = min(trials.shape[2] for trials in trial_sets)
    means, noise_variance = [], 0.0
    for trials in trial_sets:
        log_power = compute_log_power(
            kernel, compute_segment_covs(trials, whitener, segment_length)
        )
        means.append(log_power.mean(axis=0)[:, None])
        noise_variance += float(np.median(log_power.var(axis=0, ddof=1))) / len(trials)
    return EffectMaps(means[0], means[1] if len(means) == 2 else None, noise_variance)
