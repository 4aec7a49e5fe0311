"""The posterior over cortical patches, given the spatial components of a response.

1. Block-Champagne fits all probes and sensors jointly.
2. Each group of its blocks becomes a source with one shape, which ICM moves to its mode.
3. The lead-field error around those sources is estimated, and ICM is repeated.
4. A Gibbs sampler averages over the shapes of each source.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from cuvee.algorithms.patch_model.gibbs import GibbsSampler
from cuvee.algorithms.patch_model.leadfield_error import LeadfieldError, compute_local_error_cov
from cuvee.algorithms.patch_model.leadfields import compute_atom_power, compute_atoms
from cuvee.algorithms.patch_model.parameters import GIBBS, PATCH_SEARCH
from cuvee.algorithms.patch_model.prior import PatchPrior
from cuvee.algorithms.patch_model.search import find_seed_blocks, run_icm, select_shortlist
from cuvee.algorithms.types import Array


@dataclass(frozen=True)
class SourcePosterior:
    """The posterior of one source."""

    currents: Array  # (vertices, orientations, components): the posterior mean
    shapes: sparse.csr_array  # (shapes, vertices)
    probabilities: Array  # (shapes,); their sum is the probability that the source exists

    @property
    def spatial_weights(self) -> Array:
        """Each vertex's expected fraction of the current, given that the source exists."""
        return np.asarray(self.probabilities @ self.shapes / self.probabilities.sum())


@dataclass(frozen=True)
class PatchPosterior:
    """The sources, and the noise model that was estimated with them."""

    sources: list[SourcePosterior]
    leadfield_error: LeadfieldError
    whitener: Array  # (rank, rank): of the noise plus the lead-field error
    component_whitener: Array  # (components, components): scales each one's noise to unit variance
    faulty_sensors: Array  # the indices of the excluded sensors


def _compute_isotropic_noise_scale(data: Array, error_fraction: float) -> Array:
    """Return each component's noise standard deviation, with that fraction of its power added."""
    power = np.sum(data**2, axis=0)
    return np.asarray(np.sqrt(1 + power * (error_fraction / len(data) + 1 / PATCH_SEARCH.max_snr)))


def _estimate_noise_scale(
    probes: Array, topographies: Array, data: Array, whitener: Array
) -> Array:
    """Return each component's noise standard deviation under `whitener`, averaged over `probes`.

    The residual of the sources' `topographies` should have unit variance. Drift, an artefact or a
    rhythm that the covariance lacks makes it much larger, and must not be fitted by more sources.
    The lead-field error is scaled to the strongest component, so weaker ones have less.
    """
    probes = probes @ whitener.T
    source_basis = np.linalg.qr(whitener @ topographies)[0]
    noise_fraction = np.mean(compute_atom_power(probes @ whitener) / compute_atom_power(probes))
    energies = np.sum(data**2, axis=0)
    relative_energies = energies / energies.max()
    expected_variance = relative_energies + (1 - relative_energies) * noise_fraction

    residual_probes = probes - probes @ source_basis @ source_basis.T
    probe_energies = np.sum((residual_probes @ (whitener @ data)) ** 2, axis=0)
    probe_power = compute_atom_power(residual_probes)[:, None]
    residual_variance = np.mean(probe_energies / probe_power, axis=0)
    excess_ratio = np.maximum(residual_variance / PATCH_SEARCH.selection_bias, 1)
    return np.asarray(np.sqrt(excess_ratio * expected_variance))


def _sum_local_error_covs(
    sampler: GibbsSampler,
    atoms: Array,
    shapes: sparse.csr_array,
    leadfield: Array,
    prior: PatchPrior,
    noise_scale: Array,
) -> Array:
    """Sum the error covariances of the sources; the sampler's data are divided by `noise_scale`."""
    covariance = np.zeros((leadfield.shape[2],) * 2)
    for source in np.flatnonzero(sampler.is_active).tolist():
        conditional, shape = sampler.compute_conditional(source), sampler.shape_indices[source]
        orientation = conditional.orientations[:, shape]
        topography = orientation @ atoms[:, shape] / sampler.atom_norms[shape]
        signal = np.outer(topography, conditional.time_courses[:, shape] * noise_scale)
        vertex_weights = prior.neighbourhoods @ (conditional.compute_relative_odds() @ shapes)
        covariance += compute_local_error_cov(leadfield, vertex_weights, signal)
    return covariance


def _make_initial_sampler(
    atoms: Array, data: Array, prior: PatchPrior, seed_blocks: list[int]
) -> GibbsSampler:
    """Weight each shape's prior by its lead-field norm: strong currents are less probable."""
    norms = np.sqrt(compute_atom_power(atoms))
    return GibbsSampler(atoms, data, prior.log_odds + np.log(norms / norms.mean()), seed_blocks)


