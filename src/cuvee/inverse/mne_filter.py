"""MNE's eLORETA, dSPM and LCMV operators as spatial filters."""

import mne
import numpy as np
from mne.io.constants import FIFF

from cuvee.algorithms.covariance import Subspace
from cuvee.algorithms.types import Array
from cuvee.derivatives.enums import InverseMethod, Units
from cuvee.inverse.parameters import MNE_FILTER, SOURCE_MODEL
from cuvee.inverse.problem import InverseProblem
from cuvee.inverse.spatial_filter import SpatialFilter
from cuvee.preprocessing.channel_projection import ChannelProjection

NOISE_NORMALIZED_METHODS = InverseMethod.DSPM, InverseMethod.LCMV


def _build_covariance(subspace: Subspace, variances: Array | float) -> Array:
    """Return the covariance of the channels that has `variances` along the subspace's basis."""
    patterns = subspace.scales[:, None] * subspace.basis
    return np.asarray(patterns * variances @ patterns.T)


def regularize_noise_covariance(sensors: ChannelProjection, covariance: Array) -> Array:
    """Load the diagonal of a sample covariance within its range, which preserves its rank."""
    subspace = sensors.compute_subspace(covariance)
    loading = MNE_FILTER.noise_loading * subspace.variances.mean()
    return _build_covariance(subspace, subspace.variances + loading)


def make_power_noise_covariance(
    sensors: ChannelProjection, data_cov: Array, empty_room_cov: Array | None
) -> Array:
    """Return white noise in the range of `data_cov`, at each channel type's median variance.

    `empty_room_cov`, if given, replaces the rows and columns of the MEG channels.
    """
    white_cov = _build_covariance(sensors.compute_subspace(data_cov), 1.0)
    if empty_room_cov is None:
        return white_cov
    is_eeg = sensors.channel_types == "eeg"
    return np.where(np.outer(is_eeg, is_eeg), white_cov, empty_room_cov)


def _count_ranks(subspace: Subspace, channel_types: Array) -> dict[str, int]:
    """Return MNE's `rank` argument. MNE's own estimate misses the gap in quantised data."""
    meg_types = set(channel_types.tolist()) - {"eeg"}
    meg_key = meg_types.pop() if len(meg_types) == 1 else "meg"
    masks = {meg_key: channel_types != "eeg", "eeg": channel_types == "eeg"}
    return {
        key: round(np.sum(subspace.basis[mask] ** 2)) for key, mask in masks.items() if mask.any()
    }


def _make_basis(info: mne.Info, scales: Array, nave: int) -> mne.Evoked:
    """Return one sample for each channel, with the average reference that MNE requires."""
    basis = mne.EvokedArray(np.diag(scales), info, nave=nave)
    has_reference = any(proj["kind"] == FIFF.FIFFV_PROJ_ITEM_EEG_AVREF for proj in info["projs"])
    if "eeg" in basis and not has_reference:
        basis.set_eeg_reference(projection=True)
    return basis


def _wrap_covariance(info: mne.Info, matrix: Array) -> mne.Covariance:
    return mne.Covariance(matrix, info["ch_names"], [], info["projs"], 1)


def _apply_minimum_norm(
    problem: InverseProblem, basis: mne.Evoked, noise_cov: mne.Covariance, rank: dict[str, int]
) -> Array:
    orientation = problem.source_model.orientation
    loose = {"fixed": 0.0, "loose": SOURCE_MODEL.loose_variance}.get(orientation, 1.0)
    operator = mne.minimum_norm.make_inverse_operator(
        basis.info, problem.forward, noise_cov, loose, MNE_FILTER.depth, rank=rank
    )
    stc = mne.minimum_norm.apply_inverse(
        basis, operator, MNE_FILTER.lambda2, problem.method.value, "vector" if loose else None
    )
    return np.asarray(stc.data)


def _apply_beamformer(
    problem: InverseProblem,
    basis: mne.Evoked,
    noise_cov: mne.Covariance,
    data_cov: mne.Covariance,
    rank: dict[str, int],
) -> Array:
    """MNE's beamformer has no loose constraint, so a loose orientation is free."""
    forward, is_fixed = problem.forward, problem.source_model.orientation == "fixed"
    if is_fixed:
        forward = mne.convert_forward_solution(forward, surf_ori=True, force_fixed=True)
    beamformer = mne.beamformer.make_lcmv(
        basis.info,
        forward,
        data_cov,
        MNE_FILTER.lcmv_regularization,
        noise_cov,
        pick_ori=None if is_fixed else "vector",
        rank=rank,
        weight_norm="unit-noise-gain-invariant",
        reduce_rank=not is_fixed and "eeg" not in rank,  # MEG is insensitive to radial currents
    )
    return np.asarray(mne.beamformer.apply_lcmv(basis, beamformer).data)


def fit_mne_filter(
    problem: InverseProblem, noise_cov: Array, data_cov: Array | None, nave: int = 1
) -> SpatialFilter:
    """Build MNE's operator for `problem.method`, and extract its kernel.

    Parameters
    ----------
    problem : InverseProblem
        With eLORETA (Pascual-Marqui et al. 2011), dSPM (Dale et al. 2000) or LCMV (Van Veen et
        al. 1997).
    noise_cov : array, shape (channels, channels)
        Of single trials, with the rank of the data.
    data_cov : array of the same shape, or None
        Of noise and signal together. Only LCMV requires it.
    nave : int
        The number of averaged trials. dSPM grows as its square root; the others ignore it.

    Returns
    -------
    spatial_filter : SpatialFilter
        In nAm for eLORETA, and otherwise in standard deviations of the noise.
    """
    subspace = problem.sensors.compute_subspace(noise_cov)
    rank = _count_ranks(subspace, problem.sensors.channel_types)
    basis = _make_basis(problem.info, subspace.scales, nave)
    mne_noise_cov = _wrap_covariance(basis.info, noise_cov)
    if problem.method is not InverseMethod.LCMV:
        weights = _apply_minimum_norm(problem, basis, mne_noise_cov, rank)
    elif data_cov is None:
        raise ValueError("data_cov is required for LCMV, got None.")
    else:
        mne_data_cov = _wrap_covariance(basis.info, data_cov)
        weights = _apply_beamformer(problem, basis, mne_noise_cov, mne_data_cov, rank)

    # The weights have the rank of the noise, so the reduction to their row space is lossless.
    weights = weights.reshape(-1, len(noise_cov))
    axes = np.linalg.eigh(weights.T @ weights)[1][:, -sum(rank.values()) :]
    kernel = np.reshape(weights @ axes, (problem.forward["nsource"], -1, axes.shape[1]))
    if problem.method in NOISE_NORMALIZED_METHODS:
        units = Units.NOISE_STANDARD_DEVIATIONS
    else:
        kernel, units = 1e9 * kernel, Units.NANOAMPERE_METRE
    whitener = axes.T / subspace.scales
    return SpatialFilter.from_problem(problem, kernel, whitener, problem.method, units)
