"""A failure costs only what depends on it, and no interruption leaves a wrong result."""

import os
import resource
import shutil
import signal
import subprocess
import time

from support.bids_datasets import write_events, write_table
from support.simulated_eeg import LEFT_CENTRAL_MNI, compute_localization_errors
from support.workflow import (
    assert_equal_outputs,
    build_snakemake_command,
    get_mtimes,
    list_planned_jobs,
    read_report_text,
    read_statuses,
    read_tsv,
    run_snakemake,
    run_workflow,
)

SUBJECT_STEPS = {
    *("ingest", "forward", "epochs", "covariance", "denoise"),
    *("inverse", "morph", "summary", "report"),
}


def test_a_truncated_recording_fails_one_subject_until_it_is_restored(study_copy, finished_study):
    bids_root, output_dir = study_copy
    recording = bids_root / "sub-02/eeg/sub-02_task-a_eeg.eeg"
    complete_data = recording.read_bytes()
    recording.write_bytes(complete_data[: len(complete_data) // 2])
    shutil.rmtree(output_dir / "sub-03")
    raw_mtimes = get_mtimes(bids_root, "sub-*/**/*")

    result = run_snakemake(output_dir, "--retries", "2", bids_root=bids_root)
    assert result.returncode
    assert get_mtimes(bids_root, "sub-*/**/*") == raw_mtimes
    assert read_statuses(output_dir) == ["ok", "failed", "ok"]
    row = read_tsv(output_dir, "status.tsv").iloc[1]
    assert (row.step, row.log) == ("ingest", "logs/sub-02/eeg/sub-02_task-a_ingest.log")
    assert "sub-02_task-a_eeg.vhdr" in row.reason
    assert "sub-02_task-a_eeg.vhdr" in read_report_text(output_dir / "index.html")
    assert f"sub-02 failed at ingest: {row.reason}" in result.stderr
    assert "The group waits for sub-02" in result.stderr
    assert "Trying to restart" not in result.stderr
    assert not [*output_dir.glob("group/task-*"), *output_dir.glob("sub-02*")]

    assert list(output_dir.glob("outdated/*/sub-02/eeg/*_raw.fif"))

    recording.write_bytes(complete_data)
    run_workflow(output_dir, bids_root=bids_root, subjects=1)
    assert read_statuses(output_dir) == ["ok", "pending", "ok"]
    result_mtimes = get_mtimes(output_dir, "sub-*/**/*")
    subject_jobs = {(step, "02") for step in SUBJECT_STEPS}
    assert list_planned_jobs(output_dir, "failed", bids_root=bids_root) == subject_jobs
    group_jobs = {("group", None), ("group_report", None)}
    assert list_planned_jobs(output_dir, bids_root=bids_root) == subject_jobs | group_jobs
    run_workflow(output_dir, bids_root=bids_root)
    assert get_mtimes(output_dir, "sub-*/**/*").items() >= result_mtimes.items()
    assert read_statuses(output_dir) == ["ok"] * 3
    assert read_tsv(output_dir, "group/*scores.tsv").participant_id.nunique() == 3
    assert (
        compute_localization_errors(
            read_tsv(output_dir, "sub-02/eeg/*clusters.tsv")[:1], [LEFT_CENTRAL_MNI]
        )[0]
        < 20
    )
    assert_equal_outputs(output_dir, finished_study / "derivatives/cuvee", "sub-*/eeg/*")
    assert not list(output_dir.glob("**/*.failed"))


def test_a_failed_analysis_leaves_the_report_of_the_others(study_copy):
    bids_root, output_dir = study_copy
    events = [(onset, "go") for onset in range(2, 26)] + [(k + 0.5, "<b>rare") for k in range(4)]
    write_events(bids_root / "sub-01/eeg/sub-01_task-a", events)
    analyses = {"go": {"condition": "go", "exact": True}, "rare": {"condition": "<b>rare"}}
    for _ in range(2):  # the second run fails alike, and has nothing new to move aside
        archives = set(output_dir.glob("outdated/*"))
        assert run_snakemake(
            output_dir, bids_root=bids_root, analyses=analyses, subjects=1
        ).returncode
        text = read_report_text(output_dir / "sub-01.html")
        assert "rare of sub-01_task-a failed at epochs" in text
        assert "trials of <b>rare" in text
        assert read_tsv(output_dir, "sub-01/eeg/*go_clusters.tsv").region[0] in text
        assert "could not be shown" not in text
        assert read_statuses(output_dir)[0] == "failed"
        index = output_dir / "index.html"
        assert "sub-01 failed at epochs go: 1 detected" in read_report_text(index)
        assert 'href="sub-01.html"' in index.read_text("utf-8")
    assert set(output_dir.glob("outdated/*")) == archives

    del analyses["rare"]
    run_workflow(output_dir, bids_root=bids_root, analyses=analyses, subjects=1)
    assert "failed at" not in read_report_text(output_dir / "sub-01.html")


def test_the_group_waits_for_a_new_subject_whose_events_cannot_be_read(study_copy):
    bids_root, output_dir = study_copy
    write_table(bids_root / "sub-05/eeg/sub-05_task-a_events.tsv", [("onset",), ("1,5",)])
    (bids_root / "sub-05/eeg/sub-05_task-a_eeg.edf").touch()
    assert "The group waits for sub-05" in run_snakemake(output_dir, bids_root=bids_root).stderr
    assert [path.name for path in (output_dir / "group").iterdir()] == ["outdated"]


def start_run(output_dir, **settings):
    """Start a run, and return its process when a step has started."""
    command = build_snakemake_command(output_dir, "--cores", "1", **settings)
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True)
    start_time = time.time()
    while not any(p.stat().st_mtime > start_time for p in output_dir.glob("logs/**/*.failed")):
        assert process.poll() is None
        time.sleep(0.02)
    return process


def test_kills_a_full_disk_and_concurrent_runs_leave_the_same_result(finished_study, tmp_path):
    output_dir, settings = tmp_path / "out", {"bids_root": finished_study, "subjects": 1}

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    command = build_snakemake_command(output_dir, **settings)
    result = subprocess.run(command, preexec_fn=limit_file_size, capture_output=True, check=False)
    assert result.returncode
    assert read_statuses(output_dir)[0] == "failed"
    assert not list(output_dir.glob("**/*.fif"))

    process = start_run(output_dir, **settings)
    process.send_signal(signal.SIGSTOP)
    assert "Another run is working" in run_snakemake(output_dir, **settings).stderr
    run_workflow(tmp_path / "other", "--until", "ingest", **settings)
    process.kill()  # its job keeps running
    process.wait()
    remaining_steps = set(SUBJECT_STEPS)
    while remaining_steps:
        process = start_run(output_dir, **settings)
        while True:
            records = output_dir.glob("logs/sub-01/**/*.failed")
            running_steps = {path.stem.rpartition("_")[2] for path in records}
            if running_steps & remaining_steps or process.poll() is not None:
                break
            time.sleep(0.02)
        assert running_steps & remaining_steps, f"{remaining_steps} never ran"
        remaining_steps -= running_steps
        time.sleep(0.15)
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        assert read_statuses(output_dir)[0] == "pending"
    run_workflow(output_dir, **settings)
    assert_equal_outputs(output_dir, finished_study / "derivatives/cuvee", "sub-01/eeg/*")
    assert not list(output_dir.glob("**/*.partial"))
