"""The shipped profiles: SLURM on a real controller (see .ci/slurm), and the generic one."""

import os
import re
import shutil
import subprocess
import sys
import time

import pytest
from support.bids_datasets import write_study
from support.workflow import (
    ROOT,
    assert_equal_outputs,
    build_snakemake_command,
    read_statuses,
    read_tsv,
    run_command,
    run_snakemake,
    run_workflow,
)

SLURM = [
    "--profile",
    ROOT / "profiles/slurm",
    "--slurm-no-account",
    "--slurm-status-command",
    "squeue",
]
QUICK = ["--seconds-between-status-checks", "1", "--slurm-init-seconds-before-status-checks", "1"]


def list_queued_jobs(*options):
    command = ["squeue", "--noheader", *options]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


@pytest.fixture
def slurm(monkeypatch):
    if "CUVEE_TEST_SLURM" not in os.environ:
        pytest.skip("set CUVEE_TEST_SLURM to what `.ci/slurm start` prints")
    monkeypatch.setenv("PATH", os.environ["CUVEE_TEST_SLURM"], prepend=os.pathsep)


def test_slurm_gives_the_local_results_even_after_scancel(slurm, demo, tmp_path):
    output_dir = tmp_path / "out"
    shutil.copytree(demo / "anatomy", output_dir / "anatomy")
    flash = {"analyses": {"flash": {"condition": "flash", "exact": True}}}
    flash["exclude"] = ["03", "04", "05", "06", "07", "08"]
    command = build_snakemake_command(output_dir, *SLURM, *QUICK, "--retries", "0", **flash)
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=ROOT) as run:
        while not list(output_dir.glob("logs/sub-*/**/*.failed")):
            assert run.poll() is None
            time.sleep(0.05)
        while run.poll() is None:
            if waiting := list_queued_jobs("--format=%i"):
                subprocess.run(["scancel", *waiting], check=False, capture_output=True)
            time.sleep(0.3)
    assert run.returncode
    assert set(read_tsv(output_dir, "status.tsv").status) == {"failed", "excluded"}
    result = run_workflow(output_dir, *SLURM, *QUICK, **flash)
    assert list(read_tsv(output_dir, "status.tsv").status) == ["ok"] * 2 + ["excluded"] * 6
    assert result.stderr.count("has been submitted with SLURM") <= 2 * 3 + 2
    assert_equal_outputs(output_dir, demo, "sub-0[12]/eeg/*flash*")
    local_dir = shutil.copytree(output_dir, tmp_path / "local")
    shutil.rmtree(local_dir / "group")
    run_workflow(local_dir, **flash)
    assert_equal_outputs(output_dir, local_dir, "group/*flash*")


def test_other_schedulers_and_what_is_retried(demo, tmp_path):
    """The scheduler is a script that kills each first attempt, as if for lack of memory."""
    bids_root, output_dir, submissions = (
        write_study(tmp_path / "raw", 2),
        tmp_path / "out",
        tmp_path / "submissions",
    )
    (bids_root / "sub-02/eeg/sub-02_task-a_eeg.eeg").write_bytes(bytes(32 * 4 * 300))
    (qsub := tmp_path / "qsub").write_text(
        f"""#!/bin/bash
script=${{@: -1}}
recording=$(grep -o 'recording=sub-0.' "$script" | head -1)
grep -qs "$recording" {submissions} || sed -i 's/ -m snakemake / -c "exit(137)" /' "$script"
echo "$recording $*" >> {submissions}
bash "$script" > /dev/null 2>&1 &
echo $!
"""
    )
    qsub.chmod(0o755)
    shutil.copytree(demo / "anatomy", output_dir / "anatomy")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        options = "--profile", ROOT / "profiles/generic", *QUICK[:2], "--until", "forward"
        assert run_snakemake(output_dir, *options, bids_root=bids_root).returncode
    status = read_tsv(output_dir, "status.tsv")
    assert list(status.status) == ["pending", "failed"]
    assert "sub-02_task-a_eeg.vhdr" in status.reason[1]
    assert list(output_dir.glob("sub-01/eeg/*_fwd.fif"))
    for recording in ("sub-01", "sub-02"):
        first, second = re.findall(
            rf"{recording}.*mem=(\d+)mb.*walltime=(\d+)", submissions.read_text()
        )
        assert [int(k) for k in second] == pytest.approx([2 * int(k) for k in first], rel=0.1)


def test_the_command_submits_to_slurm_beside_a_log_directory_of_that_name(slurm, study_copy):
    bids_root, output_dir = study_copy
    (bids_root.parent / "slurm").mkdir()
    (output_dir / "sub-01.html").unlink()
    options = "--profile", "slurm", "--default-resources", "slurm_partition=main"
    result = run_command(bids_root, output_dir, *options, *SLURM[2:], *QUICK, cwd=bids_root.parent)
    assert result.returncode == 0, result.stderr
    assert "has been submitted" in max(output_dir.glob(".snakemake/log/*")).read_text()
    assert read_statuses(output_dir) == ["ok"] * 3


NO_LOCKS = """
#include <errno.h>
int flock(int descriptor, int operation) { errno = ENOLCK; return -1; }
"""


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs LD_PRELOAD")
def test_a_file_system_without_locks_gives_the_same_results(
    study_copy, finished_study, tmp_path, monkeypatch
):
    bids_root, output_dir = study_copy
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library := tmp_path / "no_locks.so"]
    subprocess.run(compiler, input=NO_LOCKS, text=True, check=True)
    monkeypatch.setenv("LD_PRELOAD", str(library))
    probe = [sys.executable, "-c", f"import h5py; h5py.File({str(tmp_path / 'a.h5')!r}, 'w')"]
    assert b"errno = 37" in subprocess.run(probe, capture_output=True, check=False).stderr
    (output_dir / "sub-01/eeg/sub-01_task-a_desc-go_stc.h5").unlink()
    run_workflow(output_dir, "--until", "inverse", bids_root=bids_root)
    assert_equal_outputs(output_dir, finished_study / "derivatives/cuvee", "sub-01/eeg/*.h5")
