"""Detection and location of group effects in hybrid studies, against MNE.

python benchmarks/group_accuracy.py DATA_DIRECTORY
python benchmarks/group_accuracy.py DATA_DIRECTORY --tune --first-seed 0 --studies 7
"""

import warnings
from collections import defaultdict
from dataclasses import astuple, dataclass
from itertools import product

import numpy as np
from group_peers import METHODS, SAMPLES_PER_BIN, PeerSettings, compute_peer_map, run_peer_test
from hybrid_studies import (
    GRID,
    estimate_effect,
    estimate_patches,
    load_setup,
    make_parser,
    map_studies,
    run_group_test,
)

from cuvee.simulation.hybrid import Source, draw_source_position

WINDOW, LATENCY = (0.0, 0.3), 0.2
MAX_DISTANCE_MM, MAX_DELAY = 20, 0.03  # from the truth, of some point of a cluster that detects it
SUBJECT_COUNTS = {"within": (8, 12), "between": (16, 24)}
# The best of `--tune` for each peer.
SETTINGS = {
    "evoked": {
        "dSPM": PeerSettings(9, 0.05, 0.1),
        "eLORETA": PeerSettings(9, 0.01, 0.1),
        "LCMV": PeerSettings(0.01, 0.01, 0.1),
    },
    "power": {
        "dSPM": PeerSettings(1, 0.05, 1),
        "eLORETA": PeerSettings(1 / 9, 0.05, 0.1),
        "LCMV": PeerSettings(0.05, 0.01, 0.1),
    },
}
REGULARIZATIONS = {"dSPM": (1 / 81, 1 / 9, 1, 9), "eLORETA": (1e-3, 1 / 81, 1 / 9, 1, 9)}
REGULARIZATIONS["LCMV"] = 0.01, 0.05, 0.25
TEST_SETTINGS = list(product((0.05, 0.01), (0, 0.1, 1)))


@dataclass(frozen=True)
class Scenario:
    """Amplitudes are in µV, in each condition; between subjects, of group 0 and then of group 1."""

    area_cm2: float
    amplitudes: tuple
    trial_counts: tuple


SCENARIOS = {
    "evoked, focal, within": Scenario(5, ((1.8, 1.0),), (50, 50)),
    "evoked, widespread, within": Scenario(80, ((2.6, 0.6),), (50, 50)),
    "evoked, focal, between": Scenario(5, ((1.2,), (2.3,)), (100,)),
    "evoked, widespread, between": Scenario(80, ((1.6,), (3.2,)), (100,)),
    "power, focal, within": Scenario(5, ((2.4, 1.5),), (25, 25)),
    "power, widespread, within": Scenario(80, ((3.2, 2.4),), (25, 25)),
    "power, focal, between": Scenario(5, ((1.5, 1.5), (2.9, 1.5)), (25, 25)),
    "power, widespread, between": Scenario(80, ((2.4, 2.4), (3.8, 2.4)), (25, 25)),
}


def simulate_study(setup, name, seed):
    """Return the true position, each subject's group or None, the subjects, and the window."""
    kind, _, design = name.split(", ")
    scenario, rng = SCENARIOS[name], np.random.default_rng([list(SCENARIOS).index(name), seed])
    position, other_position = (draw_source_position(setup.head, rng) for _ in range(2))
    count, window = SUBJECT_COUNTS[design][-1], WINDOW if kind == "evoked" else None
    groups = np.arange(count) % len(scenario.amplitudes)
    # An earlier response, or another rhythm, is the same in all conditions and groups.
    other = Source(other_position, 5, [1.5e-6] * len(scenario.trial_counts), latency=0.11)
    subjects = []
    for index, group in zip(rng.permutation(count), groups, strict=True):
        amplitudes = 1e-6 * np.array(scenario.amplitudes[group])
        sources = [Source(position, scenario.area_cm2, amplitudes, LATENCY), other]
        subjects.append(setup.simulate(index, sources, scenario.trial_counts, window, rng))
    return position, groups if design == "between" else None, subjects, window


def is_detection(mask, bin_times, position):
    is_near = np.linalg.norm(GRID.positions - position, axis=1) < MAX_DISTANCE_MM
    is_timely = (np.abs(bin_times - LATENCY) < MAX_DELAY) | (len(bin_times) == 1)
    return mask[is_timely][:, is_near].any()


def score_peer(maps, groups, settings, position, permutation_count):
    """Return the error (mm) of the mean's peak in the significant clusters; NaN if undetected."""
    with warnings.catch_warnings(action="ignore"):
        effect, masks = run_peer_test(maps, groups, settings, permutation_count)
    is_significant = np.any([np.zeros(effect.shape), *masks], axis=0)
    bin_times = (np.arange(len(effect)) + 0.5) * SAMPLES_PER_BIN / 160
    if not is_detection(is_significant, bin_times, position):
        return np.nan
    peak_node = np.where(is_significant, effect, -np.inf).max(axis=0).argmax()
    return np.linalg.norm(GRID.positions[peak_node] - position)


