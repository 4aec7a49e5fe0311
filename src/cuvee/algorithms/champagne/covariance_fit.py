"""Block-Champagne's model of a covariance of ongoing activity, which has sources everywhere.

No block is pruned and the noise is that of the sensors, unlike in the solver, whose noise is
diagonal in its input's basis and could absorb the covariance in its eigenbasis.
"""

from dataclasses import dataclass

import numpy as np

from cuvee.algorithms.types import Array


@dataclass(frozen=True)
class CovarianceFitParameters:
    """The updates g <- g (T / Z)^p of the blocks' and the sensors' variances."""

    exponent: float = 0.7
    """Between the convex bound's 0.5 and MacKay's 1, which oscillates without pruning."""
    iteration_count: int = 30
    """Fewer blur the filter; more understate a strong rhythm."""
    floor_fraction: float = 0.3
    """White noise added to the data and the model, relative to the median eigenvalue."""
    initial_sensor_variance: float = 0.1
    """Relative to the mean eigenvalue."""
    block_count: int = 1200
    """About as many blocks are used; at a spacing of 12 mm, neighbours overlap."""


COVARIANCE_FIT = CovarianceFitParameters()


def fit_model_covariance(variances: Array, atoms: Array, sensor_topographies: Array) -> Array:
    """Fit a sum of cortical blocks and sensor noise to a covariance, by maximum likelihood.

    Parameters
    ----------
    variances : array, shape (rank,)
        The covariance's eigenvalues. All arrays are in its eigenbasis.
    atoms : array, shape (orientations, blocks, rank)
        The blocks' lead fields, at any scale.
    sensor_topographies : array, shape (rank, sensors)

    Returns
    -------
    model_cov : array, shape (rank, rank)
    """
    orientation_count, block_count, rank = atoms.shape
    sensor_count = sensor_topographies.shape[1]
    block_norms = np.linalg.norm(atoms, axis=(0, 2)).clip(1e-20)
    sensor_rows = sensor_topographies.T / np.linalg.norm(sensor_topographies, axis=0).mean()
    rows = np.vstack([(atoms / block_norms[:, None]).reshape(-1, rank), sensor_rows])
    block_indices = np.tile(np.arange(block_count), orientation_count)
    variance_indices = np.r_[block_indices, block_count + np.arange(sensor_count)]
    initial_variances = rank / block_count, COVARIANCE_FIT.initial_sensor_variance
    gammas = variances.mean() * np.repeat(initial_variances, [block_count, sensor_count])
    floor = COVARIANCE_FIT.floor_fraction * np.median(variances)

    def build_model() -> Array:
        factor = rows * np.sqrt(gammas[variance_indices, None])
        return np.asarray(factor.T @ factor + floor * np.eye(rank))

    for _ in range(COVARIANCE_FIT.iteration_count):
        filters = rows @ np.linalg.inv(build_model())
        observed = np.bincount(variance_indices, filters**2 @ (variances + floor))
        expected = np.bincount(variance_indices, np.einsum("ij,ij->i", filters, rows))
        gammas *= (observed / expected.clip(1e-300)) ** COVARIANCE_FIT.exponent
    return build_model()
