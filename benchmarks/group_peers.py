"""MNE's dSPM, eLORETA and LCMV, with MNE's cluster test."""

from dataclasses import dataclass
from functools import cache, partial

import mne
import numpy as np
from hybrid_studies import GRID
from scipy import sparse, stats
from scipy.sparse.csgraph import dijkstra

from cuvee.algorithms.covariance import compute_residuals, compute_sample_covariance
from cuvee.anatomy.template import N_VERTICES

METHODS = "dSPM", "eLORETA", "LCMV"
SAMPLES_PER_BIN = 4  # 25 ms, about the width of the simulated response
# The smoothed maps are tested on the vertices of fsaverage3, and their peak is found on all nodes.
TESTED_NODES = np.flatnonzero(GRID.vertices % N_VERTICES < 642)


@dataclass(frozen=True)
class PeerSettings:
    regularization: float  # lambda2, or LCMV's reg
    cluster_p: float
    sigma: float  # of MNE's "hat" variance adjustment, relative to the largest variance


def make_covariance(matrix, info):
    return mne.Covariance(matrix, info.ch_names, [], [], 10_000)


def make_info(problem):
    evoked = mne.EvokedArray(np.zeros((problem.info["nchan"], 1)), problem.info)
    return evoked.set_eeg_reference(projection=True).info


def get_rank(problem):
    return {"eeg": round(np.trace(problem.sensors.projector))}


_operators = {}


def get_minimum_norm_kernel(problem, trials, is_power, method, lambda2):
    """Return (sources, 3, channels). The noise of a recording is estimated once."""
    key = id(problem), is_power, method, lambda2
    if key not in _operators:
        info = make_info(problem)
        noise_cov = mne.make_ad_hoc_cov(info)
        if not is_power:
            noise_cov = make_covariance(compute_sample_covariance(compute_residuals(trials)), info)
            noise_cov = mne.cov.regularize(noise_cov, info, eeg=0.02, rank=get_rank(problem))
        operator = mne.minimum_norm.make_inverse_operator(
            info, problem.forward, noise_cov, loose=1.0, rank=get_rank(problem)
        )
        identity = mne.EvokedArray(np.eye(info["nchan"]), info)
        stc = mne.minimum_norm.apply_inverse(identity, operator, lambda2, method, "vector")
        _operators[key] = stc.data.astype(np.float32)
    return _operators[key]


def compute_lcmv_kernel(problem, trials, is_power, reg):
    """Return the vector beamformer with unit noise gain, common to the conditions."""
    info = make_info(problem)
    data_cov = compute_sample_covariance(trials)
    # The white noise has the data's power, so that every subject's output is a z-score.
    noise_cov = mne.make_ad_hoc_cov(info, {"eeg": np.sqrt(data_cov.diagonal().mean())})
    filters = mne.beamformer.make_lcmv(
        info,
        problem.forward,
        make_covariance(data_cov, info),
        reg,
        noise_cov,
        pick_ori="vector",
        rank=get_rank(problem),
    )
    identity = mne.EvokedArray(np.eye(info["nchan"]), info)
    return mne.beamformer.apply_lcmv(identity, filters).data.astype(np.float32)


def compute_peer_map(setup, problem, trial_sets, is_power, method, regularization):
    """Return the smoothed (bins, nodes) difference of magnitudes, or ratio of power in dB."""
    trials = np.concatenate(trial_sets)
    if method == "LCMV":
        kernel = compute_lcmv_kernel(problem, trials, is_power, regularization)
    else:
        kernel = get_minimum_norm_kernel(problem, trials, is_power, method, regularization)
    maps = []
    for trial_set in trial_sets:
        if is_power:
            outputs = np.tensordot(kernel, compute_sample_covariance(trial_set), 1)
            maps.append(10 * np.log10(np.sum(outputs * kernel, axis=(1, 2)))[:, None])
        else:
            binned = trial_set.mean(axis=0).reshape(kernel.shape[2], -1, SAMPLES_PER_BIN).mean(2)
            maps.append(np.linalg.norm(np.tensordot(kernel, binned, 1), axis=1))
    return (GRID.smoother @ (setup.morph_matrix @ (maps[0] - sum(maps[1:])))).T


@cache
def get_nearest_tested_nodes():
    _, _, nearest = dijkstra(
        GRID.adjacency != 0, indices=TESTED_NODES, min_only=True, return_predecessors=True
    )
    return TESTED_NODES.searchsorted(nearest)


@cache
def get_adjacency(bin_count):
    nearest = get_nearest_tested_nodes()
    pooling = sparse.csr_array((np.ones(len(nearest)), (np.arange(len(nearest)), nearest)))
    return mne.stats.combine_adjacency(bin_count, pooling.T @ GRID.adjacency @ pooling != 0)


def run_peer_test(maps, groups, settings, permutation_count):
    """Return the mean effect (bins, nodes), and a mask of each significant positive cluster."""
    tested = maps[..., TESTED_NODES]
    dof = len(maps) - (1 if groups is None else 2)
    options = {
        "threshold": stats.t.isf(settings.cluster_p / 2, dof),
        "n_permutations": permutation_count,
        "tail": 0,
        "adjacency": get_adjacency(maps.shape[1]),
        "buffer_size": None,
        "rng": 0,
    }
    if groups is None:
        statistic = partial(mne.stats.ttest_1samp_no_p, sigma=settings.sigma)
        result = mne.stats.permutation_cluster_1samp_test(tested, stat_fun=statistic, **options)
        effect = maps.mean(axis=0)
    else:
        statistic = partial(mne.stats.ttest_ind_no_p, sigma=settings.sigma)
        samples = [tested[groups == 1], tested[groups == 0]]
        result = mne.stats.permutation_cluster_test(samples, stat_fun=statistic, **options)
        effect = maps[groups == 1].mean(axis=0) - maps[groups == 0].mean(axis=0)
    t_values, clusters, p_values, _ = result
    masks = []
    for cluster, p_value in zip(clusters, p_values, strict=True):
        if p_value < 0.05 and t_values[cluster].sum() > 0:
            mask = np.zeros(t_values.shape, bool)
            mask[cluster] = True
            masks.append(mask[:, get_nearest_tested_nodes()])
    return effect, masks
