"""Group GPCA: one pattern per component, with a time course and a score per recording.

The data are all subjects' signed effect maps, stacked in time. They are smoothed, which is the
column metric, because source locations vary between subjects. The row metric gives every subject
unit power, so that no high-amplitude subject determines a component alone.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import fclusterdata

from cuvee.algorithms.gpca.decomposition import compute_peak_signs, fit_gpca
from cuvee.algorithms.gpca.rotation import compute_varimax_rotation
from cuvee.algorithms.statistics.linear_model import LinearModel
from cuvee.algorithms.types import Array
from cuvee.config.summary import SummaryConfig
from cuvee.group.cohort import MapKey
from cuvee.group.effect_stack import EffectReader, EffectStack, subtract_conditions
from cuvee.group.grid import Grid, describe_vertex

_BATCH_ROW_COUNT = 200  # rows added to the incremental SVD at a time


@dataclass(frozen=True)
class GroupGPCAParameters:
    """Constants of the group decomposition."""

    oversampling_count: int = 40
    """Extra components that the incremental SVD keeps. Trades truncation error against time."""
    extra_axis_count: int = 12
    """Principal axes beyond `n_components`, which absorb the variation of source locations."""
    min_power_fraction: float = 0.05
    """Axes with less shared power, relative to the largest, are left out."""
    merge_distance_fwhm: float = 1.5
    """Rotated axes whose peaks are closer, in units of the smoothing FWHM, are one source."""
    min_agreement_range: tuple[float, float] = (0.15, 0.5)
    """An axis needs three times the standard deviation of chance agreement, within these bounds.
    Agreement is about the fraction of subjects with the source."""


GROUP_GPCA = GroupGPCAParameters()


@dataclass(frozen=True)
class GroupComponents:
    """The group's components, in descending order of power. Amplitudes are in the maps' units."""

    patterns: Array  # (vertices, components), each with a peak of 1
    explained: Array  # (components,)
    agreement: Array  # (components,): 1 if the design explains all time courses, 0 if none
    mean_time_courses: Array  # (times, components): over subjects
    time_courses: Array  # (members, times, components)
    scores: Array  # (members, components): the fitted amplitude at the principal time course's peak
    detected_scores: Array  # (members, components): likewise, of the detected maps


def _center_map(values: Array, reader: EffectReader) -> Array:
    """Subtract the median from a plain power map, whose zero in dB is arbitrary."""
    is_plain_power = reader.cohort.is_power and not reader.cohort.has_against
    return values - np.median(values) if is_plain_power else values


def _normalize_map(values: Array, reader: EffectReader) -> Array:
    centered = _center_map(values.astype(float), reader)
    return np.asarray(centered / (np.linalg.norm(centered) or 1))


def _compute_principal_axes(stack: EffectStack, reader: EffectReader, axis_count: int) -> Array:
    """Return the leading right singular vectors (nodes, axes), by an SVD updated in batches."""
    sketch = np.zeros((0, stack.maps.shape[2]))
    rank = axis_count + GROUP_GPCA.oversampling_count
    subject_count, bin_count, _ = stack.maps.shape
    batch_count = min(subject_count, 1 + subject_count * bin_count // _BATCH_ROW_COUNT)
    for batch in np.array_split(stack.maps, batch_count):
        fit = fit_gpca(np.vstack([sketch, *(_normalize_map(x, reader) for x in batch)]), rank)
        sketch = (fit.v * fit.d).T
    return fit.v[:, :axis_count]


def _project_members(reader: EffectReader, grid: Grid, filters: Array) -> tuple[Array, Array]:
    """Return the time courses (members, times, components) of the effect and detected maps."""
    filters = filters.astype(np.float32)
    vertex_filters = grid.smoother.T @ filters
    time_courses, detected = [], []
    for _, member, conditions in reader.iter_conditions():
        effect = subtract_conditions(conditions)[: len(filters)]
        time_courses.append(_center_map(effect, reader).T @ filters)
        detected.append(reader.cohort.read_map(member, MapKey.DETECTED).T @ vertex_filters)
    return np.array(time_courses), np.array(detected)


def _compute_agreement(time_courses: Array, model: LinearModel) -> Array:
    """Return the adjusted fraction of (subjects, times, components) that the design explains.

    For a mean it is the mean product of two subjects' time courses, over the mean square.
    """
    if model.degrees_of_freedom < 1:
        return np.ones(time_courses.shape[2])
    residuals = np.tensordot(model.make_residual_operator(), time_courses, 1)
    residual_variance = np.sum(residuals**2, axis=(0, 1)) / model.degrees_of_freedom
    return np.asarray(1 - residual_variance / np.mean(time_courses**2, axis=0).sum(axis=0))


def _rotate_to_sources(axes: Array, power: Array, grid: Grid, merge_distance_mm: float) -> Array:
    """Return the combinations (axes, sources) of the axes that contain one source each.

    Variation in a source's location adds axes, which varimax turns into adjacent focal patterns.
    Each cluster of those is reduced to its first principal component.
    """
    rotation = compute_varimax_rotation(axes[:, None])
    peak_positions = grid.positions[np.abs(axes @ rotation).argmax(axis=0)]
    labels = [1]
    if len(peak_positions) > 1:
        labels = fclusterdata(peak_positions, merge_distance_mm, "distance", method="average")
    combinations = []
    for label in np.unique(labels):
        subspace = rotation[:, np.equal(labels, label)]
        _, eigenvectors = np.linalg.eigh((subspace.T * power) @ subspace)
        combinations.append(subspace @ eigenvectors[:, -1])
    return np.transpose(combinations)


def _select_components(
    axes: Array,
    time_courses: Array,
    power: Array,
    grid: Grid,
    model: LinearModel,
    settings: SummaryConfig,
) -> Array:
    """Return the components as orthonormal combinations of the axes, in descending power."""
    shared_power = power
    if settings.select:  # before the rotation, which would cut a source up along the other axes
        agreement = _compute_agreement(time_courses, model)
        subject_count, bin_count, _ = time_courses.shape
        null_dof = subject_count * max(model.degrees_of_freedom, 1) * bin_count
        null_std = np.sqrt(2 * model.matrix.shape[1] / null_dof)
        threshold = np.clip(3 * null_std, *GROUP_GPCA.min_agreement_range)
        shared_power = power * agreement * (agreement > threshold)
    mixing = np.eye(len(power))[
        :, shared_power > GROUP_GPCA.min_power_fraction * shared_power.max()
    ]
    if settings.rotate and mixing.size:
        merge_distance_mm = GROUP_GPCA.merge_distance_fwhm * settings.group.smoothing_mm
        mixing = mixing @ _rotate_to_sources(axes @ mixing, power @ mixing, grid, merge_distance_mm)
    order = np.argsort(-power @ mixing**2)
    return mixing[:, order[: settings.n_components]]


def _compute_score_weights(time_courses: Array) -> Array:
    """Return the regression weights (times, components) on waveforms with a peak of 1.

    A waveform is the principal one of (members, times, components); the mean may cancel.
    """
    by_component = np.moveaxis(time_courses, 2, 0)
    waveforms = np.linalg.svd(by_component, full_matrices=False)[2][:, 0].T
    return np.asarray(waveforms * compute_peak_signs(waveforms) * np.abs(waveforms).max(axis=0))


def fit_group_gpca(
    reader: EffectReader, stack: EffectStack, grid: Grid, settings: SummaryConfig
) -> GroupComponents:
    """Fit the components that the subjects have in common.

    Parameters
    ----------
    reader : EffectReader
    stack : EffectStack
    grid : Grid
    settings : Summary
        `n_components`, `select`, `rotate` and `group.smoothing_mm` apply.

    Returns
    -------
    components : GroupComponents
        Members are in the order of `cohort.members`.

    References
    ----------
    Allen GI, Grosenick L, Taylor J (2014). A generalized least-square matrix decomposition.
    Journal of the American Statistical Association 109:145–159.
    """
    axis_count = settings.n_components + GROUP_GPCA.extra_axis_count
    axes = _compute_principal_axes(stack, reader, axis_count)
    normalized = np.array([_normalize_map(values, reader) @ axes for values in stack.maps])
    power = np.sum(normalized**2, axis=(0, 1))
    mixing = np.zeros((0, 0))
    if axes.size:  # otherwise all maps are zero
        mixing = _select_components(axes, normalized, power, grid, reader.model, settings)
    patterns = axes @ mixing
    peak_values = compute_peak_signs(patterns) * np.abs(patterns).max(axis=0)

    time_courses, detected = _project_members(reader, grid, patterns * peak_values)
    weights = [member.weight for member in reader.cohort.members]
    mean_time_courses = np.tensordot(weights, time_courses, 1) / len(stack.maps)
    score_weights = _compute_score_weights(time_courses)
    return GroupComponents(
        patterns=grid.upsampler @ (patterns / peak_values),
        explained=power @ mixing**2 / len(stack.maps),
        agreement=_compute_agreement(normalized @ mixing, reader.model),
        mean_time_courses=mean_time_courses,
        time_courses=time_courses,
        scores=np.sum(time_courses * score_weights, axis=1),
        detected_scores=np.sum(detected * score_weights, axis=1),
    )


def describe_components(components: GroupComponents, subject_count: int) -> list[dict[str, Any]]:
    """Return the sidecar's `Components`. Agreement is undefined for one subject."""
    return [
        {
            "Peak": describe_vertex(pattern.argmax()),
            "Explained": explained,
            "Agreement": agreement if subject_count > 1 else None,
        }
        for pattern, explained, agreement in zip(
            components.patterns.T, components.explained, components.agreement, strict=True
        )
    ]
