"""A permutation test of the power in two sets of band-passed trials, and its spatial patterns.

The data are whitened by the pooled covariance, which does not depend on the labels. A whitened
probe is then a beamformer, and the t statistic of its log power can be permuted exactly. A source
whose power changes adds the outer product of its topography to the difference D of the
covariances, so one DSS step from a probe a, D a, gives the pattern to localise.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cuvee.algorithms.statistics.max_statistic import orthonormalize_against
from cuvee.algorithms.types import Array

_PROBE_BATCH_SIZE = 512


@dataclass(frozen=True)
class PowerContrastParameters:
    """The constants of a power contrast, from its whitening to its patterns."""

    permutation_count: int = 199
    """Makes the smallest p-value 0.005; time grows in proportion."""
    seed: int = 0
    """Of the permutations."""
    diagonal_loading: float = 0.01
    """Of a channel's power. With lead-field error, an unloaded beamformer cancels its source."""
    max_rank: int = 64
    """The dimensions to keep, by sensitivity to the cortex; time and memory grow as its square."""
    leadfield_stride: int = 4
    """Every n-th vertex ranks those dimensions, for speed."""
    max_segment_power: float = 2.0
    """A segment above this multiple of the median power is scaled down to it, as an outlier."""
    pattern_quantile: float = 0.5
    """A pattern is extracted while a probe exceeds this quantile of the null distribution. It is
    lenient because the patches are tested afterwards."""
    pattern_stride: int = 3
    """Every n-th probe is searched for patterns, for speed; neighbouring probes overlap."""
    max_patterns: int = 6
    """Trades the number of separable sources against noise in the localisation."""


POWER_CONTRAST = PowerContrastParameters()


def _make_direction_grid(orientation_count: int) -> Array:
    """Return unit vectors through a hypercube's faces, edges and corners, up to sign: 13 in 3-D."""
    grid = list(np.ndindex((3,) * orientation_count))
    vectors = np.array(grid[: len(grid) // 2], np.float32) - 1
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def _split_probes(probes: Array) -> list[Array]:
    return np.array_split(probes, -(-probes.shape[1] // _PROBE_BATCH_SIZE), axis=1)


@dataclass(frozen=True)
class PowerContrast:
    """The whitened covariances of two sets of trials, each trial cut into segments.

    All segments have one length, since the log power of a shorter one has a lower expectation.
    Every `probes` argument has the shape (orientations, probes, rank).
    """

    condition_covs: Array  # (trials, segments, rank, rank)
    reference_covs: Array
    is_paired: bool

    @cached_property
    def _contrast_weights(self) -> Array:
        """(1 + permutations, trials): the difference of the means, then its permutations."""
        rng, count = np.random.default_rng(POWER_CONTRAST.seed), POWER_CONTRAST.permutation_count
        condition_count, reference_count = len(self.condition_covs), len(self.reference_covs)
        observed = np.r_[
            np.full(condition_count, 1 / condition_count),
            np.full(reference_count, -1 / reference_count),
        ]
        if self.is_paired:
            permuted = observed * np.tile(rng.choice([-1, 1], (count, condition_count)), 2)
        else:
            permuted = rng.permuted(np.tile(observed, (count, 1)), axis=1)
        return np.vstack([observed, permuted]).astype(np.float32)

    def _compute_log_power(self, probes: Array) -> Array:
        """Return (trials, directions x probes), averaged over each trial's segments."""
        directions = _make_direction_grid(len(probes))
        outer_products = (directions[:, :, None] * directions[:, None]).reshape(len(directions), -1)
        log_power = []
        for segment_covs in (*self.condition_covs, *self.reference_covs):
            probe_covs = np.einsum("jopr,qpr->joqp", probes @ segment_covs[:, None], probes)
            probe_covs = probe_covs.reshape(len(segment_covs), outer_products.shape[1], -1)
            power = outer_products @ probe_covs
            log_power.append(np.log(power.clip(1e-20)).mean(axis=0).ravel())
        return np.array(log_power)

    def _compute_t(self, probes: Array, weights: Array) -> Array:
        """Return Student's t (contrasts, directions, probes) for each row of `weights`."""
        log_power, pair_count = self._compute_log_power(probes), len(self.condition_covs)
        if self.is_paired:
            log_power = log_power[:pair_count] - log_power[pair_count:]
            weights, degrees_of_freedom = weights[:, :pair_count], pair_count - 1
        else:
            log_power = log_power - log_power.mean(axis=0)
            degrees_of_freedom = len(log_power) - 2
        effect = weights @ log_power / np.linalg.norm(weights[0])
        variance = (np.sum(log_power**2, axis=0) - effect**2).clip(1e-9) / degrees_of_freedom
        return np.reshape(effect / np.sqrt(variance), (len(weights), -1, probes.shape[1]))

    def compute_t_values(self, probes: Array) -> Array:
        """Return the observed t (directions, probes): positive where the condition is larger."""
        weights = self._contrast_weights[:1]
        t_values = [self._compute_t(batch, weights)[0] for batch in _split_probes(probes)]
        return np.concatenate(t_values, axis=1)

    def compute_null_distribution(self, probes: Array) -> Array:
        """Return the maximum t² over `probes` and directions under each permutation."""
        weights = self._contrast_weights[1:]
        batch_maxima = [
            np.abs(self._compute_t(batch, weights)).max(axis=(1, 2))
            for batch in _split_probes(probes)
        ]
        return np.asarray(np.max(batch_maxima, axis=0) ** 2)

    def extract_patterns(self, probes: Array, threshold: float) -> tuple[Array, Array]:
        """Factorise the difference of the covariances as D ~ P diag(c) P', greedily.

        Parameters
        ----------
        probes : array, shape (orientations, probes, rank)
        threshold : float
            Every pattern after the first needs a probe whose t² exceeds this.

        Returns
        -------
        patterns : array, shape (rank, patterns)
            P, scaled to noise of unit variance.
        power_changes : array, shape (patterns,)
            c, positive where the condition has more power.
        """
        trial_covs = np.concatenate(
            [self.condition_covs.mean(axis=1), self.reference_covs.mean(axis=1)]
        )
        difference_cov = np.tensordot(self._contrast_weights[0], trial_covs, 1).astype(float)
        directions = _make_direction_grid(len(probes))
        patterns: list[Array] = []
        power_changes = []
        while len(patterns) < POWER_CONTRAST.max_patterns:
            basis = orthonormalize_against(
                probes, np.reshape(patterns, (-1, len(difference_cov))).T
            )
            t_values = self.compute_t_values(basis)
            direction, probe = np.unravel_index(np.abs(t_values).argmax(), t_values.shape)
            if patterns and t_values[direction, probe] ** 2 <= threshold:
                break
            beamformer = directions[direction] @ basis[:, probe]
            null_patterns = self._contrast_weights[1:] @ (trial_covs @ beamformer)
            noise_std = np.median(np.std(null_patterns, axis=0))
            patterns.append(difference_cov @ beamformer / noise_std)
            power_changes.append(noise_std**2 / (beamformer @ difference_cov @ beamformer))
        return np.transpose(patterns), np.array(power_changes)
