"""The recordings and sidecars of a BIDS dataset, from file names alone."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from cuvee.bids.recording_id import NOISE_TASK, Datatype, RecordingId, parse_entities
from cuvee.bids.tables import read_json
from cuvee.errors import InputError, format_list, format_suggestion

_DATA_FILE = re.compile(
    r"(?P<entities>sub-[A-Za-z0-9]+(?:_[a-z]+-[A-Za-z0-9+]+)+?)_"
    r"(?:(?P<eeg>eeg)\.(?i:vhdr|edf|bdf|set|fif)|(?P<meg>meg)(?i:\.(?:fif|ds|con|sqd|bin|pdf))?"
    r"|proc-clean(?:_split-\d+)?_epo\.fif)"
)
_SUBJECT_DIRECTORY = re.compile(r"sub-(?!(emptyroom|average)$)[A-Za-z0-9]+")
_SIDECAR_SUFFIXES = (
    *("events.tsv", "channels.tsv", "electrodes.tsv", "positions.tsv", "coordsystem.json"),
)
_POSITION_FILE = re.compile(r"_(headpos\.(pos|txt)|meg\.pos)$")
_COMPANION_EXTENSIONS: dict[str, list[tuple[str, ...]]] = {
    ".vhdr": [(".eeg", ".dat"), (".vmrk",)],
    ".set": [(".fdt",)],
}
_AUXILIARY_FILE = re.compile(r"_(markers|headshape)\.|_acq-(calibration|crosstalk)_meg\.")


@dataclass(frozen=True)
class Recording:
    """The runs that are analysed as one: those whose names differ only in the run entity."""

    id: RecordingId
    runs: tuple[Path, ...]


def is_cleaned_epochs(run: Path) -> bool:
    """Return whether `run` holds the cleaned epochs that MNE-BIDS-Pipeline writes."""
    return run.name.endswith("_epo.fif")


def list_directory(directory: Path) -> list[str]:
    """Return the sorted names in `directory` that are not hidden; none if it cannot be listed."""
    try:
        return sorted(name for name in os.listdir(directory) if not name.startswith("."))  # noqa: PTH208
    except OSError:
        return []


def find_subjects(bids_root: Path) -> list[str]:
    """Return the labels of the dataset's subjects."""
    if not bids_root.is_dir():
        siblings = [path.name for path in bids_root.parent.glob("*") if path.is_dir()]
        suggestion = format_suggestion(bids_root.name, siblings)
        raise InputError(f"bids_root {bids_root} is not a directory{suggestion}.")
    names = filter(_SUBJECT_DIRECTORY.fullmatch, list_directory(bids_root))
    if not (labels := [n.removeprefix("sub-") for n in names if (bids_root / n).is_dir()]):
        raise InputError(
            f"bids_root {bids_root} has no sub-* directories; give the directory that holds them."
        )
    return labels


def match_subjects(requested: Iterable[int | str], labels: list[str]) -> list[str]:
    """Return the `labels` that `requested` refers to. YAML reads a bare 01 as 1, and 010 as 8."""
    matched, label_set = set(), set(labels)
    for value in requested:
        text = str(value).strip().removeprefix("sub-")
        candidates = [text] if isinstance(value, str) and text in label_set else []
        if not candidates and text.isdecimal():
            candidates = [k for k in labels if k.isdecimal() and int(k) == int(text)]
            if isinstance(value, int):
                octal_labels = [k for k in labels if re.fullmatch(f"0+{value:o}", k)]
                candidates = sorted({*candidates, *octal_labels})
        if not candidates:
            raise InputError(
                f"There is no subject '{text}'; the dataset has {format_list(labels)}."
            )
        if len(candidates) > 1:
            raise InputError(
                f"The subject {text} could be {' or '.join(candidates)}; put its label in quotes."
            )
        matched.add(candidates[0])
    return sorted(matched)


def _get_natural_sort_key(path: Path) -> list[int | str]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name)]


