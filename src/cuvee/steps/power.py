"""Localise a change in band power and test its patches, or map the power itself."""

from pathlib import Path
from typing import Any

import mne
import numpy as np

from cuvee.analyses.power import analyze_band_power, analyze_power_contrast
from cuvee.anatomy.atlas import Atlas
from cuvee.anatomy.priors import read_priors
from cuvee.config import InverseConfig
from cuvee.config.analysis import PowerAnalysis
from cuvee.inverse.export import write_estimate
from cuvee.inverse.problem import InverseProblem
from cuvee.preprocessing.epoch_data import EpochData


def run(
    epochs: Path,
    emptyroom: list[Path],
    forward: Path,
    atlas: Path,
    priors: list[Path],
    stc: Path,
    unthresholded: Path,
    clusters: Path,
    fields: Path,
    native: Path,
    spatial_filter: Path,
    effect_stc: Path,
    effect: Path,
    sidecar: Path,
    analysis: dict[str, Any],
    inverse: dict[str, Any],
) -> None:
    config, settings = PowerAnalysis(**analysis), InverseConfig(**inverse)
    is_contrast, is_paired = config.against is not None, config.against == "baseline"
    epoch_data = EpochData.from_file(epochs, config.window if config.condition else None)
    condition_trials, reference_trials = np.split(
        epoch_data.data, [epoch_data.condition_epoch_count]
    )
    prior_labels = [label for path in priors for label in read_priors(path)] if is_contrast else []
    problem = InverseProblem.from_settings(
        settings,
        epoch_data.info,
        mne.read_forward_solution(forward),
        Atlas.load(atlas),
        prior_labels,
    )
    if is_paired:
        reference_trials = EpochData.from_file(epochs, config.baseline).data

    if is_contrast:
        result = analyze_power_contrast(
            problem, condition_trials, reference_trials, is_paired, settings.priors
        )
    else:
        result = analyze_band_power(problem, condition_trials, config.band, emptyroom)
    write_estimate(result.estimate, stc, unthresholded, clusters)
    result.sidecar.save(sidecar)
    result.sensor_fields.save(fields)
    result.native_maps.save(native)
    result.effect.save(spatial_filter, effect_stc, effect)
