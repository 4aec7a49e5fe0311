"""Reruns redo exactly what is outdated, and nothing outdated looks current or is lost."""

import json
import os
import shutil

import pytest
from support.workflow import (
    ROOT,
    assert_equal_outputs,
    get_mtimes,
    hash_files,
    list_planned_jobs,
    read_report_text,
    read_statuses,
    read_tsv,
    run_workflow,
)

from cuvee.config import Config
from cuvee.config.files import read_config

STEPS = ["ingest", "forward", "epochs", "covariance", "denoise", "inverse", "morph", "summary"]
STEPS += ["report"]
GROUP_JOBS = {("group", None), ("group_report", None)}
NOTHING_TO_DO = "Nothing to be done"


def get_steps(planned_jobs):
    return {step for step, _ in planned_jobs}


def test_a_change_redoes_only_what_depends_on_it(study_copy, tmp_path):
    """The copy has moved with its dataset, and has lost Snakemake's metadata."""
    bids_root, output_dir = study_copy
    assert not list_planned_jobs(output_dir, bids_root=bids_root / ".." / bids_root.name)
    planned = list_planned_jobs(output_dir, bids_root=bids_root, summary={"n_components": 1})
    assert get_steps(planned) == {"summary", "report", "group", "group_report"}
    planned = list_planned_jobs(output_dir, bids_root=bids_root, inverse={"alpha": 0.01})
    assert get_steps(planned) == {*STEPS[5:], "group", "group_report"}
    analyses = {"go": {"condition": "go", "exact": True}, "late": {"window": [0.3, 0.6]}}
    result = run_workflow(output_dir, "--dry-run", bids_root=bids_root, analyses=analyses)
    assert "desc-late_stc.h5" in result.stdout
    assert "analysis=go" not in result.stdout

    rules = shutil.copytree(ROOT / "workflow/rules", tmp_path / "workflow/rules")
    text = (rules / "summary.smk").read_text()
    (rules / "summary.smk").write_text(text.replace("version=", "version=1 + "))
    snakefile = shutil.copy(ROOT / "Snakefile", tmp_path)
    planned = list_planned_jobs(output_dir, "--snakefile", snakefile, bids_root=bids_root)
    assert get_steps(planned) == {"summary", "report"}

    events = bids_root / "sub-03/eeg/sub-03_task-a_events.tsv"
    old_mtime = events.stat().st_mtime - 1e6
    events.write_text(events.read_text().replace("25\t", "24.5\t"))
    os.utime(events, (old_mtime, old_mtime))
    (bids_root / "sub-05/eeg").mkdir(parents=True)
    for path in bids_root.glob("sub-01/eeg/*"):
        shutil.copy(path, bids_root / "sub-05/eeg" / path.name.replace("01", "05"))
    (trans := bids_root / "derivatives/trans/sub-02-trans.fif").parent.mkdir()
    trans.touch()
    os.truncate(output_dir / "sub-01/eeg/sub-01_task-a_desc-go_gpca.tsv", 10)
    expected = {(step, subject) for step in STEPS for subject in ("03", "05")}
    expected |= {(step, "02") for step in ("forward", *STEPS[4:])}
    expected |= {("summary", "01"), ("report", "01")}
    assert list_planned_jobs(output_dir, bids_root=bids_root) == expected | GROUP_JOBS


def test_deleted_overview_files_are_rebuilt_and_the_description_keeps_its_edits(study_copy):
    bids_root, output_dir = study_copy
    description_path = output_dir / "dataset_description.json"
    description = json.loads(description_path.read_text()) | {"License": "CC0"}
    del description["SourceDatasets"]
    description_path.write_text(json.dumps(description))
    result_mtimes = get_mtimes(output_dir, "sub-*/**/*")
    run_workflow(output_dir, bids_root=bids_root)
    description = json.loads(description_path.read_text())
    assert description["License"] == "CC0"
    assert description["SourceDatasets"] == [{"URL": bids_root.as_uri()}]
    for name in ("index.html", "status.tsv"):
        content = (output_dir / name).read_bytes()
        (output_dir / name).unlink()
        run_workflow(output_dir, bids_root=bids_root)
        assert (output_dir / name).read_bytes() == content
    assert NOTHING_TO_DO in run_workflow(output_dir, bids_root=bids_root).stderr
    assert get_mtimes(output_dir, "sub-*/**/*") == result_mtimes


