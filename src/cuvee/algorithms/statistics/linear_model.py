"""One effect of a linear model at many points, with inference that allows unequal variances.

The null distribution comes from sign flips of the residuals of the nuisance model (Freedman and
Lane 1983; Winkler et al. 2014). Unlike a permutation, a flip leaves each row its own variance.
Standard errors are HC2 (MacKinnon and White 1985): Student's for a mean, Welch's for two groups.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from cuvee.algorithms.types import Array

_CHUNK_ELEMENT_COUNT = 2**22
_CONFIDENCE = 0.95
_TINY = 1e-30
_MAX_PRIOR_POINT_COUNT = 1000  # their median is within a few percent of that of all


def draw_signs(row_count: int, max_count: int, is_two_sided: bool, seed: int) -> Array:
    """Return (flips, rows) of ±1, the identity first: all flips, or `max_count` at random.

    A two-sided statistic is equal under opposite flips, so only one of each pair is enumerated.
    """
    free_count = row_count - is_two_sided
    if free_count <= np.log2(max_count):
        bits = np.arange(2**free_count)[:, None] >> np.arange(row_count) & 1
    else:
        bits = np.random.default_rng(seed).integers(2, size=(max_count, row_count))
        bits[0] = 0
    return np.asarray(1 - 2 * bits, np.float32)


def compute_p_values(statistics: Array, null_maxima: Array) -> Array:
    """Return the fraction of `null_maxima`, the identity's among them, that reach a statistic."""
    tolerant = statistics * (1 - 1e-5)  # float32 sums depend on the size of the batch
    return np.asarray(1 - np.sort(null_maxima).searchsorted(tolerant) / len(null_maxima))


@dataclass(frozen=True)
class EffectEstimates:
    """The effect at each point, with its uncorrected 95 % confidence interval."""

    effect: Array
    ci_low: Array
    ci_high: Array
    cohens_d: Array  # in residual standard deviations
    t: Array


@dataclass(frozen=True)
class LinearModel:
    """A design of full column rank, whose tested coefficient is the effect."""

    matrix: Array  # (rows, columns)
    effect_index: int
    weights: Array | None = None  # (rows,), proportional to the precisions
    is_slope: bool = False  # Cohen's d is then per standard deviation of the tested column

    @property
    def degrees_of_freedom(self) -> int:
        return len(self.matrix) - int(self.matrix.shape[1])

    @cached_property
    def _row_scales(self) -> Array:
        return np.ones(len(self.matrix)) if self.weights is None else np.sqrt(self.weights)

    @cached_property
    def _basis(self) -> Array:
        """Orthonormal columns that span the scaled design; the last is the effect's own part."""
        order = np.roll(np.arange(self.matrix.shape[1]), -1 - self.effect_index)
        basis, triangle = np.linalg.qr(self._row_scales[:, None] * self.matrix[:, order])
        return np.asarray(basis * np.sign(triangle.diagonal()))

    @cached_property
    def _contrast(self) -> Array:
        """(rows,): the effect is its product with the scaled data."""
        direction = self._basis[:, -1]
        tested_column = self._row_scales * self.matrix[:, self.effect_index]
        return np.asarray(direction / (direction @ tested_column))

    @cached_property
    def _residual_fractions(self) -> Array:
        return np.asarray(1 - np.sum(self._basis**2, axis=1)).clip(1e-9)

    @cached_property
    def variance_weights(self) -> Array:
        """(rows,): the effect's variance is their product with the squared, scaled residuals."""
        return np.asarray(self._contrast**2 / self._residual_fractions)

    @property
    def estimator(self) -> Array:
        """(rows,): the effect is its product with the data."""
        return np.asarray(self._contrast * self._row_scales)

    def make_residual_operator(self, keeps_effect: bool = False) -> Array:
        """Return the (rows, rows) map from the data to their scaled residuals."""
        basis = self._basis[:, :-1] if keeps_effect else self._basis
        return np.asarray((np.eye(len(basis)) - basis @ basis.T) * self._row_scales)

    def estimate_effects(self, data: Array, variance_groups: Array) -> EffectEstimates:
        """Estimate the effect in each column of `data` (rows, points).

        The degrees of freedom are Satterthwaite's, over the labels in `variance_groups` (rows,).
        """
        effect, residuals = self.estimator @ data, self.make_residual_operator() @ data
        is_member = variance_groups == np.unique(variance_groups)[:, None]
        group_variances = (is_member * self.variance_weights @ residuals**2).clip(_TINY)
        # A group's variance is a quadratic form of the errors (Bell and McCaffrey 2002).
        squared_projector = (np.eye(len(data)) - self._basis @ self._basis.T) ** 2
        group_weights = is_member * self.variance_weights
        spreads = np.sum(group_weights @ squared_projector * group_weights, axis=1).clip(1e-300)
        group_dofs = (group_weights @ self._residual_fractions) ** 2 / spreads
        variance = group_variances.sum(axis=0)
        dof = variance**2 / (1 / group_dofs.clip(1) @ group_variances**2)
        half_width = stdtrit(dof, (1 + _CONFIDENCE) / 2) * np.sqrt(variance)

        column = self.matrix[:, self.effect_index]
        unit = column.std(ddof=1) if self.is_slope else 1.0
        residual_std = np.sqrt(np.sum(residuals**2, axis=0) / self.degrees_of_freedom)
        return EffectEstimates(
            effect=effect,
            ci_low=effect - half_width,
            ci_high=effect + half_width,
            cohens_d=unit * effect / residual_std.clip(_TINY),
            t=effect / np.sqrt(variance),
        )


