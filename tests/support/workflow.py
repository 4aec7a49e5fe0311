"""Running Snakemake as a user does, and reading what it leaves."""

import hashlib
import html
import json
import re
import subprocess
import sys
from pathlib import Path

import mne
import numpy as np
import pandas as pd

ROOT = Path(__file__).parents[2]


def build_snakemake_command(output_dir, *options, **settings):
    configfile = output_dir.with_suffix(".json")
    configfile.write_text(json.dumps({"output_dir": output_dir, **settings}, default=str))
    program = [sys.executable, "-m", "snakemake", "--snakefile", ROOT / "Snakefile"]
    return [*program, *options, "--configfile", configfile]


def run_snakemake(output_dir, *options, **settings):
    command = build_snakemake_command(output_dir, *options, **settings)
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def run_workflow(output_dir, *options, **settings):
    result = run_snakemake(output_dir, *options, **settings)
    assert result.returncode == 0, result.stderr[-3000:]
    for report in [*output_dir.glob("sub-*.html"), *output_dir.glob("group/*.html")]:
        assert not re.findall('class="fault">(.*?)<', report.read_text("utf-8")), report
    return result


def list_planned_jobs(output_dir, *options, **settings):
    """Return the (rule, subject) of each job with a log that a run would program."""
    dry_run = run_workflow(output_dir, *options, "--dry-run", **settings)
    matches = re.findall(
        r"rule (\w+):\n(?: .*\n)*? +log: logs/(?:sub-(\w+))?", dry_run.stdout + dry_run.stderr
    )
    return {(rule, subject or None) for rule, subject in matches}


def run_command(*arguments, **options):
    """Run the `cuvee` command."""
    command = [Path(sys.executable).with_name("cuvee"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def read_statuses(output_dir):
    return list(read_tsv(output_dir, "status.tsv").status)


def read_report_text(path_or_markup):
    """Return the text that a reader of an HTML report sees."""
    is_path = isinstance(path_or_markup, Path)
    markup = path_or_markup.read_text("utf-8") if is_path else path_or_markup
    text = re.sub(r"(?s)<(script|style).*?</\1>|<[^>]*>", " ", markup)
    return " ".join(html.unescape(text).split())


def hash_files(directory, pattern="**/*"):
    """Return the set of the contents' hashes, whatever the files are called."""
    paths = (path for path in directory.glob(pattern) if path.is_file())
    return {hashlib.sha256(path.read_bytes()).digest() for path in paths}


def read_tsv(directory, pattern):
    (path,) = directory.glob(pattern)
    return pd.read_csv(path, sep="\t")


def get_mtimes(directory, pattern="**/*"):
    return {path: path.stat().st_mtime_ns for path in directory.glob(pattern) if path.is_file()}


def assert_equal_outputs(first, second, pattern):
    """Check that a pattern finds the same files in two output directories, with equal numbers."""
    names = [{p.relative_to(f) for p in f.glob(pattern)} for f in (first, second)]
    assert names[0] == names[1]
    assert names[0]
    for name in names[0]:
        first_path, second_path = first / name, second / name
        if name.suffix in (".tsv", ".gii"):
            assert first_path.read_bytes() == second_path.read_bytes(), name
        elif name.suffix == ".npz":
            np.testing.assert_equal(
                dict(np.load(first_path)), dict(np.load(second_path)), str(name)
            )
        elif name.suffix == ".h5":
            np.testing.assert_equal(
                *(mne.read_source_estimate(p).data for p in (first_path, second_path))
            )
