"""The recordings of a group, read one at a time and resampled to a common time axis."""

from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from cuvee.algorithms.types import Array
from cuvee.anatomy.atlas import SurfaceMorph
from cuvee.anatomy.template import N_VERTICES
from cuvee.derivatives.enums import Units
from cuvee.derivatives.schemas.anatomy_arrays import MorphedMapArrays
from cuvee.derivatives.schemas.effect_arrays import EffectArrays
from cuvee.errors import InputError
from cuvee.group.grid import build_template_grid

IDENTITY_COLUMNS = ("participant_id", "session", "recording")
_TIME_TOLERANCE = 1e-6  # s: times that differ by less are equal


class MapKey(StrEnum):
    """The maps in a recording's `maps.npz`, by their fields in `MorphedMapArrays`."""

    DETECTED = "detected"
    UNTHRESHOLDED = "unthresholded"


@dataclass(frozen=True)
class Member:
    """One recording's results for the group's analysis."""

    participant_id: str
    session: str | None
    recording: str
    maps: str  # the path of maps.npz
    regions: str  # the path of regions.tsv
    effect: str  # the path of effect.npz
    atlas: str  # the paths of its anatomy's atlas.npz and morph.npz
    morph: str
    analysis: str  # differs between the members of a paired comparison of analyses
    weight: float  # in its subject's map

    @property
    def identity(self) -> tuple[str, str | None, str]:
        """The values of `IDENTITY_COLUMNS`."""
        return self.participant_id, self.session, self.recording


@lru_cache(maxsize=1)  # the members of a study on the template share one
def _build_node_operator(
    morph: str, atlas: str, vertices: tuple[tuple[int, ...], ...], smoothing_mm: float
) -> sparse.csr_array:
    """Return the (nodes, sources) matrix that morphs and smooths a map on `vertices`."""
    operator = SurfaceMorph.from_files(Path(morph), Path(atlas), list(map(np.array, vertices)))
    matrix = operator.build_matrix(np.ones(sum(map(len, vertices))))
    grid = build_template_grid(smoothing_mm)
    matrix = grid.smoother @ matrix
    # A forward model may lack sources, which must not count as values of zero.
    row_sums = matrix.sum(axis=1)
    covered = np.flatnonzero(row_sums)
    rows = covered[KDTree(grid.positions[covered]).query(grid.positions)[1]]
    return sparse.csr_array(sparse.diags_array(1 / row_sums[rows]) @ matrix[rows])


def _read_region_keys(member: Member) -> list[tuple[str, ...]]:
    (keys,) = MorphedMapArrays.load_fields(Path(member.maps), "region_keys")
    return list(map(tuple, keys.tolist()))


