"""Localise the denoised evoked response, test its patches, and map the effect."""

from pathlib import Path
from typing import Any

import mne

from cuvee.analyses.effect import estimate_evoked_effect
from cuvee.analyses.evoked import analyze_evoked
from cuvee.anatomy.atlas import Atlas
from cuvee.anatomy.priors import read_priors
from cuvee.config import InverseConfig
from cuvee.derivatives.schemas.denoise_arrays import EvokedDSSFile
from cuvee.inverse.export import write_estimate
from cuvee.inverse.problem import InverseProblem
from cuvee.preprocessing.epoch_data import EpochData


def run(
    epochs: Path,
    evoked_dss: Path,
    average: Path,
    noise_cov: Path,
    total_cov: Path,
    forward: Path,
    atlas: Path,
    priors: list[Path],
    stc: Path,
    unthresholded: Path,
    clusters: Path,
    factors: Path,
    fields: Path,
    native: Path,
    spatial_filter: Path,
    effect_stc: Path,
    effect: Path,
    sidecar: Path,
    window: tuple[float, float],
    inverse: dict[str, Any],
) -> None:
    settings, epoch_data = InverseConfig(**inverse), EpochData.from_file(epochs, window)
    prior_labels = [label for path in priors for label in read_priors(path)]
    problem = InverseProblem.from_settings(
        settings,
        epoch_data.info,
        mne.read_forward_solution(forward),
        Atlas.load(atlas),
        prior_labels,
    )
    effect_result = estimate_evoked_effect(problem, epoch_data.trial_sets, epoch_data.tmin)
    effect_result.save(spatial_filter, effect_stc, effect)

    result = analyze_evoked(
        problem,
        epoch_data.convert_to_epochs(),
        EvokedDSSFile.load(evoked_dss).to_result(),
        mne.read_evokeds(average),
        mne.read_cov(noise_cov),
        mne.read_cov(total_cov),
        settings.priors,
    )
    write_estimate(result.estimate, stc, unthresholded, clusters)
    result.sidecar.save(sidecar)
    result.factors.save(factors)
    result.sensor_fields.save(fields)
    result.native_maps.save(native)
