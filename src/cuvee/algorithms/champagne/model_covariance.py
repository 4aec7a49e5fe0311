"""The model covariance of the channels, S = K' diag(w) K + B, and the scores of atoms under it.

An atom is a row of K: the topography of one vertex or of one coherent block. All products use
SciPy's BLAS in the precision of the atoms, on transposed views, so nothing is copied.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs, qr

from cuvee.algorithms.types import Array

_BATCH_SIZE = 2**17  # array elements, so that the temporaries stay in the CPU cache


def _split_rows(atoms: Array) -> list[slice]:
    row_count = max(_BATCH_SIZE // atoms.shape[1], 1)
    return [slice(start, start + row_count) for start in range(0, len(atoms), row_count)]


def _sum_row_squares(matrix: Array) -> Array:
    return np.einsum("ij,ij->i", matrix, matrix)


def factorize_data_covariance(data: Array) -> Array:
    """Return R with R R' = Y Y' / T, with no more columns than rows. A square R is triangular."""
    channel_count, sample_count = data.shape
    scaled_data = data / np.sqrt(sample_count)
    if sample_count < channel_count:
        return np.asarray(scaled_data)
    return np.asarray(qr(scaled_data.T, mode="r")[0][:channel_count].T)


@dataclass(frozen=True)
class ModelCovariance:
    """S in factored form, together with the data covariance C = R R'."""

    whitener: Array  # A, lower triangular, with A' A = S^-1
    whitened_data: Array  # A R

    @classmethod
    def from_atoms(
        cls, atoms: Array, variances: Array, base_cov: Array, data_factor: Array
    ) -> ModelCovariance:
        """Factorise S for `atoms` K (atoms, channels), `variances` w and `base_cov` B."""
        syrk, trmm = get_blas_funcs(("syrk", "trmm"), (atoms,))
        potrf, trtri = get_lapack_funcs(("potrf", "trtri"), (atoms,))
        covariance = base_cov.astype(atoms.dtype).T
        scales = np.sqrt(variances, dtype=atoms.dtype)[:, None]
        for batch in _split_rows(atoms):
            scaled_atoms = atoms[batch] * scales[batch]
            covariance = syrk(1.0, scaled_atoms.T, 1.0, covariance, lower=1, overwrite_c=1)
        cholesky_factor, status = potrf(covariance, lower=1, overwrite_a=1)
        if status:
            raise np.linalg.LinAlgError(
                f"The model covariance is not positive definite (potrf returned {status})."
            )
        whitener = trtri(cholesky_factor, lower=1, overwrite_c=1)[0]
        return cls(whitener, trmm(1.0, whitener, data_factor, lower=1))

    @property
    def cost(self) -> float:
        """tr(S^-1 C) + log det S."""
        return float(np.sum(self.whitened_data**2) - 2 * np.log(self.whitener.diagonal()).sum())

    def score_atoms(self, atoms: Array) -> tuple[Array, Array]:
        """Return z = k' S^-1 k and t = k' S^-1 C S^-1 k for each row k of `atoms`."""
        trmm, gemm = get_blas_funcs(("trmm", "gemm"), (atoms,))
        is_triangular = self.whitened_data.shape[1] == len(self.whitener)
        z, t = np.empty((2, len(atoms)))
        for batch in _split_rows(atoms):
            whitened_atoms = trmm(1.0, self.whitener, atoms[batch].T, lower=1)
            z[batch] = _sum_row_squares(whitened_atoms.T)
            if is_triangular:
                projections = trmm(
                    1.0, self.whitened_data, whitened_atoms, lower=1, trans_a=1, overwrite_b=1
                )
            else:
                projections = gemm(1.0, self.whitened_data, whitened_atoms, trans_a=1)
            t[batch] = _sum_row_squares(projections.T)
        return z, t

    def score_channels(self) -> tuple[Array, Array]:
        """Return z and t for the unit vectors: the diagonals of S^-1 and S^-1 C S^-1."""
        trmm = get_blas_funcs("trmm", (self.whitener,))
        projections = trmm(1.0, self.whitener, self.whitened_data, lower=1, trans_a=1)
        return _sum_row_squares(self.whitener.T), _sum_row_squares(projections)

    def apply_precision(self, atoms: Array) -> Array:
        """Return K S^-1."""
        return atoms @ (self.whitener.T @ self.whitener)
