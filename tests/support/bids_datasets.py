"""Small BIDS datasets, written without mne-bids so that a test can make them irregular."""

import json
from functools import cache

import mne
import numpy as np
import pybv
from support.simulated_eeg import LEFT_CENTRAL_MNI

from cuvee.anatomy.cortex import Cortex
from cuvee.bids.layout import find_recordings
from cuvee.config import PreprocessingConfig
from cuvee.preprocessing.recording import preprocess_recording
from cuvee.simulation import head_models, signals

EEG_INFO = head_models.make_eeg_info(32, 100)
EEG_NOISE = 1e-5 * np.random.default_rng(0).standard_normal((32, 3000))
GO_EVENTS = [(onset, "go") for onset in range(1, 29)]
NO_PREPROCESSING = PreprocessingConfig(highpass=None, lowpass=None, clean=False)


def get_bids_path(stem, suffix):
    """Return the path of a run's file with `suffix`, such as "channels.tsv"."""
    return stem.with_name(f"{stem.name}_{suffix}")


def write_table(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")


def write_events(stem, events):
    """Write (onset, trial type) pairs as the events.tsv of a run, each with a duration of 2 s."""
    rows = [(onset, 2, label) for onset, label in events]
    write_table(get_bids_path(stem, "events.tsv"), [("onset", "duration", "trial_type"), *rows])


def write_eeg(
    bids_root,
    data,
    events=(),
    name="sub-01_task-a",
    sfreq=100,
    channel_names=EEG_INFO.ch_names,
    **writer_options,
):
    """Write a BrainVision run, and return the path prefix of its files."""
    stem = bids_root / name.partition("_")[0] / "eeg" / name
    write_events(stem, events)
    pybv.write_brainvision(
        data=data,
        sfreq=sfreq,
        ch_names=list(channel_names),
        fname_base=f"{name}_eeg",
        folder_out=stem.parent,
        overwrite=True,
        **writer_options,
    )
    return stem


def write_meg(
    bids_root, raw, events=(), name="sub-01_task-a", directory=None, sidecar=None, **save_options
):
    """Write a FIF run below `directory` (default: the subject's), and return its path prefix."""
    stem = bids_root / (directory or name.partition("_")[0]) / "meg" / name
    write_events(stem, events)
    raw.save(get_bids_path(stem, "meg.fif"), overwrite=True, verbose="error", **save_options)
    get_bids_path(stem, "meg.json").write_text(json.dumps(sidecar or {}))
    return stem


def ingest_first_recording(bids_root, settings=NO_PREPROCESSING):
    """Preprocess the first recording of sub-01; return it and its sidecar."""
    scratch_directory = bids_root / "scratch"
    scratch_directory.mkdir(exist_ok=True)
    run_paths = list(find_recordings(bids_root, "01")[0].runs)
    return preprocess_recording(bids_root, run_paths, settings, scratch_directory)


def make_left_patch(cortex):
    """Return the vertex weights of a 3 cm² patch at LEFT."""
    centre_vertex = np.linalg.norm(1e3 * cortex.positions - LEFT_CENTRAL_MNI, axis=1).argmin()
    return signals.make_patch_weights(cortex, centre_vertex, 3)


@cache
def compute_eeg_model():
    """Return the EEG topography of the patch at LEFT, and the mixing matrix of the background."""
    leadfield = head_models.compute_normal_leadfield(
        head_models.make_template_forward(EEG_INFO, "ico5")
    )
    topography = leadfield @ make_left_patch(
        Cortex.from_source_space(head_models.get_template_source_space("ico5"))
    )
    return topography, 4e-6 * signals.draw_background_mixing(leadfield, np.random.default_rng(0))


def write_study(bids_root, subject_count):
    """Write subjects with 24 trials of `go` each, and a response at LEFT."""
    topography, noise_mixing = compute_eeg_model()
    time_course = 80e-9 * np.tile(signals.make_gabor_pulse(np.arange(100) / 100, 0.15, 0.03), 28)
    events = [(onset, "go") for onset in range(2, 26)]
    for subject_number in range(1, subject_count + 1):
        rng = np.random.default_rng(subject_number)
        noise = signals.simulate_ar1_noise(noise_mixing, (32, len(time_course)), rng)
        data = noise + np.outer(topography, time_course)
        write_eeg(bids_root, data, events, f"sub-{subject_number:02d}_task-a")
    sidecar = {"SamplingFrequency": 100, "PowerLineFrequency": 50}
    (bids_root / "task-a_eeg.json").write_text(json.dumps(sidecar))
    return bids_root


def make_neuromag_info(sfreq):
    """Return the 306 Neuromag sensors, with the template's landmarks."""
    reference_info = head_models.make_meg_info()
    info = mne.create_info(reference_info.ch_names, sfreq, reference_info.get_channel_types())
    for channel, reference_channel in zip(info["chs"], reference_info["chs"], strict=True):
        channel.update(loc=reference_channel["loc"], coil_type=reference_channel["coil_type"])
    info["dev_head_t"], info["line_freq"] = reference_info["dev_head_t"], 50
    montage_points = head_models.make_eeg_info().get_montage().get_positions()
    return info.set_montage(mne.channels.make_dig_montage(**montage_points | {"ch_pos": None}))
