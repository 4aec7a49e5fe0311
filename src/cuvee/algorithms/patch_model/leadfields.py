"""Whitened lead fields of vertices and of patch shapes."""

import numpy as np
from scipy import sparse

from cuvee.algorithms.types import Array

_SCALE_STRIDE = 16  # vertices; the scale only has to keep float32 in range


def whiten_leadfield(leadfield: Array, whitener: Array) -> tuple[Array, float]:
    """Whiten a lead field, and scale it to a root mean square of about 1.

    Parameters
    ----------
    leadfield : array, shape (channels, vertices, orientations)
    whitener : array, shape (rank, channels)

    Returns
    -------
    whitened : float32 array, shape (vertices, orientations, rank)
    scale : float
        The divisor that was applied.
    """
    channel_count = len(leadfield)
    subsample = whitener @ leadfield[:, ::_SCALE_STRIDE].reshape(channel_count, -1)
    scale = float(np.sqrt(np.mean(subsample**2)))
    scaled_whitener = (whitener.T / scale).astype(np.float32)
    whitened = leadfield.reshape(channel_count, -1).T.astype(np.float32) @ scaled_whitener
    return whitened.reshape(*leadfield.shape[1:], -1), scale


def compute_atoms(shapes: sparse.csr_array, leadfield: Array) -> Array:
    """Return the shapes' lead fields (orientations, shapes, rank) from a whitened `leadfield`."""
    return np.stack([shapes @ leadfield[:, axis] for axis in range(leadfield.shape[1])])


def compute_atom_power(atoms: Array) -> Array:
    """Return each shape's positive sum of squares over orientations and channels."""
    return np.asarray(np.einsum("osc,osc->s", atoms, atoms).clip(1e-20))
