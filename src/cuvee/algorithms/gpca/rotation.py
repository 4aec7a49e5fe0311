"""Varimax rotation, which unmixes components that each contain several sources."""

from dataclasses import dataclass

import numpy as np

from cuvee.algorithms.types import Array


@dataclass(frozen=True)
class VarimaxParameters:
    """Constants of the varimax iteration."""

    max_iterations: int = 500
    """Bounds the time of a rotation that does not converge."""
    tolerance: float = 1e-9
    """Largest change of an entry of the rotation at which the iteration stops."""
    initial_perturbation: float = 0.1
    """Offset from the identity, a saddle point for the sum and difference of two equal sources."""
    damping: float = 0.5
    """Weight of the current rotation, relative to the gradient's norm; prevents oscillation."""


VARIMAX = VarimaxParameters()


def compute_varimax_rotation(patterns: Array) -> Array:
    """Compute the rotation that maximises the variance of each pattern's power over vertices.

    Power is summed over orientations, so the result does not depend on their coordinate frame.

    Parameters
    ----------
    patterns : array, shape (vertices, orientations, components)
        Orthonormal over the first two axes.

    Returns
    -------
    rotation : array, shape (components, components)
        Orthogonal; the rotated patterns are `patterns @ rotation`.
    """
    vertex_count, orientation_count, component_count = patterns.shape
    patterns = patterns[patterns.any(axis=(1, 2))]
    loadings = patterns.reshape(len(patterns) * orientation_count, component_count)
    perturbation = VARIMAX.initial_perturbation * np.tri(component_count, k=-1)
    rotation = np.linalg.qr(np.eye(component_count) + perturbation)[0]
    for _ in range(VARIMAX.max_iterations if component_count > 1 else 0):
        rotated = (loadings @ rotation).reshape(patterns.shape)
        power = np.sum(rotated**2, axis=1, keepdims=True)
        gradient = loadings.T @ (rotated * (power - 1 / vertex_count)).reshape(loadings.shape)
        damped_gradient = gradient + VARIMAX.damping * np.linalg.norm(gradient, 2) * rotation
        left_vectors, _, right_vectors = np.linalg.svd(damped_gradient)
        previous_rotation, rotation = rotation, left_vectors @ right_vectors
        if np.abs(rotation - previous_rotation).max() < VARIMAX.tolerance:
            break
    return np.asarray(rotation)
