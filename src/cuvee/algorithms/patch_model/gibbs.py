"""Bayesian model averaging over the shapes of a few sources, by Gibbs sampling.

Many patches of different location, size and shape explain a source almost equally well, and the
most probable one is rarely the true one. Each source is one block of the Block-Champagne model,
S = I + sum g_j U_j U_j'. Its shape is sampled from the conditional posterior, given the others.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from cuvee.algorithms.patch_model.parameters import GIBBS
from cuvee.algorithms.types import Array

ABSENT = -1  # the shape index of a source that is not in the model
_MAX_LOG_RATIO = 40  # keeps exponentials in the normal range of float32


@dataclass(frozen=True)
class ConditionalPosterior:
    """One source given the others. With each shape it has one orientation and one time course."""

    log_odds: Array  # (shapes,), against the source's absence
    orientations: Array  # (orientations, shapes), of unit norm
    time_courses: Array  # (components, shapes)

    def compute_relative_odds(self) -> Array:
        """Return the odds of each shape against the most probable one."""
        return np.asarray(np.exp(np.maximum(self.log_odds - self.log_odds.max(), -_MAX_LOG_RATIO)))


def _solve_batched(matrices: Array, right_sides: Array) -> tuple[Array, Array]:
    """Return A^-1 B and log det A for small positive definite A (n, n, batch), B (n, k, batch)."""
    matrices, solutions, size = matrices.copy(), right_sides.copy(), len(matrices)
    for i in range(size):  # Gaussian elimination
        for j in range(i + 1, size):
            factor = matrices[j, i] / matrices[i, i]
            matrices[j, i + 1 :] -= factor * matrices[i, i + 1 :]
            solutions[j] -= factor * solutions[i]
    for i in reversed(range(size)):  # back substitution
        for j in range(i + 1, size):
            solutions[i] -= matrices[i, j] * solutions[j]
        solutions[i] /= matrices[i, i]
    return solutions, np.log(matrices[range(size), range(size)]).sum(axis=0)


def _compute_quadratic_forms(matrices: Array, vectors: Array) -> Array:
    """Return v' A v for A (n, n, shapes) and v (n, shapes)."""
    products = np.einsum("ops,ps->os", matrices, vectors)
    return np.asarray(np.einsum("os,os->s", products, vectors))


def _estimate_orientations(precision: Array, projections: Array) -> tuple[Array, Array | float]:
    """Return each shape's best orientation, and the log determinant of the other orientations.

    The orientation is constant in time: one deep rotating source could explain three fixed ones.
    """
    if len(projections) == 1:
        return np.ones_like(projections[:, 0]), 0.0
    scatter_matrices = np.einsum("oks,pks->ops", projections, projections)
    matrices, log_determinant = _solve_batched(precision, scatter_matrices)
    for _ in range(GIBBS.squaring_count):  # every column converges to the leading eigenvector
        matrices /= np.einsum("oos->s", matrices).clip(1e-30)
        matrices = np.einsum("ops,pqs->oqs", matrices, matrices)
    largest_column = np.einsum("oos->os", matrices).argmax(axis=0)
    orientations = np.take_along_axis(matrices, largest_column[None, None], axis=1)[:, 0] + 1e-15
    orientations /= np.linalg.norm(orientations, axis=0)
    return orientations, log_determinant - np.log(_compute_quadratic_forms(precision, orientations))


