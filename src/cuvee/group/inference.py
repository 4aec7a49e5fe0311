"""Everything that a group's design says about its effect maps."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cuvee.algorithms.types import Array
from cuvee.config.summary import GroupConfig
from cuvee.derivatives.schemas.group_design import GroupDesign
from cuvee.derivatives.schemas.group_sidecars import UNTESTED_PREFIX
from cuvee.group.clusters import (
    GroupClusters,
    draw_group_signs,
    find_group_clusters,
    get_skip_reason,
)
from cuvee.group.effect_sizes import (
    ClusterValues,
    measure_clusters,
    run_column_tests,
    run_region_tests,
)
from cuvee.group.effect_stack import EffectReader, EffectStack
from cuvee.group.grid import Grid


@dataclass(frozen=True)
class GroupInference:
    effect: Array  # (bins, nodes), with equal weights
    effect_units: str
    clusters: GroupClusters
    cluster_values: ClusterValues
    cluster_rows: list[dict[str, Any]]  # by `CLUSTER_COLUMNS`
    region_rows: list[dict[str, Any]]  # by `REGION_TEST_COLUMNS`
    global_change: dict[str, float] | None
    skip_reason: str | None  # why the group was not tested

    def describe_outcome(self) -> str:
        """Return the sidecar's `Result`."""
        if self.skip_reason:
            return f"{UNTESTED_PREFIX}: {self.skip_reason}"
        count = len(self.cluster_rows)
        return f"{count} significant" if count else "No significant cluster"


def run_group_inference(
    reader: EffectReader, stack: EffectStack, grid: Grid, design: GroupDesign, settings: GroupConfig
) -> GroupInference:
    """Estimate the design's effect and, if the group allows it, test clusters and regions."""
    variance_groups = np.array(design.variance_groups)
    units = {"effect_units": reader.cohort.effect_units + design.unit_suffix}
    clusters, region_rows, global_change = GroupClusters.make_empty(stack), [], None
    if not (skip_reason := get_skip_reason(reader, settings.alpha)):
        clusters = find_group_clusters(reader, stack, grid, settings)
        signs = draw_group_signs(reader, settings)
        region_rows = run_region_tests(reader, stack, variance_groups, signs)
        if reader.cohort.is_power:
            medians = stack.global_change[:, None]
            (global_change,) = run_column_tests(reader, medians, variance_groups, signs)

    cluster_values = measure_clusters(reader, clusters.clusters, stack.bin_indices)
    cluster_rows = []
    for cluster, values in zip(clusters.clusters, cluster_values.values, strict=True):
        estimates = reader.model.estimate_effects(values[:, :1], variance_groups)
        sizes = {"effect": estimates.effect.item(), "cohens_d": estimates.cohens_d.item()}
        cluster_rows.append(cluster.row | sizes | units)
    return GroupInference(
        effect=np.tensordot(reader.model.estimator.astype(np.float32), stack.maps, 1),
        clusters=clusters,
        cluster_values=cluster_values,
        cluster_rows=cluster_rows,
        region_rows=[row | units for row in region_rows],
        global_change=global_change,
        skip_reason=skip_reason,
        **units,
    )
