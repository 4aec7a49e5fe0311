"""Block-Champagne (Feng, Guan and Sun 2025): sparse Bayesian learning of overlapping blocks.

With H the blocks' memberships, U = L H' and C = Y Y' / T, it minimises tr(S^-1 C) + log det S for

    S = (1 - r) L diag(H'g) L' + r U diag(g) U' + diag(beta)

over the blocks' variances g and the channels' noise beta. docs/methods.md has the updates.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse

from cuvee.algorithms.champagne.blocks import (
    drop_empty_columns,
    make_blocks_by_distance,
    make_blocks_by_order,
    sum_block_leadfields,
)
from cuvee.algorithms.champagne.model_covariance import factorize_data_covariance
from cuvee.algorithms.champagne.parameters import CHAMPAGNE, UpdateSchedule
from cuvee.algorithms.champagne.updates import PriorBlock, SolverState, optimize_hyperparameters
from cuvee.algorithms.threads import limit_blas_threads
from cuvee.algorithms.types import Array
from cuvee.errors import InputError

_SCHEDULES = {"mackay": CHAMPAGNE.mackay, "convex": CHAMPAGNE.convex}


@dataclass(frozen=True)
class ChampagneFit:
    """The result. `kernel` and `sources` have a second, orientation axis if `gain` has one."""

    kernel: Array  # (vertices, channels)
    sources: Array  # (vertices, samples)
    active_blocks: Array  # of the unpruned blocks: index in `orders` x vertex count + centre vertex
    variances: Array  # of the active blocks, in the sources' units squared
    correlation: float
    noise: Array  # (channels,), in the data's units squared
    sensor_noise: Array  # (sensors,), the variance of each column of `sensors`
    costs: Array  # before each update, for data scaled to unit power


def _initialize_state(
    blocks: sparse.csr_array,
    leadfield: Array,
    noise_floor: float,
    correlation: float,
    priors: Sequence[Array],
) -> SolverState:
    """Give every block the same power at the channels, whatever its depth."""
    atoms = sum_block_leadfields(blocks, leadfield)
    block_count, _, channel_count = atoms.shape
    power = np.einsum("bom,bom->b", atoms, atoms).astype(float)
    is_observable = power > CHAMPAGNE.min_block_power * power.max()
    variances = np.zeros(block_count)
    np.divide(channel_count / block_count, power, out=variances, where=is_observable)
    prior_blocks = []
    for vertices in priors:
        rows = leadfield[vertices].reshape(-1, channel_count)
        prior_blocks.append(PriorBlock(rows, rows * channel_count / np.sum(rows**2) / len(priors)))
    state = SolverState(
        active_blocks=np.arange(block_count),
        atoms=atoms,
        atom_weights=None,
        block_variances=variances,
        noise_variances=np.full(channel_count, max(1, noise_floor)),
        correlation=correlation,
        prior_blocks=tuple(prior_blocks),
    )
    return state if is_observable.all() else state.select_blocks(np.flatnonzero(is_observable))


def _compute_kernel(
    state: SolverState,
    blocks: sparse.csr_array,
    leadfield: Array,
    data_factor: Array,
    priors: Sequence[Array],
) -> Array:
    """Return W = P L' S^-1, with the shape and in the precision of `leadfield`."""
    memberships, vertices = drop_empty_columns(blocks[state.active_blocks])
    state = state.add_vertex_atoms(memberships, leadfield[vertices])
    model = state.build_model_covariance(data_factor)
    atom_filters = model.apply_precision(state.atom_rows).reshape(len(state.atoms), -1)
    atom_kernels = atom_filters * state.atom_variances[:, None]
    coherent, incoherent = np.split(atom_kernels, [len(state.block_variances)])
    shape = -1, *leadfield.shape[1:]
    kernel = np.zeros(leadfield.shape)
    kernel[vertices] = np.reshape(memberships.T @ coherent + incoherent, shape)
    for prior_vertices, block in zip(priors, state.prior_blocks, strict=True):
        np.add.at(kernel, prior_vertices, model.apply_precision(block.cross_cov).reshape(shape))
    return kernel


