"""The plans of public datasets, and real recordings whose events have their quirks."""

import shutil
import subprocess
import sys
import tarfile

import mne_bids
import pandas as pd
import pytest
from support.bids_datasets import ingest_first_recording
from support.workflow import read_tsv, run_snakemake

from cuvee.config import validate_config
from cuvee.errors import InputError
from cuvee.io.annotations import find_event_samples
from cuvee.io.spans import make_good_sample_mask
from cuvee.planning.validation import plan_study

FACES = {"Famous", "Unfamiliar", "Scrambled"}
HANDS = {
    f"raised-{hand}/match-{match}" for hand in ("left", "right") for match in ("true", "false")
}


@pytest.fixture(scope="module")
def examples(real_data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("examples")
    with tarfile.open(real_data / "bids-examples/bids-examples.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory


def plan_dataset(bids_root):
    output_dir = bids_root.parent / "out"
    return plan_study(validate_config({"bids_root": bids_root, "output_dir": output_dir}))


@pytest.mark.parametrize(
    ("name", "expected", "note"),
    [
        ("ds000117", FACES, "column stim_type"),
        ("eeg_ds000117", FACES, ""),
        ("ds000246", {"standard", "deviant", "button"}, "own markers"),
        ("eeg_matchingpennies", HANDS, ""),
        ("eeg_cbm", {"eyes closed", "eyes opened"}, "taken as boundaries: discontinuity"),
        ("eeg_face13", {"face-upright-f1", "house-inverted-f6"}, "column value"),
    ],
)
def test_the_plan_has_the_conditions_of_the_dataset(examples, name, expected, note):
    study = plan_dataset(examples / name)
    for subject in study.selected_subjects:
        assert not subject.error_messages
        assert subject.analysis_keys
        (summary,) = subject.event_summaries.values()
        trial_types = set(summary.counts.trial_types)
        if name in ("eeg_cbm", "eeg_face13"):  # these have further conditions
            assert trial_types.isdisjoint({"discontinuity", "STATUS", "boundary"})
        else:
            assert trial_types == expected
    (summary,) = study.selected_subjects[0].event_summaries.values()
    assert expected <= set(summary.counts.trial_types)
    assert note in " ".join(summary.notes + summary.span_notes)


def test_a_resting_dataset_gets_the_resting_analyses(examples):
    for subject in plan_dataset(examples / "ds000247").selected_subjects:
        assert [name for _, name in subject.analysis_keys] == ["delta", "theta", "alpha", "beta"]


def test_discovery_finds_what_mne_bids_finds_and_ignores_nothing(examples, real_data):
    names = "eeglab-visual", "physionet-motor", "neuromag-short", "meg-vendor-formats"
    for bids_root in [
        *filter(lambda p: p.name != "out", examples.iterdir()),
        *map(real_data.joinpath, names),
    ]:
        study = plan_study(
            validate_config({"bids_root": bids_root, "output_dir": examples / "out"})
        )
        runs = {
            run for s in study.selected_subjects for r in s.recordings.values() for run in r.runs
        }
        matches = mne_bids.find_matching_paths(
            bids_root,
            study.all_labels,
            suffixes=["eeg", "meg"],
            extensions=[".vhdr", ".edf", ".bdf", ".set", ".fif", ".ds", ".con", ".bin", ".pdf"],
            ignore_nosub=True,
        )
        bti_runs = {run for run in runs if run.suffix == ".pdf"}  # mne-bids misses its own output
        assert runs - bti_runs == {m.fpath for m in matches if m.task not in (None, "noise")}
        assert len(bti_runs) == (bids_root.name == "meg-vendor-formats")
        assert not any(subject.inventory.ignored_paths for subject in study.selected_subjects)


def test_planning_does_not_load_mne_as_discovery_through_mne_bids_would(real_data):
    """Every cluster job plans its subject, and that import would slow its start."""
    plan = (
        "from cuvee.planning.validation import *; from cuvee.config import validate_config; "
        f"plan_study(validate_config(dict(bids_root={str(real_data / 'eeglab-visual')!r}, "
        "output_dir='/tmp/unused')))"
    )
    for code, expected in ((plan, "False"), ("from mne_bids import find_matching_paths", "True")):
        command = [sys.executable, "-c", f"{code}; import sys; print('mne' in sys.modules)"]
        assert subprocess.check_output(command, text=True).strip() == expected


def copy_first_subject(dataset, bids_root):
    subject = min(dataset.glob("sub-*"))
    shutil.copytree(subject, bids_root / subject.name, copy_function=shutil.copyfile)
    for directory in (bids_root / subject.name, bids_root / subject.name / "eeg"):
        directory.chmod(0o755)
    return bids_root / subject.name / "eeg"


def change_visual_events(real_data, bids_root, transform):
    (path,) = copy_first_subject(real_data / "eeglab-visual", bids_root).glob("*_events.tsv")
    table = transform(pd.read_csv(path, sep="\t", keep_default_na=False))
    path.unlink() if table is None else table.to_csv(path, sep="\t", index=False)


@pytest.mark.parametrize(
    "transform",
    [
        lambda table: table.drop(columns="value").rename(columns={"trial_type": "event_type"}),
        lambda table: table.assign(value=table.trial_type, trial_type="STATUS"),
        lambda table: table.replace("rt", "edge_response"),
        lambda table: table.replace("rt", "bad_feedback"),
        lambda table: None,
    ],
    ids=["event_type", "constant", "edge", "bad", "markers"],
)
def test_both_conditions_keep_all_their_trials(real_data, tmp_path, transform):
    change_visual_events(real_data, bids_root := tmp_path / "raw", transform)
    (analyses,) = plan_dataset(bids_root).get_subject("01").selection.analyses.values()
    raw, _ = ingest_first_recording(bids_root)
    counts = [len(find_event_samples(raw, a.condition, a.exact)) for a in analyses.values()]
    assert sorted(counts) == [74, 80]
    assert make_good_sample_mask(raw).all()
    assert len(raw.annotations) == 154


def test_rounded_onsets_fail_naming_both_columns(real_data, tmp_path):
    change_visual_events(real_data, tmp_path, lambda table: table.assign(onset=table.onset.round()))
    with pytest.raises(InputError, match="columns onset and sample"):
        ingest_first_recording(tmp_path)


def test_a_missing_run_and_an_ignored_directory_reach_the_status_table(real_data, tmp_path):
    bids_root, output_dir = tmp_path / "raw", tmp_path / "out"
    (path,) = copy_first_subject(real_data / "physionet-motor", bids_root).glob("*run-2_eeg.edf")
    path.unlink()
    (bids_root / "sub-002 copy").mkdir()
    analyses = {"hands": {"task": "motor", "condition": "left_fist"}}
    assert run_snakemake(output_dir, bids_root=bids_root, analyses=analyses).returncode
    failed, ignored = read_tsv(output_dir, "status.tsv").itertuples()
    assert (failed.status, failed.step) == ("failed", "ingest")
    assert path.name in failed.reason
    assert (ignored.participant_id, ignored.status) == ("sub-002 copy", "skipped")
