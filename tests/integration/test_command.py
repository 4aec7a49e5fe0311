"""The `cuvee` command, up to the point where it hands over to Snakemake, and once beyond."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support.bids_datasets import EEG_INFO, write_eeg, write_events, write_study, write_table
from support.workflow import ROOT, get_mtimes, read_tsv

from cuvee import cli
from cuvee.config import validate_config
from cuvee.config.files import read_config
from cuvee.errors import InputError
from cuvee.planning.validation import plan_study


@pytest.fixture
def bids_root(tmp_path):
    return write_study(tmp_path / "raw data", 2)


@pytest.fixture
def cuvee(monkeypatch, capsys):
    def run_main(*command):
        monkeypatch.setattr(sys, "argv", ["cuvee", *map(str, command)])
        return cli.main(), "".join(capsys.readouterr())

    return run_main


def test_check_foresees_a_failure_and_writes_nothing(bids_root, cuvee):
    code, text = cuvee(bids_root, "--check")
    assert code == 0
    assert "1 run, 28 s at 100 Hz; 32 eeg" in text
    assert "will run go: response to go, 0 to 0.5 s, 24 trials" in text
    (bids_root / "sub-02/eeg/sub-02_task-a_eeg.eeg").write_bytes(bytes(12800))
    before = get_mtimes(bids_root)
    code, text = cuvee(bids_root, "--check")
    assert code == 1
    assert text.endswith("Will fail: sub-02\n")
    assert get_mtimes(bids_root) == before


def test_check_foresees_a_window_above_the_sample_limit(tmp_path, cuvee):
    events = [(k / 2, "go") for k in range(12)]
    write_eeg(tmp_path, np.zeros((32, 20_000)), events, sfreq=2000)
    settings = "preprocessing={lowpass: 500}", "analyses={long: {window: [0, 3.5]}}"
    exit_code, output = cuvee(tmp_path, "--check", "--config", *settings)
    assert exit_code == 1
    assert "WILL FAIL: long: The window 0 to 3.5 s has 7001 samples" in output


def test_check_foresees_a_participants_table_that_the_group_refuses(bids_root, cuvee):
    rows = [("participant_id", "age"), ("sub-01", 20), ("sub-01", 30)]
    write_table(bids_root / "participants.tsv", rows)
    exit_code, output = cuvee(bids_root, "--check")
    assert exit_code == 1
    assert "participants.tsv" in output
    assert output.endswith("Will fail: the group\n")


def test_check_foresees_mirrored_electrodes_and_a_blank_channel_name(bids_root, cuvee):
    positions = EEG_INFO.get_montage().get_positions()
    rows = [(name, -x, y, z) for name, (x, y, z) in positions["ch_pos"].items()]
    rows += [(name, *positions[name]) for name in ("nasion", "lpa", "rpa")]
    write_table(bids_root / "sub-01/eeg/sub-01_electrodes.tsv", [("name", "x", "y", "z"), *rows])
    rows = [("", "EEG")] * 32
    write_table(bids_root / "sub-02/eeg/sub-02_task-a_channels.tsv", [("name", "type"), *rows])
    exit_code, output = cuvee(bids_root, "--check")
    assert exit_code == 1
    first, second = re.findall("WILL FAIL: (.*)", output)
    assert "electrodes lie" in first
    assert second.startswith(str(bids_root / "sub-02/eeg/sub-02_task-a_channels.tsv"))


def test_check_questions_a_window_that_may_be_in_milliseconds(bids_root, cuvee):
    output = cuvee(bids_root, "--check", "--config", "analyses={abr: {window: [0, 8]}}")[1]
    assert "did you mean milliseconds?" in output


def test_the_configuration_template_plans_the_default_analyses(bids_root, cuvee, tmp_path):
    labels = ['yes: "#1"', "<b>é</b>", "010"]
    write_events(
        bids_root / "sub-01/eeg/sub-01_task-a", [(k / 2, labels[k % 3]) for k in range(48)]
    )
    assert cuvee(bids_root, "--write-config", tmp_path / "s.yaml")[0] == 0
    analyses = plan_study(validate_config(read_config(tmp_path / "s.yaml"))).config.analyses
    assert sorted(a.condition[0] for a in analyses.values()) == sorted([*labels, "go"])
    assert "exists" in cuvee(bids_root, "--write-config", tmp_path / "s.yaml")[1]


@pytest.mark.parametrize(
    ("line", "positionals", "forwarded"),
    [
        ("B O --cores 4", ("B", "O", None), ["--cores=4"]),
        ("B --cores 4", ("B", None, None), ["--cores=4"]),
        ("B -c4 -np", ("B", None, None), ["--cores=4", "--dry-run", "--printshellcmds"]),
        ("--cores 4 B --dry-run O group", ("B", "O", "group"), ["--cores=4", "--dry-run"]),
        ("B --until forward epochs", ("B", None, None), ["--until", "forward", "epochs"]),
        ("B O --slurm-status-command squeue", ("B", "O", None), ["--slurm-status-command=squeue"]),
        ("B --set-resources a:b=1 --check", ("B", None, None), ["--set-resources", "a:b=1"]),
    ],
)
def test_values_of_snakemake_options_are_never_positionals(line, positionals, forwarded):
    options = cli.build_parser().parse_intermixed_args(line.split())
    assert (options.bids_dir, options.output_dir, options.level) == positionals
    assert list(options.forwarded) == forwarded


@pytest.mark.parametrize("option", ["--coers", "--directory", "--snakefile"])
def test_an_unknown_or_reserved_option_is_refused(bids_root, cuvee, tmp_path, option):
    with pytest.raises(SystemExit, match="2"):
        cuvee(bids_root, option, tmp_path / "4")
    assert list(tmp_path.iterdir()) == [bids_root]


def test_a_level_is_not_taken_for_the_output_directory(bids_root, cuvee, capsys):
    with pytest.raises(SystemExit, match="2"):
        cuvee(bids_root, "group")
    assert "needs an output_dir" in capsys.readouterr().err


def test_the_users_profile_precedes_the_shipped_one_and_a_log_directory_is_none(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home"))
    (tmp_path / "slurm").mkdir()
    assert cli.resolve_profile("slurm") == str(ROOT / "profiles/slurm")
    for directory in (tmp_path / "home/snakemake/slurm", tmp_path / "slurm"):
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "config.yaml").write_text("jobs: 3\n")
        assert cli.resolve_profile("slurm") == str(directory / "config.yaml")
    with pytest.raises(InputError, match="--profile slrum is not a profile"):
        cli.resolve_profile("slrum")


@pytest.mark.parametrize("name", ["index.html", "status.tsv", "sub-01.html", "thesis/draft.tex"])
def test_a_directory_with_the_users_files_is_refused(bids_root, cuvee, tmp_path, name):
    (path := tmp_path / "mine" / name).parent.mkdir(parents=True)
    path.write_text("mine")
    mtimes = get_mtimes(tmp_path)
    exit_code, output = cuvee(bids_root, tmp_path / "mine")
    assert exit_code == 2
    assert "is not empty" in output
    assert get_mtimes(tmp_path) == mtimes


def test_the_wheel_runs_outside_the_checkout(bids_root, demo, tmp_path):
    if not (uv := os.environ.get("UV") or shutil.which("uv")):  # uv tells its commands where it is
        pytest.skip("building the wheel needs uv")
    subprocess.run([uv, "build", "--quiet", "--wheel", "--out-dir", tmp_path, ROOT], check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    shutil.copytree(demo / "anatomy", tmp_path / "out/anatomy")
    script = Path(sys.executable).with_name("cuvee")
    command = [
        script,
        bids_root.name,
        "out",
        "participant",
        "--participant-label",
        "2",
        "--cores",
        "2",
    ]
    before = get_mtimes(bids_root)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path / "site"))
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert "] inverse      sub-02 task-a go" in result.stderr
    assert list(read_tsv(tmp_path / "out", "status.tsv").status) == ["pending", "ok"]
    assert str(tmp_path / "site") in next(tmp_path.glob("out/.snakemake/log/*")).read_text()
    assert get_mtimes(bids_root) == before