class GibbsSampler:
    """A Markov chain over sources, each of which has one shape or is absent.

    Parameters
    ----------
    atoms : float32 array, shape (orientations, shapes, channels)
        The whitened lead field of each shape.
    data : array, shape (channels, components)
        With noise of unit variance.
    prior_log_odds : array, shape (shapes,)
    initial_shapes : array-like of int
        The shape of each source. One absent source is appended.
    """

    def __init__(
        self, atoms: Array, data: Array, prior_log_odds: Array, initial_shapes: ArrayLike
    ) -> None:
        self.atom_norms = np.sqrt(np.einsum("osc,osc->s", atoms, atoms)).clip(1e-12)
        self.atoms = atoms / self.atom_norms[:, None]
        self.data = data.astype(np.float32)
        self.prior_log_odds = prior_log_odds
        # (orientations, components, shapes)
        self.projections = self.data.T @ self.atoms.swapaxes(1, 2)
        self.gram = np.einsum("osc,psc->ops", self.atoms, self.atoms)
        mean_energy = np.mean(np.sum(data**2, axis=0))
        self.prior_variance = max(
            mean_energy * GIBBS.prior_variance_fraction, GIBBS.min_prior_variance
        )
        # The state: one row for each source.
        self.shape_indices = np.append(initial_shapes, ABSENT).astype(int)
        source_count = len(self.shape_indices)
        self.variances = np.full(source_count, self.prior_variance)
        self.orientations = np.zeros((source_count, len(atoms)), np.float32)
        self.topographies = np.zeros((source_count, len(data)), np.float32)
        self.overlaps = np.zeros((source_count, *atoms.shape[:2]), np.float32)  # with each atom
        self._initialize_orientations()

    def _initialize_orientations(self) -> None:
        """Take each source's principal orientation in a joint ridge regression."""
        source_atoms = self.atoms[:, self.active_shapes].swapaxes(0, 1)
        design = source_atoms.reshape(-1, len(self.data))
        regularized_gram = design @ design.T + np.eye(len(design)) / self.prior_variance
        moments = np.linalg.solve(regularized_gram, design @ self.data)
        moments = moments.reshape(*source_atoms.shape[:2], self.data.shape[1])
        for source, moment in enumerate(moments):
            self._assign_shape(source, self.shape_indices[source], np.linalg.svd(moment)[0][:, 0])

    @property
    def is_active(self) -> Array:
        return np.asarray(self.shape_indices != ABSENT)

    @property
    def active_shapes(self) -> Array:
        return np.asarray(self.shape_indices[self.is_active])

    def add_absent_source(self) -> None:
        self.shape_indices = np.append(self.shape_indices, ABSENT)
        self.variances = np.append(self.variances, self.prior_variance)
        self.orientations, self.topographies, self.overlaps = (
            np.concatenate([rows, rows[:1]])
            for rows in (self.orientations, self.topographies, self.overlaps)
        )

    def _assign_shape(self, source: int, shape: int, orientation: Array) -> None:
        self.shape_indices[source], self.orientations[source] = shape, orientation
        self.topographies[source] = orientation @ self.atoms[:, shape]
        self.overlaps[source] = self.atoms @ self.topographies[source]

    def _marginalize_other_sources(self, source: int) -> tuple[Array, Array]:
        """Return U' S^-1 U and U' S^-1 Y for S without `source`, by the Woodbury identity."""
        gram = self.gram.copy()
        others = np.flatnonzero(self.is_active & (np.arange(len(self.shape_indices)) != source))
        if not len(others):
            return gram, self.projections
        topographies = self.topographies[others].astype(float)
        capacitance = topographies @ topographies.T + np.diag(1 / self.variances[others])
        inverse_factor = np.linalg.inv(np.linalg.cholesky(capacitance)).astype(np.float32)
        overlaps = inverse_factor @ self.overlaps[others].swapaxes(0, 1)
        gram -= np.einsum("ojs,pjs->ops", overlaps, overlaps)
        explained = inverse_factor @ self.topographies[others] @ self.data
        return gram, self.projections - explained.T @ overlaps

    def compute_conditional(self, source: int) -> ConditionalPosterior:
        """Return the posterior of `source` over all shapes, given the other sources."""
        orientation_count, component_count, _ = self.projections.shape
        precision, projections = self._marginalize_other_sources(source)
        variance = np.float32(self.variances[source])
        precision *= variance
        for axis in range(orientation_count):
            precision[axis, axis] += 1  # I + g U' S^-1 U
        orientations, log_determinant = _estimate_orientations(precision, projections)
        oriented_precision = _compute_quadratic_forms(precision, orientations)
        oriented_projections = np.einsum("os,oks->ks", orientations, projections)
        time_courses = oriented_projections * (variance / oriented_precision)
        energy = np.einsum("ks,ks->s", time_courses, oriented_projections)
        log_ratio = (energy - component_count * np.log(oriented_precision) - log_determinant) / 2
        return ConditionalPosterior(log_ratio + self.prior_log_odds, orientations, time_courses)

    def update_source(
        self, source: int, uniform_sample: float | None, allow_absence: bool
    ) -> tuple[ConditionalPosterior, Array]:
        """Sample the state of one source from its conditional posterior.

        Parameters
        ----------
        source : int
        uniform_sample : float or None
            A number in [0, 1). None takes the mode instead of a sample.
        allow_absence : bool
            Whether absence is one of the states.

        Returns
        -------
        conditional : ConditionalPosterior
        probabilities : array, shape (shapes,)
            Their sum falls short of 1 by the probability of absence.
        """
        conditional = self.compute_conditional(source)
        probabilities = conditional.compute_relative_odds()
        absence_log_odds = min(-float(conditional.log_odds.max()), _MAX_LOG_RATIO)
        probabilities /= probabilities.sum() + (np.exp(absence_log_odds) if allow_absence else 0)
        shape_count = len(probabilities)
        if uniform_sample is None:
            shape = int(probabilities.argmax()) if probabilities.sum() > 0.5 else shape_count
        else:
            shape = int(np.searchsorted(np.cumsum(probabilities), uniform_sample))
        if allow_absence and shape == shape_count:
            self.shape_indices[source], self.variances[source] = ABSENT, self.prior_variance
        else:
            shape = min(shape, shape_count - 1)
            self._assign_shape(source, shape, conditional.orientations[:, shape])
            time_course = conditional.time_courses[:, shape]
            energy = time_course @ time_course
            self.variances[source] = (energy + self.prior_variance) / (len(time_course) + 1)
        return conditional, probabilities

    def compute_posterior_means(self, sweep_count: int, burn_in_count: int) -> tuple[Array, Array]:
        """Run the chain, and average the conditional posteriors of each source.

        A source that is active at the start stays active. Label switching would merge two sources
        into one patch, so each sweep is matched to the initial topographies.

        Parameters
        ----------
        sweep_count : int
            The sweeps to average.
        burn_in_count : int
            The sweeps to discard before those.

        Returns
        -------
        probabilities : array, shape (sources, shapes)
        moments : array, shape (sources, orientations, components, shapes)
            The posterior mean coefficients of the unnormalised atoms.
        """
        source_count, is_optional = len(self.shape_indices), ~self.is_active
        active_sources = np.flatnonzero(self.is_active)
        initial_topographies = self.topographies[active_sources]
        rng = np.random.default_rng(GIBBS.seed)
        uniform_samples = rng.random((burn_in_count + sweep_count, source_count))
        probabilities = np.zeros((source_count, len(self.atom_norms)), np.float32)
        moments = np.zeros((source_count, *self.projections.shape), np.float32)
        for sweep, samples in enumerate(uniform_samples):
            updates = [
                self.update_source(source, sample, is_optional[source])
                for source, sample in enumerate(samples)
            ]
            if sweep < burn_in_count:
                continue
            similarity = (self.topographies[active_sources] @ initial_topographies.T) ** 2
            assignment = linear_sum_assignment(similarity, maximize=True)[1]
            labels = np.arange(source_count)
            labels[active_sources] = active_sources[assignment]
            for label, (conditional, shape_probabilities) in zip(labels, updates, strict=True):
                probabilities[label] += shape_probabilities
                weighted_orientations = shape_probabilities * conditional.orientations
                moments[label] += weighted_orientations[:, None] * conditional.time_courses
        return probabilities / sweep_count, moments / (sweep_count * self.atom_norms)
