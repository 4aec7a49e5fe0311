"""Summarise one analysis over all subjects, on the template."""

from pathlib import Path
from typing import Any

import numpy as np

from cuvee.algorithms.gpca.decomposition import GPCA_PARAMETERS
from cuvee.algorithms.gpca.rotation import VARIMAX
from cuvee.algorithms.maps import get_signed_peaks
from cuvee.algorithms.statistics.cluster_test import CLUSTER_TEST
from cuvee.algorithms.types import Array
from cuvee.anatomy.template import HEMISPHERES
from cuvee.bids.participants import Participants, read_participants
from cuvee.bids.tables import write_table
from cuvee.config import SummaryConfig
from cuvee.derivatives.gifti import write_gifti
from cuvee.derivatives.schemas.base import serialize_parameters
from cuvee.derivatives.schemas.group_arrays import GroupComponentArrays, GroupMaps
from cuvee.derivatives.schemas.group_design import GroupDesign
from cuvee.derivatives.schemas.group_sidecars import GroupSidecar
from cuvee.group.clusters import CLUSTER_COLUMNS, GROUP_CLUSTERS
from cuvee.group.cohort import IDENTITY_COLUMNS, Cohort, Member
from cuvee.group.effect_sizes import REGION_TEST_COLUMNS, VALUE_COLUMNS
from cuvee.group.effect_stack import EFFECT_STACK, EffectReader, EffectStack
from cuvee.group.grid import Grid, build_template_grid
from cuvee.group.group_gpca import GROUP_GPCA, GroupComponents, describe_components, fit_group_gpca
from cuvee.group.inference import GroupInference, run_group_inference
from cuvee.group.location import LOCATION
from cuvee.group.overlap import OVERLAP, compute_overlap
from cuvee.group.peaks import PEAKS
from cuvee.group.tables import (
    write_participant_table,
    write_region_table,
    write_score_table,
    write_time_course_table,
)

_PARAMETER_SETS = (
    *(EFFECT_STACK, CLUSTER_TEST, GROUP_CLUSTERS, PEAKS, LOCATION),
    *(OVERLAP, GROUP_GPCA, GPCA_PARAMETERS, VARIMAX),
)


def _save_components(path: Path, components: GroupComponents, cohort: Cohort) -> None:
    amplitudes = np.linalg.norm(components.mean_time_courses, axis=0)
    GroupComponentArrays(
        mean_time_courses=components.mean_time_courses / amplitudes.clip(1e-300),
        amplitudes=amplitudes,
        patterns=components.patterns.astype(np.float32),
        explained=components.explained,
        times=cohort.times,
        scores=components.scores,
        time_courses=components.time_courses.astype(np.float32),
        recordings=np.array([member.recording for member in cohort.members]),
    ).save(path)


def _build_maps(
    cohort: Cohort, grid: Grid, inference: GroupInference, bin_indices: Array
) -> GroupMaps:
    def expand_to_vertices(values: Array) -> Array:
        return np.asarray((grid.upsampler @ np.float32(values.T))[:, bin_indices])

    mean_map, subject_counts = compute_overlap(cohort, grid)
    labels = expand_to_vertices(inference.clusters.labels).astype(np.int16)
    time_courses = inference.cluster_values.time_courses.astype(np.float32)
    return GroupMaps(
        mean_map=mean_map,
        subject_counts=subject_counts,
        t_values=expand_to_vertices(inference.clusters.t_values),
        is_significant=labels > 0,
        cluster_labels=labels,
        times=cohort.times,
        units=cohort.units,
        effect=expand_to_vertices(inference.effect),
        cluster_time_courses=time_courses[..., 1:].mean(axis=1).swapaxes(1, 2),
        subject_time_courses=time_courses[..., 0],
    )


