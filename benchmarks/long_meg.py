"""Memory and time for long MEG: 306 channels at 1 kHz in six runs, of 6 and of 60 minutes.

Two conditions alternate, one event a second. The analyses are one condition, the difference wave,
the beta power contrast between the conditions, and the beta power of the whole recording.
"""

import argparse
import json
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import mne
import numpy as np
from measure import BIN_DIR, ROOT, measure_command

sys.path.insert(0, str(ROOT / "tests"))
from support.bids_datasets import make_neuromag_info, write_meg
from support.simulated_meg import (
    compute_cortical_fields,
    digitize_head,
    make_sensor_noise_mixing,
    move_head,
)

from cuvee.simulation import signals

SFREQ = 1000
RULES = "template", "ingest", "forward", "epochs", "covariance", "denoise", "inverse", "power"
ANALYSES = {
    "a": {"condition": "a"},
    "ab": {"condition": "a", "against": {"condition": "b"}},
    "change": {"condition": "a", "against": {"condition": "b"}, "band": [13, 30]},
    "beta": {"band": [13, 30]},
}


def write_runs(bids_root: Path, run_count: int, run_seconds: int) -> None:
    """Write the runs of one subject, whose head moves by 1 mm from each run to the next."""
    rng = np.random.default_rng(0)
    for run_index in range(run_count):
        info = move_head(digitize_head(make_neuromag_info(SFREQ), SFREQ), run_index)
        data = rng.standard_normal((306, SFREQ * run_seconds))
        data *= 5 * make_sensor_noise_mixing(info).diagonal()[:, None]
        time_course = signals.make_gabor_pulse(np.arange(SFREQ) / SFREQ, 0.1, 0.02)
        response = np.outer(compute_cortical_fields(info)[0], time_course)
        data.reshape(306, run_seconds, SFREQ)[:, ::2] += 2e-8 * response[:, None]
        events = [(onset, "ab"[onset % 2]) for onset in range(run_seconds)]
        raw = mne.io.RawArray(data, info)
        name = f"sub-01_task-a_run-{run_index}"
        write_meg(bids_root, raw, events, name, sidecar={"SamplingFrequency": SFREQ})


def measure_stages(
    run_count: int, run_seconds: int, stages: dict[str, list[str]]
) -> dict[str, tuple[float, float]]:
    """Return the seconds and peak MB of each stage, which is given by its command-line options."""
    with TemporaryDirectory() as temporary_name:
        directory = Path(temporary_name)
        # In another process, since a command would inherit this one's peak memory.
        with ProcessPoolExecutor(1, initializer=mne.set_log_level, initargs=("error",)) as pool:
            pool.submit(write_runs, directory / "raw", run_count, run_seconds).result()
        (directory / "study.json").write_text(json.dumps({"analyses": ANALYSES}))
        command = [BIN_DIR / "cuvee", "raw", "out", "participant"]
        command += ["--configfile", "study.json", "--cores", "1"]
        return {
            stage: measure_command([*command, *options], directory / "log", cwd=directory)
            for stage, options in stages.items()
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--tiny", action="store_true", help="ingest one run of 6 s, and only plan the other rules"
    )
    arguments = parser.parse_args()
    mne.set_log_level("error")
    if arguments.tiny:
        run_count, run_durations = 1, [6]
        stages = {"ingest": ["--until", "ingest"], "dry run": ["--dry-run", "--until", *RULES]}
    else:
        run_count, run_durations = 6, [60, 600]
        # One command for each rule, since the system reports only the peak of the largest job.
        stages = {rule: ["--until", rule] for rule in RULES} | {"other rules": []}

    total_seconds = []
    for run_seconds in run_durations:
        usage = measure_stages(run_count, run_seconds, stages)
        total_seconds.append(sum(seconds for seconds, _ in usage.values()))
        breakdown = ", ".join(
            f"{stage} {seconds:.0f} s {megabytes:.0f} MB"
            for stage, (seconds, megabytes) in usage.items()
        )
        minutes = run_count * run_seconds / 60
        print(f"{minutes:g} minutes: {total_seconds[-1]:.0f} s. {breakdown}", flush=True)
    duration_ratio = run_durations[-1] / run_durations[0]
    time_ratio = total_seconds[-1] / total_seconds[0]
    print(f"{duration_ratio:g} times the duration takes {time_ratio:.1f} times as long.")


if __name__ == "__main__":
    main()
