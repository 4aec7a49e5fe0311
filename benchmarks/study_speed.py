"""Raw data to sources and reports: cuvee against MNE-BIDS-Pipeline, on the same cores.

    python benchmarks/study_speed.py DATASET [SUBJECTS ...]

The dataset's first subject (EEG, one task) is copied to make a study of each size. Both programs
get the same template, spacing, filter, window and conditions. The peer is handed its BEM solution,
while cuvee solves its own in the time shown. The peer's figures need Xvfb. It is spared its group
average of sources, which downloads fsaverage.
"""

import argparse
import json
import os
import shutil
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import mne
import mne_bids
import nibabel as nib
import numpy as np
import pandas as pd
from measure import BIN_DIR, measure_command

from cuvee.anatomy import template
from cuvee.config import validate_config
from cuvee.planning.validation import plan_study
from cuvee.simulation import head_models

PEER_STEPS = (
    "preprocessing,sensor,source/setup_source_space,source/make_forward,source/make_inverse"
)
TINY_PEER_STEPS = "preprocessing/data_quality,source/setup_source_space"  # these need no display
CORES = len(os.sched_getaffinity(0))


def write_tiny_study(root: Path) -> Path:
    """Write 20 s of white noise with 16 events."""
    info = head_models.make_eeg_info(32, 100)
    info["line_freq"] = 50
    raw = mne.io.RawArray(1e-5 * np.random.default_rng(0).standard_normal((32, 2000)), info)
    raw.set_annotations(mne.Annotations(np.arange(2, 18), 0, "go"))
    path = mne_bids.BIDSPath("01", task="a", datatype="eeg", root=root)
    mne_bids.write_raw_bids(raw, path, format="BrainVision", allow_preload=True)
    return root


def copy_study(dataset: Path, root: Path, subject_count: int) -> None:
    first = min(dataset.glob("sub-*"))
    for label in (f"sub-{k:02d}" for k in range(1, subject_count + 1)):
        for path in (path for path in first.rglob("*") if path.is_file()):
            copy = root / str(path.relative_to(dataset)).replace(first.name, label)
            copy.parent.mkdir(parents=True, exist_ok=True)
            data = path.read_bytes()
            is_text = path.suffix in (".vhdr", ".vmrk", ".tsv")
            copy.write_bytes(data.replace(first.name.encode(), label.encode()) if is_text else data)
    shutil.copyfile(dataset / "dataset_description.json", root / "dataset_description.json")


def write_anatomy(subjects_dir: Path) -> None:
    """The peer downloads a template that is named fsaverage, so it gets a copy named `template`."""
    template.write_subject(subjects_dir)
    directory = subjects_dir / "fsaverage"
    (directory / "mri/transforms").mkdir(parents=True)
    matrix = "MNI Transform File\n\nTransform_Type = Linear;\nLinear_Transform =\n"
    (directory / "mri/transforms/talairach.xfm").write_text(matrix + "1 0 0 0\n0 1 0 0\n0 0 1 0;\n")
    affine = np.array([[-1, 0, 0, 128], [0, 0, 1, -128], [0, -1, 0, 128], [0, 0, 0, 1.0]])
    for name in ("T1", "orig"):
        nib.MGHImage(np.zeros((256,) * 3, np.uint8), affine).to_filename(
            directory / f"mri/{name}.mgz"
        )
    for hemi in template.HEMISPHERES:
        shutil.copyfile(directory / f"surf/{hemi}.sphere", directory / f"surf/{hemi}.sphere.reg")
        shutil.copyfile(directory / f"surf/{hemi}.white", directory / f"surf/{hemi}.pial")
        nib.freesurfer.write_morph_data(
            directory / f"surf/{hemi}.curv", template.read_sulcal_depth(hemi)
        )
    bem = shutil.copytree(directory, subjects_dir / "template") / "bem"
    (bem / "fsaverage-head.fif").rename(bem / "template-head.fif")
    solution = template.solve_bem(subjects_dir)
    mne.write_bem_solution(bem / "template-5120-5120-5120-bem-sol.fif", solution)
    mne.write_bem_surfaces(bem / "template-5120-5120-5120-bem.fif", solution["surfs"])


def run_peer(directory: Path, root: Path, steps: str) -> tuple[float, Counter]:
    study = plan_study(validate_config({"bids_root": root}))
    recording, analyses = next(iter(study.get_subject("01").selection.analyses.items()))
    write_anatomy(directory / "subjects")
    settings = {
        "bids_root": str(root),
        "deriv_root": str(directory / "peer"),
        "subjects_dir": str(directory / "subjects"),
        "task": recording.task,
        "conditions": [analysis.condition[0] for analysis in analyses.values()],
        "ch_types": ["eeg"],
        "l_freq": 0.3,
        "h_freq": 40.0,
        "epochs_tmin": -0.2,
        "epochs_tmax": 0.5,
        "decode": False,
        "run_source_estimation": True,
        "use_template_mri": "template",
        "adjust_coreg": True,
        "spacing": "ico4",
        "n_jobs": CORES,
    }
    (directory / "peer.py").write_text("".join(f"{k} = {v!r}\n" for k, v in settings.items()))
    display = ["xvfb-run", "-a"] if "make_inverse" in steps else []
    command = [*display, BIN_DIR / "mne_bids_pipeline", "--config", directory / "peer.py"]
    seconds = measure_command([*command, "--steps", steps], directory / "peer.log")[0]
    sheets = pd.read_excel(next(directory.glob("peer/*log.xlsx")), sheet_name=None)
    return seconds, Counter(
        {k: sheet["time"].sum() for k, sheet in sheets.items() if "time" in sheet}
    )


def run_cuvee(directory: Path, root: Path) -> tuple[float, Counter]:
    output_dir = directory / "cuvee"
    command = [BIN_DIR / "cuvee", root, output_dir, "--cores", str(CORES)]
    seconds = measure_command(command, directory / "cuvee.log")[0]
    paths = (path for path in (output_dir / ".snakemake/metadata").rglob("*") if path.is_file())
    records = (json.loads(path.read_text()) for path in paths)
    jobs = {record["shellcmd"]: record for record in records}
    step_seconds = Counter()
    for job in jobs.values():
        step_seconds[job["rule"]] += job["endtime"] - job["starttime"]
    return seconds, step_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", type=Path)
    parser.add_argument("subject_counts", nargs="*", type=int, default=[1, 10])
    parser.add_argument("--tiny", action="store_true", help="one short simulated recording")
    options = parser.parse_args()
    if not (options.dataset or options.tiny):
        parser.error("give a dataset, or --tiny")
    mne.set_log_level("error")
    for subject_count in [1] if options.tiny else options.subject_counts:
        with TemporaryDirectory() as name:
            directory, root = Path(name), Path(name, "raw")
            copy_study(options.dataset or write_tiny_study(directory / "tiny"), root, subject_count)
            peer_steps = TINY_PEER_STEPS if options.tiny else PEER_STEPS
            results = {
                "cuvee": run_cuvee(directory, root),
                "peer": run_peer(directory, root, peer_steps),
            }
        ratio = results["cuvee"][0] / results["peer"][0]
        print(f"\n{subject_count} subjects, {CORES} cores: ratio {ratio:.2f}")
        for program, (seconds, step_seconds) in results.items():
            parts = [
                f"{step} {time:.1f}" for step, time in step_seconds.most_common() if time > 0.3
            ]
            print(f"{program}: {seconds:.1f} s. Summed over jobs: {', '.join(parts)}", flush=True)


if __name__ == "__main__":
    main()