def _write_surfaces(paths: list[Path], maps: GroupMaps, patterns: Array) -> None:
    """Write one GIFTI file per hemisphere, with each vertex's extreme value over time."""
    arrays = {
        "mean": get_signed_peaks(maps.mean_map),
        "t": get_signed_peaks(maps.t_values),
        "significant": get_signed_peaks(maps.is_significant),
        "count": maps.subject_counts,
    }
    if maps.effect is not None:
        arrays["effect"] = get_signed_peaks(maps.effect)
    arrays |= {f"component{number}": pattern for number, pattern in enumerate(patterns.T, 1)}
    for hemisphere_index, (hemi, path) in enumerate(zip(HEMISPHERES, paths, strict=True)):
        halves = {name: np.split(values, 2)[hemisphere_index] for name, values in arrays.items()}
        write_gifti(path, hemi, halves)


def run(
    participants: list[str],
    components: Path,
    scores: Path,
    time_courses: Path,
    regions: Path,
    clusters: Path,
    subject_values: Path,
    region_tests: Path,
    maps: Path,
    left_gifti: Path,
    right_gifti: Path,
    sidecar: Path,
    members: list[dict[str, Any]],
    design: dict[str, Any],
    absence_reasons: dict[str, str],
    summary: dict[str, Any],
) -> None:
    """`participants` holds the path of participants.tsv, or is empty if the dataset has none."""
    settings, group_design = SummaryConfig(**summary), GroupDesign(**design)
    participant_table = read_participants(Path(*participants)) if participants else Participants()
    smoothing_mm = settings.group.smoothing_mm
    cohort = Cohort.from_members([Member(**member) for member in members], smoothing_mm)
    grid, reader = build_template_grid(smoothing_mm), EffectReader(cohort, group_design)
    stack = EffectStack.from_reader(reader, len(grid.vertices))
    inference = run_group_inference(reader, stack, grid, group_design, settings.group)
    group_components = fit_group_gpca(reader, stack, grid, settings)

    group_maps = _build_maps(cohort, grid, inference, stack.bin_indices)
    group_maps.save(maps)
    _write_surfaces([left_gifti, right_gifti], group_maps, group_components.patterns)
    _save_components(components, group_components, cohort)
    write_score_table(scores, cohort, group_components, participant_table)
    write_time_course_table(time_courses, cohort, group_components, participant_table)
    write_region_table(regions, cohort, participant_table)
    for path, columns, rows in (
        (clusters, CLUSTER_COLUMNS, inference.cluster_rows),
        (region_tests, REGION_TEST_COLUMNS, inference.region_rows),
    ):
        write_table(path, columns, (map(row.get, columns) for row in rows))
    value_rows = (
        (subject, number, *values)
        for number, cluster_values in enumerate(inference.cluster_values.values.tolist(), 1)
        for subject, values in zip(cohort.subjects, cluster_values, strict=True)
    )
    write_participant_table(subject_values, VALUE_COLUMNS, value_rows, participant_table)
    bin_starts = cohort.times[np.unique(stack.bin_indices, return_index=True)[1]]
    GroupSidecar(
        subject_count=len(cohort.subjects),
        subjects=cohort.subjects,
        members=[
            dict(zip(IDENTITY_COLUMNS, member.identity, strict=True)) for member in cohort.members
        ],
        absence_reasons=absence_reasons,
        unlisted_subjects=[
            subject for subject in cohort.subjects if participant_table.get_row(subject) is None
        ],
        units=cohort.units,
        result=inference.describe_outcome(),
        components=describe_components(group_components, len(cohort.subjects)),
        settings=settings.model_dump(include={"n_components", "select", "rotate", "group"}),
        design=design,
        subject_units=cohort.effect_units,
        effect_units=inference.effect_units,
        bin_seconds=float(bin_starts[1] - bin_starts[0]) if len(bin_starts) > 1 else None,
        global_change=inference.global_change,
        parameters=serialize_parameters(*_PARAMETER_SETS),
    ).save(sidecar)
