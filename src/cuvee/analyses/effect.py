"""The dense result of any analysis: its spatial filter, and the signed effect map."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cuvee.algorithms.covariance import compute_sample_covariance, pool_covariances
from cuvee.algorithms.effect_maps import (
    EffectMaps,
    compute_evoked_effect,
    compute_fold_covariance,
    compute_power_effect,
)
from cuvee.algorithms.types import Array
from cuvee.derivatives.enums import InverseMethod, Units
from cuvee.derivatives.schemas.effect_arrays import EffectArrays
from cuvee.inverse.mne_filter import (
    fit_mne_filter,
    make_power_noise_covariance,
    regularize_noise_covariance,
)
from cuvee.inverse.problem import InverseProblem
from cuvee.inverse.spatial_filter import SpatialFilter, fit_standardized_filter


@dataclass(frozen=True)
class EffectResult:
    spatial_filter: SpatialFilter
    arrays: EffectArrays

    @classmethod
    def from_maps(
        cls, spatial_filter: SpatialFilter, maps: EffectMaps, times: Array, units: Units
    ) -> EffectResult:
        arrays = EffectArrays(
            condition=maps.condition,
            against=maps.reference,
            squared_amplitudes=maps.squared_amplitudes,
            noise_variance=maps.noise_variance,
            times=times,
            units=units,
            lh_vertices=spatial_filter.lh_vertices,
            rh_vertices=spatial_filter.rh_vertices,
        )
        return cls(spatial_filter, arrays)

    def save(self, filter_path: Path, stc_path: Path, arrays_path: Path) -> None:
        """Write the filter, the effect in A·m or dB for MNE, and all maps for later steps."""
        self.spatial_filter.save(filter_path)
        self.arrays.save(arrays_path)
        times = self.arrays.times
        scale = 1.0 if self.arrays.units is Units.DECIBELS else self.spatial_filter.si_scale
        time_step = times[1] - times[0] if len(times) > 1 else 1.0
        stc = self.spatial_filter.make_stc(scale * self.arrays.effect, times[0], time_step)
        stc.save(stc_path, ftype="h5")


def _compute_pooled_covariance(trial_sets: list[Array]) -> Array:
    return pool_covariances(list(map(compute_sample_covariance, trial_sets)), trial_sets)


def _fit_evoked_filter(
    problem: InverseProblem, trial_sets: list[Array], trial_cov: Array
) -> SpatialFilter:
    if problem.method is InverseMethod.BLOCK_CHAMPAGNE:
        return fit_standardized_filter(problem, trial_cov)
    is_beamformer = problem.method is InverseMethod.LCMV
    data_cov = _compute_pooled_covariance(trial_sets) if is_beamformer else None
    return fit_mne_filter(
        problem, regularize_noise_covariance(problem.sensors, trial_cov), data_cov
    )


def estimate_evoked_effect(
    problem: InverseProblem, trial_sets: list[Array], tmin: float
) -> EffectResult:
    """Map the amplitude of a response, or its difference between two conditions.

    Parameters
    ----------
    problem : InverseProblem
    trial_sets : list of one or two arrays, shape (trials, channels, times)
        The condition, and the one that is subtracted.
    tmin : float
        The time of the first sample, in s.

    Returns
    -------
    result : EffectResult
    """
    trial_cov = compute_fold_covariance(trial_sets)
    spatial_filter = _fit_evoked_filter(problem, trial_sets, trial_cov)
    maps = compute_evoked_effect(
        spatial_filter.kernel, spatial_filter.whitener, trial_sets, trial_cov
    )
    times = tmin + np.arange(trial_sets[0].shape[2]) / problem.info["sfreq"]
    return EffectResult.from_maps(spatial_filter, maps, times, spatial_filter.units)


def fit_power_filter(
    problem: InverseProblem, pooled_cov: Array, empty_room_cov: Array | None = None
) -> SpatialFilter:
    """Fit the filter of `problem.method` to the covariance of all band-passed trials.

    For MNE's methods the noise is white by channel type or, for MEG, `empty_room_cov`.
    """
    if problem.method is InverseMethod.BLOCK_CHAMPAGNE:
        return fit_standardized_filter(problem, pooled_cov, is_power=True)
    noise_cov = make_power_noise_covariance(problem.sensors, pooled_cov, empty_room_cov)
    return fit_mne_filter(problem, noise_cov, pooled_cov)


def map_power_effect(spatial_filter: SpatialFilter, trial_sets: list[Array]) -> EffectResult:
    """Map the power of band-passed `trial_sets` in dB, or its difference between the two."""
    maps = compute_power_effect(spatial_filter.kernel, spatial_filter.whitener, trial_sets)
    return EffectResult.from_maps(spatial_filter, maps, np.zeros(1), Units.DECIBELS)


def estimate_power_effect(problem: InverseProblem, trial_sets: list[Array]) -> EffectResult:
    """Fit the filter to band-passed `trial_sets`, and apply `map_power_effect`."""
    spatial_filter = fit_power_filter(problem, _compute_pooled_covariance(trial_sets))
    return map_power_effect(spatial_filter, trial_sets)