def _apply_damping(schedule: UpdateSchedule, damping: float) -> UpdateSchedule:
    return replace(
        schedule,
        exponent=schedule.exponent * (1 - damping),
        max_iterations=round(schedule.max_iterations / (1 - damping)),
    )


def fit_blocks(
    gain: Array,
    data: Array,
    blocks: sparse.csr_array,
    *,
    correlation: float | Literal["learn"] = CHAMPAGNE.default_correlation,
    noise_floor: float = 0.0,
    sensors: Array | None = None,
    priors: Sequence[Array] = (),
    update: Literal["mackay", "convex"] = "mackay",
    damping: float = 0.0,
) -> ChampagneFit:
    """Fit Block-Champagne with arbitrary `blocks` (blocks, vertices), which may be weighted.

    The other parameters and the result are those of `fit_block_champagne`.
    """
    gain_scale, data_scale = float(max(gain.max(), -gain.min())), np.sqrt(np.mean(data**2))
    if not (0 < gain_scale < np.inf and 0 < data_scale < np.inf):
        raise InputError(
            "gain and data must be finite and not all zero, got a largest absolute gain of "
            f"{gain_scale:g} and data with a root mean square of {data_scale:g}."
        )
    block_count, vertex_count = blocks.shape
    sensor_count = 0 if sensors is None else sensors.shape[1]
    gain_by_vertex = np.moveaxis(gain.reshape(len(gain), vertex_count, -1), 0, -1)
    leadfield = np.zeros((vertex_count + sensor_count, *gain_by_vertex.shape[1:]))
    np.multiply(gain_by_vertex, 1 / gain_scale, out=leadfield[:vertex_count])
    sensor_scale = 1.0
    if sensors is not None:  # each sensor is an additional vertex, in a block by itself
        sensor_scale = np.abs(sensors).max()
        leadfield[vertex_count:, 0] = sensors.T / sensor_scale
        blocks = sparse.block_diag([blocks, sparse.eye_array(sensor_count)], format="csr")
    needs_float64 = update == "convex" or len(priors)
    working_leadfield = leadfield if needs_float64 else leadfield.astype(np.float32)
    scaled_floor = max(noise_floor / data_scale**2, CHAMPAGNE.min_noise_fraction)
    schedule = _apply_damping(_SCHEDULES[update], damping)
    initial_correlation = CHAMPAGNE.default_correlation if correlation == "learn" else correlation

    with limit_blas_threads():
        data_factor = factorize_data_covariance(data / data_scale)
        state = _initialize_state(
            blocks, working_leadfield, scaled_floor, initial_correlation, priors
        )
        if update == "mackay":
            screening = _apply_damping(CHAMPAGNE.screening, damping)
            state, _, _ = optimize_hyperparameters(state, data_factor, scaled_floor, screening)
        state = state.add_vertex_atoms(blocks[state.active_blocks], working_leadfield)
        state, costs, has_converged = optimize_hyperparameters(
            state, data_factor, scaled_floor, schedule, learn_correlation=correlation == "learn"
        )
        kernel = _compute_kernel(state, blocks, leadfield, data_factor, priors)[:vertex_count]
        active_vertices = np.flatnonzero(kernel.any(axis=(1, 2)))
        kernel[active_vertices] /= gain_scale
        sources = np.zeros((*kernel.shape[:2], data.shape[1]))
        sources[active_vertices] = np.tensordot(kernel[active_vertices], data, 1)
    if not has_converged:
        message = f"Block-Champagne did not converge in {schedule.max_iterations} iterations."
        warnings.warn(message, stacklevel=3)

    is_cortical = state.active_blocks < block_count
    sensor_indices = state.active_blocks[~is_cortical] - block_count
    sensor_noise = np.zeros(sensor_count)
    sensor_noise[sensor_indices] = state.block_variances[~is_cortical]
    return ChampagneFit(
        kernel=kernel.reshape(*gain.shape[1:], -1),
        sources=sources.reshape(*gain.shape[1:], -1),
        active_blocks=state.active_blocks[is_cortical],
        variances=state.block_variances[is_cortical] * (data_scale / gain_scale) ** 2,
        correlation=state.correlation,
        noise=state.noise_variances * data_scale**2,
        sensor_noise=sensor_noise * (data_scale / sensor_scale) ** 2,
        costs=np.array(costs),
    )


