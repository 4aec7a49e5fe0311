"""False and true detections with the workflow's steps: `python benchmarks/detection.py [DATA]`.

DATA is the directory of real recordings. Its physionet-motor gets events at random times, and its
left-fist and right-fist labels are permuted.
"""

import argparse
from pathlib import Path

import cases
import mne
import numpy as np
import real_recordings
import scores
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

import cuvee
from cuvee.algorithms.covariance import (
    compute_residuals,
    compute_sample_covariance,
    estimate_shrunk_covariance,
)
from cuvee.anatomy import template
from cuvee.anatomy.coregistration.digitization import Digitization
from cuvee.anatomy.coregistration.fit import fit_fiducials
from cuvee.anatomy.forward import make_forward
from cuvee.bids import layout
from cuvee.config.analysis import EvokedAnalysis, PowerAnalysis
from cuvee.inverse import power
from cuvee.inverse.source_model import SourceModel
from cuvee.preprocessing.channel_projection import ChannelProjection, get_data_channel_names
from cuvee.simulation import head_models, signals

SEEDS = range(2000, 2200)


def print_rates(title, outcomes):
    """Print the mean of each list of booleans in the dictionary `outcomes`."""
    rates = (f"{name} {np.mean(values):.1%}" for name, values in outcomes.items())
    n_runs = len(next(iter(outcomes.values())))
    print(f"{title}, {n_runs} runs:", ", ".join(rates), flush=True)


def estimate_from_trials_and_average(epochs, forward, noise_cov):
    inputs = {"trials": epochs, "average": epochs.average()}
    return {name: cuvee.find_sources(data, forward, noise_cov) for name, data in inputs.items()}


def measure_detection_rate(title, problems):
    outcomes = {}
    for problem in problems:
        for name, estimate in estimate_from_trials_and_average(*problem).items():
            outcomes.setdefault(name, []).append(bool(estimate.detected))
    print_rates(title, outcomes)


def generate_noise_problems(sensor_set, seeds, resolution):
    for seed in seeds[: 100 if sensor_set == "meg" else None]:
        case = cases.simulate_case(sensor_set, seed, patch_count=0, resolution=resolution)
        yield case.epochs, cases.get_assumed_forward(sensor_set, resolution)[1], case.noise_cov


def iter_motor_recordings(bids_root, seeds, resolution):
    """Yield each subject's cleaned recording, its forward model, and its subset of `seeds`."""
    source_space = head_models.get_template_source_space(resolution.solver_spacing)
    subjects = layout.find_subjects(bids_root)
    for index, subject in enumerate(subjects[: len(seeds)]):
        recording = next(
            recording
            for recording in layout.find_recordings(bids_root, subject)
            if recording.id.task == "motor"
        )
        raw = real_recordings.read_preprocessed_raw(bids_root, recording)
        coregistration = fit_fiducials(
            Digitization.from_info(raw.info), template.read_scalp(), is_individual=False
        )
        if resolution.is_spherical:
            forward = cases.make_forward(raw.info, resolution.solver_spacing, is_spherical=True)
        else:
            bem = head_models.get_template_bem(template.CONDUCTIVITY)
            forward = make_forward(raw.info, coregistration, source_space, bem)
        yield raw, forward, seeds[index :: len(subjects)]


def generate_random_event_problems(bids_root, seeds, resolution):
    for raw, forward, subject_seeds in iter_motor_recordings(bids_root, seeds, resolution):
        for rng in map(np.random.default_rng, subject_seeds):
            onset_samples = np.unique(rng.integers(raw.n_times, size=rng.integers(20, 100)))
            epochs = real_recordings.make_epochs(raw, EvokedAnalysis(), onset_samples)
            projection = ChannelProjection(epochs.info, get_data_channel_names(epochs.info))
            subspace = projection.compute_subspace(
                compute_sample_covariance(projection.get_data(epochs))
            )
            noise = compute_residuals(projection.get_data(epochs.crop(*EvokedAnalysis().window)))
            noise_matrix, _ = estimate_shrunk_covariance(noise, subspace)
            noise_cov = mne.Covariance(
                noise_matrix, projection.channel_names, [], [], noise[:, 0].size
            )
            yield epochs, forward, noise_cov


