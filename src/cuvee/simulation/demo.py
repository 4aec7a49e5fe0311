"""The demo study: EEG with known patches, coloured noise and blinks, written as BIDS."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mne
import mne_bids
import numpy as np
import pandas as pd

from cuvee.algorithms.types import Array
from cuvee.anatomy.cortex import Cortex
from cuvee.bids.tables import write_table
from cuvee.simulation import demo_design, head_models, signals

_EYE_POSITIONS = np.array([[-0.033, 0.1, -0.005], [0.033, 0.1, -0.005]])  # head coordinates, m


@dataclass(frozen=True)
class DemoParameters:
    """The constants of the demo's simulation. `demo_design` has its subjects and sources."""

    seed: int = 0
    """Added to the subject's number to seed that subject's data."""
    spacing: str = "ico5"
    """A finer mesh than the analysis uses, which avoids the inverse crime."""
    conductivity: tuple[float, ...] = (0.3, 0.008, 0.3)
    """S/m; the skull's differs from the one that the analysis assumes, for the same reason."""
    n_channels: int = 64
    """A common cap size."""
    sfreq: float = 200.0
    """Hz; low enough to keep the dataset small."""
    trial_length: int = 200
    """Samples between consecutive onsets."""
    padding_length: int = 400
    """Samples before the first onset and after the last, so that every epoch is complete."""
    noise_amplitude: float = 6e-6
    """V; the RMS of the background activity."""
    position_jitter: float = 3.0
    """mm; the standard deviation of each patch coordinate between subjects."""
    response_width: float = 0.035
    """s; the standard deviation of the response's Gaussian envelope."""
    response_frequency: float = 5.0
    """Hz; the oscillation within that envelope."""
    blink_amplitude: float = 150e-6
    """V, at the electrode nearest to the eyes."""
    blink_interval: float = 8.0
    """s; the mean time between blinks."""
    blink_width: float = 0.06
    """s; the standard deviation of a blink's Gaussian time course."""


DEMO = DemoParameters()


def _simulate_blinks(info: mne.Info, n_times: int, rng: np.random.Generator) -> Array:
    """Return (n_channels, n_times) blinks that fall off with the squared distance, in V."""
    electrodes = np.array([channel["loc"][:3] for channel in info["chs"]])
    eye_distances = np.linalg.norm(electrodes[:, None] - _EYE_POSITIONS, axis=2)
    pattern = np.sum(eye_distances**-2, axis=1)
    times = np.arange(n_times) / DEMO.sfreq
    blink_times = rng.uniform(0, times[-1], int(times[-1] / DEMO.blink_interval))
    time_course = sum(
        signals.make_gabor_pulse(times, time, DEMO.blink_width) for time in blink_times
    )
    return DEMO.blink_amplitude * np.outer(pattern / pattern.max(), time_course)


def _simulate_subject(
    info: mne.Info,
    leadfield: Array,
    cortex: Cortex,
    normals: Array,
    group: str,
    rng: np.random.Generator,
) -> tuple[mne.io.RawArray, list[dict[str, Any]]]:
    """Return one subject's recording, and a row of `truth.tsv` for each of its patches."""
    labels = rng.permutation(
        [condition for condition, count in demo_design.TRIAL_COUNTS.items() for _ in range(count)]
    )
    onsets = DEMO.padding_length + DEMO.trial_length * np.arange(len(labels))
    n_times = int(onsets[-1]) + DEMO.padding_length
    mixing = DEMO.noise_amplitude * signals.draw_background_mixing(leadfield, rng)
    data = signals.simulate_ar1_noise(mixing, (len(leadfield), n_times), rng)
    data += _simulate_blinks(info, n_times, rng)
    times = np.arange(DEMO.trial_length) / DEMO.sfreq
    truth_rows = []
    for condition, patches in demo_design.PATCHES.items():
        for position_mm, area_cm2, latency, peak_moments_nam in patches:
            moment_nam = peak_moments_nam[group]
            jittered_position = rng.normal(position_mm, DEMO.position_jitter)
            distances = np.linalg.norm(1e3 * cortex.positions - jittered_position, axis=1)
            patch_weights = signals.make_patch_weights(cortex, int(distances.argmin()), area_cm2)
            waveform = signals.make_gabor_pulse(
                times, latency, DEMO.response_width, DEMO.response_frequency
            )
            # Opposite walls of a sulcus cancel, which would vary the response threefold.
            net_fraction = np.linalg.norm(patch_weights @ normals)
            topography = leadfield @ patch_weights / net_fraction
            response = np.outer(topography, 1e-9 * moment_nam * waveform)
            for onset in onsets[labels == condition]:
                data[:, onset : onset + len(times)] += response
            centroid = dict(zip("xyz", 1e3 * patch_weights @ cortex.positions, strict=True))
            properties = {"area_cm2": area_cm2, "latency_s": latency, "amplitude_nAm": moment_nam}
            truth_rows.append({"group": group, "condition": condition, **centroid, **properties})
    raw = mne.io.RawArray(data, info)
    raw.info["line_freq"] = 50
    return raw.set_annotations(mne.Annotations(onsets / DEMO.sfreq, 0, labels)), truth_rows


def write_participants(path: Path) -> None:
    participants = demo_design.PARTICIPANTS
    rows = ((f"sub-{subject}", *values) for subject, values in participants.rows.items())
    write_table(path, ["participant_id", *participants.columns], rows)


def write_demo_dataset(bids_root: Path) -> None:
    """Write the dataset to `bids_root`, with the simulated patches in `sourcedata/truth.tsv`."""
    source_space = head_models.get_template_source_space(DEMO.spacing)
    bem = head_models.get_template_bem(DEMO.conductivity)
    info = head_models.make_eeg_info(DEMO.n_channels, DEMO.sfreq)
    leadfield = head_models.compute_normal_leadfield(
        mne.make_forward_solution(info, "fsaverage", source_space, bem)
    )
    cortex = Cortex.from_source_space(source_space)
    normals = np.vstack([surface["nn"][surface["vertno"]] for surface in source_space])
    truth_rows = []
    for subject, (group, _) in demo_design.GROUP_AND_AGE_BY_SUBJECT.items():
        rng = np.random.default_rng(DEMO.seed + int(subject))
        raw, subject_rows = _simulate_subject(info, leadfield, cortex, normals, group, rng)
        path = mne_bids.BIDSPath(subject, task=demo_design.TASK, datatype="eeg", root=bids_root)
        mne_bids.write_raw_bids(raw, path, format="BrainVision", allow_preload=True)
        truth_rows += [{"participant_id": f"sub-{subject}", **row} for row in subject_rows]
    write_participants(bids_root / "participants.tsv")
    (bids_root / "participants.json").unlink()  # describes the columns that MNE-BIDS wrote
    (bids_root / "sourcedata").mkdir()
    truth_table = pd.DataFrame(truth_rows).round(2)
    truth_table.to_csv(bids_root / "sourcedata/truth.tsv", sep="\t", index=False)
