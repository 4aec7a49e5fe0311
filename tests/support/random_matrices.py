"""Random inputs and comparisons for the tests of matrix decompositions."""

import numpy as np
from hypothesis import strategies as st
from scipy import sparse

SEEDS = st.integers(0, 10_000)


def draw_covariance(rng, size):
    samples = rng.standard_normal((size, 4 * size))
    return samples @ samples.T / (4 * size)


def draw_gpca_problem(seed, shape):
    """Return a data matrix, a row metric and a column metric."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal(shape)
    return X, draw_covariance(rng, shape[0]), draw_covariance(rng, shape[1])


def build_ring_graph(size):
    shift = sparse.eye_array(size, k=1) + sparse.eye_array(size, k=1 - size)
    return sparse.csr_array(shift + shift.T)


def compute_cosines(first, second):
    """Return the absolute cosine between corresponding columns."""
    inner_products = np.sum(first * second, axis=0)
    return np.abs(inner_products) / np.linalg.norm(first, axis=0) / np.linalg.norm(second, axis=0)