class SignFlipFit:
    """The fit of `model` to `data` (rows, points) under sign flips. `data` is not copied.

    Each point's variance is shrunk towards the median over the points, which has the weight
    `prior_degrees_of_freedom` (Smyth 2004).
    """

    def __init__(self, model: LinearModel, data: Array, prior_degrees_of_freedom: float = 0.0):
        self._data, basis, weights = data, model._basis, model.variance_weights
        self._to_residuals = model.make_residual_operator(keeps_effect=True).astype(data.dtype)
        self._effect_scale = float(np.linalg.norm(model._contrast))
        # The residuals of y are y - Q Q'y, so their sum of squares under the weights C is
        # y'C y - (Q'y)'(B'y) for B = 2 C Q - Q Q'C Q. No flip changes the first term.
        weighted_basis = weights[:, None] * basis
        dual_basis = 2 * weighted_basis - basis @ (basis.T @ weighted_basis)
        self._bases = np.array([basis.T, dual_basis.T], data.dtype)
        chunks = np.array_split(data, 1 + data.size // _CHUNK_ELEMENT_COUNT, axis=1)
        self._total = np.concatenate(
            [weights.astype(data.dtype) @ (self._to_residuals @ chunk) ** 2 for chunk in chunks]
        )
        total_dof = prior_degrees_of_freedom + model.degrees_of_freedom
        self._local_fraction = model.degrees_of_freedom / total_dof
        # Rounding leaves constant data a variance of either sign.
        self._min_variances = 10 * np.finfo(data.dtype).eps * self._total + _TINY
        self.select_prior_points(np.arange(data.shape[1]))

    def select_prior_points(self, points: Array) -> None:
        """Take the median over `points` only. A flip turns an effect into variance, so points with
        an effect would shrink the null distribution at the others."""
        self._prior_points = points[:: 1 + len(points) // _MAX_PRIOR_POINT_COUNT]

    def compute_effects(self, signs: Array) -> tuple[Array, Array]:
        """Return the effects and their standard errors, each (flips, points), for (flips, rows)."""
        effects, variances = self._compute_variances(signs)
        if self._local_fraction < 1:
            prior_variances = np.median(variances[:, self._prior_points], axis=1, keepdims=True)
            variances *= self._local_fraction
            variances += (1 - self._local_fraction) * prior_variances
        np.maximum(variances, self._min_variances, out=variances)
        return effects, np.sqrt(variances, out=variances)

    def _compute_variances(self, signs: Array) -> tuple[Array, Array]:
        operators = (self._bases[:, :, None] * signs).reshape(-1, signs.shape[1])
        projections = operators @ self._to_residuals @ self._data
        coefficients, duals = projections.reshape(*self._bases.shape[:2], len(signs), -1)
        duals *= coefficients
        variances = np.subtract(self._total, duals[0], out=duals[0])
        for term in duals[1:]:
            variances -= term
        effects = np.multiply(coefficients[-1], self._effect_scale, out=coefficients[-1])
        return effects, variances

    def split_signs(self, signs: Array) -> list[Array]:
        """Split flips into batches that fit the cache, or that amortise reading many rows."""
        row_count, point_count = self._data.shape
        projection_count = max(2**20 // point_count, row_count // 4)
        batch_size = 1 + projection_count // (2 * self._bases.shape[1])
        return np.split(signs, range(batch_size, len(signs), batch_size))


def run_max_t_test(
    model: LinearModel,
    data: Array,
    signs: Array,
    is_two_sided: bool,
    prior_degrees_of_freedom: float = 0.0,
) -> tuple[Array, Array]:
    """Return t and its p-value, corrected over the points of `data` (rows, points)."""
    fit = SignFlipFit(model, np.asarray(data, float), prior_degrees_of_freedom)

    def compute_t_values(batch: Array) -> Array:
        return np.asarray(np.divide(*fit.compute_effects(batch)))

    orient = np.abs if is_two_sided else np.positive
    maxima = [orient(compute_t_values(batch)).max(axis=1) for batch in fit.split_signs(signs)]
    t_values = compute_t_values(signs[:1])[0]
    return t_values, compute_p_values(orient(t_values), np.concatenate(maxima))
