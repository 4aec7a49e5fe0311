"""What a dataset holds that is not analysed: missing runs, and files that are almost BIDS."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from cuvee.bids.layout import Recording, list_data_files, list_directory
from cuvee.bids.recording_id import NOISE_TASK, Datatype, RecordingId, parse_entities
from cuvee.bids.tables import read_table
from cuvee.errors import InputError

INVALID_SUBJECT_REASON = "a subject's directory must be sub- followed by letters and digits"
_SUBJECT_LIKE = re.compile(r"(?i)sub(j|ject)?([-_ ]\w|\d)")
_VALID_SUBJECT = re.compile(r"sub-[A-Za-z0-9]+")
_DATA_EXTENSION = re.compile(
    r"(?i)\.(vhdr|eeg|edf|bdf|set|fdt|fif(\.gz)?|ds|con|sqd|bin|cnt|mff|gdf)$"
)
# Other data of a valid dataset: calibration, marker coils, transforms and pipelines' derivatives.
_AUXILIARY_DATA = re.compile(
    r"_acq-crosstalk_|_markers\.|[-_](trans|epo|ave|cov|raw|ica|proj|fwd|inv)\.fif"
)
_RUN_SIDECAR = re.compile(r"sub-[^.]+_(events\.tsv|channels\.tsv|[em]eg\.json)")
_VALID_EVENTS = re.compile(r"sub-[A-Za-z0-9]+(_[a-z]+-[A-Za-z0-9+]+)*_events\.(tsv|json)")
_OTHER_DATATYPES = {
    *("anat", "beh", "dwi", "emg", "fmap", "func", "ieeg", "micr", "motion", "mrs", "nirs"),
    *("perf", "pet"),
}


@dataclass
class SubjectInventory:
    ignored_paths: list[str] = field(default_factory=list)
    """Relative to the dataset."""
    missing_runs: dict[RecordingId, str] = field(default_factory=dict)
    """An error message for each recording that lacks the data file of a run."""


def list_ignored_subjects(bids_root: Path) -> list[str]:
    """Return the directories that look like a subject's, but have no valid name."""
    names = filter(_SUBJECT_LIKE.match, list_directory(bids_root))
    return [n for n in names if not _VALID_SUBJECT.fullmatch(n) and (bids_root / n).is_dir()]


def is_misnamed_events_table(file_name: str) -> bool:
    suffix = file_name.rpartition("_")[2].lower()
    return suffix.startswith("event") and not _VALID_EVENTS.fullmatch(file_name)


def _get_run_stem(file_name: str) -> str:
    """Return the part of a name that all files of one run share."""
    return re.sub(r"_split-[^_]+|(-\d+)?\.[^_]*$", "", file_name)


def _is_describing(sidecar_name: str, runs: list[Path]) -> bool:
    entities = parse_entities(sidecar_name).items()
    shared = {item for item in entities if item[0] not in ("split", "space")}
    return any(shared <= parse_entities(run.name).items() for run in runs)


def _inspect_data_directory(
    directory: Path, recordings: list[Recording], inventory: SubjectInventory
) -> Iterator[str]:
    """Yield the ignored names, and record the runs whose sidecars have no data file."""
    runs = [run for recording in recordings for run in recording.runs if run.parent == directory]
    run_stems = {_get_run_stem(run.name) for run in runs}
    for name in list_directory(directory):
        if parse_entities(name).get("task") == NOISE_TASK:
            continue
        if _DATA_EXTENSION.search(name):
            if _get_run_stem(name) in run_stems or _AUXILIARY_DATA.search(name):
                continue
            if not any(directory / name in list_data_files(run) for run in runs):
                yield name
        elif is_misnamed_events_table(name):
            yield name
        elif _RUN_SIDECAR.fullmatch(name) and not _is_describing(name, runs):
            yield name
            entities = parse_entities(name)
            shared = {key: value for key, value in entities.items() if key not in ("run", "split")}
            for recording in recordings:
                if recording.id.entities == shared and recording.runs[0].parent == directory:
                    suffix = recording.runs[0].name.rpartition("_")[2]
                    expected_name = f"{name.rpartition('_')[0]}_{suffix}"
                    inventory.missing_runs[recording.id] = (
                        f"{directory / name} describes a run whose data file, {expected_name}, is "
                        "missing or misnamed; restore or rename it, or remove the run's sidecars."
                    )


def _list_missing_scans(table_path: Path) -> Iterator[Path]:
    with suppress(InputError):
        for row in read_table(table_path, "filename"):
            path = table_path.parent / row["filename"]
            if path.parent.name in Datatype and not path.exists(follow_symlinks=False):
                yield path


def inspect_subject(bids_root: Path, label: str, recordings: list[Recording]) -> SubjectInventory:
    """Find the files of a subject that its `recordings` leave out, from their names alone."""
    inventory, ignored = SubjectInventory(), []
    directories = [bids_root / f"sub-{label}"]
    for directory in directories:
        for name in list_directory(directory):
            path = directory / name
            if name in Datatype:
                ignored += [path / n for n in _inspect_data_directory(path, recordings, inventory)]
            elif name.startswith("ses-") and directory == directories[0]:
                directories.append(path)
            elif name.endswith("_scans.tsv"):
                ignored += _list_missing_scans(path)
            elif _DATA_EXTENSION.search(name) or (name not in _OTHER_DATATYPES and path.is_dir()):
                ignored.append(path)
    inventory.ignored_paths = sorted({str(path.relative_to(bids_root)) for path in ignored})
    return inventory
