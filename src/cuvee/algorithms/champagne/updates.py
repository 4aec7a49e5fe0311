"""The hyperparameter updates of Block-Champagne, on arrays that shrink as blocks are pruned."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from cuvee.algorithms.champagne.blocks import drop_empty_columns, sum_block_leadfields
from cuvee.algorithms.champagne.model_covariance import ModelCovariance
from cuvee.algorithms.champagne.parameters import CHAMPAGNE, UpdateSchedule
from cuvee.algorithms.types import Array

_MAX_FLOAT32_SNR = 1e5  # the largest ratio of data power to noise that float32 resolves
_COMPACTION_FRACTION = 0.75  # arrays are copied once fewer than this fraction of blocks is active


@dataclass(frozen=True)
class PriorBlock:
    """A set of vertices with a full covariance G, of which only G L' is needed."""

    leadfield: Array  # L', (vertices x orientations, channels)
    cross_cov: Array  # G L', between the sources and the channels

    def apply_em_update(self, model: ModelCovariance) -> PriorBlock:
        """Return the block after G <- G + G L' (S^-1 C S^-1 - S^-1) L G."""
        whitened_cov = model.whitened_data @ model.whitened_data.T
        excess_cov = whitened_cov - np.eye(len(whitened_cov))
        gradient = model.whitener.T @ excess_cov @ model.whitener
        step = gradient @ (self.leadfield.T @ self.cross_cov)
        return PriorBlock(self.leadfield, self.cross_cov + self.cross_cov @ step)


@dataclass(frozen=True)
class SolverState:
    """The active blocks and the hyperparameters.

    The first atoms are the blocks' summed lead fields. If `atom_weights` is set, the lead fields of
    their vertices follow, for the (1 - r) term.
    """

    active_blocks: Array
    atoms: Array  # (atoms, orientations, channels)
    atom_weights: sparse.csr_array | None  # (active blocks, atoms): each block's use of each atom
    block_variances: Array  # g
    noise_variances: Array  # beta, (channels,)
    correlation: float  # r
    prior_blocks: tuple[PriorBlock, ...]

    @property
    def atom_rows(self) -> Array:
        """(atoms x orientations, channels)."""
        return self.atoms.reshape(-1, self.atoms.shape[2])

    def _weight_by_correlation(self, atom_values: Array) -> Array:
        """Multiply the values of block atoms by r, and those of vertex atoms by 1 - r."""
        block_count = len(self.block_variances)
        block_values, vertex_values = atom_values[:block_count], atom_values[block_count:]
        return np.r_[self.correlation * block_values, (1 - self.correlation) * vertex_values]

    @property
    def atom_variances(self) -> Array:
        if self.atom_weights is None:
            return self.block_variances
        return self._weight_by_correlation(self.block_variances @ self.atom_weights)

    def build_model_covariance(self, data_factor: Array) -> ModelCovariance:
        prior_cov = sum(block.leadfield.T @ block.cross_cov for block in self.prior_blocks)
        base_cov = np.diag(self.noise_variances) + prior_cov
        row_variances = self.atom_variances.repeat(self.atoms.shape[1])
        return ModelCovariance.from_atoms(self.atom_rows, row_variances, base_cov, data_factor)

    def sum_over_blocks(self, atom_scores: Array) -> Array:
        """Return Z_b or T_b from the atoms' z or t."""
        if self.atom_weights is None:
            return atom_scores
        return np.asarray(self.atom_weights @ self._weight_by_correlation(atom_scores))

    def select_blocks(self, indices: Array) -> SolverState:
        """Return the state with only these of its active blocks, and the atoms that they use."""
        atom_weights, atom_indices = None, indices
        if self.atom_weights is not None:
            atom_weights, atom_indices = drop_empty_columns(self.atom_weights[indices])
        return replace(
            self,
            active_blocks=self.active_blocks[indices],
            atoms=self.atoms[atom_indices],
            atom_weights=atom_weights,
            block_variances=self.block_variances[indices],
        )

    def add_vertex_atoms(self, blocks: sparse.csr_array, leadfield: Array) -> SolverState:
        """Return the state with the (1 - r) term. `blocks` has a row for each active block."""
        memberships, vertices = drop_empty_columns(blocks)
        identity = sparse.eye_array(len(self.block_variances), format="csr")
        atom_weights = sparse.hstack([identity, memberships.power(2)])
        atoms = np.concatenate([sum_block_leadfields(blocks, leadfield), leadfield[vertices]])
        return replace(self, atoms=atoms, atom_weights=atom_weights)


