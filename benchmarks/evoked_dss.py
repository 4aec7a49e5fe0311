"""False positives and benefit of evoked DSS: `python benchmarks/evoked_dss.py [DATA]`."""

import argparse
from dataclasses import replace
from pathlib import Path

import cases
import mne
import numpy as np
import real_recordings
import scores
from threadpoolctl import threadpool_limits

from cuvee.algorithms import evoked_dss, whitening
from cuvee.algorithms.covariance import compute_residuals, compute_sample_covariance
from cuvee.bids import layout
from cuvee.config.analysis import EvokedAnalysis
from cuvee.inverse.solver import localize_response
from cuvee.inverse.source_model import SourceModel
from cuvee.preprocessing.channel_projection import ChannelProjection, get_data_channel_names


def fit_components(epochs, forward, noise_cov):
    """Return the evoked DSS result, the channel projection and the source model."""
    projection = ChannelProjection(epochs.info, get_data_channel_names(epochs.info))
    source_model = SourceModel.from_forward(forward, projection.channel_names, "auto")
    return (
        projection.fit_evoked_dss(epochs, source_model.leadfield, noise_cov),
        projection,
        source_model,
    )


def measure_false_positives(sensor_set, seeds, resolution):
    forward, component_counts = cases.get_assumed_forward(sensor_set, resolution)[1], []
    for seed in seeds:
        case = cases.simulate_case(sensor_set, seed, patch_count=0, resolution=resolution)
        dss_result = fit_components(case.epochs, forward, case.noise_cov)[0]
        component_counts.append(dss_result.n_significant)
    empty_fraction = np.mean(np.equal(component_counts, 0))
    print(f"Pure noise: no component in {empty_fraction:.1%} of {len(seeds)} runs")


def measure_localization(sensor_set, seeds, resolution):
    """Without DSS, the solver gets every whitened cosine of the response's band instead."""
    forward, rows = cases.get_assumed_forward(sensor_set, resolution)[1], []
    spectrum = evoked_dss.compute_response_spectrum(len(cases.TIMES), 200, 0, 100)
    for seed in seeds:
        case = cases.simulate_case(sensor_set, seed, resolution=resolution)
        with_dss, projection, source_model = fit_components(case.epochs, forward, case.noise_cov)
        noise = compute_residuals(projection.get_data(case.epochs))
        noise_whitener = projection.compute_whitener(case.noise_cov)
        _, temporal_whitener = whitening.estimate_trial_whiteners(noise, noise_whitener, spectrum)
        coefficients = with_dss.whitener @ case.average.data @ temporal_whitener[:, spectrum > 0.2]
        without_dss = replace(with_dss, components=coefficients)
        row = []
        for dss_result in (with_dss, without_dss):
            estimate = localize_response(
                case.average, dss_result, projection, source_model, 0.05, ()
            )
            case_scores = scores.score_estimate(case, estimate.stc.data)
            row.append([case_scores["emd"], case_scores["ap"]])
        rows.append(row)
    for name, (emd, precision) in zip(("With", "Without"), np.mean(rows, axis=0), strict=True):
        print(f"{name} DSS, {len(rows)} cases: EMD {emd:.1f} mm, AP {precision:.2f}")


def compute_snr(trials):
    """Return the power of the average over the power of the residuals."""
    return np.mean(trials.mean(axis=0) ** 2) / np.mean(compute_residuals(trials) ** 2)


def measure_cross_validated_snr(bids_root, n_splits, resolution):
    """Fit on half of the trials, and measure the SNR gain on the other half."""
    (recording,) = layout.find_recordings(bids_root, "01")
    raw = real_recordings.read_preprocessed_raw(bids_root, recording)
    analysis = EvokedAnalysis(condition=["square"])
    epochs = real_recordings.make_epochs(raw, analysis).crop(*analysis.window)
    epochs.pick(get_data_channel_names(epochs.info))
    forward = cases.make_forward(epochs.info, resolution.solver_spacing, resolution.is_spherical)
    gains_db = []
    for rng in map(np.random.default_rng, range(n_splits)):
        training_indices, test_indices = np.array_split(rng.permutation(len(epochs)), 2)
        training_epochs, test_trials = epochs[training_indices], epochs[test_indices].get_data()
        noise_matrix = compute_sample_covariance(compute_residuals(training_epochs.get_data()))
        noise_cov = mne.Covariance(noise_matrix, epochs.ch_names, [], [], 1)
        dss_result = fit_components(training_epochs, forward, noise_cov)[0]
        significant_components = dss_result.components[:, : dss_result.n_significant]
        dss_result = replace(dss_result, components=significant_components)
        projector = dss_result.patterns @ dss_result.filters
        gains_db.append(
            10 * np.log10(compute_snr(projector @ test_trials) / compute_snr(test_trials))
        )
    print(
        f"Held-out SNR: {np.mean(gains_db):+.1f} dB (minimum {min(gains_db):+.1f}) "
        f"in {n_splits} splits"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", type=Path, help="directory of the real recordings")
    parser.add_argument("--tiny", action="store_true", help="smoke test at the smallest size")
    args = parser.parse_args()
    sensor_set, n_splits = "eeg64", 20
    signal_seeds, noise_seeds = range(1000, 1024), range(3000, 3400)
    if args.tiny:  # these seeds have the same true head model
        sensor_set, n_splits = "eeg32", 1
        signal_seeds, noise_seeds = [1000], range(1000, 1030, 3)
    resolution = cases.TINY if args.tiny else cases.FULL
    mne.set_log_level("error")
    with threadpool_limits(1):
        for directory in real_recordings.get_data_directories(args):
            measure_cross_validated_snr(directory / "eeglab-visual", n_splits, resolution)
        measure_localization(sensor_set, signal_seeds, resolution)
        measure_false_positives(sensor_set, noise_seeds, resolution)


if __name__ == "__main__":
    main()
