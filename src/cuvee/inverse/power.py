"""Localisation of a change in band power."""

from collections.abc import Sequence
from dataclasses import dataclass

import mne
import numpy as np

from cuvee.algorithms.covariance import compute_sample_covariance, pool_covariances
from cuvee.algorithms.effect_maps import compute_segment_covs
from cuvee.algorithms.patch_model.detection import Candidate, stack_topographies
from cuvee.algorithms.patch_model.leadfields import compute_atoms, whiten_leadfield
from cuvee.algorithms.statistics.max_statistic import (
    RankedCandidate,
    orthonormalize_against,
    run_step_down_test,
)
from cuvee.algorithms.statistics.power_contrast import POWER_CONTRAST, PowerContrast
from cuvee.algorithms.types import Array
from cuvee.inverse.candidates import find_candidates
from cuvee.inverse.estimate import PowerEstimate, compute_power_change
from cuvee.inverse.source_model import SourceModel
from cuvee.preprocessing.channel_projection import ChannelProjection


def _compute_whitener(
    pooled_cov: Array, sensors: ChannelProjection, source_model: SourceModel
) -> Array:
    """Whiten `pooled_cov` in the dimensions that are most sensitive to the cortex."""
    reducer = sensors.compute_subspace(pooled_cov).reduction_matrix @ sensors.projector
    leadfield_subsample = source_model.leadfield[:, :: POWER_CONTRAST.leadfield_stride]
    topographies = reducer @ leadfield_subsample.reshape(len(pooled_cov), -1)
    topographies /= np.linalg.norm(topographies, axis=0).clip(1e-300)
    cortical_axes = np.linalg.eigh(topographies @ topographies.T)[1].T[::-1]
    reducer = cortical_axes[: POWER_CONTRAST.max_rank] @ reducer
    eigenvalues, eigenvectors = np.linalg.eigh(reducer @ pooled_cov @ reducer.T)
    scaled_axes = eigenvectors / np.sqrt(eigenvalues + POWER_CONTRAST.diagonal_loading)
    return np.asarray(scaled_axes.T @ reducer)


def _build_contrast(
    condition_trials: Array, reference_trials: Array, is_paired: bool, whitener: Array
) -> PowerContrast:
    """Compute the segments' covariances, and scale down those of outlying power."""
    segment_length = min(condition_trials.shape[2], reference_trials.shape[2])
    condition_covs = compute_segment_covs(condition_trials, whitener, segment_length)
    reference_covs = compute_segment_covs(reference_trials, whitener, segment_length)
    powers = [np.einsum("uprr->up", covs) for covs in (condition_covs, reference_covs)]
    max_power = POWER_CONTRAST.max_segment_power * np.median(np.concatenate(powers, axis=None))
    for covs, power in zip((condition_covs, reference_covs), powers, strict=True):
        covs /= np.maximum(power / max_power, 1)[..., None, None]
    return PowerContrast(condition_covs, reference_covs, is_paired)


@dataclass(frozen=True)
class PowerChangeTest:
    """The permutation test of candidate patches, by the maximum t² over the cortex."""

    whitener: Array  # (rank, channels)
    contrast: PowerContrast
    probes: Array  # (orientations, vertices, rank)
    null_distribution: Array

    @classmethod
    def from_trials(
        cls,
        trial_sets: Sequence[Array],
        is_paired: bool,
        pooled_cov: Array,
        sensors: ChannelProjection,
        source_model: SourceModel,
    ) -> PowerChangeTest:
        """Compute the null distribution of the condition's and the reference's trials."""
        whitener = _compute_whitener(pooled_cov, sensors, source_model)
        contrast = _build_contrast(trial_sets[0], trial_sets[1], is_paired, whitener)
        leadfield = whiten_leadfield(source_model.leadfield, whitener)[0]
        probes = compute_atoms(source_model.patch_prior.probes, leadfield)
        null_distribution = contrast.compute_null_distribution(orthonormalize_against(probes))
        return cls(whitener, contrast, probes, null_distribution)

    def rank_candidates(
        self, candidates: list[Candidate], signs: Sequence[int]
    ) -> list[RankedCandidate]:
        """Test each candidate by the largest t² whose t has the sign of its change in power."""

        def compute_evidence(index: int, stronger: list[int]) -> float:
            topographies = self.whitener @ stack_topographies(candidates, stronger)
            basis = orthonormalize_against(self.probes[:, candidates[index].vertices], topographies)
            signed_t_values = signs[index] * self.contrast.compute_t_values(basis)
            return float(np.max(signed_t_values, initial=0) ** 2)

        return run_step_down_test(len(candidates), compute_evidence, self.null_distribution)


def localize_power_change(
    condition_trials: Array,
    reference_trials: Array,
    is_paired: bool,
    sensors: ChannelProjection,
    source_model: SourceModel,
    alpha: float,
    priors: Sequence[mne.Label] = (),
    data_covs: Sequence[Array] | None = None,
) -> PowerEstimate:
    """Find the patches whose power differs between two sets of band-passed trials.

    The patterns come from one DSS step (de Cheveigné and Simon 2008), and the p-values from the
    permutation distribution of the maximum t².

    Parameters
    ----------
    condition_trials, reference_trials : array, shape (trials, channels, samples)
        The sample counts may differ, and so may the trial counts unless `is_paired`.
    is_paired : bool
        Whether the null hypothesis swaps the two within each trial, as for a baseline.
    sensors : ChannelProjection
    source_model : SourceModel
    alpha : float
        The significance level.
    priors : sequence of mne.Label
        Regions where sources are expected.
    data_covs : two arrays, shape (channels, channels), optional
        The covariances of the two sets, if the caller has already computed them.

    Returns
    -------
    estimate : PowerEstimate
        In A·m; positive where the condition has more power than the reference.
    """
    trial_sets = condition_trials, reference_trials
    data_covs = data_covs or list(map(compute_sample_covariance, trial_sets))
    pooled_cov = pool_covariances(data_covs, trial_sets)
    test = PowerChangeTest.from_trials(trial_sets, is_paired, pooled_cov, sensors, source_model)
    threshold = float(np.quantile(test.null_distribution, POWER_CONTRAST.pattern_quantile))
    patterns, pattern_changes = test.contrast.extract_patterns(
        test.probes[:, :: POWER_CONTRAST.pattern_stride], threshold
    )
    dewhitener = sensors.compute_dewhitener(test.whitener, pooled_cov)
    candidate_set = find_candidates(
        test.whitener, patterns, dewhitener @ patterns, sensors, source_model, priors
    )
    kernels = map(candidate_set.compute_kernel, candidate_set.source_groups)
    signs = [
        int(np.sign(compute_power_change(kernel, pattern_changes).sum())) for kernel in kernels
    ]
    ranking = test.rank_candidates(candidate_set.candidates, signs)
    return PowerEstimate(
        **candidate_set.get_estimate_fields(ranking),
        time_courses=pattern_changes,
        tmin=0,
        tstep=1,
        alpha=alpha,
    )
