"""How the workflow's own overhead grows with the number of subjects.

The peer is Snakemake itself: the same dry run of a plain chain of as many jobs.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import mne
from measure import BIN_DIR, ROOT, measure_command

sys.path.insert(0, str(ROOT / "tests"))
from support.bids_datasets import write_study

JOBS_PER_SUBJECT = 9
FULL_RUN_SIZE = 20  # subjects; this study is also analysed, to time a run with nothing to do
PEER_SNAKEFILE = """
rule all:
    input: expand("{{s}}/{last}", s=range({size}))
""" + "".join(
    f"""
rule step{k}:
    input: {[f"{{{{s}}}}/{k - 1}"] if k else []}
    output: "{{{{s}}}}/{k}"
    shell: "touch {{{{output}}}}"
"""
    for k in range(JOBS_PER_SUBJECT)
)


def time_snakemake(directory: Path, *options: str, snakefile: Path | None = None) -> float:
    settings = f"bids_root={directory / 'raw'}", f"output_dir={directory / 'out'}"
    snakefile = snakefile or ROOT / "Snakefile"
    command = [BIN_DIR / "snakemake", *options, "--snakefile", snakefile, "--config", *settings]
    return measure_command(command, directory / "log", cwd=directory)[0]


def replicate_subject(bids_root: Path, subject_count: int) -> None:
    for label in (f"sub-{k:05d}" for k in range(subject_count - 1)):
        if not (directory := bids_root / label / "eeg").exists():
            directory.mkdir(parents=True)
            for path in (bids_root / "sub-01/eeg").iterdir():
                (directory / path.name.replace("sub-01", label)).hardlink_to(path)


def time_study(directory: Path, subject_count: int) -> None:
    replicate_subject(directory / "raw", subject_count)
    peer_snakefile = directory / "peer.smk"
    peer_snakefile.write_text(PEER_SNAKEFILE.format(size=subject_count, last=JOBS_PER_SUBJECT - 1))
    seconds = time_snakemake(directory, "--dry-run")
    peer_seconds = time_snakemake(directory, "--dry-run", snakefile=peer_snakefile)
    job = "--target-jobs", "ingest:recording=sub-01/eeg/sub-01_task-a", "--mode", "remote"
    job_options = "--allowed-rules", "ingest", "--cores", "1", "--dry-run"
    start_seconds = time_snakemake(directory, *job, *job_options)
    print(
        f"{subject_count} subjects: dry run {seconds:.1f} s, {seconds / peer_seconds:.1f} times "
        f"the peer's; a cluster job starts in {start_seconds:.1f} s",
        flush=True,
    )
    if subject_count == FULL_RUN_SIZE:
        time_snakemake(directory)
        print(f"  with nothing to do: {min(time_snakemake(directory) for _ in range(3)):.1f} s")
        (directory / "out").rename(directory / "done")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subject_counts", nargs="*", type=int, default=[20, 1000, 10_000])
    parser.add_argument("--tiny", action="store_true", help="two subjects, as a smoke test")
    options = parser.parse_args()
    mne.set_log_level("error")
    with TemporaryDirectory() as directory:
        write_study(Path(directory, "raw"), 1)
        for subject_count in [2] if options.tiny else options.subject_counts:
            time_study(Path(directory), subject_count)


if __name__ == "__main__":
    main()
