"""Accuracy of cuvee and its peers on simulated patches: `python benchmarks/accuracy.py`.

Seeds below 1000 are for tuning, and those from 1000 for reporting: they have other head errors.
"""

import argparse
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import cases
import mne
import numpy as np
import pandas as pd
import peers
import scores
from threadpoolctl import threadpool_limits

import cuvee

MAX_SLOW_CASES = 9  # invertmeeg's Block-Champagne takes most of a minute on each MEG case
LOSSES = "EMD", "1 - AP"


def run_oracle(case, forward):
    """Fit the true patches' time courses by least squares: the limit that the mesh allows."""
    leadfield, data, scale = peers.whiten_problem(case.average, forward, case.noise_cov)
    patch_weights = scores.compute_true_weights(case).T
    return patch_weights @ np.linalg.lstsq(leadfield @ patch_weights, data)[0] / scale


def wrap_evoked_solver(solver):
    return lambda case, forward: solver(case.average, forward, case.noise_cov)


CUVEE_SOLVERS = {
    "cuvee": wrap_evoked_solver(lambda *problem: cuvee.localize(*problem).data),
    "cuvee, given trials": lambda case, fwd: cuvee.localize(case.epochs, fwd, case.noise_cov).data,
}
PEER_SOLVERS = {
    "FlexNLChampagne": wrap_evoked_solver(peers.run_flex_nl_champagne),
    "invertmeeg Block-Champagne": wrap_evoked_solver(peers.run_block_champagne),
    "gamma_map": wrap_evoked_solver(peers.run_gamma_map),
    "eLORETA": wrap_evoked_solver(peers.run_eloreta),
}
SOLVERS = {**CUVEE_SOLVERS, **PEER_SOLVERS, "oracle": run_oracle}


def measure_accuracy(sensor_arrays, seeds, table_path, resolution):
    """Add the rows that `table_path` lacks, so that a run can be resumed."""
    rows = pd.read_csv(table_path).to_dict("records") if table_path.exists() else []
    completed = {(row["sensors"], row["seed"], row["solver"]) for row in rows}
    for sensors in sensor_arrays:
        forward = cases.get_assumed_forward(sensors, resolution)[1]
        for case_index, seed in enumerate(seeds):
            case = cases.simulate_case(sensors, seed, resolution=resolution)
            for name, solver in SOLVERS.items():
                is_slow = sensors == "meg" and name.startswith("invertmeeg")
                if (is_slow and case_index >= MAX_SLOW_CASES) or (sensors, seed, name) in completed:
                    continue
                start = time.perf_counter()
                sources = solver(case, forward)
                row = {"solver": name, "seconds": time.perf_counter() - start, "snr": case.snr_db}
                row |= {"sensors": sensors, "seed": seed, "patches": len(case.time_courses)}
                rows.append(row | scores.score_estimate(case, sources))
            pd.DataFrame(rows).to_csv(table_path, index=False)
    return pd.DataFrame(rows)


def compute_loss_ratio(results, solver, peer, loss):
    """Return the ratio of mean losses on common cases, with a bootstrap 95 % interval."""
    losses = results.pivot(index=["sensors", "seed"], columns="solver", values=loss)
    pairs = losses[[solver, peer]].dropna().to_numpy()
    bootstrap_means = np.random.default_rng(0).choice(pairs, (2000, len(pairs))).mean(axis=1)
    interval = np.percentile(np.divide(*bootstrap_means.T), [2.5, 97.5])
    return pairs[:, 0].sum() / pairs[:, 1].sum(), *interval


def print_scores(results):
    decimals = {"emd": 1, "ap": 2, "peak": 1, "area": 0, "wave": 2}
    print("| Sensors | Solver | Cases | EMD, mm | AP | Peak, mm | Area, cm² | Waveform | Time, s |")
    print("|---" * 9 + "|")
    for (sensors, name), rows in results.groupby(["sensors", "solver"], sort=False):
        cells = [f"{rows[c].mean():.{d}f} ± {2 * rows[c].sem():.{d}f}" for c, d in decimals.items()]
        print("", sensors, name, len(rows), *cells, f"{rows.seconds.median():.2f} |", sep=" | ")


def print_loss_ratios(results):
    results = results.assign(**{"1 - AP": 1 - results.ap, "EMD": results.emd})
    masks = {
        "EEG": results.sensors != "meg",
        **{s: results.sensors == s for s in cases.CHANNEL_COUNTS},
    }
    masks |= {f"SNR {low} to {low + 5}": results.snr.between(low, low + 5) for low in (-10, 5)}
    masks |= {f"{count} patches": results.patches == count for count in (1, 4)}
    print("\nRatios to the best peer:")
    for subset, mask in masks.items():
        if not mask.any():
            continue
        for solver in CUVEE_SOLVERS:
            for loss in LOSSES:
                (ratio, low, high), best_peer = max(
                    (compute_loss_ratio(results[mask], solver, peer, loss), peer)
                    for peer in PEER_SOLVERS
                )
                print(
                    f"{subset}, {solver}, {loss}: {ratio:.2f} ({low:.2f} to {high:.2f})", best_peer
                )
    for loss in LOSSES:
        losses = results.pivot(index=["sensors", "seed"], columns="solver", values=loss)
        is_worse = losses["cuvee"] > losses["FlexNLChampagne"]
        print(f"FlexNLChampagne has the lower {loss} in {is_worse.sum()} of {len(is_worse)} cases.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--cases", type=int, default=48, help="for each sensor array")
    parser.add_argument("--table", type=Path, default=Path("accuracy.csv"), help="to resume from")
    parser.add_argument("--tiny", action="store_true", help="one case each, on a coarse mesh")
    args = parser.parse_args()
    mne.set_log_level("error")
    warnings.simplefilter("ignore")
    with threadpool_limits(1), TemporaryDirectory() as directory:
        if args.tiny:  # its rows must not enter a table that a full run resumes from
            table_path = Path(directory, "accuracy.csv")
            results = measure_accuracy(["eeg32", "meg"], [args.first_seed], table_path, cases.TINY)
        else:
            seeds = range(args.first_seed, args.first_seed + args.cases)
            results = measure_accuracy(cases.CHANNEL_COUNTS, seeds, args.table, cases.FULL)
    print_scores(results)
    print_loss_ratios(results)


if __name__ == "__main__":
    main()