def fit_block_champagne(
    gain: Array,
    data: Array,
    adjacency: sparse.sparray,
    orders: Sequence[int] = (1, 2, 3),
    *,
    radii: Sequence[float] | None = None,
    correlation: float | Literal["learn"] = CHAMPAGNE.default_correlation,
    noise_floor: float = 0.0,
    sensors: Array | None = None,
    priors: Sequence[Array] = (),
    update: Literal["mackay", "convex"] = "mackay",
    damping: float = 0.0,
) -> ChampagneFit:
    """Estimate extended sources from whitened arrays with Block-Champagne.

    Parameters
    ----------
    gain : array, shape (channels, vertices) or (channels, vertices, orientations)
        The whitened lead field. The orientations of a vertex have one common variance.
    data : array, shape (channels, samples)
        The whitened data.
    adjacency : sparse array, shape (vertices, vertices)
        Non-zero between neighbours. With `radii`, the lengths of the mesh's edges.
    orders : sequence of int
        Each vertex has one block per order, which extends that many edges from it.
    radii : sequence of float, optional
        Geodesic block radii, in the units of `adjacency`, instead of `orders`.
    correlation : float or "learn"
        The correlation r between the vertices of a block.
    noise_floor : float
        The minimum noise variance of a channel, in the data's units squared. Use 1 if the
        whitening is accurate.
    sensors : array, shape (channels, sensors), optional
        The whitener. If given, a noise variance is also learned for each physical sensor.
    priors : sequence of arrays of int
        Sets of vertex indices. Each is an additional block whose full covariance is learned by EM.
    update : {"mackay", "convex"}
        "mackay" is fast; "convex" is slow, and never increases the cost.
    damping : float
        The fraction of each step in log variance that is not taken, in [0, 1).

    Returns
    -------
    fit : ChampagneFit
        `kernel` (vertices, channels), `sources` (vertices, samples) in the units of `data` over
        those of `gain`, and the learned hyperparameters.

    References
    ----------
    Feng Z, Guan C, Sun Y (2025). Block-Champagne: a novel Bayesian framework for imaging extended
    E/MEG source. IEEE Transactions on Medical Imaging. doi:10.1109/TMI.2025.3642620
    """
    gain, data = np.asarray(gain, float), np.asarray(data, float)
    if gain.ndim not in (2, 3) or data.ndim != 2 or len(gain) != len(data):
        raise InputError(
            "gain (2-D or 3-D) and data (2-D) must both have one row per channel, "
            f"got shapes {gain.shape} and {data.shape}."
        )
    expected_shape = (gain.shape[1],) * 2
    if adjacency.shape != expected_shape:
        raise InputError(
            f"adjacency must have shape {expected_shape} to match gain, got {adjacency.shape}."
        )
    if not (correlation == "learn" or 0 < correlation < 1):
        raise InputError(f"correlation must be in (0, 1) or 'learn', got {correlation!r}.")
    if not 0 <= damping < 1:
        raise InputError(f"damping must be in [0, 1), got {damping!r}.")
    if update not in _SCHEDULES:
        raise InputError(f"update must be 'mackay' or 'convex', got {update!r}.")
    if radii is None:
        blocks = make_blocks_by_order(adjacency, orders)
    else:
        blocks = make_blocks_by_distance(adjacency, radii)
    return fit_blocks(
        gain,
        data,
        blocks,
        correlation=correlation,
        noise_floor=noise_floor,
        sensors=sensors,
        priors=priors,
        update=update,
        damping=damping,
    )