def find_recordings(bids_root: Path, subject: str, is_noise: bool = False) -> list[Recording]:
    """Return a subject's MEG and EEG recordings or, with `is_noise`, its empty rooms."""
    subject_root = bids_root / f"sub-{subject}"
    sessions = [name for name in list_directory(subject_root) if name.startswith("ses-")]
    runs: dict[RecordingId, dict[str, Path]] = defaultdict(dict)
    for session, datatype in ((s, datatype) for s in ("", *sessions) for datatype in Datatype):
        directory = subject_root / session / datatype
        for name in list_directory(directory):
            match, task = _DATA_FILE.fullmatch(name), parse_entities(name).get("task")
            if not match or (match["eeg"] or match["meg"] or datatype) != datatype:
                continue
            if parse_entities(name)["sub"] != subject:
                continue
            if task and (task == NOISE_TASK) == is_noise:  # calibration files have no task
                entities = parse_entities(match["entities"]).items()
                shared = tuple(item for item in entities if item[0] not in ("run", "split"))
                # MNE reads a split recording from its first file.
                unsplit_name = re.sub(r"_split-[^_]+", "", name)
                recording_id = RecordingId(subject, session, datatype, shared)
                runs[recording_id].setdefault(unsplit_name, directory / name)
    return [
        Recording(recording_id, tuple(sorted(run_by_name.values(), key=_get_natural_sort_key)))
        for recording_id, run_by_name in runs.items()
    ]


@lru_cache(8)
def _list_top_level_files(bids_root: Path, mtime_ns: int) -> list[str]:
    """Cached, since the root has an entry for each subject; `mtime_ns` invalidates the cache."""
    return [name for name in list_directory(bids_root) if not name.startswith("sub-")]


def find_sidecars(bids_root: Path, run: Path) -> list[Path]:
    """Return the files that describe `run`, from the most specific to the inherited."""
    run_entities = parse_entities(run.name)
    suffixes = (*_SIDECAR_SUFFIXES, f"{run.parent.name}.json")
    directories = run.parents[: len(run.parts) - len(bids_root.parts) - 1]
    levels = [(directory, list_directory(directory)) for directory in directories]
    levels.append((bids_root, _list_top_level_files(bids_root, bids_root.stat().st_mtime_ns)))

    def is_applicable(name: str) -> bool:
        is_auxiliary = bool(_AUXILIARY_FILE.search(name))
        # In an auxiliary file's name, `acq` distinguishes it from its siblings, and names no run.
        ignored_keys = ("space", "split", "acq") if is_auxiliary else ("space", "split")
        return (is_auxiliary or name.rpartition("_")[2] in suffixes) and all(
            key in ignored_keys or run_entities.get(key) == value
            for key, value in parse_entities(name).items()
        )

    return [
        directory / name
        for directory, names in levels
        for name in sorted(filter(is_applicable, names), key=lambda n: -len(parse_entities(n)))
    ]


def filter_by_suffix(paths: Iterable[Path], suffix: str) -> list[Path]:
    return [path for path in paths if path.name.endswith(suffix)]


def read_metadata(run: Path, sidecar_paths: list[Path]) -> dict[str, Any]:
    """Return the JSON sidecar of `run`, with the fields that it inherits."""
    paths = filter_by_suffix(sidecar_paths, f"{run.parent.name}.json")
    return {key: value for path in reversed(paths) for key, value in read_json(path).items()}


def find_head_position_file(run_path: Path) -> Path | None:
    """Return the file in MaxFilter's format that lies beside a run and has its entities."""

    def get_entities(name: str) -> dict[str, str]:
        return {k: v for k, v in parse_entities(name).items() if k not in ("split", "desc")}

    for name in filter(_POSITION_FILE.search, list_directory(run_path.parent)):
        if get_entities(name) == get_entities(run_path.name):
            return run_path.parent / name
    return None


def _get_data_stem(file_name: str) -> str:
    return re.sub(r"_split-[^_]+|(-\d+)?\..*", "", file_name)


def list_data_files(run: Path) -> list[Path]:
    """Return the files with the samples and headers of `run`: its splits, or its directory's."""
    if run.is_dir():
        return [run / name for name in list_directory(run) if not (run / name).is_dir()]
    stem, all_names = _get_data_stem(run.name), list_directory(run.parent)
    names = [n for n in all_names if _get_data_stem(n) == stem and not n.endswith(".json")]
    for extensions in _COMPANION_EXTENSIONS.get(run.suffix.lower(), ()):
        if not any(name.endswith(extensions) for name in names):  # the header names another stem
            headers = {_get_data_stem(name) for name in all_names if name.endswith(run.suffix)}
            names += [
                n for n in all_names if n.endswith(extensions) and _get_data_stem(n) not in headers
            ]
    return [run.parent / name for name in names]
