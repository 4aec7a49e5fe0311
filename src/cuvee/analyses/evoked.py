"""Evoked analyses: the sources of an average or of a difference wave."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import mne

from cuvee.algorithms.covariance import COVARIANCE
from cuvee.algorithms.effect_maps import EFFECT_MAP
from cuvee.algorithms.evoked_dss import EVOKED_DSS, EvokedDSSResult
from cuvee.algorithms.whitening import WHITENING
from cuvee.derivatives.enums import InverseMethod
from cuvee.derivatives.schemas.inverse_arrays import EstimateFactors, EvokedSensorFields, NativeMaps
from cuvee.derivatives.schemas.inverse_sidecars import EstimateSidecar
from cuvee.inverse.dense_estimate import map_response
from cuvee.inverse.estimate import Estimate
from cuvee.inverse.export import build_factors, build_native_maps, build_sidecar
from cuvee.inverse.mne_filter import fit_mne_filter
from cuvee.inverse.problem import InverseProblem
from cuvee.inverse.sensor_fields import build_evoked_fields
from cuvee.inverse.solver import localize_response
from cuvee.preprocessing.parameters import CHANNEL_PROJECTION

_PARAMETER_SETS = EFFECT_MAP, EVOKED_DSS, WHITENING, COVARIANCE, CHANNEL_PROJECTION


@dataclass(frozen=True)
class EvokedResult:
    """The estimate of an evoked analysis, and its stored forms."""

    estimate: Estimate
    sidecar: EstimateSidecar
    factors: EstimateFactors
    sensor_fields: EvokedSensorFields
    native_maps: NativeMaps


def _estimate_sources(
    problem: InverseProblem,
    average: mne.Evoked,
    response: EvokedDSSResult,
    noise_cov: mne.Covariance,
    total_cov: mne.Covariance,
) -> tuple[Estimate, Estimate]:
    """Return the estimate, and that of the DSS components; for the patch model they are equal."""
    sensors = problem.sensors
    if problem.method is InverseMethod.BLOCK_CHAMPAGNE:
        estimate = localize_response(
            average, response, sensors, problem.source_model, problem.alpha, problem.prior_labels
        )
        return estimate, estimate
    # Unlike the effect map's filter, this one follows the `noise` setting and the trial count.
    noise_matrix, total_matrix = map(sensors.get_covariance_matrix, (noise_cov, total_cov))
    spatial_filter = fit_mne_filter(problem, noise_matrix, total_matrix, average.nave)
    return map_response(problem, spatial_filter, average, response)


def analyze_evoked(
    problem: InverseProblem,
    epochs: mne.BaseEpochs,
    response: EvokedDSSResult,
    averages: list[mne.Evoked],
    noise_cov: mne.Covariance,
    total_cov: mne.Covariance,
    prior_paths: Sequence[Path],
) -> EvokedResult:
    """Localise an evoked response, and test its patches.

    Parameters
    ----------
    problem : InverseProblem
    epochs : mne.Epochs
        The trials in the analysis window.
    response : EvokedDSSResult
        Of `epochs`.
    averages : list of mne.Evoked
        The average over the entire epoch, before and after DSS.
    noise_cov, total_cov : mne.Covariance
        Of single trials: of the noise, and of noise and response together.
    prior_paths : sequence of Path
        The files of the prior regions, for the sidecar.

    Returns
    -------
    result : EvokedResult
    """
    sensors = problem.sensors
    estimate, component_estimate = _estimate_sources(
        problem, epochs.average(), response, noise_cov, total_cov
    )
    trial_time_courses = response.filters @ sensors.get_data(epochs)
    return EvokedResult(
        estimate=estimate,
        sidecar=build_sidecar(estimate, problem.method, prior_paths, _PARAMETER_SETS),
        factors=build_factors(component_estimate, epochs.times, trial_time_courses),
        sensor_fields=build_evoked_fields(estimate, epochs, averages, response, sensors, noise_cov),
        native_maps=build_native_maps(estimate, problem.method),
    )
