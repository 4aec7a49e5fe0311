"""The experiment published with the R package genpca: `python benchmarks/gpca_published.py`.

One component is simulated on a 12 x 12 grid. Recovery is the absolute cosine between the first
column of v and the true pattern. The published values are means of 8 runs from stated seeds, so
they are compared with a replay of R's random numbers as well as with independent runs.
"""

import argparse

import numpy as np
from scipy import sparse
from scipy.linalg import toeplitz
from scipy.special import ndtri
from threadpoolctl import threadpool_limits

from cuvee import fit_gpca
from cuvee.algorithms import metrics

GRID_SIZE, ROW_COUNT, PUBLISHED_RUN_COUNT = 12, 150, 8
# By R's seed, then by signal and noise type, in the order in which they were drawn.
PUBLISHED_MEANS = {
    909: {
        ("smooth", "smooth"): {"identity": 0.437, "smoother": 0.495, "bounded": 0.336},
        ("fine", "smooth"): {"identity": 0.031, "smoother": 0.023, "bounded": 0.573},
        ("smooth", "fine"): {"identity": 0.058, "smoother": 0.733, "bounded": 0.035},
        ("fine", "fine"): {"identity": 0.144, "smoother": 0.200, "bounded": 0.063},
    },
    78: {("fine", "smooth + white"): {"identity": 0.042, "bounded": 0.552, "unbounded": 0.456}},
    303: {("smooth", "AR(1)"): {"identity": 0.069, "AR": 0.733}},
}

ADJACENCY = sparse.kronsum(*[sparse.eye_array(GRID_SIZE, k=1)] * 2)
EIGENVALUES, EIGENVECTORS = np.linalg.eigh(metrics.build_graph_laplacian(ADJACENCY).toarray())
NOISE_SPECTRA = {"smooth": 1 / (1 + 4 * EIGENVALUES), "fine": EIGENVALUES + 0.5}
METRICS = {
    "identity": {},
    "smoother": {"col_metric": metrics.graph_smoother(ADJACENCY, 6)},
    "bounded": {"col_metric": metrics.bounded_precision(ADJACENCY, 6, 1, 0.02)},
    "unbounded": {"col_metric": metrics.graph_precision(ADJACENCY, 6)},
    "AR": {"row_metric": metrics.ar_precision(ROW_COUNT, 0.85)},
}


def make_patterns():
    """Return the unit-norm signals: a Gaussian, and an eigenvector of the median eigenvalue."""
    squared_distances = np.sum((np.indices((GRID_SIZE, GRID_SIZE)) - 3) ** 2, axis=0)
    gaussian = np.exp(-squared_distances / 6).ravel()
    # The median eigenvalue is double, and which of its eigenvectors R returned is not published.
    # The angle was fitted to the three means of seed 78; the six others of this pattern confirm it.
    angle = np.radians(144.24)
    cosine = np.cos(10 * np.pi * (np.arange(GRID_SIZE) + 0.5) / GRID_SIZE)
    eigenvector = np.add.outer(np.cos(angle) * cosine, np.sin(angle) * cosine).ravel()
    return {
        "smooth": gaussian / np.linalg.norm(gaussian),
        "fine": eigenvector / np.linalg.norm(eigenvector),
    }


PATTERNS = make_patterns()


def make_r_sampler(seed):
    """Return a function that draws as R's `matrix(rnorm(...))` does after `set.seed(seed)`."""
    words = [seed]
    for _ in range(51 + 624):
        words.append((69069 * words[-1] + 1) % 2**32)
    bit_generator = np.random.MT19937()
    bit_generator.state = {"bit_generator": "MT19937", "state": {"key": words[-624:], "pos": 624}}

    def draw_normal(shape):
        high_bits, low_bits = bit_generator.random_raw((np.prod(shape), 2)).T / 2**32
        uniform_sample = (np.floor(high_bits * 2**27) + low_bits) / 2**27
        return ndtri(uniform_sample).reshape(shape, order="F")

    return draw_normal


def make_numpy_sampler(seed):
    return np.random.default_rng(seed).standard_normal


def simulate_data(signal_type, noise_type, draw_normal):
    shape = ROW_COUNT, GRID_SIZE**2

    def draw_graph_noise(spectrum):
        noise = draw_normal(shape) @ EIGENVECTORS * np.sqrt(spectrum) @ EIGENVECTORS.T
        return noise / np.sqrt(np.mean(noise**2))

    if noise_type == "AR(1)":
        scores = np.sin(2 * np.pi * np.arange(1, ROW_COUNT + 1) / 7)
        scores /= scores.std(ddof=1)
        noise = np.linalg.cholesky(toeplitz(0.85 ** np.arange(ROW_COUNT))) @ draw_normal(shape)
    elif noise_type == "smooth + white":
        scores = 1.1 * draw_normal(ROW_COUNT)
        noise = 0.8 * (draw_graph_noise(NOISE_SPECTRA["smooth"]) + draw_normal(shape))
    else:
        noise = draw_graph_noise(NOISE_SPECTRA[noise_type])
        scores = 1.1 * draw_normal(ROW_COUNT)
    X = np.outer(scores, PATTERNS[signal_type]) + noise
    return X - X.mean(axis=0)


def run_experiment(make_sampler, run_count):
    """Yield each case, its published mean, and the recovery in each run."""
    for seed, cases in PUBLISHED_MEANS.items():
        draw_normal = make_sampler(seed)
        for (signal_type, noise_type), published_means in cases.items():
            data = [simulate_data(signal_type, noise_type, draw_normal) for _ in range(run_count)]
            for metric_name, published_mean in published_means.items():
                patterns = np.array([fit_gpca(X, 1, **METRICS[metric_name]).v[:, 0] for X in data])
                norms = np.linalg.norm(patterns, axis=1)
                cosines = np.abs(patterns @ PATTERNS[signal_type]) / norms
                yield (signal_type, noise_type, metric_name), published_mean, cosines


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="smoke test at the smallest size")
    fresh_run_count = 2 if parser.parse_args().tiny else 200
    threadpool_limits(1)  # BLAS threads only contend on matrices this small
    print("| Signal | Noise | Metric | Published | Replayed | Fresh | z |\n" + "|---" * 7 + "|")
    for (case, published_mean, replayed), (*_, fresh) in zip(
        run_experiment(make_r_sampler, PUBLISHED_RUN_COUNT),
        run_experiment(make_numpy_sampler, fresh_run_count),
        strict=True,
    ):
        standard_error = fresh.std(ddof=1) * np.sqrt(1 / len(fresh) + 1 / PUBLISHED_RUN_COUNT)
        z_score = (published_mean - fresh.mean()) / standard_error
        means = (f"{mean:.3f}" for mean in (published_mean, replayed.mean(), fresh.mean()))
        print(f"| {' | '.join((*case, *means))} | {z_score:+.1f} |")


if __name__ == "__main__":
    main()
