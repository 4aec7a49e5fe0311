"""Denoising source separation (Särelä and Valpola 2005; de Cheveigné and Simon 2008)."""

from dataclasses import dataclass

import numpy as np

from cuvee.algorithms.types import Array
from cuvee.errors import InputError


@dataclass(frozen=True)
class DSSParameters:
    """The constants of `fit_dss`."""

    rank_tolerance: float = 1e-10
    """Baseline eigenvalues below this fraction of the largest are rounding error."""


DSS = DSSParameters()


@dataclass(frozen=True)
class DSSResult:
    """DSS components in descending order of score. `filters @ data` gives their time courses.

    Attributes
    ----------
    filters : array, shape (n_components, n_channels)
        Spatial filters, each with unit output variance under the baseline covariance.
    patterns : array, shape (n_channels, n_components)
        Spatial patterns, in the units of the channels.
    scores : array, shape (n_components,)
        The ratio of biased power to baseline power.
    """

    filters: Array
    patterns: Array
    scores: Array

    def compute_projector(self, n_components: int) -> Array:
        """Return the (n_channels, n_channels) oblique projector onto the first `n_components`."""
        return self.patterns[:, :n_components] @ self.filters[:n_components]


def _validate_arguments(
    baseline_cov: Array, biased_cov: Array, rank: int | None, shrinkage: float
) -> None:
    is_square = baseline_cov.shape == baseline_cov.shape[:1] * 2
    if baseline_cov.shape != biased_cov.shape or not is_square:
        raise InputError(
            "baseline_cov and biased_cov must be square with equal shapes, "
            f"got {baseline_cov.shape} and {biased_cov.shape}."
        )
    for name, covariance in (("baseline_cov", baseline_cov), ("biased_cov", biased_cov)):
        if nonfinite_count := np.count_nonzero(~np.isfinite(covariance)):
            raise InputError(f"{name} must be finite, got {nonfinite_count} NaN or inf entries.")
    if not baseline_cov.any():
        raise InputError("baseline_cov must not be all zero.")
    if rank is not None and not (isinstance(rank, int | np.integer) and rank > 0):
        raise InputError(f"rank must be a positive integer, got {rank!r}.")
    if not 0 <= shrinkage <= 1:
        raise InputError(f"shrinkage must be between 0 and 1, got {shrinkage}.")


def fit_dss(
    baseline_cov: Array,
    biased_cov: Array,
    *,
    rank: int | None = None,
    scales: Array | None = None,
    shrinkage: float = 0.0,
) -> DSSResult:
    """Solve `biased_cov w = score baseline_cov w` in the range of `baseline_cov`.

    Parameters
    ----------
    baseline_cov : array, shape (n_channels, n_channels)
        The covariance of the data.
    biased_cov : array, shape (n_channels, n_channels)
        The covariance of the data after the bias function, in the same units.
    rank : int, optional
        The maximum number of principal components of `baseline_cov` to use.
    scales : array, shape (n_channels,), optional
        The divisor of each channel before the decomposition; by default its standard deviation.
    shrinkage : float
        From 0 to 1: shrinks the nonzero eigenvalues of `baseline_cov` towards their mean, which
        preserves its rank.

    Returns
    -------
    DSSResult
        The `filters`, `patterns` and `scores`, in descending order of score.

    References
    ----------
    Särelä J, Valpola H (2005). Denoising source separation. Journal of Machine Learning Research
    6:233–272.

    de Cheveigné A, Simon JZ (2008). Denoising based on spatial filtering. Journal of Neuroscience
    Methods 171:331–339. doi:10.1016/j.jneumeth.2008.03.015
    """
    baseline_cov, biased_cov = np.asarray(baseline_cov, float), np.asarray(biased_cov, float)
    _validate_arguments(baseline_cov, biased_cov, rank, shrinkage)

    variances = baseline_cov.diagonal()
    if scales is None:
        scales = np.sqrt(variances.clip(0))
    scales = np.where(variances > 0, scales, 0.0)
    inverse_scales = 1 / np.where(scales > 0, scales, np.inf)  # a flat channel gets zero weight

    scaled_cov = baseline_cov * np.outer(inverse_scales, inverse_scales)
    eigenvalues, eigenvectors = np.linalg.eigh(scaled_cov)
    nonzero_indices = np.flatnonzero(eigenvalues > DSS.rank_tolerance * eigenvalues[-1])
    kept_indices = nonzero_indices[-(rank or len(eigenvalues)) :]
    eigenvalues, eigenvectors = eigenvalues[kept_indices], eigenvectors[:, kept_indices]
    component_std = np.sqrt((1 - shrinkage) * eigenvalues + shrinkage * eigenvalues.mean())
    whitener = (eigenvectors / component_std).T * inverse_scales

    scores, rotation = np.linalg.eigh(whitener @ biased_cov @ whitener.T)
    scores, rotation = scores[::-1], rotation[:, ::-1]
    patterns = (eigenvectors * component_std) @ rotation

    # Sign convention: the largest entry of each scaled pattern is positive.
    peak_channels = np.abs(patterns).argmax(axis=0)
    signs = np.sign(patterns[peak_channels, np.arange(len(scores))])
    filters = (rotation * signs).T @ whitener
    return DSSResult(filters, patterns * signs * scales[:, None], scores)
