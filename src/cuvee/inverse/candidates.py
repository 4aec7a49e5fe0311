"""From whitened spatial patterns to candidate patches, for evoked and power analyses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import mne
import numpy as np

from cuvee.algorithms.patch_model.detection import Candidate, group_sources
from cuvee.algorithms.patch_model.leadfields import whiten_leadfield
from cuvee.algorithms.patch_model.parameters import PATCH_DETECTION
from cuvee.algorithms.patch_model.solver import PatchPosterior, SourcePosterior, fit_patch_model
from cuvee.algorithms.statistics.max_statistic import RankedCandidate
from cuvee.algorithms.types import Array
from cuvee.inverse.estimate import Patch
from cuvee.inverse.source_model import SourceModel
from cuvee.preprocessing.channel_projection import ChannelProjection


def _sum_currents(sources: list[SourcePosterior]) -> Array:
    return np.asarray(np.sum([source.currents for source in sources], axis=0))


def _make_candidate(
    sources: list[SourcePosterior], source_model: SourceModel, whitener: Array
) -> Candidate:
    """Measure the evidence around the reported peak, not at a distant mode of the posterior."""
    currents = _sum_currents(sources)
    amplitude = np.linalg.norm(currents, axis=(1, 2))
    neighbours = source_model.patch_prior.neighbourhoods[[amplitude.argmax()]].indices
    is_strong = amplitude[neighbours] > PATCH_DETECTION.min_probe_amplitude * amplitude.max()
    signal = np.tensordot(
        source_model.leadfield, np.asarray(currents, source_model.leadfield.dtype), 2
    )
    time_course = np.linalg.svd(whitener @ signal, full_matrices=False)[2][:1]
    return Candidate(neighbours[is_strong], signal @ time_course.T)


def _compute_explained_energy(topography: Array, components: Array) -> float:
    """Return the energy of whitened `components` along a whitened `topography` (rank, 1)."""
    return float(np.sum((topography.T @ components) ** 2) / np.sum(topography**2))


@dataclass(frozen=True)
class CandidateSet:
    """The patch model's posterior, and its candidate patches in order of explained energy."""

    source_model: SourceModel
    channel_names: list[str]
    posterior: PatchPosterior
    leadfield_scale: float  # the divisor of the whitened lead field
    source_groups: list[list[SourcePosterior]]
    candidates: list[Candidate]  # one for each source group

    def compute_kernel(self, sources: list[SourcePosterior]) -> Array:
        """Return the summed currents (vertices, 1 or 3, components) of `sources`, in A·m."""
        return self.source_model.compute_currents(_sum_currents(sources) / self.leadfield_scale)

    def get_estimate_fields(self, ranking: list[RankedCandidate]) -> dict[str, Any]:
        """Return the arguments of `Estimate` that the posterior and its test determine."""
        patches = []
        for index, evidence, p_value in ranking:
            sources = self.source_groups[index]
            patches.append(Patch(self.compute_kernel(sources), evidence, p_value, sources))
        return {
            "source_model": self.source_model,
            "patches": patches,
            "unthresholded_kernel": self.compute_kernel(self.posterior.sources),
            "lead_field_error": self.posterior.leadfield_error.local_fraction,
            "sensor_error": self.posterior.leadfield_error.sensor_fraction,
            "faulty_channels": [self.channel_names[k] for k in self.posterior.faulty_sensors],
        }


def find_candidates(
    whitener: Array,
    components: Array,
    patterns: Array,
    sensors: ChannelProjection,
    source_model: SourceModel,
    priors: Sequence[mne.Label],
) -> CandidateSet:
    """Fit the patch model, and merge its sources into candidate patches.

    Parameters
    ----------
    whitener : array, shape (rank, channels)
    components : array, shape (rank, components)
        Whitened, with noise of unit variance.
    patterns : array, shape (channels, components)
        The same components in the channels' units.
    sensors : ChannelProjection
    source_model : SourceModel
    priors : sequence of mne.Label
        Regions where sources are expected.

    Returns
    -------
    candidate_set : CandidateSet
    """
    leadfield, leadfield_scale = whiten_leadfield(source_model.leadfield, whitener)
    prior = source_model.patch_prior.add_regions(
        [source_model.find_label_sources(label) for label in priors]
    )
    posterior = fit_patch_model(
        leadfield, components, whitener * sensors.compute_channel_type_scales(patterns), prior
    )
    source_groups = group_sources(posterior.sources, source_model.patch_prior)
    candidates = [_make_candidate(sources, source_model, whitener) for sources in source_groups]
    energies = [
        _compute_explained_energy(whitener @ candidate.topography, components)
        for candidate in candidates
    ]
    order = np.argsort(np.negative(energies))
    return CandidateSet(
        source_model=source_model,
        channel_names=sensors.channel_names,
        posterior=posterior,
        leadfield_scale=leadfield_scale,
        source_groups=[source_groups[index] for index in order],
        candidates=[candidates[index] for index in order],
    )
