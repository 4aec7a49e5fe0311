"""The cluster-mass test of one effect of a linear model (Maris and Oostenveld 2007)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from cuvee.algorithms.statistics.clusters import Clusters, find_clusters
from cuvee.algorithms.statistics.linear_model import (
    LinearModel,
    SignFlipFit,
    compute_p_values,
)
from cuvee.algorithms.types import Array


@dataclass(frozen=True)
class ClusterTestParameters:
    """The constants of the statistic."""

    prior_degrees_of_freedom: float = 20.0
    """The weight of the map's median variance in each point's (Smyth 2004). With few rows, the
    largest plain t is mostly a variance that is small by chance. Much more would let one strong
    effect dominate the null distribution, and hide weaker ones."""
    unadjusted_p: float = 0.05
    """Two-sided and uncorrected: decides where the global change may be subtracted."""


CLUSTER_TEST = ClusterTestParameters()


@dataclass(frozen=True)
class ClusterTestResult:
    """Maps of the shape (bins, nodes), and the null distribution."""

    t_values: Array
    labels: Array  # the index of each point's cluster, or -1
    p_values: Array  # (clusters,)
    threshold: float  # of |t|
    null_masses: Array  # (flips,): the largest sum of |t| - `threshold` in a cluster of all points


class _ModeratedT:
    """The statistic. A `global_change` (rows,) is a nuisance that all points of a row share.

    Subtracting it sharpens the test, but would turn a widespread increase into a decrease
    elsewhere. So the adjusted t replaces a smaller unadjusted one only where that has the same sign
    and is significant without correction, and never against a global effect that is.
    """

    def __init__(self, model: LinearModel, data: Array, global_change: Array | None):
        prior_dof = CLUSTER_TEST.prior_degrees_of_freedom
        self._min_t = stdtrit(
            model.degrees_of_freedom + prior_dof, 1 - CLUSTER_TEST.unadjusted_p / 2
        )
        self.fit = SignFlipFit(model, data, prior_dof)
        self._adjusted_fits = []
        if global_change is not None:
            column = global_change[:, None]
            self._adjusted_fits = [
                SignFlipFit(model, data - column, prior_dof),
                SignFlipFit(model, column),
            ]

    def select_prior_points(self, points: Array) -> None:
        for fit in (self.fit, *self._adjusted_fits[:1]):
            fit.select_prior_points(points)

    def compute(self, signs: Array) -> Array:
        effects, errors = self.fit.compute_effects(signs)
        t_values = np.divide(effects, errors, out=errors)
        if not self._adjusted_fits:
            return np.asarray(t_values)
        (local_effects, local_errors), (global_effects, global_errors) = (
            fit.compute_effects(signs) for fit in self._adjusted_fits
        )
        directions = np.sign(effects)
        local_t = directions * local_effects / local_errors * (np.abs(t_values) > self._min_t)
        local_t *= directions * global_effects > -self._min_t * global_errors
        return np.asarray(directions * np.maximum(np.abs(t_values), local_t))


def run_cluster_test(
    model: LinearModel,
    maps: Array,
    neighbour_offsets: Array,
    signs: Array,
    cluster_p: float,
    alpha: float,
    is_two_sided: bool = True,
    global_change: Array | None = None,
) -> ClusterTestResult:
    """Test the model's effect, with the family-wise error controlled over space and time.

    Parameters
    ----------
    model : LinearModel
    maps : float32 array, shape (rows, bins, nodes)
    neighbour_offsets : array
        From `make_neighbour_table`.
    signs : array, shape (flips, rows)
        From `draw_signs`.
    cluster_p : float
        The uncorrected p-value below which points form clusters.
    alpha : float
        Clusters below this are left out of the null distribution of the others (Holm's step-down
        method), since the flips that resemble a strong effect would hide a weaker one.
    is_two_sided : bool
        Otherwise only a positive effect is tested.
    global_change : array, shape (rows,), optional

    Returns
    -------
    result : ClusterTestResult
    """
    dof = model.degrees_of_freedom + CLUSTER_TEST.prior_degrees_of_freedom
    threshold = float(stdtrit(dof, 1 - cluster_p / (1 + is_two_sided)))
    statistic = _ModeratedT(model, maps.reshape(len(maps), -1), global_change)
    is_tested = np.ones(maps.shape[1:], np.float32)

    def measure_clusters(flips: Array) -> tuple[Array, Clusters, Array]:
        t_values = statistic.compute(flips).reshape(len(flips), *maps.shape[1:])
        t_values *= is_tested
        clusters = find_clusters(t_values, threshold, neighbour_offsets, is_two_sided)
        return t_values, clusters, clusters.compute_masses(np.abs(clusters.values) - threshold)

    def compute_null_masses() -> Array:
        batch_maxima = []
        for batch in statistic.fit.split_signs(signs):
            _, clusters, masses = measure_clusters(batch)
            batch_maxima.append(np.zeros(len(batch)))
            np.maximum.at(batch_maxima[-1], clusters.map_indices, masses)
        return np.concatenate(batch_maxima)

    t_values, observed, masses = measure_clusters(signs[:1])
    labels = np.full(maps.shape[1:], -1)
    labels.flat[observed.points] = observed.labels
    null_masses = compute_null_masses()
    p_values = compute_p_values(masses, null_masses)
    is_rejected = np.zeros(len(masses), bool)
    while np.any(p_values[~is_rejected] < alpha) and np.any(p_values >= alpha):
        is_rejected = p_values < alpha
        is_tested.flat[observed.points[is_rejected[observed.labels]]] = 0
        statistic.select_prior_points(np.flatnonzero(is_tested))
        excess = np.abs(statistic.compute(signs[:1])[0, observed.points]) - threshold
        masses = observed.compute_masses(excess.clip(0))
        remaining_p_values = compute_p_values(masses[~is_rejected], compute_null_masses())
        p_values[~is_rejected] = remaining_p_values.clip(p_values[is_rejected].max())
    return ClusterTestResult(t_values[0], labels, p_values, threshold, null_masses)
