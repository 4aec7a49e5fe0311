"""Hybrid studies, analysed in memory by the functions that the workflow's steps call."""

import argparse
import os
import pickle
import tarfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import mne
import numpy as np
from real_recordings import read_preprocessed_raw
from threadpoolctl import threadpool_limits

from cuvee.algorithms.covariance import compute_residuals, compute_sample_covariance
from cuvee.analyses.effect import estimate_evoked_effect, estimate_power_effect
from cuvee.anatomy import registration, template
from cuvee.anatomy.individual import IndividualAnatomy
from cuvee.bids.freesurfer import FreeSurferSubject
from cuvee.config import InverseConfig, validate_config
from cuvee.config.summary import GroupConfig
from cuvee.derivatives.enums import Units
from cuvee.derivatives.schemas.group_design import GroupDesign
from cuvee.group.clusters import find_group_clusters
from cuvee.group.cohort import Cohort, Member
from cuvee.group.effect_stack import EffectReader, EffectStack, average_bins
from cuvee.group.grid import build_template_grid
from cuvee.inverse.power import localize_power_change
from cuvee.inverse.problem import InverseProblem
from cuvee.inverse.solver import localize_response
from cuvee.planning.study import StudyPlan
from cuvee.preprocessing.epoch_data import EpochData
from cuvee.simulation import head_models
from cuvee.simulation.hybrid import HybridSubject
from cuvee.simulation.true_head import TrueHead

BAND, TRIAL_SECONDS = (8, 30), 1.5
GRID = build_template_grid(GroupConfig().smoothing_mm)


@dataclass(frozen=True)
class HybridSetup:
    """The noise recordings with their inverse problems, and the true head."""

    head: TrueHead
    evoked_subjects: list
    power_subjects: list
    problems: list
    morph_matrix: object  # (vertices of fsaverage5, sources)

    @classmethod
    def from_directory(cls, data_directory, is_tiny):
        bids_root = data_directory / "physionet-group"
        subjects = StudyPlan(validate_config({"bids_root": bids_root})).selected_subjects
        raws = [
            read_preprocessed_raw(bids_root, *subject.recordings.values())
            for subject in subjects[: 1 if is_tiny else None]
        ]
        with TemporaryDirectory() as name:
            with tarfile.open(data_directory / "freesurfer-individual/sample_ecog.tar.xz") as tar:
                tar.extractall(name)
            anatomy = IndividualAnatomy(FreeSurferSubject(Path(name, "sample_ecog")))
            rng, spacing = np.random.default_rng(0), "ico3" if is_tiny else "ico5"
            head = TrueHead.from_anatomy(anatomy, raws[0].ch_names, len(raws), rng, spacing)
        forward = head_models.make_template_forward(raws[0].info, "ico3" if is_tiny else "ico4")
        evoked_subjects, power_subjects = (
            [HybridSubject(raw, head, index) for index, raw in enumerate(recordings)]
            for recordings in (raws, [raw.copy().filter(*BAND) for raw in raws])
        )
        problems = [
            InverseProblem.from_settings(InverseConfig(), subject.info, forward, None, [])
            for subject in evoked_subjects
        ]
        sphere_points = [
            template.read_surface("sphere", hemi)[0][space["vertno"]]
            for hemi, space in zip(template.HEMISPHERES, forward["src"], strict=True)
        ]
        morph = registration.make_morph(sphere_points).build_matrix(np.ones(forward["nsource"]))
        return cls(head, evoked_subjects, power_subjects, problems, morph)

    def simulate(self, index, sources, trial_counts, window, rng):
        """Return a subject's inverse problem and trial sets; rhythms if `window` is None."""
        index %= len(self.problems)
        if window is None:
            trials = self.power_subjects[index].simulate_rhythm(
                sources, trial_counts, TRIAL_SECONDS, rng
            )
        else:
            trials = self.evoked_subjects[index].simulate_evoked(sources, trial_counts, window, rng)
        return self.problems[index], trials


def estimate_effect(problem, trial_sets, window):
    if window is None:
        return estimate_power_effect(problem, trial_sets).arrays
    return estimate_evoked_effect(problem, trial_sets, window[0]).arrays