def _update_correlation(state: SolverState, z: Array, t: Array, exponent: float) -> float:
    """Update the coherent term r and the incoherent term 1 - r as if each were one block."""
    variances, block_count = state.atom_variances, len(state.block_variances)

    def compute_factor(atoms: slice) -> float:
        return (variances[atoms] @ t[atoms] / (variances[atoms] @ z[atoms])) ** exponent

    coherent = state.correlation * compute_factor(slice(block_count))
    incoherent = (1 - state.correlation) * compute_factor(slice(block_count, None))
    return float(np.clip(coherent / (coherent + incoherent), *CHAMPAGNE.correlation_bounds))


def optimize_hyperparameters(
    state: SolverState,
    data_factor: Array,
    noise_floor: float,
    schedule: UpdateSchedule,
    learn_correlation: bool = False,
) -> tuple[SolverState, list[float], bool]:
    """Iterate the updates of Block-Champagne (Feng, Guan and Sun 2025).

    Parameters
    ----------
    state : SolverState
        The initial hyperparameters.
    data_factor : array, shape (channels, at most channels)
        R, where R R' is the covariance of data with a mean power of 1.
    noise_floor : float
        The minimum noise variance of a channel.
    schedule : UpdateSchedule
        The exponent, the pruning threshold and the stopping rule.
    learn_correlation : bool
        Whether r is updated. That needs the vertex atoms.

    Returns
    -------
    state : SolverState
        The final hyperparameters, without the pruned blocks.
    costs : list of float
        The cost before each update.
    has_converged : bool
    """
    costs, has_converged = [], False
    for _ in range(schedule.max_iterations):
        if state.noise_variances.min() * _MAX_FLOAT32_SNR < len(data_factor):
            state = replace(state, atoms=state.atoms.astype(float, copy=False))
        model = state.build_model_covariance(data_factor)
        costs.append(model.cost)

        row_scores = model.score_atoms(state.atom_rows)
        atom_z, atom_t = (scores.reshape(len(state.atoms), -1).sum(axis=1) for scores in row_scores)
        correlation = state.correlation
        if learn_correlation:
            correlation = _update_correlation(state, atom_z, atom_t, schedule.exponent)

        block_z, block_t = state.sum_over_blocks(atom_z), state.sum_over_blocks(atom_t)
        variances = state.block_variances * (block_t / block_z) ** schedule.exponent
        loads = variances * block_z
        is_active = (loads >= schedule.min_load * loads.max()) | (block_t > block_z)
        load_change, total_load = np.abs(variances - state.block_variances) @ block_z, loads.sum()
        has_converged = bool(
            load_change <= schedule.tolerance * total_load or total_load < CHAMPAGNE.min_total_load
        )

        channel_z, channel_t = model.score_channels()
        noise_variances = state.noise_variances * (channel_t / channel_z) ** schedule.exponent
        state = replace(
            state,
            block_variances=variances * is_active,
            noise_variances=np.maximum(noise_variances, noise_floor),
            correlation=correlation,
            prior_blocks=tuple(block.apply_em_update(model) for block in state.prior_blocks),
        )
        if has_converged:
            break
        if np.count_nonzero(is_active) < _COMPACTION_FRACTION * len(is_active):
            state = state.select_blocks(np.flatnonzero(is_active))
    return state.select_blocks(np.flatnonzero(state.block_variances)), costs, has_converged