@dataclass(frozen=True)
class Cohort:
    """The members of a group. Maps are not cached, so memory does not grow with their number.

    The *rows* of an effect map are the nodes of the grid, followed by `region_keys`.
    """

    members_by_subject: dict[str, list[Member]]
    times: Array  # s: the interval that all members cover, at the lowest sampling rate
    units: Units  # of the patches
    effect_units: Units
    region_keys: list[tuple[str, ...]]  # the annotation, hemisphere and name; all members have them
    has_against: bool  # whether any member is a contrast
    noise_variances: list[float]  # of each member's effect
    smoothing_mm: float

    @classmethod
    def from_members(cls, members: list[Member], smoothing_mm: float) -> Cohort:
        """Sort the members by subject; raise `InputError` if their maps are not comparable."""
        if not members:
            raise InputError("No subject has a result for this analysis; see status.tsv.")
        members_by_subject: dict[str, list[Member]] = {}
        time_axes, region_sets, recording_by_units = [], [], {}
        members = sorted(members, key=lambda member: (member.participant_id, member.recording))
        for member in members:
            members_by_subject.setdefault(member.participant_id, []).append(member)
            times, *units = MorphedMapArrays.load_fields(
                Path(member.maps), "times", "units", "effect_units"
            )
            time_axes.append(times)
            region_sets.append(set(_read_region_keys(member)))
            recording_by_units[units[1]] = member.recording
        if len(recording_by_units) > 1:
            first, second, *_ = (f"{name} ({units})" for units, name in recording_by_units.items())
            raise InputError(
                f"{first} and {second} have different units; "
                "run all subjects with the same settings."
            )
        return cls(
            members_by_subject=members_by_subject,
            times=_find_common_times(time_axes),
            units=Units(units[0]),
            effect_units=Units(units[1]),
            region_keys=sorted(set.intersection(*region_sets)),
            has_against=any(EffectArrays.has_field(Path(m.effect), "against") for m in members),
            noise_variances=[
                EffectArrays.load_fields(Path(member.effect), "noise_variance")[0]
                for member in members
            ],
            smoothing_mm=smoothing_mm,
        )

    @property
    def subjects(self) -> list[str]:
        return list(self.members_by_subject)

    @property
    def members(self) -> list[Member]:
        return [member for members in self.members_by_subject.values() for member in members]

    @property
    def is_power(self) -> bool:
        """Whether patches keep their sign (a change of power), or drop it (a dipole's polarity)."""
        return self.effect_units is Units.DECIBELS

    def _resample(self, values: Array, times: Array, description: str) -> Array:
        """Interpolate the last axis of `values` linearly from `times` to the cohort's."""
        if not np.isfinite(values).all():
            raise InputError(
                f"{description} contains NaN or infinity; delete the file and run again."
            )
        if np.array_equal(times, self.times):
            return values
        positions = np.interp(self.times, times, np.arange(len(times)))
        lower, upper = np.floor(positions).astype(int), np.ceil(positions).astype(int)
        fractions = (positions - lower).astype(np.float32)
        return np.asarray(values[..., lower] * (1 - fractions) + values[..., upper] * fractions)

    def read_map(self, member: Member, key: MapKey) -> Array:
        """Return one of the member's sparse maps (vertices, times)."""
        values, times = MorphedMapArrays.load_fields(Path(member.maps), key, "times")
        expected_shape = 2 * N_VERTICES, len(times)
        if values.shape != expected_shape:
            raise InputError(
                f"'{key}' in {member.maps} has shape {values.shape}, expected {expected_shape} "
                "for fsaverage5; delete the file and run again."
            )
        values = values if self.is_power else np.abs(values)
        return self._resample(values, times, f"'{key}' in {member.maps}")

    def read_subject_mean(self, subject: str, key: MapKey) -> Array:
        """Return the mean map of a subject's recordings, so that every subject counts once."""
        members = self.members_by_subject[subject]
        return np.asarray(sum(self.read_map(member, key) for member in members) / len(members))

    def read_conditions(self, member: Member, is_squared: bool) -> Array:
        """Return the (1 or 2, rows, times) maps of the conditions."""
        arrays = EffectArrays.load(Path(member.effect))
        vertices = tuple(arrays.lh_vertices.tolist()), tuple(arrays.rh_vertices.tolist())
        operator = _build_node_operator(member.morph, member.atlas, vertices, self.smoothing_mm)
        (region_weights,) = MorphedMapArrays.load_fields(Path(member.maps), "region_weights")
        index_by_key = {key: index for index, key in enumerate(_read_region_keys(member))}
        region_weights = region_weights[[index_by_key[key] for key in self.region_keys]]
        pooled = [
            np.vstack([operator @ values, region_weights @ values])
            for values in arrays.list_conditions(is_squared)
        ]
        return self._resample(np.array(pooled), arrays.times, member.effect)


def _find_common_times(time_axes: list[Array]) -> Array:
    """Return the samples of the coarsest axis within the interval that all axes cover."""
    start = max(axis[0] for axis in time_axes)
    stop = min(axis[-1] for axis in time_axes)
    cropped_axes = (
        axis[(axis > start - _TIME_TOLERANCE) & (axis < stop + _TIME_TOLERANCE)]
        for axis in time_axes
    )
    times = min(cropped_axes, key=len)
    if not len(times):
        raise InputError(
            f"The subjects' time windows do not overlap: the latest start is {start:g} s and the "
            f"earliest end is {stop:g} s; set the analysis's 'window'."
        )
    return np.asarray(times)
