"""The location of two focal evoked responses in hybrid studies of twelve subjects.

python benchmarks/group_location.py DATA_DIRECTORY

The mean of the patches and the peers' mean maps are searched within 40 mm of each true source, at
its true latency. cuvee's clusters get no such help.
"""

from collections import defaultdict

import numpy as np
from group_accuracy import SETTINGS, WINDOW, compute_peer_maps
from group_peers import METHODS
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

SEARCH_RADIUS_MM = 40
LATENCIES = 0.14, 0.17  # the responses overlap


def compute_peak_error(mean_map, source):
    """`mean_map` is (bins, nodes), over `WINDOW`."""
    distances = np.linalg.norm(GRID.positions - source.position_mm, axis=1)
    values = mean_map[int(source.latency / WINDOW[1] * len(mean_map))]
    return distances[np.where(distances < SEARCH_RADIUS_MM, values, -np.inf).argmax()]


def run_study(setup_path, seed):
    """Return each method's two errors (mm), and the number of rows far from both sources."""
    setup, rng = load_setup(setup_path), np.random.default_rng(seed)
    positions = np.zeros((2, 3))
    while np.linalg.norm(positions[0] - positions[1]) < 2 * SEARCH_RADIUS_MM:
        positions = np.array([draw_source_position(setup.head, rng) for _ in range(2)])
    sources = [Source(x, 5, [2.5e-6], time) for x, time in zip(positions, LATENCIES, strict=True)]
    subjects = [setup.simulate(index, sources, [100], WINDOW, rng) for index in range(12)]
    effects = [estimate_effect(*subject, WINDOW) for subject in subjects]
    patch_maps = [estimate_patches(*subject, WINDOW) for subject in subjects]
    clusters = run_group_test(setup, effects, patch_maps, [])[0].clusters
    locations = np.reshape([[cluster.row[axis] for axis in "xyz"] for cluster in clusters], (-1, 3))
    distances = np.linalg.norm(locations[:, None] - positions, axis=2)

    mean_maps = {"mean of the patches": (GRID.smoother @ setup.morph_matrix @ sum(patch_maps)).T}
    for method in METHODS:
        regularization = SETTINGS["evoked"][method].regularization
        mean_maps[method] = compute_peer_maps(setup, subjects, WINDOW, method, regularization).mean(
            0
        )
    errors = {"cuvee's clusters": distances.min(axis=0, initial=999).tolist()}
    for name, mean_map in mean_maps.items():
        errors[name] = [compute_peak_error(mean_map, source) for source in sources]
    return errors, np.sum(distances.min(axis=1) > SEARCH_RADIUS_MM), len(clusters)


def main():
    arguments = make_parser(__doc__, 24).parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.studies)
    tasks = [(seed,) for seed in seeds[: 1 if arguments.tiny else None]]
    results, false_counts, row_counts = zip(*map_studies(run_study, tasks, arguments), strict=True)
    errors = defaultdict(list)
    for result in results:
        for name, values in result.items():
            errors[name] += values
    print("| Method | Median error, mm | Within 20 mm |\n|---|---|---|")
    for name, values in errors.items():
        print(f"| {name} | {np.median(values):.1f} | {np.mean(np.less(values, 20)):.0%} |")
    print(f"\n{sum(false_counts)} of {sum(row_counts)} rows are far from both sources.")


if __name__ == "__main__":
    main()