def estimate_patches(problem, trial_sets, window):
    """Return the patch model's unthresholded map (sources, times)."""
    sensors, source_model = problem.sensors, problem.source_model
    if window is None:
        estimate = localize_power_change(*trial_sets, False, sensors, source_model, problem.alpha)
        return estimate.unthresholded.data
    trials = np.concatenate(trial_sets)
    epochs = EpochData(trials, len(trial_sets[0]), problem.info, window[0]).convert_to_epochs()
    residual_cov = compute_sample_covariance(compute_residuals(trials))
    noise_cov = mne.Covariance(residual_cov, sensors.channel_names, [], [], trials[:, 0].size)
    response = sensors.fit_evoked_dss(epochs, source_model.leadfield, noise_cov)
    estimate = localize_response(epochs.average(), response, sensors, source_model, None, ())
    return estimate.unthresholded.data


@dataclass(frozen=True)
class MemoryCohort(Cohort):
    """A cohort whose members' `recording` indexes these lists."""

    effects: list
    patch_maps: list
    morph_matrix: object

    def read_map(self, member, key):
        return np.abs(self.morph_matrix @ np.float32(1e9 * self.patch_maps[member.recording]))

    def read_conditions(self, member, is_squared):
        arrays = self.effects[member.recording]
        maps = [GRID.smoother @ (self.morph_matrix @ x) for x in arrays.list_conditions(is_squared)]
        return np.array(maps)


def run_group_test(setup, effects, patch_maps, regressors):
    """Test the last of `regressors`, or without any the mean. Return the clusters and bin times."""
    subjects = [f"sub-{index:03}" for index in range(len(effects))]
    cohort = MemoryCohort(
        members_by_subject={
            subject: [Member(subject, None, index, *[""] * 6, weight=1.0)]
            for index, subject in enumerate(subjects)
        },
        times=effects[0].times,
        units=Units.CURRENT_DENSITY,
        effect_units=effects[0].units,
        region_keys=[],
        has_against=effects[0].against is not None,
        noise_variances=[arrays.noise_variance for arrays in effects],
        smoothing_mm=GroupConfig().smoothing_mm,
        effects=effects,
        patch_maps=patch_maps,
        morph_matrix=setup.morph_matrix,
    )
    matrix = np.column_stack([np.ones(len(subjects)), *regressors]).tolist()
    design = replace(GroupDesign.for_mean(subjects), matrix=matrix, effect_index=len(regressors))
    reader = EffectReader(cohort, design)
    stack = EffectStack.from_reader(reader, len(GRID.vertices))
    bin_times = average_bins(cohort.times, stack.bin_indices)
    return find_group_clusters(reader, stack, GRID, GroupConfig()), bin_times


def make_parser(description, study_count):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", nargs="?", type=Path, default=os.environ.get("CUVEE_TEST_DATA"))
    parser.add_argument("--studies", type=int, default=study_count, help="in each scenario")
    parser.add_argument("--first-seed", type=int, default=1000, help="tune on seeds below 1000")
    parser.add_argument("--scenarios", nargs="+", help="default: all")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument(
        "--cache",
        type=Path,
        default=os.environ.get("CUVEE_HYBRID_CACHE"),
        help="a file that keeps the preprocessed noise",
    )
    parser.add_argument("--tiny", action="store_true", help="smoke test at the smallest size")
    return parser


@cache
def load_setup(path):
    mne.set_log_level("error")
    threadpool_limits(1)
    return pickle.loads(path.read_bytes())


def map_studies(function, tasks, arguments):
    """Yield `function(setup_path, *task)` for each task, computed in `arguments.jobs` processes."""
    mne.set_log_level("error")
    with TemporaryDirectory() as name:
        path = arguments.cache or Path(name, "setup.pickle")
        if not path.exists():
            path.write_bytes(
                pickle.dumps(HybridSetup.from_directory(arguments.data, arguments.tiny))
            )
        if arguments.jobs == 1 or arguments.tiny:
            yield from (function(path, *task) for task in tasks)
            return
        with ProcessPoolExecutor(arguments.jobs, get_context("spawn")) as pool:
            yield from pool.map(function, [path] * len(tasks), *zip(*tasks, strict=True))
