"""Empirical Bayes shrinkage of one component's time course and pattern.

The shrinkage vanishes with the noise.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from cuvee.algorithms.types import Array


@dataclass(frozen=True)
class ShrinkageParameters:
    """Constants of the priors on time courses and patterns."""

    width_count: int = 12
    """Widths tried, up to a quarter of the window. Trades resolution against time."""
    min_width: float = 0.5
    """Samples: at this width the basis can represent any time course."""
    max_basis_count: int = 400
    """Bounds the size of each eigendecomposition, by raising the least width in long windows."""
    variance_grid: tuple[float, float, int] = (1e-3, 1e3, 43)
    """Start, stop and count of the geometric grid of prior variances, relative to the data's."""
    out_of_band_power: float = 0.1
    """Relative to the noise power; keeps a component outside the response's band detectable."""
    envelope_update_count: int = 2
    """Refits under the envelope of the previous fit. More attenuate weak deflections further."""
    envelope_exponent: float = 0.75
    """Of the local power: 0.5 gives the local amplitude; more attenuates low-amplitude spans."""
    max_misfit_z: float = 5.0
    """Standard deviations of the chi-squared misfit beyond which a smooth fit is rejected."""
    pattern_variance_grid: tuple[float, float, int] = (1e-3, 1, 40)
    """As `variance_grid`, for the Wiener filter; relative to the pattern's squared norm."""
    reweighting_count: int = 10
    """Iterations of reweighted least squares. Trades convergence against time."""
    amplitude_floor: float = 1e-3
    """Relative to the peak amplitude; keeps the weights of zero-amplitude vertices finite."""


SHRINKAGE = ShrinkageParameters()


@dataclass(frozen=True)
class _GaussianBasisFit:
    """Time courses as sums of Gaussian basis functions of one width, with independent weights."""

    cost: float  # minus twice the log marginal likelihood
    width: float  # samples
    prior_variance: float  # of the weights
    basis: Array  # (samples, functions), rotated so that the posterior covariance is diagonal
    posterior_means: Array  # (functions, time courses)
    posterior_variances: Array  # (functions,)


def _fit_each_width(
    whitener: Array, time_courses: Array, envelope: Array
) -> Iterator[_GaussianBasisFit]:
    """Yield, for each width, the fit with the prior variance of maximum marginal likelihood."""
    sample_count, course_count = time_courses.shape
    whitened = whitener @ time_courses
    min_width = SHRINKAGE.min_width
    if sample_count > SHRINKAGE.max_basis_count:
        min_width = sample_count / SHRINKAGE.max_basis_count
    relative_variances = np.geomspace(*SHRINKAGE.variance_grid)
    for width in np.geomspace(min_width, max(sample_count / 4, 1), SHRINKAGE.width_count):
        centers = np.arange(-2 * width, sample_count + 2 * width, max(width, 1))
        lags = np.arange(sample_count)[:, None] - centers
        basis = envelope[:, None] * np.exp(-0.5 * np.minimum((lags / width) ** 2, 100))
        design = whitener @ basis
        eigenvalues, eigenvectors = np.linalg.eigh(design.T @ design)
        eigenvalues = eigenvalues.clip(0)
        projections = eigenvectors.T @ (design.T @ whitened)

        variances = relative_variances * sample_count * np.mean(whitened**2) / eigenvalues.sum()
        snr = np.outer(variances, eigenvalues)
        posterior_variances = variances[:, None] / (1 + snr)
        log_determinants = course_count * np.log1p(snr).sum(axis=1)
        costs = log_determinants - posterior_variances @ np.sum(projections**2, axis=1)
        best_index = costs.argmin()
        yield _GaussianBasisFit(
            cost=costs[best_index],
            width=float(width),
            prior_variance=variances[best_index],
            basis=basis @ eigenvectors,
            posterior_means=posterior_variances[best_index, :, None] * projections,
            posterior_variances=posterior_variances[best_index],
        )


def _fit_gaussian_basis(whitener: Array, time_courses: Array, envelope: Array) -> _GaussianBasisFit:
    """Return the fit of maximum marginal likelihood to `time_courses` (samples, time courses)."""
    return min(_fit_each_width(whitener, time_courses, envelope), key=lambda fit: fit.cost)


