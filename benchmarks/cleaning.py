"""Artifact attenuation and side effects of automatic cleaning: `python benchmarks/cleaning.py`.

Seeds below 1000 are for tuning, and those from 1000 for reporting.
"""

import argparse
import warnings

import cases
import mne
import numpy as np
import scores
from scipy.signal import butter, sosfiltfilt
from threadpoolctl import threadpool_limits

import cuvee
from cuvee.algorithms.covariance import (
    compute_residuals,
    compute_sample_covariance,
    estimate_shrunk_covariance,
)
from cuvee.denoise import clean, remove_line_noise
from cuvee.preprocessing.channel_projection import ChannelProjection, get_data_channel_names
from cuvee.simulation import artifacts, head_models, signals

SFREQ = 200
RESPONSE_LENGTH = 100  # samples
ARTIFACT_SIMULATORS = {
    "blink": artifacts.simulate_blinks,
    "heartbeat": artifacts.simulate_heartbeats,
}
# Occipital alpha and frontal slow waves: position (MNI mm) and band (Hz).
RHYTHMS = (((10, -90, 5), (9, 11)), ((0, 45, 35), (0.5, 3)))
ENVELOPE_BAND = (0.05, 0.3)  # Hz


def simulate_bursts(band, n_times, rng):
    """Return band-limited noise of unit variance with a slow log-normal envelope."""
    carrier, envelope = (
        sosfiltfilt(butter(2, cutoffs, "bandpass", fs=SFREQ, output="sos"), noise)
        for cutoffs, noise in zip((band, ENVELOPE_BAND), rng.normal(size=(2, n_times)), strict=True)
    )
    time_course = carrier * np.exp(0.5 * envelope / envelope.std())
    return time_course / time_course.std()