def _make_sensor_projector(faulty_topographies: Array) -> Array:
    """Return the symmetric (rank, rank) matrix that attenuates the faulty sensors."""
    basis = np.linalg.qr(faulty_topographies)[0]
    removed = PATCH_SEARCH.faulty_sensor_attenuation * basis @ basis.T
    return np.asarray(np.eye(len(basis)) - removed, np.float32)


def fit_patch_model(
    leadfield: Array, components: Array, sensor_topographies: Array, prior: PatchPrior
) -> PatchPosterior:
    """Estimate the sources of whitened components.

    The model is that of Block-Champagne (Feng, Guan and Sun 2025), with one block per source.

    Parameters
    ----------
    leadfield : float32 array, shape (vertices, orientations, rank)
        The whitened lead field.
    components : array, shape (rank, components)
        With white noise of unit variance.
    sensor_topographies : array, shape (rank, sensors)
        Each sensor's whitened unit vector, at the root mean square amplitude of the response.
    prior : PatchPrior

    Returns
    -------
    posterior : PatchPosterior
        Currents are in the units of `components` over those of `leadfield`.
    """
    rotation = np.linalg.svd(components, full_matrices=False)[2]
    principal_components = components @ rotation.T
    base_scale = _compute_isotropic_noise_scale(
        principal_components, PATCH_SEARCH.residual_error_fraction
    )
    data = principal_components / base_scale
    sensor_topographies = sensor_topographies / base_scale[0]

    # 1. Block-Champagne.
    error = LeadfieldError(np.zeros((len(data),) * 2), sensor_topographies @ sensor_topographies.T)
    whitener = error.compute_whitener()
    initial_scale = _compute_isotropic_noise_scale(
        whitener @ data, PATCH_SEARCH.initial_error_fraction
    )
    seed_blocks, faulty_sensors = find_seed_blocks(
        np.tensordot(leadfield, whitener.T, 1),
        whitener @ data / initial_scale,
        whitener @ sensor_topographies,
        prior,
    )
    projector = _make_sensor_projector(sensor_topographies[:, faulty_sensors])
    if len(faulty_sensors):
        leadfield, data = np.tensordot(leadfield, projector, 1), projector @ data
        error = replace(error, sensor_cov=projector @ error.sensor_cov @ projector)
        whitener = error.compute_whitener()

    # 2. ICM over all shapes.
    atoms = compute_atoms(prior.shapes, leadfield)
    sampler = _make_initial_sampler(
        atoms @ whitener.T, whitener @ data / initial_scale, prior, seed_blocks
    )
    shortlist = select_shortlist(run_icm(sampler), sampler.active_shapes)
    local_cov = _sum_local_error_covs(sampler, atoms, prior.shapes, leadfield, prior, initial_scale)
    probes = atoms[:, : len(leadfield) : PATCH_SEARCH.noise_probe_stride]
    atoms, shapes = atoms[:, shortlist], prior.shapes[shortlist]
    prior_log_odds = sampler.prior_log_odds[shortlist]
    active_shapes = shortlist.searchsorted(sampler.active_shapes)

    # 3. The lead-field error, in alternation with ICM over the shortlist.
    noise_scale = np.ones(1)
    for iteration in range(PATCH_SEARCH.error_iteration_count):
        if iteration:
            local_cov = _sum_local_error_covs(sampler, atoms, shapes, leadfield, prior, noise_scale)
        orientations = sampler.orientations[sampler.is_active]
        topographies = np.einsum("so,osc->cs", orientations, atoms[:, active_shapes])
        error = replace(error, local_cov=local_cov)
        error = error.estimate_fractions(topographies, data / noise_scale)
        whitener = error.compute_whitener()
        noise_scale = _estimate_noise_scale(probes, topographies, data, whitener)
        sampler = GibbsSampler(
            atoms @ whitener.T, whitener @ data / noise_scale, prior_log_odds, active_shapes
        )
        run_icm(sampler)
        active_shapes = sampler.active_shapes

    # 4. Model averaging.
    sources = []
    posterior_means = sampler.compute_posterior_means(GIBBS.sweep_count, GIBBS.burn_in_count)
    for probabilities, moments in zip(*posterior_means, strict=True):
        blurred = (moments.reshape(-1, len(shortlist)) @ shapes @ prior.blur).T
        currents = blurred.reshape(*leadfield.shape[:2], -1) * base_scale * noise_scale @ rotation
        sources.append(SourcePosterior(currents, shapes, probabilities))
    return PatchPosterior(
        sources=sources,
        leadfield_error=error,
        whitener=whitener @ projector,
        component_whitener=rotation.T / noise_scale @ rotation,
        faulty_sensors=faulty_sensors,
    )
