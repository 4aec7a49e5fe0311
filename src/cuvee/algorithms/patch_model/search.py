"""The search for the sources: a Block-Champagne fit, then iterated conditional modes (ICM)."""

import numpy as np

from cuvee.algorithms.champagne.solver import ChampagneFit, fit_blocks
from cuvee.algorithms.patch_model.gibbs import GibbsSampler
from cuvee.algorithms.patch_model.leadfields import compute_atoms
from cuvee.algorithms.patch_model.parameters import PATCH_SEARCH
from cuvee.algorithms.patch_model.prior import PatchPrior
from cuvee.algorithms.types import Array

_TIE_BREAK_WEIGHT = 1e-3  # within a group, the strongest block is selected


def _select_seed_blocks(fit: ChampagneFit, leadfield: Array, prior: PatchPrior) -> list[int]:
    """Group the active blocks greedily by topography, and return one probe index per group."""
    atoms = compute_atoms(prior.probes[fit.active_blocks], leadfield)
    gram = np.einsum("osc,otc->st", atoms, atoms, optimize=True)
    atom_power = gram.diagonal()
    is_similar = gram**2 > PATCH_SEARCH.min_block_cosine**2 * np.outer(atom_power, atom_power)
    remaining_power = fit.variances * atom_power
    seed_blocks: list[int] = []
    while len(seed_blocks) < PATCH_SEARCH.max_sources:
        group_power = (is_similar @ remaining_power) * (remaining_power > 0)
        if not group_power.max(initial=0) > PATCH_SEARCH.min_group_power:
            break
        best = int(np.argmax(group_power + _TIE_BREAK_WEIGHT * remaining_power))
        seed_blocks.append(int(fit.active_blocks[best]))
        remaining_power[is_similar[best]] = 0
    return seed_blocks


def find_seed_blocks(
    leadfield: Array, data: Array, sensor_topographies: Array, prior: PatchPrior
) -> tuple[list[int], Array]:
    """Fit all probes and sensors jointly with Block-Champagne, which resolves correlated sources.

    Parameters
    ----------
    leadfield : array, shape (vertices, orientations, rank)
    data : array, shape (rank, components)
    sensor_topographies : array, shape (rank, sensors)
        All three arrays are whitened.
    prior : PatchPrior

    Returns
    -------
    seed_blocks : list of int
        The probe at which each source starts.
    faulty_sensors : array of int
        The sensors whose signal no cortical source explains.
    """
    sensors = sensor_topographies / np.linalg.norm(sensor_topographies, axis=0).clip(1e-300)
    gain = np.moveaxis(leadfield, 2, 0)
    fit = fit_blocks(gain, data, prior.probes, noise_floor=1.0, sensors=sensors)
    sensor_energies = fit.sensor_noise * data.shape[1]
    faulty_sensors = np.flatnonzero(sensor_energies > PATCH_SEARCH.faulty_sensor_energy)
    return _select_seed_blocks(fit, leadfield, prior), faulty_sensors


def run_icm(sampler: GibbsSampler) -> Array:
    """Move each source to its conditional mode, and add sources until one stays absent.

    Return the conditional probabilities (sources, shapes) of the last sweep.
    """

    def move_to_mode(source: int) -> Array:
        return sampler.update_source(source, None, allow_absence=True)[1]

    for _ in range(PATCH_SEARCH.icm_sweep_count):
        probabilities = [move_to_mode(source) for source in range(len(sampler.shape_indices))]
        while sampler.is_active.all() and len(probabilities) < PATCH_SEARCH.max_sources:
            sampler.add_absent_source()
            probabilities.append(move_to_mode(len(probabilities)))
    return np.array(probabilities)


def select_shortlist(probabilities: Array, active_shapes: Array) -> Array:
    """Return the sorted indices of the shapes that are plausible for any source."""
    relative_odds = (probabilities / probabilities.max(axis=1, keepdims=True)).max(axis=0)
    best_shapes = np.argsort(-relative_odds, kind="stable")[: PATCH_SEARCH.shortlist_size]
    return np.union1d(best_shapes, active_shapes)
