"""The group test against MNE's on the same maps, and the whole step's time and memory.

python benchmarks/group_scale.py [SUBJECTS]

A subject has 100 samples at 200 Hz. The step runs in a new process on a comparison of two groups,
whose subjects repeat 24 simulated ones. Their noise then forms many clusters, which costs time.
"""

import argparse
import inspect
import multiprocessing
import resource
import sys
import time
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import mne
import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

from cuvee.algorithms.statistics.cluster_test import run_cluster_test
from cuvee.algorithms.statistics.linear_model import LinearModel, draw_signs
from cuvee.derivatives.schemas.group_design import GroupDesign
from cuvee.group.cohort import Cohort, Member
from cuvee.group.effect_stack import EffectReader, EffectStack
from cuvee.group.grid import build_template_grid
from cuvee.simulation.group_maps import simulate_maps, write_template_anatomy
from cuvee.simulation.signals import make_gabor_pulse
from cuvee.steps import group, morph

POSITIONS = np.array([(-52, -22, 6), (54, -20, 6), (28, -92, 4)])
LATENCIES = np.array([0.1, 0.13, 0.3])


def write_member(directory, index, times, rng):
    waveforms = rng.lognormal(0, 0.4, (3, 1)) * make_gabor_pulse(times, LATENCIES[:, None], 0.03)
    waveforms *= 1 + index % 2
    paths = {key: directory / f"{index}_{key}.npz" for key in ("native", "effect", "maps")}
    paths |= {key: directory / f"{key}.npz" for key in ("atlas", "morph")}
    paths["regions"] = directory / f"{index}.tsv"
    native_maps, effect_arrays = simulate_maps(rng.normal(POSITIONS, 6), waveforms, times, 1, rng)
    native_maps.save(paths["native"])
    effect_arrays.save(paths["effect"])
    gifti_path = directory / "unused.func.gii"
    morph.run(**paths, left_gifti=gifti_path, right_gifti=gifti_path, annotations={})
    files = {key: str(path) for key, path in paths.items() if key != "native"}
    return files | {"session": None, "analysis": "x", "weight": 1.0}


def name_members(members, count):
    """Repeat `members`, of which the odd ones have twice the effect, and return their design."""
    names = [f"sub-{index:03}" for index in range(count)]
    members = [
        members[index % len(members)] | {"participant_id": name, "recording": name}
        for index, name in enumerate(names)
    ]
    matrix = [[1.0, index % 2] for index in range(count)]
    return members, replace(GroupDesign.for_mean(names), matrix=matrix, effect_index=1)


def measure_cpu_seconds(function, *arguments, **options):
    start = time.process_time()
    function(*arguments, **options)
    return time.process_time() - start


def compare_with_mne(members, design, flip_count):
    """The maps have an effect, so cuvee repeats its flips for the step-down; MNE does not."""
    grid = build_template_grid(20.0)
    cohort = Cohort.from_members([Member(**member) for member in members], 20.0)
    all_maps = EffectStack.from_reader(EffectReader(cohort, design), len(grid.vertices)).maps
    matrix, signs = np.array(design.matrix), draw_signs(len(members), flip_count, True, 0)
    for maps in (all_maps[:, [all_maps.shape[1] // 5]], all_maps):
        options = {
            "threshold": stats.t.isf(0.005, len(maps) - 1),
            "n_permutations": len(signs),
            "tail": 0,
            "adjacency": mne.stats.combine_adjacency(maps.shape[1], grid.adjacency != 0),
            "buffer_size": None,
            "rng": 0,
        }
        peer_tests = {
            "a mean": partial(mne.stats.permutation_cluster_1samp_test, maps),
            "two groups": partial(
                mne.stats.permutation_cluster_test,
                [maps[1::2], maps[::2]],
                stat_fun=mne.stats.ttest_ind_no_p,
            ),
        }
        for index, (name, peer_test) in enumerate(peer_tests.items()):
            model = LinearModel(matrix[:, : index + 1], index)
            arguments = model, maps, grid.neighbour_offsets, signs, 0.01, 0.05
            seconds = measure_cpu_seconds(run_cluster_test, *arguments)
            peer_seconds = measure_cpu_seconds(peer_test, **options)
            print(
                f"{name}, maps of {maps.shape}: {seconds:.2f} s, MNE {peer_seconds:.2f} s, "
                f"{peer_seconds / seconds:.1f} times as fast"
            )


def measure_group_step(directory, members, design):
    extensions = {"components": "npz", "maps": "npz", "left_gifti": "gii", "right_gifti": "gii"}
    paths = {
        name: directory / f"{name}.{extensions.get(name, 'txt')}"
        for name, parameter in inspect.signature(group.run).parameters.items()
        if parameter.annotation is Path
    }
    with threadpool_limits(1):
        group.run(
            [], **paths, members=members, design=asdict(design), absence_reasons={}, summary={}
        )
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # kB on Linux
    print(f"The step, {len(members)} subjects: {time.process_time():.0f} s, {peak_mib:.0f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subject_count", nargs="?", type=int, default=500, metavar="SUBJECTS")
    parser.add_argument("--tiny", action="store_true", help="smoke test at the smallest size")
    arguments = parser.parse_args()
    mne.set_log_level("error")
    distinct_count, subject_count, sample_count, flip_count = (
        (6, 6, 10, 32) if arguments.tiny else (24, arguments.subject_count, 100, 1024)
    )
    rng, times = np.random.default_rng(0), np.arange(sample_count) / 200
    with TemporaryDirectory() as name, threadpool_limits(1):
        directory = Path(name)
        write_template_anatomy(directory / "atlas.npz", directory / "morph.npz")
        members = [write_member(directory, index, times, rng) for index in range(distinct_count)]
        compare_with_mne(*name_members(members, distinct_count), flip_count)
        process = multiprocessing.get_context("spawn").Process(
            target=measure_group_step, args=(directory, *name_members(members, subject_count))
        )
        process.start()
        process.join()
    return process.exitcode


if __name__ == "__main__":
    sys.exit(main())
