"""Moving outdated results aside, and back when their settings return. Nothing is deleted."""

import os
import re
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from cuvee.bids.layout import list_directory
from cuvee.derivatives.paths import ARCHIVE, GROUP_DIRECTORY, WILDCARD_REGEXES
from cuvee.derivatives.provenance import read_provenance

_RESULT_DIRECTORIES = re.compile(r"anatomy|group|sourcedata|sub-\w+(/(ses-[^/]+|eeg|meg|anat))*")
_SPLIT_INDEX = re.compile(r"-\d+(?=\.fif$)")  # MNE continues x_epo.fif in x_epo-1.fif


def _compile_patterns(output_patterns: Iterable[str]) -> re.Pattern[str]:
    """Return a regular expression for the outputs of any subject, task and analysis."""

    def convert_wildcard(match: re.Match[str]) -> str:
        return f"(?:{WILDCARD_REGEXES[match[1]]})"

    escaped = map(re.escape, output_patterns)
    return re.compile("|".join(re.sub(r"\\{(\w+)\\}", convert_wildcard, e) for e in escaped))


def find_outdated_files(
    output_dir: Path, output_patterns: Iterable[str], current_paths: Container[str]
) -> list[str]:
    """Return the paths that have the name of an output, but belong to no current job.

    Files with other names are the user's, and stay where they are.
    """
    output_regex = _compile_patterns(output_patterns)

    def scan_directory(prefix: str) -> Iterator[str]:
        for path in (prefix + name for name in list_directory(output_dir / prefix)):
            if _RESULT_DIRECTORIES.fullmatch(path):
                yield from scan_directory(f"{path}/")
            elif path not in current_paths and output_regex.fullmatch(_SPLIT_INDEX.sub("", path)):
                yield path

    return list(scan_directory(""))


def _move_file(source: Path, destination: Path) -> None:
    """Move a file or directory, and remove the directories that this leaves empty."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    source.replace(destination)
    with suppress(OSError):
        os.removedirs(source.parent)


def choose_archive_directory(output_dir: Path) -> Path:
    """Return an unused directory, named by the time, for the files that one run moves aside."""
    archive_dir = output_dir / ARCHIVE / f"{datetime.now():%Y-%m-%dT%H%M%S}"
    while archive_dir.exists():
        archive_dir = archive_dir.with_name(f"{archive_dir.name}+")
    return archive_dir


def archive_files(output_dir: Path, paths: Iterable[str], archive_dir: Path) -> None:
    """Move `paths` to `archive_dir`. The latest outdated group results stay in group/outdated."""
    for path in map(Path, paths):
        destination = archive_dir / path
        if path.parts[0] == GROUP_DIRECTORY:
            latest = output_dir / path.parent / ARCHIVE / path.name
            if latest.exists():
                _move_file(latest, destination)
            destination = latest
        _move_file(output_dir / path, destination)


def restore_outputs(output_dir: Path, provenance_path: str, digest: str) -> bool:
    """Move back a job's archived outputs if they have `digest`, and return whether any had."""
    archive_root = output_dir / ARCHIVE
    for archive_dir in (archive_root / name for name in reversed(list_directory(archive_root))):
        stored = read_provenance(archive_dir / provenance_path)
        if stored and stored.digest == digest and stored.has_intact_outputs(archive_dir):
            for path in (provenance_path, *stored.output_sizes):
                _move_file(archive_dir / path, output_dir / path)
            return True
    return False
