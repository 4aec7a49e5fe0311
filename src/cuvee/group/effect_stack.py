"""The subjects' effect maps, in the form in which a design is fitted to them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cuvee.algorithms.statistics.linear_model import LinearModel
from cuvee.algorithms.types import Array
from cuvee.derivatives.schemas.group_design import GroupDesign
from cuvee.group.cohort import Cohort, Member


@dataclass(frozen=True)
class EffectStackParameters:
    """The time resolution, and the comparison of amplitudes between recordings."""

    bin_seconds: float = 0.01
    """Samples are averaged in bins of at most this width, so that a 20 ms effect fills one."""
    max_bytes: float = 8e8
    """Bins are widened beyond this: 85 bins of 500 subjects, or 10 s of 40 subjects."""
    amplitude_floor: float = 4.0
    """In mean noise variances. Less leaves a bias from noise; more makes the amplitude quadratic,
    so that a group that varies more would seem larger."""


EFFECT_STACK = EffectStackParameters()


class EffectReader:
    """Reads the members' effects in a form that has no bias under `design`.

    Noise shrinks a cross-validated amplitude, so recordings with fewer trials would seem to have a
    smaller response. The squared amplitude q has no such bias. Where the design compares
    recordings, the amplitude is therefore sqrt(q + c) - sqrt(c), with one floor c for all of them:
    linear in q within the noise, and linear in the amplitude above it.
    """

    def __init__(self, cohort: Cohort, design: GroupDesign):
        if design.subjects != cohort.subjects:
            raise ValueError(f"The design has rows {design.subjects}, expected {cohort.subjects}.")
        self.cohort = cohort
        self.model = LinearModel(
            np.array(design.matrix), design.effect_index, is_slope=bool(design.unit_suffix)
        )
        self.is_paired = any(member.weight < 0 for member in cohort.members)
        self.is_comparison = self.is_paired or np.ptp(self.model.matrix[:, design.effect_index]) > 0

    @property
    def has_null(self) -> bool:
        """Whether the effect can be zero, which the mean of plain power maps cannot."""
        return self.is_comparison or self.cohort.has_against or not self.cohort.is_power

    @property
    def is_two_sided(self) -> bool:
        """False for the mean of one response, whose amplitude cannot be negative."""
        return self.is_comparison or self.cohort.has_against

    def iter_conditions(self) -> Iterator[tuple[int, Member, Array]]:
        """Yield each member's subject index, the member, and its (1 or 2, rows, times) maps."""
        cohort = self.cohort
        is_squared = self.is_comparison and not cohort.is_power
        floor = EFFECT_STACK.amplitude_floor * float(np.mean(cohort.noise_variances)) + 1e-30
        for index, members in enumerate(cohort.members_by_subject.values()):
            for member in members:
                maps = cohort.read_conditions(member, is_squared)
                if is_squared:  # below zero, the tangent
                    maps /= np.sqrt(maps.clip(0) + floor) + floor**0.5
                yield index, member, maps


def subtract_conditions(maps: Array) -> Array:
    """Return the effect, given one condition or two along the first axis."""
    return np.asarray(maps[0] - maps[1] if len(maps) == 2 else maps[0])


def _assign_bins(times: Array, bytes_per_bin: int) -> Array:
    """Return the index of each sample's bin."""
    step = times[1] - times[0] if len(times) > 1 else np.inf
    width = max(1, int(EFFECT_STACK.bin_seconds / step + 1e-6))
    width = max(width, int(np.ceil(len(times) * bytes_per_bin / EFFECT_STACK.max_bytes)))
    return np.arange(len(times)) // width


def average_bins(values: Array, bin_indices: Array) -> Array:
    """Average the last axis of `values` within the bins of consecutive samples."""
    _, starts, counts = np.unique(bin_indices, return_index=True, return_counts=True)
    return np.asarray(np.add.reduceat(values, starts, axis=-1) / counts.astype(values.dtype))


@dataclass(frozen=True)
class EffectStack:
    """One smoothed map for each subject: the weighted sum of the effects of its members."""

    maps: Array  # (subjects, bins, nodes), float32
    region_values: Array  # (subjects, bins, regions), not smoothed
    noise_variances: Array  # (subjects,)
    bin_indices: Array  # (times,)

    @classmethod
    def from_reader(cls, reader: EffectReader, node_count: int) -> EffectStack:
        cohort, subject_count = reader.cohort, len(reader.cohort.subjects)
        bin_indices = _assign_bins(cohort.times, 4 * subject_count * node_count)
        shape = subject_count, bin_indices[-1] + 1
        maps = np.zeros((*shape, node_count), np.float32)
        region_values = np.zeros((*shape, len(cohort.region_keys)))
        noise_variances = np.zeros(subject_count)
        members = zip(reader.iter_conditions(), cohort.noise_variances, strict=True)
        for (index, member, conditions), variance in members:
            binned = member.weight * average_bins(subtract_conditions(conditions), bin_indices).T
            maps[index] += binned[:, :node_count]
            region_values[index] += binned[:, node_count:]
            noise_variances[index] += member.weight**2 * variance
        return cls(maps, region_values, noise_variances, bin_indices)

    @cached_property
    def global_change(self) -> Array:
        """(subjects,): the median over the cortex, which a focal effect hardly moves."""
        return np.array([np.median(values) for values in self.maps])

    def compute_weights(self, model: LinearModel) -> Array:
        """Return each subject's precision: 1 / (its noise variance + that between subjects).

        The latter is taken to be at least the median noise variance, since it is largest where
        the effect is. So no subject has more than twice the median weight.
        """
        scatter = sum(values @ values.T for values in self.maps.swapaxes(0, 1)) / self.maps[0].size
        to_residuals = model.make_residual_operator(keeps_effect=True)
        mean_squares = np.sum(to_residuals @ scatter * to_residuals, axis=1)
        excess = np.median(mean_squares - self.noise_variances)
        between_variance = max(excess, np.median(self.noise_variances), 1e-30)
        return np.asarray(between_variance / (self.noise_variances + between_variance))
