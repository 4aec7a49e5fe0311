"""Selection of a recording's anatomy from file names and metadata, without heavy imports."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from cuvee.bids.coregistration import CoregistrationSource, CoregistrationSpec
from cuvee.bids.freesurfer import (
    FreeSurferSubject,
    check_annotations,
    find_default_subjects_dir,
    find_full_fsaverage,
    find_subject_directories,
    list_paths,
)
from cuvee.bids.recording_id import Datatype, RecordingId, parse_entities
from cuvee.bids.tables import read_table
from cuvee.derivatives import paths
from cuvee.errors import InputError
from cuvee.planning.coregistration import plan_coregistration

if TYPE_CHECKING:
    from cuvee.config import AnatomyConfig


@dataclass(frozen=True)
class AnatomySpec:
    """The anatomy of a subject's session. No method raises: the affected job reports an error."""

    bids_root: Path
    subjects_dir: Path
    name: str
    """The path prefix of the files that are computed from this anatomy."""
    subject: FreeSurferSubject | None = None
    """The individual anatomy; None for the template."""
    error_message: str | None = None
    """The message that the anatomy step will fail with, if planning found an error."""

    def _find_annotation(self, name: str) -> tuple[list[Path], bool]:
        """Return the annotation's two files (or none), and whether they are on fsaverage."""
        if name.endswith(".annot"):
            left_file = Path(name)
            return [left_file, left_file.with_name("rh" + left_file.name[2:])], True
        if subject_files := self.subject and self.subject.find_annotation_files(name):
            return subject_files, False
        return FreeSurferSubject(self.subjects_dir / "fsaverage").find_annotation_files(name), True

    def find_annotations(self, requested: list[str]) -> dict[str, tuple[list[Path], bool]]:
        """Return, by name, each annotation's files and whether they are on fsaverage.

        `aparc` (Desikan-Killiany) is omitted, because the atlas always holds it.
        """
        return {
            Path(name).name.removeprefix("lh."): self._find_annotation(name)
            for name in requested
            if name != "aparc"
        }

    def count_bem_layers(self, recording: RecordingId) -> int:
        """Return 3 if `recording` has good EEG channels according to channels.tsv, else 1."""
        if recording.datatype == Datatype.EEG:
            return 3
        directory, task = self.bids_root / recording.directory, recording.task
        channel_tables: list[Path] = []
        for level in (directory, *directory.parents[: len(Path(recording.directory).parts) - 1]):
            channel_tables = channel_tables or [
                path
                for path in list_paths(level)
                if path.name.endswith("_channels.tsv")
                and parse_entities(path.name).get("task", task) == task
            ]
        with suppress(InputError):  # the ingest step reports an unreadable table
            if rows := [row for path in channel_tables for row in read_table(path, "name")]:
                good_rows = [row for row in rows if row.get("status", "").lower() != "bad"]
                has_eeg = any(row.get("type", "").upper() == "EEG" for row in good_rows)
                return 3 if has_eeg else 1
        subject = self.subject
        return 3 if subject and (subject.uses_template_skull or subject.find_bem_files(3)) else 1

    def find_coregistration(
        self, recording: RecordingId, trans_dir: Path | None
    ) -> CoregistrationSpec:
        """Return the planned coregistration of `recording` with this anatomy."""
        return plan_coregistration(self.bids_root, self.subject, recording, trans_dir)


def get_subjects_dir(bids_root: Path, config: AnatomyConfig) -> Path:
    """Return `anatomy.subjects_dir`, or its default below `bids_root`."""
    return config.subjects_dir or find_default_subjects_dir(bids_root)


@cache
def _find_session_anatomy(
    bids_root: Path, subjects_dir: Path, label: str, session: str | None
) -> AnatomySpec:
    directories = find_subject_directories(subjects_dir, label)
    if not directories:
        return AnatomySpec(bids_root, subjects_dir, paths.TEMPLATE)
    if len(directories) == 1 or (None in directories and session not in directories):
        directory = directories.get(None) or next(iter(directories.values()))
        name = paths.get_individual_anatomy_stem(label, None)
        return AnatomySpec(bids_root, subjects_dir, name, FreeSurferSubject(directory))
    name = paths.get_individual_anatomy_stem(label, session)
    if session in directories:
        return AnatomySpec(bids_root, subjects_dir, name, FreeSurferSubject(directories[session]))
    first, second, *_ = directories.values()
    error_message = (
        f"Neither {first} nor {second.name} matches the recording's session "
        f"({session or 'none'}); link sub-{label} to the directory to use."
    )
    return AnatomySpec(bids_root, subjects_dir, name, FreeSurferSubject(first), error_message)


def find_anatomy(
    bids_root: Path, config: AnatomyConfig, label: str, session: str | None
) -> AnatomySpec:
    """Return the anatomy of the subject `label` in `session`."""
    return _find_session_anatomy(bids_root, get_subjects_dir(bids_root, config), label, session)


def describe_anatomy(subject: FreeSurferSubject | None, has_full_fsaverage: bool) -> str:
    """Return the display name of an individual anatomy, or of the template if `subject` is None."""
    if subject:
        skull = ", with the template's skull" if subject.uses_template_skull else ""
        return f"FreeSurfer subject {subject.name}{skull}"
    return "full fsaverage" if has_full_fsaverage else "fsaverage template"


@dataclass(frozen=True)
class AnatomyCheckResult:
    """The anatomy and coregistration source that a recording will use."""

    anatomy: str
    """The display name of the anatomy."""
    coregistration: CoregistrationSource
    error_message: str | None
    """The message that the recording will fail with, if any."""


def check_anatomy(
    bids_root: Path, config: AnatomyConfig, recording: RecordingId
) -> AnatomyCheckResult:
    """Check that the anatomy files of `recording` exist, without opening a surface or an image."""
    anatomy = find_anatomy(bids_root, config, recording.subject, recording.session)
    coregistration = anatomy.find_coregistration(recording, config.trans_dir)
    error_message = anatomy.error_message or coregistration.error_message
    try:
        if anatomy.subject:
            anatomy.subject.check_cortex()
            anatomy.subject.check_bem(anatomy.count_bem_layers(recording))
        check_annotations(anatomy.find_annotations(config.annotations))
    except InputError as error:
        error_message = error_message or str(error)
    description = describe_anatomy(anatomy.subject, bool(find_full_fsaverage(anatomy.subjects_dir)))
    return AnatomyCheckResult(description, coregistration.source, error_message)