def compute_in_band_precision(time_courses: Array, precision: Array) -> tuple[Array, float]:
    """Restrict a temporal noise precision to the frequency band of the response.

    With noise covariance C and response covariance S, the metric is C^-1 - (C + S)^-1. The plain
    precision would amplify noise at frequencies where the response has no power.

    Parameters
    ----------
    time_courses : array, shape (samples, time courses)
        The data from which S is estimated.
    precision : array, shape (samples, samples)
        C^-1.

    Returns
    -------
    metric : array, shape (samples, samples)
    width : float
        The standard deviation of the Gaussian basis functions that model S, in samples.
    """
    sample_count, course_count = time_courses.shape
    whitener = np.linalg.cholesky(precision).T
    fit = _fit_gaussian_basis(whitener, time_courses, np.ones(sample_count))
    design = whitener @ fit.basis
    # One component carries the variance that the prior spreads over all time courses.
    total_covariance = (course_count * fit.prior_variance * design) @ design.T
    total_covariance += (1 + SHRINKAGE.out_of_band_power) * np.eye(sample_count)
    metric = precision - whitener.T @ np.linalg.solve(total_covariance, whitener)
    return (metric + metric.T) / 2, fit.width


def smooth_time_course(time_course: Array, precision: Array) -> tuple[Array, float]:
    """Compute the posterior mean of a time course under a smoothness prior.

    The prior is a sum of Gaussian basis functions under an envelope, fitted by marginal likelihood.

    Parameters
    ----------
    time_course : array, shape (samples,)
    precision : array, shape (samples, samples)
        Of the noise in `time_course`.

    Returns
    -------
    smoothed : array, shape (samples,)
        The input itself if the posterior mean does not fit it to within the noise.
    width : float
        The standard deviation of the basis functions, in samples; 0 if the input is returned.
    """
    sample_count = len(time_course)
    whitener = np.linalg.cholesky(precision).T
    envelope = np.ones(sample_count)
    for _ in range(1 + SHRINKAGE.envelope_update_count):
        fit = _fit_gaussian_basis(whitener, time_course[:, None], envelope)
        smoothed = fit.basis @ fit.posterior_means[:, 0]
        second_moment = smoothed**2 + fit.basis**2 @ fit.posterior_variances
        local_power = gaussian_filter1d(second_moment, 2 * fit.width)
        envelope = (local_power / local_power.max()) ** SHRINKAGE.envelope_exponent
    chi_squared = np.sum((whitener @ (time_course - smoothed)) ** 2)
    if chi_squared > sample_count + SHRINKAGE.max_misfit_z * np.sqrt(2 * sample_count):
        return time_course, 0.0
    return smoothed, fit.width


def apply_wiener_filter(pattern: Array, noise_cov: Array) -> Array:
    """Shrink a pattern under the isotropic Gaussian prior of maximum marginal likelihood.

    Parameters
    ----------
    pattern : array, shape (rank,)
    noise_cov : array, shape (rank, rank)
        The covariance of the noise in `pattern`.

    Returns
    -------
    posterior_mean : array, shape (rank,)
    """
    noise_variances, eigenvectors = np.linalg.eigh(noise_cov)
    noise_variances = noise_variances.clip(0)
    projections = eigenvectors.T @ pattern
    prior_variances = np.geomspace(*SHRINKAGE.pattern_variance_grid)[:, None] * (pattern @ pattern)
    total_variances = prior_variances + noise_variances
    best_index = np.sum(projections**2 / total_variances + np.log(total_variances), axis=1).argmin()
    filtered = projections * prior_variances[best_index] / total_variances[best_index]
    return np.asarray(eigenvectors @ filtered)


def estimate_sparse_pattern(
    pattern: Array, noise_cov: Array, basis: Array, initial_pattern: Array
) -> Array:
    """Compute the MAP pattern under a Laplace prior on each vertex's amplitude.

    The method is iteratively reweighted least squares.

    Parameters
    ----------
    pattern : array, shape (rank,)
        The noisy pattern, as coordinates in `basis`.
    noise_cov : array, shape (rank, rank)
        The covariance of its noise.
    basis : array, shape (vertices, orientations, rank)
        Orthonormal over the first two axes.
    initial_pattern : array, shape (rank,)
        The starting point, which also sets the scale of the prior.

    Returns
    -------
    estimate : array, shape (rank,)
    """
    _, orientation_count, rank = basis.shape
    flat_basis = basis.reshape(-1, rank)
    amplitudes = np.linalg.norm(basis @ initial_pattern, axis=1)
    laplace_rate = rank / amplitudes.sum()
    amplitude_floor = SHRINKAGE.amplitude_floor * amplitudes.max()
    estimate = initial_pattern
    for _ in range(SHRINKAGE.reweighting_count):
        moments = (flat_basis @ estimate).reshape(-1, orientation_count)
        amplitudes = np.hypot(np.linalg.norm(moments, axis=1), amplitude_floor)
        row_scales = amplitudes.repeat(orientation_count)[:, None]
        prior_precision = (laplace_rate * flat_basis.T) @ (flat_basis / row_scales)
        estimate = np.linalg.solve(np.eye(rank) + noise_cov @ prior_precision, pattern)
    return estimate