def score_cuvee(setup, effects, patch_maps, groups, position):
    """Return the error of the first positive row (NaN if undetected), its radius, and the rows."""
    result, bin_times = run_group_test(
        setup, effects, patch_maps, [] if groups is None else [groups]
    )
    rows = [cluster.row for cluster in result.clusters if cluster.row["sign"] > 0]
    mask = np.isin(result.labels, [row["cluster"] for row in rows])
    if not is_detection(mask, bin_times, position):
        return np.nan, np.nan, len(result.clusters)
    error = np.linalg.norm([rows[0][axis] for axis in "xyz"] - position)
    return error, rows[0]["radius95_mm"], len(result.clusters)


def compute_peer_maps(setup, subjects, window, method, regularization):
    arguments = window is None, method, regularization
    return np.array([compute_peer_map(setup, *subject, *arguments) for subject in subjects])


def run_study(setup_path, name, seed, methods):
    """Return the scores by method and sample size; the smaller sample is part of the larger."""
    setup, (kind, _, design) = load_setup(setup_path), name.split(", ")
    position, groups, subjects, window = simulate_study(setup, name, seed)
    subsets = [(n, None if groups is None else groups[:n]) for n in SUBJECT_COUNTS[design]]
    effects = [estimate_effect(*subject, window) for subject in subjects]
    patch_maps = [estimate_patches(*subject, window) for subject in subjects]
    scores = {
        "cuvee": [score_cuvee(setup, effects[:n], patch_maps[:n], x, position) for n, x in subsets]
    }
    for method in methods:
        settings = SETTINGS[kind][method]
        maps = compute_peer_maps(setup, subjects, window, method, settings.regularization)
        scores[method] = [(score_peer(maps[:n], x, settings, position, 256),) for n, x in subsets]
    return scores


def tune_study(setup_path, name, seed):
    """Return each peer's error under every setting, in the larger sample."""
    setup, errors = load_setup(setup_path), {}
    position, groups, subjects, window = simulate_study(setup, name, seed)
    for method in METHODS:
        for regularization in REGULARIZATIONS[method]:
            maps = compute_peer_maps(setup, subjects, window, method, regularization)
            for test_settings in TEST_SETTINGS:
                settings = PeerSettings(regularization, *test_settings)
                errors[method, astuple(settings)] = score_peer(maps, groups, settings, position, 64)
    return errors


def print_tuning(tasks, results):
    errors = defaultdict(list)
    for (name, _), result in zip(tasks, results, strict=True):
        for key, error in result.items():
            errors[name.split(",")[0], *key].append(error)
    for key, values in sorted(errors.items()):
        print(*key, f"{np.isfinite(values).mean():.0%} detected, {np.nanmedian(values):.1f} mm")


def format_scores(scores):
    """`scores` is (studies, sample sizes, values), with the error first."""
    small, large = np.isfinite(scores[..., 0]).mean(axis=0)
    return f"{small:.0%}, {large:.0%}; {np.nanmedian(scores[:, 1, 0]):.1f}"


def print_scores(tasks, results):
    print("Detected in the smaller sample, and in the larger; median error (mm) in the larger.\n")
    scores = defaultdict(lambda: defaultdict(list))
    for (name, *_), result in zip(tasks, results, strict=True):
        for row, method in product((name, f"all {name.split(',')[0]}", "all"), result):
            scores[row][method].append(result[method])
    print("| Scenario |", " | ".join(scores["all"]), "|\n|---" + "|---" * len(scores["all"]) + "|")
    for row in sorted(scores, key=lambda row: (row.startswith("all"), row == "all")):
        cells = (format_scores(np.array(values)) for values in scores[row].values())
        print(f"| {row} |", " | ".join(cells), "|")
    for extent in ("focal", "widespread"):
        values = [x for row in scores if extent in row for x in scores[row]["cuvee"]]
        errors, radii, row_counts = np.reshape(values, (-1, 3)).T
        is_detected = np.isfinite(errors)
        print(
            f"\nOf {is_detected.sum()} {extent} detections, radius95_mm covers "
            f"{np.mean((errors <= radii)[is_detected]):.0%} with a median of "
            f"{np.nanmedian(radii):.0f} mm, and {np.mean(row_counts[is_detected] > 1):.0%} have "
            "more than one row."
        )


def main():
    parser = make_parser(__doc__, 12)
    parser.add_argument("--tune", action="store_true", help="score the peers' settings instead")
    parser.add_argument("--peers", nargs="*", default=METHODS)
    arguments = parser.parse_args()
    names = [name for name in SCENARIOS if any(x in name for x in arguments.scenarios or [""])]
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.studies)
    tasks = list(product(names, seeds))[: 1 if arguments.tiny else None]
    warnings.simplefilter("ignore", RuntimeWarning)  # a median of no detections
    if arguments.tune:
        print_tuning(tasks, map_studies(tune_study, tasks, arguments))
    else:
        tasks = [(*task, arguments.peers) for task in tasks]
        print_scores(tasks, map_studies(run_study, tasks, arguments))


if __name__ == "__main__":
    main()
