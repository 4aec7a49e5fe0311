"""A source estimate: its maps, and its table of patches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import mne
import numpy as np

from cuvee.algorithms.patch_model.parameters import PATCH_PRIOR
from cuvee.algorithms.patch_model.solver import SourcePosterior
from cuvee.algorithms.types import Array
from cuvee.anatomy.cortex import Cortex
from cuvee.inverse.source_model import SourceModel

_BLUR_RADIUS95_MM = 2.45 * 1e3 * PATCH_PRIOR.blur_std  # contains 95 % of a 2-D Gaussian
COLUMNS = (
    *("x", "y", "z", "hemi", "region", "area_cm2", "p_value", "evidence"),
    *("latency_s", "amplitude_nAm", "radius95_mm", "area_low_cm2", "area_high_cm2", "vertex"),
)


@dataclass(frozen=True)
class Patch:
    """One tested patch. Its currents are `kernel @ Estimate.time_courses`."""

    kernel: Array  # (vertices, 1 or 3, components)
    evidence: float
    p_value: float
    sources: list[SourcePosterior]  # empty for eLORETA, dSPM and LCMV, which have no posterior


def _compute_weighted_quantile(values: Array, weights: Array, quantile: float) -> float:
    order = np.argsort(values)
    index = np.searchsorted(np.cumsum(weights[order]), quantile * weights.sum())
    return float(values[order][index])


def _summarize_area(sources: list[SourcePosterior], cortex: Cortex) -> dict[str, float]:
    """Return the posterior mean and 90 % interval of the area of an equivalent uniform patch."""
    summary = np.zeros(3)
    for source in sources:
        areas_cm2 = 1e4 / (source.shapes.power(2) @ (1 / cortex.areas))
        low = _compute_weighted_quantile(areas_cm2, source.probabilities, 0.05)
        high = _compute_weighted_quantile(areas_cm2, source.probabilities, 0.95)
        summary += np.average(areas_cm2, weights=source.probabilities), low, high
    weights = np.array([source.spatial_weights for source in sources])
    effective_areas = 1 / (np.vstack([weights, weights.mean(axis=0)]) ** 2 @ (1 / cortex.areas))
    source_areas, union_area = effective_areas[:-1], effective_areas[-1]
    summary *= min(union_area / source_areas.sum(), 1)  # the sources may overlap
    return dict(zip(("area_cm2", "area_low_cm2", "area_high_cm2"), summary.tolist(), strict=True))


def _compute_credible_radius(sources: list[SourcePosterior], cortex: Cortex, peak: int) -> float:
    """Return the distance (mm) from `peak` that contains the centre with 95 % probability."""
    centres = np.concatenate([source.shapes @ cortex.positions for source in sources])
    distances_mm = 1e3 * np.linalg.norm(centres - cortex.positions[peak], axis=1)
    probabilities = np.concatenate([source.probabilities for source in sources])
    radius_mm = _compute_weighted_quantile(distances_mm, probabilities, 0.95)
    return float(np.hypot(radius_mm, _BLUR_RADIUS95_MM))


@dataclass(frozen=True)
class Estimate:
    """Currents in A·m: signed along the normal for fixed orientation, else their magnitude."""

    columns: ClassVar[tuple[str, ...]] = COLUMNS

    source_model: SourceModel
    patches: list[Patch]  # all that were tested, strongest evidence first
    unthresholded_kernel: Array  # (vertices, 1 or 3, components): of all sources, tested or not
    time_courses: Array  # (components, samples)
    tmin: float
    tstep: float
    alpha: float | None  # None: nothing was tested, and `stc` is the unthresholded map
    lead_field_error: float | None = None  # as a fraction of the sources' power
    sensor_error: float | None = None  # independent at each sensor, as a fraction of the mean power
    faulty_channels: Sequence[str] = ()  # excluded, since no cortical source explains their signal

    @property
    def detected(self) -> list[Patch]:
        """The patches with a p-value below `alpha`."""
        return [patch for patch in self.patches if patch.p_value < (self.alpha or 0)]

    @property
    def kernel(self) -> Array:
        """The kernel of `stc`."""
        if self.alpha is None:
            return self.unthresholded_kernel
        kernels = (patch.kernel for patch in self.detected)
        return sum(kernels, np.zeros_like(self.unthresholded_kernel))

    def _compute_map(self, kernel: Array) -> Array:
        currents = np.tensordot(kernel, self.time_courses, 1)
        return currents[:, 0] if kernel.shape[1] == 1 else np.linalg.norm(currents, axis=1)

    def _make_stc(self, kernel: Array) -> mne.SourceEstimate:
        data, vertices = self._compute_map(kernel), self.source_model.cortex.vertices
        return mne.SourceEstimate(data, vertices, self.tmin, self.tstep, self.source_model.subject)

    @property
    def stc(self) -> mne.SourceEstimate:
        """The detected patches; all zero if there are none."""
        return self._make_stc(self.kernel)

    @property
    def unthresholded(self) -> mne.SourceEstimate:
        """The estimate before the test."""
        return self._make_stc(self.unthresholded_kernel)

    def _describe_patch(self, patch: Patch) -> dict[str, Any]:
        cortex, atlas = self.source_model.cortex, self.source_model.atlas
        magnitude = np.abs(self._compute_map(patch.kernel))
        total_current = magnitude.sum(axis=0)
        peak_sample = int(total_current.argmax())
        peak = int(np.argmax(magnitude[:, peak_sample]))
        row = {
            "hemi": "L" if peak < len(cortex.vertices[0]) else "R",
            "vertex": int(np.concatenate(cortex.vertices)[peak]),
            "p_value": patch.p_value,
            "evidence": patch.evidence,
            "latency_s": self.tmin + self.tstep * peak_sample,
        }
        if atlas:
            row |= dict(zip("xyz", atlas.mni_positions[peak], strict=True))
            row["region"] = str(atlas.regions[peak])
        if not patch.sources:
            return row | {"area_cm2": 1e4 * cortex.areas[magnitude.any(axis=1)].sum()}
        row |= _summarize_area(patch.sources, cortex)
        row["radius95_mm"] = _compute_credible_radius(patch.sources, cortex, peak)
        row["amplitude_nAm"] = 1e9 * total_current.max()
        return row

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The values of each detected patch by column; a column that does not apply is absent."""
        return [self._describe_patch(patch) for patch in self.detected]

    @property
    def clusters(self) -> Any:
        """A `pandas.DataFrame` with a row per detected patch."""
        import pandas as pd  # slow to import, and `localize` does not need it

        return pd.DataFrame(self.rows, columns=self.columns)


def compute_power_change(kernel: Array, pattern_changes: Array) -> Array:
    """Return each vertex's change in power, from the change in power of each pattern."""
    return np.asarray(np.sum(kernel**2, axis=1) @ pattern_changes)


class PowerEstimate(Estimate):
    """An estimate whose map is the signed square root of each vertex's change in power.

    `time_courses` has the shape (patterns,), and holds each pattern's change in power.
    """

    columns = tuple("sign" if column == "latency_s" else column for column in Estimate.columns)

    def _compute_map(self, kernel: Array) -> Array:
        change = compute_power_change(kernel, self.time_courses)[:, None]
        return np.asarray(np.sign(change) * np.sqrt(np.abs(change)))

    def _describe_patch(self, patch: Patch) -> dict[str, Any]:
        sign = np.sign(compute_power_change(patch.kernel, self.time_courses).sum())
        return super()._describe_patch(patch) | {"sign": int(sign)}