class SimulatedRecording:
    """Background activity, alpha bursts, slow waves and up to 120 evoked responses."""

    def __init__(self, sensor_set, seed, minutes, resolution):
        n_times, n_channels = minutes * 60 * SFREQ, cases.CHANNEL_COUNTS[sensor_set]
        self.sensor_set, is_meg = sensor_set, sensor_set == "meg"
        self.resolution = resolution
        self.rng = rng = np.random.default_rng([seed, 1, n_channels])
        self.case = case = cases.simulate_case(sensor_set, seed, resolution=resolution)
        self.info = case.epochs.info.copy() if is_meg else head_models.make_eeg_info(n_channels)
        self.info["line_freq"] = 50
        leadfield, cortex = cases.get_true_leadfield(
            sensor_set, 3 * (seed // 1000) + seed % 3, resolution
        )

        channel_types = np.array(self.info.get_channel_types())
        type_scales = np.array([leadfield[channel_types == name].std() for name in channel_types])
        type_scales = type_scales[:, None]
        if is_meg:  # 300 fT in the magnetometers
            noise_level = 3e-13 / type_scales[channel_types == "mag"].mean()
        else:  # 10 µV
            noise_level = 1e-5 / type_scales.mean()
        self.noise_amplitudes = noise_level * type_scales[:, 0]
        mixing = (
            noise_level * type_scales * signals.draw_background_mixing(leadfield / type_scales, rng)
        )
        self.brain_data = signals.simulate_ar1_noise(mixing, (n_channels, n_times), rng)

        for position_mm, band in RHYTHMS:
            distances = np.linalg.norm(1e3 * cortex.positions - rng.normal(position_mm, 10), axis=1)
            field = leadfield @ signals.make_patch_weights(cortex, distances.argmin(), 15)
            field = 2 * field / np.abs(field / self.noise_amplitudes).max()
            self.brain_data += np.outer(field, simulate_bursts(band, n_times, rng))

        n_events = min(30 * minutes, 120)
        self.onsets = SFREQ + np.cumsum(rng.integers(int(1.2 * SFREQ), int(1.7 * SFREQ), n_events))
        response = leadfield @ case.patch_weights.T @ case.time_courses
        unscaled_snr = np.mean(np.linalg.solve(mixing, response) ** 2) * n_events
        response *= np.sqrt(10 ** (case.snr_db / 10) / unscaled_snr)
        for onset in self.onsets:
            self.brain_data[:, onset : onset + RESPONSE_LENGTH] += response

        self.artifacts = {
            kind: simulate_artifact(self.info, n_times, rng)
            for kind, simulate_artifact in ARTIFACT_SIMULATORS.items()
        }
        self.line_noise = artifacts.simulate_line_noise(
            self.info, 3 * self.noise_amplitudes, n_times, rng
        )

    def make_raw(self, has_artifacts, has_references):
        """EOG and ECG also record brain activity. Without artifacts, they show no events."""
        artifact_data = self.line_noise + sum(artifact.data for artifact in self.artifacts.values())
        raw = mne.io.RawArray(self.brain_data + has_artifacts * artifact_data, self.info.copy())
        if has_references:
            leakage = 1e-5 * self.brain_data[0] / self.noise_amplitudes[0]
            references = np.array([artifact.reference for artifact in self.artifacts.values()])
            references = leakage + has_artifacts * references
            references += 3e-6 * self.rng.standard_normal(references.shape)
            info = mne.create_info(["EOG", "ECG"], SFREQ, ["eog", "ecg"])
            raw.add_channels([mne.io.RawArray(references, info)], force_update_info=True)
        return raw.set_annotations(mne.Annotations(self.onsets / SFREQ, 0, "stimulus"))

    def compute_attenuation_db(self, before, after):
        def compute_power(data):
            if "eeg" in self.info.get_channel_types():
                data = data - data.mean(axis=0)
            return np.sum((data / self.noise_amplitudes[:, None]) ** 2)

        return 10 * np.log10(compute_power(before) / compute_power(after))

    def compute_emd(self, raw):
        """Return the earth mover's distance of `cuvee.localize` from the true sources, in mm."""
        raw = raw.copy().pick("eeg").set_eeg_reference(projection=True)
        events = np.c_[self.onsets, np.zeros((len(self.onsets), 2), int)]
        epochs = mne.Epochs(raw, events, None, 0, (RESPONSE_LENGTH - 1) / SFREQ, None, preload=True)
        projection = ChannelProjection(epochs.info, get_data_channel_names(epochs.info))
        trials = projection.get_data(epochs)
        noise_matrix, _ = estimate_shrunk_covariance(
            compute_residuals(trials),
            projection.compute_subspace(compute_sample_covariance(trials)),
        )
        noise_cov = mne.Covariance(
            noise_matrix, projection.channel_names, [], epochs.info["projs"], trials[:, 0].size
        )
        forward = cases.get_assumed_forward(self.sensor_set, self.resolution)[1]
        stc = cuvee.localize(epochs, forward, noise_cov)
        return scores.score_estimate(self.case, stc.data)["emd"]


def measure_cleaning(sensor_set, seed, minutes, resolution):
    """Return the measurements of one recording. Odd seeds have EOG and ECG channels."""
    recording, has_references = (
        SimulatedRecording(sensor_set, seed, minutes, resolution),
        seed % 2 == 1,
    )
    artifact_free = recording.make_raw(False, has_references)
    contaminated = recording.make_raw(True, has_references)
    row = {"has_references": has_references}
    if sensor_set != "meg":
        row["EMD without artifacts"] = recording.compute_emd(artifact_free)
        row["EMD uncleaned"] = recording.compute_emd(contaminated)

    line_components = remove_line_noise(artifact_free)
    result = clean(artifact_free.filter(0.3, 40))
    row["is_unchanged"] = not (line_components or result.bad_channels or result.components)

    without_line_noise = contaminated.get_data("data") - recording.line_noise
    remove_line_noise(contaminated)
    residual_line_noise = contaminated.get_data("data") - without_line_noise
    row["line"] = recording.compute_attenuation_db(recording.line_noise, residual_line_noise)

    filtered = contaminated.copy().filter(0.3, 40)
    row["n_projectors"] = len(clean(filtered).components)
    projector = ChannelProjection(filtered.info, recording.info.ch_names).projector
    for kind, artifact in recording.artifacts.items():
        row[kind] = recording.compute_attenuation_db(artifact.data, projector @ artifact.data)
    if sensor_set != "meg":  # unfiltered, like the data that it is compared with
        contaminated.info["bads"] = filtered.info["bads"]
        row["EMD cleaned"] = recording.compute_emd(contaminated.add_proj(filtered.info["projs"]))
    return row


def print_summary(sensor_set, rows):
    def get_column(name, has_references=(False, True)):
        return np.array([row[name] for row in rows if row["has_references"] in has_references])

    n_unchanged = get_column("is_unchanged").sum()
    print(f"{sensor_set}: {n_unchanged} of {len(rows)} artifact-free runs unchanged")
    for has_references, label in ((False, "without"), (True, "with")):
        mean_count = get_column("n_projectors", [has_references]).mean()
        print(f"  {label} EOG and ECG, {mean_count:.1f} projectors:")
        for kind in (*ARTIFACT_SIMULATORS, "line"):
            attenuations = get_column(kind, [has_references])
            median, minimum = np.median(attenuations), attenuations.min()
            print(f"    {kind}: median {median:.1f} dB, minimum {minimum:.1f} dB")
    if sensor_set != "meg":
        reference_emd = get_column("EMD without artifacts")
        print(f"  EMD without artifacts: {reference_emd.mean():.1f} mm")
        resamples = np.random.default_rng(0).integers(len(rows), size=(2000, len(rows)))
        for name in ("EMD uncleaned", "EMD cleaned"):
            emd = get_column(name)
            bootstrap_ratios = emd[resamples].sum(axis=1) / reference_emd[resamples].sum(axis=1)
            low, high = np.percentile(bootstrap_ratios, [2.5, 97.5])
            ratio = emd.sum() / reference_emd.sum()
            print(f"  {name}: {ratio:.2f} times that ({low:.2f} to {high:.2f})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--cases", type=int, default=40, help="for each set of sensors")
    parser.add_argument("--minutes", type=int, default=4, choices=range(4, 31))
    parser.add_argument(
        "--sensors", nargs="+", choices=cases.CHANNEL_COUNTS, default=["eeg64", "meg"]
    )
    parser.add_argument("--tiny", action="store_true", help="smoke test at the smallest size")
    args = parser.parse_args()
    resolution = cases.TINY if args.tiny else cases.FULL
    mne.set_log_level("error")
    warnings.simplefilter("ignore")
    seeds = range(args.first_seed, args.first_seed + args.cases)
    if args.tiny:  # an even and an odd seed with the same true head model
        seeds, args.minutes, args.sensors = [0, 3], 1, ["eeg32"]
    with threadpool_limits(1):
        for sensor_set in args.sensors:
            rows = [measure_cleaning(sensor_set, seed, args.minutes, resolution) for seed in seeds]
            print_summary(sensor_set, rows)


if __name__ == "__main__":
    main()
