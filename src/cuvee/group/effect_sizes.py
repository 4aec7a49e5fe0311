"""Effect sizes: each subject's value in a cluster, and the effect in each region."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from cuvee.algorithms.statistics.cluster_test import CLUSTER_TEST
from cuvee.algorithms.statistics.linear_model import EffectEstimates, run_max_t_test
from cuvee.algorithms.types import Array
from cuvee.group.clusters import GroupCluster
from cuvee.group.effect_stack import (
    EffectReader,
    EffectStack,
    average_bins,
    subtract_conditions,
)

VALUE_COLUMNS = "participant_id", "cluster", "effect", "condition", "against"
REGION_TEST_COLUMNS = (
    *("annotation", "hemi", "region", "effect", "effect_units", "ci_low", "ci_high", "cohens_d"),
    *("t", "p_value", "latency_s", "peak_effect", "peak_p_value"),
)


@dataclass(frozen=True)
class ClusterValues:
    """The subjects' means over each cluster's core. The last axis has `VALUE_COLUMNS[2:]`."""

    time_courses: Array  # (clusters, subjects, times, 3)
    values: Array  # (clusters, subjects, 3)


def measure_clusters(
    reader: EffectReader, clusters: list[GroupCluster], bin_indices: Array
) -> ClusterValues:
    """Average the subjects' conditions or, in a paired comparison, their two sides."""
    cohort = reader.cohort
    sides = np.zeros((2, len(clusters), len(cohort.subjects), len(cohort.times)))
    if clusters:
        filters = np.array([cluster.core_nodes / cluster.core_nodes.sum() for cluster in clusters])
        for index, member, conditions in reader.iter_conditions():
            means = abs(member.weight) * filters @ conditions[:, : filters.shape[1]]
            if reader.is_paired:
                sides[int(member.weight < 0), :, index] += subtract_conditions(means)
            else:
                sides[: len(means), :, index] += means
    against = sides[1] if reader.is_paired or cohort.has_against else np.nan * sides[1]
    time_courses = np.stack([sides[0] - sides[1], sides[0], against], axis=-1)
    values = np.zeros((*time_courses.shape[:2], 3))
    for index, cluster in enumerate(clusters):
        values[index] = time_courses[index][:, cluster.core_bins[bin_indices]].mean(axis=1)
    return ClusterValues(time_courses, values)


def _list_rows(estimates: EffectEstimates, p_values: Array) -> list[dict[str, Any]]:
    columns = {spec.name: getattr(estimates, spec.name) for spec in fields(estimates)}
    columns["p_value"] = p_values
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def run_column_tests(
    reader: EffectReader, values: Array, variance_groups: Array, signs: Array
) -> list[dict[str, Any]]:
    """Return the effect and its corrected p-value for each column of (subjects, columns).

    Subjects have equal weights, so that the same model on the subjects' table gives these effects.
    """
    _, p_values = run_max_t_test(reader.model, values, signs, reader.is_two_sided)
    return _list_rows(reader.model.estimate_effects(values, variance_groups), p_values)


def run_region_tests(
    reader: EffectReader, stack: EffectStack, variance_groups: Array, signs: Array
) -> list[dict[str, Any]]:
    """Test each region's mean over the window and, if maps have time, its most reliable bin."""
    cohort, values = reader.cohort, stack.region_values
    window_means = np.average(values, axis=1, weights=np.bincount(stack.bin_indices))
    rows = run_column_tests(reader, window_means, variance_groups, signs)
    for row, key in zip(rows, cohort.region_keys, strict=True):
        row |= dict(zip(REGION_TEST_COLUMNS, key, strict=False))
    if len(cohort.times) > 1:
        t_values, p_values = (
            array.reshape(values.shape[1:])
            for array in run_max_t_test(
                reader.model,
                values.reshape(len(values), -1),
                signs,
                reader.is_two_sided,
                CLUSTER_TEST.prior_degrees_of_freedom,
            )
        )
        peak_bins = (np.abs(t_values) if reader.is_two_sided else t_values).argmax(axis=0)
        bin_times = average_bins(cohort.times, stack.bin_indices)
        for index, (row, peak_bin) in enumerate(zip(rows, peak_bins, strict=True)):
            row["latency_s"] = bin_times[peak_bin]
            row["peak_effect"] = reader.model.estimator @ values[:, peak_bin, index]
            row["peak_p_value"] = p_values[peak_bin, index]
    return rows