def measure_permuted_label_rate(bids_root, seeds, resolution):
    detections = []
    analysis = PowerAnalysis(
        condition=["left_fist", "right_fist"], band=(13, 30), window=(0.5, 3.5)
    )
    for raw, forward, subject_seeds in iter_motor_recordings(bids_root, seeds, resolution):
        epochs = real_recordings.make_epochs(raw.filter(*analysis.band), analysis)
        projection = ChannelProjection(epochs.info, get_data_channel_names(epochs.info))
        source_model = SourceModel.from_forward(forward, projection.channel_names, "auto")
        for rng in map(np.random.default_rng, subject_seeds):
            halves = np.array_split(rng.permutation(projection.get_data(epochs)), 2)
            estimate = power.localize_power_change(*halves, False, projection, source_model, 0.05)
            detections.append(bool(estimate.detected))
    print_rates("Real EEG, beta power with shuffled labels", {"trials": detections})


def draw_superficial_patch(cortex, _n_patches, rng):
    """Return one patch of 2 to 10 cm² in the third of the cortex that is nearest to the scalp."""
    depths = KDTree(template.read_scalp().points).query(cortex.positions)[0]
    is_superficial = (depths < np.quantile(depths, 1 / 3)) & (cortex.positions[:, 2] > -0.01)
    center_vertex = rng.choice(np.flatnonzero(is_superficial))
    return signals.make_patch_weights(cortex, center_vertex, rng.uniform(2, 10))[None]


def measure_single_patch_detection(sensor_set, seeds, resolution):
    outcomes = {}
    for seed in seeds[: 50 if sensor_set == "meg" else 100]:
        case = cases.simulate_case(
            sensor_set,
            seed,
            patch_count=1,
            snr_db=0,
            sample_patches=draw_superficial_patch,
            resolution=resolution,
        )
        cortex = scores.get_meshes(resolution.solver_spacing, resolution.truth_spacing)[0]
        centroid = 1e3 * scores.compute_true_weights(case)[0] @ cortex.positions
        problem = case.epochs, cases.get_assumed_forward(sensor_set, resolution)[1], case.noise_cov
        for name, estimate in estimate_from_trials_and_average(*problem).items():
            clusters = estimate.clusters
            errors = np.linalg.norm(clusters[["x", "y", "z"]].to_numpy(float) - centroid, axis=1)
            for label, value in {
                "within 20 mm": np.any(errors < 20),
                "within its own radius": np.any(errors < clusters.radius95_mm),
                "with a further patch": len(clusters) > 1,
            }.items():
                outcomes.setdefault(f"{name} {label}", []).append(value)
    print_rates(f"One superficial patch at 0 dB, {sensor_set}", outcomes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", type=Path, help="directory of the real recordings")
    parser.add_argument("--tiny", action="store_true", help="smoke test at the smallest size")
    args = parser.parse_args()
    seeds, sensor_sets = (SEEDS[:1], ["eeg32"]) if args.tiny else (SEEDS, cases.CHANNEL_COUNTS)
    resolution = cases.TINY if args.tiny else cases.FULL
    mne.set_log_level("error")
    with threadpool_limits(1):
        for directory in real_recordings.get_data_directories(args):
            bids_root = directory / "physionet-motor"
            problems = generate_random_event_problems(bids_root, seeds, resolution)
            measure_detection_rate("Real EEG, random events", problems)
            measure_permuted_label_rate(bids_root, seeds, resolution)
        for sensor_set in sensor_sets:
            problems = generate_noise_problems(sensor_set, seeds, resolution)
            measure_detection_rate(f"Simulated noise, {sensor_set}", problems)
            measure_single_patch_detection(sensor_set, seeds, resolution)


if __name__ == "__main__":
    main()
