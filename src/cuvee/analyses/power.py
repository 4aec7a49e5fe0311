"""Power analyses: the sources of a change in band power, or a map of the power itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cuvee.algorithms.champagne.covariance_fit import COVARIANCE_FIT
from cuvee.algorithms.covariance import COVARIANCE, compute_sample_covariance, pool_covariances
from cuvee.algorithms.effect_maps import EFFECT_MAP
from cuvee.algorithms.statistics.power_contrast import POWER_CONTRAST
from cuvee.algorithms.types import Array
from cuvee.analyses.effect import EffectResult, fit_power_filter, map_power_effect
from cuvee.derivatives.enums import InverseMethod, NoiseSource
from cuvee.derivatives.schemas.inverse_arrays import NativeMaps, SensorFields
from cuvee.derivatives.schemas.inverse_sidecars import EstimateSidecar
from cuvee.inverse.dense_estimate import map_power, map_power_change
from cuvee.inverse.estimate import PowerEstimate
from cuvee.inverse.export import build_native_maps, build_sidecar
from cuvee.inverse.power import PowerChangeTest, localize_power_change
from cuvee.inverse.problem import InverseProblem
from cuvee.inverse.sensor_fields import build_power_fields
from cuvee.preprocessing.noise_covariance import estimate_empty_room_covariance
from cuvee.preprocessing.parameters import CHANNEL_PROJECTION, EMPTY_ROOM

_PARAMETER_SETS = EFFECT_MAP, COVARIANCE, CHANNEL_PROJECTION


@dataclass(frozen=True)
class PowerResult:
    """The estimate of a power analysis, and its stored forms."""

    estimate: PowerEstimate
    sidecar: EstimateSidecar
    sensor_fields: SensorFields
    native_maps: NativeMaps
    effect: EffectResult


def analyze_band_power(
    problem: InverseProblem,
    trials: Array,
    band: tuple[float, float] | None,
    empty_room_paths: list[Path],
) -> PowerResult:
    """Map band power without a test.

    eLORETA replaces the default method, whose filter whitens by the data and would flatten the map.

    Parameters
    ----------
    problem : InverseProblem
    trials : array, shape (trials, channels, samples)
        Band-passed.
    band : tuple of float
        The pass band in Hz, which is applied to the empty room.
    empty_room_paths : list of Path
        The preprocessed empty room, if there is one. Otherwise the noise is white.

    Returns
    -------
    result : PowerResult
    """
    if problem.method is InverseMethod.BLOCK_CHAMPAGNE:
        problem = replace(problem, method=InverseMethod.ELORETA)
    info, sensors, method = problem.info, problem.sensors, problem.method
    data_cov = compute_sample_covariance(trials)
    empty_room = estimate_empty_room_covariance(empty_room_paths, sensors, data_cov, band)
    empty_room_cov = empty_room[0] if empty_room else None
    noise_source = NoiseSource.EMPTY_ROOM if empty_room else NoiseSource.WHITE
    spatial_filter = fit_power_filter(problem, data_cov, empty_room_cov)
    estimate = map_power(problem, spatial_filter, data_cov)
    return PowerResult(
        estimate=estimate,
        sidecar=build_sidecar(estimate, method, (), [*_PARAMETER_SETS, EMPTY_ROOM], noise_source),
        sensor_fields=build_power_fields(estimate, [data_cov], info, sensors),
        native_maps=build_native_maps(estimate, method),
        effect=map_power_effect(spatial_filter, [trials]),
    )


def analyze_power_contrast(
    problem: InverseProblem,
    condition_trials: Array,
    reference_trials: Array,
    is_paired: bool,
    prior_paths: Sequence[Path],
) -> PowerResult:
    """Localise a change in band power, and test its patches.

    Parameters
    ----------
    problem : InverseProblem
    condition_trials, reference_trials : array, shape (trials, channels, samples)
        Band-passed.
    is_paired : bool
        Whether each reference trial is the baseline of the corresponding condition trial.
    prior_paths : sequence of Path
        The files of the prior regions, for the sidecar.

    Returns
    -------
    result : PowerResult
    """
    sensors, source_model = problem.sensors, problem.source_model
    trial_sets = [condition_trials, reference_trials]
    data_covs = list(map(compute_sample_covariance, trial_sets))
    pooled_cov = pool_covariances(data_covs, trial_sets)
    spatial_filter = fit_power_filter(problem, pooled_cov)
    if problem.method is InverseMethod.BLOCK_CHAMPAGNE:
        estimate = localize_power_change(
            condition_trials,
            reference_trials,
            is_paired,
            sensors,
            source_model,
            problem.alpha,
            problem.prior_labels,
            data_covs,
        )
    else:
        test = PowerChangeTest.from_trials(trial_sets, is_paired, pooled_cov, sensors, source_model)
        estimate = map_power_change(problem, spatial_filter, data_covs[0] - data_covs[1], test)
    return PowerResult(
        estimate=estimate,
        sidecar=build_sidecar(
            estimate,
            problem.method,
            prior_paths,
            [*_PARAMETER_SETS, POWER_CONTRAST, COVARIANCE_FIT],
        ),
        sensor_fields=build_power_fields(estimate, data_covs, problem.info, sensors),
        native_maps=build_native_maps(estimate, problem.method),
        effect=map_power_effect(spatial_filter, trial_sets),
    )
