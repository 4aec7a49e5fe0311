"""How often a hybrid study without the tested effect has a significant cluster.

python benchmarks/group_null.py DATA_DIRECTORY
"""

from collections import Counter

import numpy as np
from hybrid_studies import estimate_effect, load_setup, make_parser, map_studies, run_group_test

from cuvee.simulation.hybrid import Source, draw_source_position

WINDOW = 0.1, 0.3
GROUPS = np.repeat([0, 1], [9, 5])


def draw_confounded_design(rng):
    """Return an age that differs between the groups, the groups, and each subject's gain."""
    ages = rng.normal(1.5 * GROUPS)
    return [ages - ages.mean(), GROUPS], (1 + 0.25 * ages).clip(0.1)


def draw_scenarios(rng):
    """Return by name the regressors, and each subject's amplitudes (µV) and trial counts."""
    regressors, gains = draw_confounded_design(rng)
    opposite = rng.permutation([1, -1] * 5)
    return {
        "evoked: no response": ([], [((0,), (40,))] * 10),
        "evoked: 80 against 20 trials": ([], [((1.5, 1.5), (80, 20))] * 10),
        "evoked: opposite effects, 80 against 20 trials": (
            [],
            [((2.5, 0.5)[::sign], (80, 20)) for sign in opposite],
        ),
        "evoked: groups with 100 and 25 trials": (
            [GROUPS],
            [((1.5,), (25 if group else 100,)) for group in GROUPS],
        ),
        "evoked: a covariate that differs between groups": (
            regressors,
            [((2 * gain,), (60,)) for gain in gains],
        ),
        "power: 45 against 15 trials": ([], [((2, 2), (45, 15))] * 10),
        "power: opposite effects": ([], [((4, 2)[::sign], (25, 25)) for sign in opposite]),
        "power: the covariate, and groups with 40 and 12 trials": (
            regressors,
            [
                ((3 * gain, 2), (12 if g else 40,) * 2)
                for gain, g in zip(gains, GROUPS, strict=True)
            ],
        ),
    }


SCENARIOS = list(draw_scenarios(np.random.default_rng(0)))


def has_false_cluster(setup_path, name, seed):
    setup, rng = load_setup(setup_path), np.random.default_rng([SCENARIOS.index(name), seed])
    window = WINDOW if name.startswith("evoked") else None
    position = draw_source_position(setup.head, rng)
    regressors, subjects = draw_scenarios(rng)[name]
    effects = []
    for index, (amplitudes, counts) in zip(rng.permutation(24), subjects, strict=False):
        sources = [Source(position, 5, 1e-6 * np.array(amplitudes))]
        effects.append(
            estimate_effect(*setup.simulate(index, sources, counts, window, rng), window)
        )
    no_patches = [np.zeros_like(effects[0].condition)] * len(effects)  # they only locate clusters
    return bool(run_group_test(setup, effects, no_patches, regressors)[0].clusters)


def main():
    arguments = make_parser(__doc__, 50).parse_args()
    names = [name for name in SCENARIOS if any(x in name for x in arguments.scenarios or [""])]
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.studies)
    if arguments.tiny:
        names, seeds = names[3::4], seeds[:1]
    tasks = [(name, seed) for name in names for seed in seeds]
    counts = Counter()
    print("| Scenario | Studies | With a significant cluster |\n|---|---|---|")
    results = map_studies(has_false_cluster, tasks, arguments)
    for (name, seed), is_false in zip(tasks, results, strict=True):
        counts[name] += is_false
        if seed == seeds[-1]:
            print(f"| {name} | {len(seeds)} | {counts[name]} |", flush=True)
    print(f"| All | {len(tasks)} | {counts.total()} ({counts.total() / len(tasks):.1%}) |")


if __name__ == "__main__":
    main()
