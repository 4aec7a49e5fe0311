"""Every command line of the README and the manual, run by a shell as it is printed.

Only the example directory /data is replaced. It holds a finished study, so runs are short.
"""

import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from support.workflow import ROOT, read_statuses

MANUAL_PAGES = [ROOT / "README.md", ROOT / "config/README.md", *sorted(ROOT.glob("docs/*.md"))]
# Commands of conda, FreeSurfer and SLURM need those programs, and `pip` has a test of its own.
COMMAND_START = re.compile(r"(\./run|cuvee|snakemake|python) ")
# Appended where the command needs a cluster, or would run the tests or a benchmark at full size.
SUFFIX_BY_PATTERN = {
    r"--profile": "--dry-run",
    r"\bpytest\b": "--collect-only --quiet tests/unit/config",
    r"benchmarks/": "--help",  # test_benchmarks.py runs it
}


def list_commands(page):
    text = page.read_text("utf-8")
    blocks = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    lines = [line for block in blocks for line in block.replace("\\\n", "").splitlines()]
    prose = re.sub(r"(?s)```.*?```", "", text)
    spans = [span.replace("\n", " ") for span in re.findall(r"`([^`]+)`", prose)]
    commands = [*lines, *filter(COMMAND_START.match, spans)]
    return [re.sub(r"\s+#.*", "", command) for command in commands]


# The tutorial has its own test, with its own data.
COMMANDS = sorted(
    {c for page in MANUAL_PAGES if page.stem != "tutorial" for c in list_commands(page)}
)


@pytest.fixture
def checkout(tmp_path, finished_study, monkeypatch):
    """A working directory like a checkout, whose `./run` uses this environment."""
    for name in ("workflow", "profiles", "config"):
        shutil.copytree(ROOT / name, tmp_path / name)
    for name in ("Snakefile", "benchmarks", "tests", "pyproject.toml"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "run").write_text('#!/bin/sh\n[ "$1" = --group ] && shift 2\nexec "$@"\n')
    (tmp_path / "run").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    bids_root = shutil.copytree(finished_study, tmp_path / "data/study")
    (tmp_path / "study.yaml").write_text(f"bids_root: {bids_root}\n")
    return tmp_path


@pytest.mark.parametrize("printed", COMMANDS)
def test_command_succeeds_as_printed(printed, checkout, demo):
    output_dir = checkout / "data/study/derivatives/cuvee"
    if match := re.search(r"/(data/(study-)?sources)", printed):
        output_dir = output_dir.rename(checkout / match[1])
        (output_dir / "dataset_description.json").unlink()
    elif printed.endswith("snakemake"):
        output_dir = shutil.copytree(demo, checkout / "demo")
    (output_dir / "status.tsv").unlink()
    suffixes = [s for pattern, s in SUFFIX_BY_PATTERN.items() if re.search(pattern, printed)]
    command = " ".join([printed.replace("/data/", f"{checkout}/data/"), *suffixes])
    result = subprocess.run(
        command, shell=True, cwd=checkout, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-2000:]
    if "check" in printed:
        assert "No failure is foreseen" in result.stdout
    elif re.search(r"\b(cuvee|snakemake)\b", printed) and not suffixes:
        assert read_statuses(output_dir) == ["ok"] * (8 if output_dir.name == "demo" else 3)


def test_pip_resolves_the_package_in_a_new_environment(tmp_path):
    """test_command.py runs the built wheel, so a dry run is enough."""
    (command,) = re.findall("`(pip [^`]+)`", (ROOT / "README.md").read_text("utf-8"))
    venv.create(tmp_path, with_pip=True)
    result = subprocess.run(
        f"{tmp_path}/bin/{command} --dry-run",
        shell=True,
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=False,
    )
    assert re.search("Would install .*cuvee-.* mne-.* snakemake-9", result.stdout), result.stderr[
        -2000:
    ]


def test_commands_are_found_in_blocks_and_in_prose():
    assert {"./run snakemake", "python workflow/schemas/generate.py"} < set(COMMANDS)
    assert any("--profile slurm" in command and "my_partition" in command for command in COMMANDS)
