"""A noise model for lead-field error: the part of a source's topography that no patch can fit.

Errors in conductivities, coregistration and normals mix a source's topography with those of the
surrounding cortex, in proportion to its amplitude. That is Block-Champagne's (1 - r) term, extended
to the neighbourhood and treated as noise. Without it, strong sources get spurious neighbours.

An error in a sensor's position or calibration affects that sensor alone. Whitening amplifies it,
because background activity is weakest in those dimensions, so it has a separate term.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.lapack import dtrtri

from cuvee.algorithms.patch_model.parameters import LEADFIELD_ERROR
from cuvee.algorithms.types import Array


def compute_local_error_cov(leadfield: Array, vertex_weights: Array, signal: Array) -> Array:
    """Compute the covariance of one source's lead-field error, at the energy of its signal.

    Parameters
    ----------
    leadfield : array, shape (vertices, orientations, channels)
    vertex_weights : array, shape (vertices,)
        Non-zero in the source's neighbourhood.
    signal : array, shape (channels, components)
        The source's contribution to the data.

    Returns
    -------
    covariance : array, shape (channels, channels)
    """
    min_weight = LEADFIELD_ERROR.min_vertex_weight * vertex_weights.max()
    vertices = np.flatnonzero(vertex_weights > min_weight)
    scales = np.sqrt(vertex_weights[vertices])[:, None, None]
    errors = (leadfield[vertices] * scales).reshape(-1, len(signal))
    topography = np.linalg.svd(signal, full_matrices=False)[0][:, :1].astype(errors.dtype)
    errors -= errors @ topography @ topography.T  # that direction only changes the amplitude
    covariance = (errors.T @ errors).astype(float)
    return np.asarray(covariance * np.sum(signal**2) / max(covariance.trace(), 1e-30))


@dataclass(frozen=True)
class LeadfieldError:
    """Two error covariances with the energy of the response, and the fraction of each."""

    local_cov: Array  # the sum of `compute_local_error_cov` over the sources
    sensor_cov: Array
    local_fraction: float = LEADFIELD_ERROR.local_median
    sensor_fraction: float = LEADFIELD_ERROR.sensor_median

    def _compute_cholesky_factor(self) -> Array:
        error_cov = self.local_fraction * self.local_cov + self.sensor_fraction * self.sensor_cov
        total_cov = np.eye(len(error_cov)) + error_cov
        return np.asarray(cholesky(total_cov, lower=True, check_finite=False))

    def compute_whitener(self) -> Array:
        """Return the float32 whitener of unit noise plus both errors."""
        return np.asarray(dtrtri(self._compute_cholesky_factor(), lower=1)[0], np.float32)

    def _compute_cost(self, columns: Array) -> float:
        """Return -2 log(prior x restricted likelihood) of the last column, given the others."""
        factor = self._compute_cholesky_factor()
        whitened = solve_triangular(factor, columns, lower=True, check_finite=False)
        *regressor_energies, residual_energy = np.linalg.qr(whitened).R.diagonal() ** 2 + 1e-30
        log_determinant = 2 * np.log(factor.diagonal()).sum() + np.log(regressor_energies).sum()
        fractions = self.local_fraction, self.sensor_fraction
        medians = LEADFIELD_ERROR.local_median, LEADFIELD_ERROR.sensor_median
        z_scores = np.log(np.divide(fractions, medians)) / LEADFIELD_ERROR.log_stds
        return float(residual_energy + log_determinant + z_scores @ z_scores)

    def estimate_fractions(self, topographies: Array, data: Array) -> LeadfieldError:
        """Estimate both fractions by restricted maximum likelihood, one grid search for each.

        Parameters
        ----------
        topographies : array, shape (channels, sources)
            The regressors.
        data : array, shape (channels, components)
            Only its first principal component is used.

        Returns
        -------
        error : LeadfieldError
        """
        principal_axis = np.linalg.svd(data, full_matrices=False)[2][0]
        columns = np.column_stack([topographies, data @ principal_axis])

        def compute_cost(error: LeadfieldError) -> float:
            return error._compute_cost(columns)

        sensor_grid = np.geomspace(*LEADFIELD_ERROR.sensor_grid)
        local_grid = np.geomspace(*LEADFIELD_ERROR.local_grid)
        best = min((replace(self, sensor_fraction=f) for f in sensor_grid), key=compute_cost)
        return min((replace(best, local_fraction=f) for f in local_grid), key=compute_cost)
