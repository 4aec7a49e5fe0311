"""The group's significant effects: the cluster test of its design, and a row for each source."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cuvee.algorithms.statistics.cluster_test import run_cluster_test
from cuvee.algorithms.statistics.linear_model import draw_signs
from cuvee.algorithms.types import Array
from cuvee.config.summary import GroupConfig
from cuvee.group.effect_stack import EffectReader, EffectStack
from cuvee.group.grid import Grid, describe_vertex, find_nearest_vertex
from cuvee.group.location import locate_effect, read_patch_fractions
from cuvee.group.peaks import Peak, PeakFinder

CLUSTER_COLUMNS = (
    *("cluster", "x", "y", "z", "hemi", "region", "area_cm2", "p_value", "sign", "mass"),
    *("peak_t", "latency_s", "start_s", "stop_s", "vertex"),
    *("effect", "effect_units", "cohens_d", "radius95_mm"),
)


@dataclass(frozen=True)
class GroupClusterParameters:
    """Constants of the group's tests, and of a cluster's effect size."""

    core_fraction: float = 0.9
    """Of the peak. The effect is measured above it, since a cluster grows with the sample."""
    seed: int = 0
    """Of the sign flips."""


GROUP_CLUSTERS = GroupClusterParameters()


@dataclass(frozen=True)
class GroupCluster:
    row: dict[str, Any]  # by `CLUSTER_COLUMNS`, without the effect size
    core_nodes: Array  # (nodes,), a mask
    core_bins: Array  # (bins,), a mask


@dataclass(frozen=True)
class GroupClusters:
    t_values: Array  # (bins, nodes); zero if no test was run
    labels: Array  # (bins, nodes): the number of the significant cluster, or 0
    clusters: list[GroupCluster]  # the largest effect first

    @classmethod
    def make_empty(cls, stack: EffectStack) -> GroupClusters:
        shape = stack.maps.shape[1:]
        return cls(np.zeros(shape, np.float32), np.zeros(shape, np.int16), [])


def get_skip_reason(reader: EffectReader, alpha: float) -> str | None:
    """Return why the group cannot be tested, or None."""
    if not reader.has_null:
        return "these maps have no null to be compared with"
    # A two-sided test gives no p-value below 2 / 2^n.
    min_subject_count = int(np.log2(2 / alpha)) + 1
    if len(reader.cohort.subjects) < min_subject_count:
        return f"a p-value below {alpha:g} needs at least {min_subject_count} subjects"
    return None


def draw_group_signs(reader: EffectReader, settings: GroupConfig) -> Array:
    subject_count, seed = len(reader.cohort.subjects), GROUP_CLUSTERS.seed
    return draw_signs(subject_count, settings.n_permutations, reader.is_two_sided, seed)


def _describe_timing(times: Array, bin_indices: Array, peak: Peak) -> dict[str, float]:
    """Return a cluster's latency, start and stop in seconds; nothing for a map without time."""
    if len(times) == 1:
        return {}
    cluster_times = times[peak.mask.any(axis=1)[bin_indices]]
    return {
        "latency_s": times[bin_indices == peak.bin_index].mean(),
        "start_s": cluster_times[0],
        "stop_s": cluster_times[-1],
    }


def find_group_clusters(
    reader: EffectReader, stack: EffectStack, grid: Grid, settings: GroupConfig
) -> GroupClusters:
    """Test the design's effect on the subjects' smoothed maps, and locate what is significant.

    Parameters
    ----------
    reader : EffectReader
    stack : EffectStack
    grid : Grid
    settings : GroupConfig
        The cluster-forming threshold, the significance level and the number of sign flips.

    Returns
    -------
    result : GroupClusters
    """
    cohort = reader.cohort
    model = replace(reader.model, weights=stack.compute_weights(reader.model))
    test = run_cluster_test(
        model,
        stack.maps,
        grid.neighbour_offsets,
        draw_group_signs(reader, settings),
        settings.cluster_p,
        settings.alpha,
        reader.is_two_sided,
        stack.global_change if cohort.is_power else None,
    )
    result = replace(GroupClusters.make_empty(stack), t_values=test.t_values)
    if not np.any(test.p_values < settings.alpha):
        return result

    effect = np.tensordot(model.estimator.astype(np.float32), stack.maps, 1)
    patch_fractions = read_patch_fractions(cohort, grid, stack.bin_indices)
    peaks = PeakFinder(grid.positions).find_peaks(
        effect, patch_fractions.mean(axis=0, dtype=np.float32), test, settings.alpha
    )
    for number, peak in enumerate(peaks, 1):
        result.labels[peak.mask] = number
        other_peaks = [other for other in peaks if other is not peak]
        position, radius = locate_effect(
            peak, other_peaks, model, stack.maps, patch_fractions, grid.positions
        )
        point = peak.bin_index, peak.node
        row = {
            "cluster": number,
            **describe_vertex(find_nearest_vertex(position)),
            "radius95_mm": round(radius, 1),
            "area_cm2": round(grid.areas[peak.mask.any(axis=0)].sum(), 1),
            "p_value": peak.p_value,
            "sign": peak.sign,
            "mass": test.t_values[peak.mask].sum(),
            "peak_t": test.t_values[point],
            **_describe_timing(cohort.times, stack.bin_indices, peak),
        }
        is_core = peak.mask & (effect / effect[point] >= GROUP_CLUSTERS.core_fraction)
        result.clusters.append(GroupCluster(row, is_core[peak.bin_index], is_core[:, peak.node]))
    return result
