"""Speed against invertmeeg, one thread each, and peak memory: `python benchmarks/speed.py`."""

import argparse
import time
import tracemalloc
import warnings

import cases
import mne
import numpy as np
import peers
from problems import make_whitened_problem
from threadpoolctl import threadpool_limits

import cuvee
from cuvee.inverse import source_model


def time_call(function, *arguments, repeat_count=1):
    """Return the result of the call and its median duration in seconds."""
    durations = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        result = function(*arguments)
        durations.append(time.perf_counter() - start)
    return result, np.median(durations)


def time_array_solver(channel_count, seeds, resolution):
    rows = []
    for seed in seeds:
        leadfield, data, forward = make_whitened_problem(
            channel_count, resolution.solver_spacing, resolution.is_spherical, seed
        )
        run_peer, adjacency = peers.prepare_block_champagne(leadfield, data, forward)
        call = cuvee.fit_block_champagne, leadfield, data, adjacency, (1,)
        with threadpool_limits(1):
            peer_sources, peer_seconds = time_call(run_peer)
            fit, seconds = time_call(*call, repeat_count=5)
        threaded_seconds = time_call(*call, repeat_count=5)[1]
        correlation = np.corrcoef(peer_sources.ravel(), fit.sources.ravel())[0, 1]
        rows.append((peer_seconds, seconds, threaded_seconds, correlation))
    peer_seconds, seconds, threaded_seconds, correlations = np.transpose(rows)
    print(
        f"{channel_count} x {leadfield.shape[1]:,}, {len(rows)} cases: "
        f"invertmeeg {peer_seconds.mean():.1f} s, cuvee {1e3 * seconds.mean():.0f} ms: "
        f"{peer_seconds.sum() / seconds.sum():.0f}x (minimum {min(peer_seconds / seconds):.0f}x); "
        f"with all threads {threaded_seconds.sum() / seconds.sum():.2f} of the time; "
        f"correlations {np.sort(correlations).round(2)}"
    )


def measure_peak_memory(seed, resolution):
    leadfield, data, forward = make_whitened_problem(
        305, resolution.truth_spacing, resolution.is_spherical, seed
    )
    adjacency = mne.spatial_src_adjacency(forward["src"])
    for orders in ((1,), (1, 2, 3)):
        tracemalloc.start()
        seconds = time_call(cuvee.fit_block_champagne, leadfield, data, adjacency, orders)[1]
        peak_bytes = tracemalloc.get_traced_memory()[1] + leadfield.nbytes
        tracemalloc.stop()
        print(
            f"305 x {leadfield.shape[1]:,}, orders {orders}: {seconds:.1f} s, "
            f"{peak_bytes / 1e6:.0f} MB with the lead field"
        )


def time_localize(sensors, seeds, resolution):
    rows = []
    for seed in seeds:
        case = cases.simulate_case(sensors, seed, resolution=resolution)
        problem = case.average, cases.get_assumed_forward(sensors, resolution)[1], case.noise_cov
        source_model._mesh_cache.clear()
        with threadpool_limits(1):
            solvers = peers.run_flex_nl_champagne, cuvee.localize, cuvee.localize
            rows.append([time_call(solver, *problem)[1] for solver in solvers])
    peer_seconds, uncached_seconds, cached_seconds = np.mean(rows, axis=0)
    print(
        f"{sensors}, {len(rows)} cases: FlexNLChampagne {peer_seconds:.2f} s, "
        f"localize {cached_seconds:.3f} s: {peer_seconds / cached_seconds:.1f}x; "
        f"on a new source space {peer_seconds / uncached_seconds:.1f}x"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--tiny", action="store_true", help="one case each, on a coarse mesh")
    args = parser.parse_args()
    resolution = cases.TINY if args.tiny else cases.FULL

    def get_seeds(case_count):
        return range(args.first_seed, args.first_seed + (1 if args.tiny else case_count))

    mne.set_log_level("error")
    warnings.simplefilter("ignore")
    time_array_solver(60, get_seeds(12), resolution)
    if not args.tiny:  # the same code, but invertmeeg takes seconds on any mesh
        time_array_solver(305, get_seeds(6), resolution)
    measure_peak_memory(args.first_seed, resolution)
    for sensors in cases.CHANNEL_COUNTS:
        time_localize(sensors, get_seeds(8 if sensors == "meg" else 24), resolution)


if __name__ == "__main__":
    main()
