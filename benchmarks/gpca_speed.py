"""GPCA of a whole cortex against NumPy's SVD of the same matrix: `python benchmarks/gpca_speed.py`.

Times are the minimum CPU seconds of five calls on one thread, including metric validation.
"""

import argparse
import time
import tracemalloc
from functools import partial

import mne
import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from cuvee import fit_gpca
from cuvee.algorithms import metrics
from cuvee.anatomy.cortex import Cortex
from cuvee.simulation import head_models


def measure_call(function):
    """Return the CPU seconds of a call, and the peak megabytes that it allocates."""
    durations = []
    for _ in range(5):
        start = time.process_time()
        function()
        durations.append(time.process_time() - start)
    tracemalloc.start()
    function()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(durations), peak_bytes / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="smoke test at the smallest size")
    spacing, row_count = ("ico3", 12) if parser.parse_args().tiny else ("ico5", 300)
    mne.set_log_level("error")
    adjacency = Cortex.from_source_space(
        head_models.get_template_source_space(spacing, medial_wall=True)
    ).edges
    vertex_count = adjacency.shape[0]
    X = np.random.default_rng(0).standard_normal((row_count, vertex_count))
    row_metric = metrics.ar_precision(row_count, 0.85)
    col_metrics = {
        "Sparse precision": metrics.graph_precision(adjacency, 6),
        "Sparse, not diagonally dominant": 3.1 * sparse.eye_array(vertex_count) + (adjacency != 0),
        "Smoother (an operator)": metrics.graph_smoother(adjacency, 6),
    }
    with threadpool_limits(1):
        svd_seconds, svd_mb = measure_call(partial(np.linalg.svd, X, full_matrices=False))
        print(f"{X.shape}; SVD: {svd_seconds:.2f} s, {svd_mb:.0f} MB without LAPACK's workspace")
        print("| Column metric | Seconds | Speed-up | MB |\n|---|---|---|---|")
        for name, col_metric in col_metrics.items():
            seconds, peak_mb = measure_call(partial(fit_gpca, X, 10, row_metric, col_metric))
            print(f"| {name} | {seconds:.2f} | {svd_seconds / seconds:.1f} | {peak_mb:.0f} |")


if __name__ == "__main__":
    main()