@pytest.mark.parametrize("is_excluded", [True, False], ids=["excluded", "removed"])
def test_dropping_subjects_outdates_their_results_and_the_group(study_copy, is_excluded):
    """One subject is left, so no job runs."""
    bids_root, output_dir = study_copy
    result_hashes = hash_files(output_dir, "sub-*/**/*") | hash_files(output_dir, "group/*")
    for label in () if is_excluded else ("02", "03"):
        shutil.rmtree(bids_root / f"sub-{label}")
    run_workflow(output_dir, bids_root=bids_root, exclude=[2, 3] if is_excluded else [])
    assert read_statuses(output_dir) == ["ok"] + ["excluded"] * 2 * is_excluded
    assert sorted(path.name for path in output_dir.glob("sub-*")) == ["sub-01", "sub-01.html"]
    assert [path.name for path in (output_dir / "group").iterdir()] == ["outdated"]
    assert list(read_tsv(output_dir, "quality.tsv").participant_id) == ["sub-01"]
    assert "3 subjects" not in read_report_text(output_dir / "index.html")
    assert result_hashes <= hash_files(output_dir)


def test_new_settings_for_a_subset_outdate_the_others_until_the_old_ones_return(
    study_copy, finished_study
):
    bids_root, output_dir = study_copy
    (user_file := output_dir / "sub-02/eeg/sub-02_notes.txt").write_text("mine")
    result_hashes = hash_files(output_dir, "sub-*/**/*") | hash_files(output_dir, "group/*")
    run_workflow(output_dir, bids_root=bids_root, subjects=1)
    assert read_statuses(output_dir) == ["ok"] * 3
    assert list(output_dir.glob("group/*group.json"))

    renamed = {"early": {"condition": "go", "window": [0, 0.3]}}
    result = run_workflow(output_dir, bids_root=bids_root, subjects=1, analyses=renamed)
    assert "Outdated results were moved to" in result.stderr
    assert read_statuses(output_dir) == ["ok", "pending", "pending"]
    assert not [*output_dir.glob("sub-*/**/*desc-go*"), *output_dir.glob("group/task-*")]
    assert [path.name for path in output_dir.glob("sub-*.html")] == ["sub-01.html"]
    assert "The analysis go" not in read_report_text(output_dir / "index.html")
    assert result_hashes <= hash_files(output_dir)
    assert user_file.exists()

    run_workflow(output_dir, bids_root=bids_root)
    assert (
        "Restored" in (output_dir / "logs/sub-02/eeg/sub-02_task-a_desc-go_inverse.log").read_text()
    )
    user_file.unlink()
    for pattern in ("sub-*/eeg/*", "group/task-*", "*.tsv"):
        assert_equal_outputs(output_dir, finished_study / "derivatives/cuvee", pattern)
    assert list(output_dir.glob("outdated/*/sub-01/eeg/*desc-early_stc.h5"))


def test_the_group_of_a_subset_is_kept_for_that_subset_only(study_copy):
    bids_root, output_dir = study_copy
    run_workflow(output_dir, "groups", bids_root=bids_root, subjects=[1, 2])
    assert read_tsv(output_dir, "group/*scores.tsv").participant_id.nunique() == 2
    assert NOTHING_TO_DO in run_workflow(output_dir, bids_root=bids_root, subjects=[1, 2]).stderr
    assert list_planned_jobs(output_dir, bids_root=bids_root) == GROUP_JOBS


def test_a_subject_without_the_task_is_skipped_and_the_settings_can_be_passed_back(study_copy):
    bids_root, output_dir = study_copy
    (bids_root / "sub-04/anat").mkdir(parents=True)
    run_workflow(output_dir, "participants", bids_root=bids_root, exclude=[3])
    assert read_statuses(output_dir) == ["ok", "ok", "excluded", "skipped"]
    settings = read_config(output_dir / "resolved_config.yaml")
    assert settings.keys() == Config.model_fields.keys()
    assert (settings["exclude"], settings["preprocessing"]["lowpass"]) == (["03"], 40)
    assert settings.pop("output_dir") == str(output_dir)
    assert NOTHING_TO_DO in run_workflow(output_dir, "participants", **settings).stderr
