"""Selection of a recording's coregistration files, with the standard library only."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

from cuvee.bids.coregistration import CoregistrationSource, CoregistrationSpec, read_landmarks
from cuvee.bids.freesurfer import FreeSurferSubject, filter_readable, list_paths
from cuvee.bids.recording_id import Datatype, RecordingId, parse_entities
from cuvee.errors import InputError

_TRANS_SUFFIX = re.compile(r"(^|[-_])trans\.fif(\.gz)?$")


def _parse_subject_label(file_name: str) -> str:
    return re.split(r"[-_.]", file_name.removeprefix("sub-"))[0]


def _parse_path_entities(path: Path) -> dict[str, str]:
    """Return the entities of a file name, with the session of its directory."""
    session_parts = [part for part in path.parts[-3:-1] if part.startswith("ses-")]
    return parse_entities("_".join([*session_parts, _TRANS_SUFFIX.sub("", path.name)]))


@cache
def _group_trans_files(directory: Path) -> dict[str, list[Path]]:
    """Return the trans files in `directory` by subject label. Cached: all subjects search it."""
    paths_by_label = defaultdict(list)
    for path in list_paths(directory):
        if _TRANS_SUFFIX.search(path.name):
            paths_by_label[_parse_subject_label(path.name)].append(path)
    return dict(paths_by_label)


def _list_descendants(directory: Path, depth: int) -> list[Path]:
    """Return the entries of `directory` and of `depth` levels of subdirectories."""
    children = list_paths(directory)
    if not depth:
        return children
    return children + [path for child in children for path in _list_descendants(child, depth - 1)]


def _list_trans_locations(
    bids_root: Path,
    subject: FreeSurferSubject | None,
    recording: RecordingId,
    trans_dir: Path | None,
) -> list[list[Path]]:
    """Return the files in each location that may hold a trans file, in order of precedence."""
    label = recording.subject
    derivatives = bids_root / "derivatives"
    study_directories = [*filter(None, [trans_dir]), derivatives / "trans", derivatives / "coreg"]
    locations = [
        _group_trans_files(root).get(label, []) + _list_descendants(root / f"sub-{label}", 2)
        for root in study_directories
    ]
    locations.append(list_paths(bids_root / recording.directory))
    if subject:
        locations += [list_paths(subject.directory / name) for name in ("bem", "", "mri")]
    return locations


def _select_most_specific(paths: list[Path], recording: RecordingId) -> list[Path]:
    """Return the trans files among `paths` that match the most entities of `recording`."""
    other_datatypes = set(Datatype) - {recording.datatype}
    paths_by_specificity = defaultdict(list)
    for path in paths:
        if not _TRANS_SUFFIX.search(path.name) or path.parent.name in other_datatypes:
            continue
        path_entities = _parse_path_entities(path)
        common_keys = path_entities.keys() & recording.entities.keys()
        if all(path_entities[key] == recording.entities[key] for key in common_keys):
            paths_by_specificity[len(common_keys - {"sub"})].append(path)
    return paths_by_specificity[max(paths_by_specificity, default=0)]


def _describe_trans_error(paths: list[Path]) -> str | None:
    """Return an error message unless the equally specific `paths` are readable and identical."""
    try:
        contents = {path.read_bytes() for path in paths}
    except OSError as error:
        return f"{error.filename} cannot be read; restore it, or remove it."
    if len(contents) > 1:
        return (
            f"The trans files {paths[0]} and {paths[1]} both match the recording; keep one, "
            "or put the session and task in their names."
        )
    return None


def _find_trans_file(
    bids_root: Path,
    subject: FreeSurferSubject | None,
    recording: RecordingId,
    trans_dir: Path | None,
) -> CoregistrationSpec | None:
    for location in _list_trans_locations(bids_root, subject, recording, trans_dir):
        if paths := _select_most_specific(location, recording):
            files = tuple(filter_readable(*paths))
            error_message = _describe_trans_error(paths)
            return CoregistrationSpec(CoregistrationSource.TRANS_FILE, files, error_message)
    return None


def _list_t1w_sidecars(
    bids_root: Path, subject: FreeSurferSubject, recording: RecordingId
) -> list[Path]:
    """Return the T1w sidecars: those of the FreeSurfer session first, then the recording's."""
    subject_root = bids_root / recording.participant_id
    session_roots = [path for path in list_paths(subject_root) if path.name.startswith("ses-")]
    sidecars = [
        path
        for root in (subject_root, *session_roots)
        for path in list_paths(root / "anat")
        if path.name.endswith("T1w.json")
    ]
    preferred_sessions = (
        parse_entities(subject.name).get("ses"),
        recording.session,
    )

    def rank_sidecar(path: Path) -> list[bool]:
        session = _parse_path_entities(path).get("ses")
        return [session != preferred for preferred in preferred_sessions]

    return sorted(sidecars, key=rank_sidecar)


def _find_landmarks(
    bids_root: Path, subject: FreeSurferSubject, recording: RecordingId, session: str | None
) -> CoregistrationSpec | None:
    source = CoregistrationSource.LANDMARKS
    for sidecar in _list_t1w_sidecars(bids_root, subject, recording):
        try:
            if not read_landmarks(sidecar, session):
                continue
        except InputError as error:
            return CoregistrationSpec(source, tuple(filter_readable(sidecar)), str(error))
        compressed_image = sidecar.with_suffix(".nii.gz")
        images = filter_readable(compressed_image, sidecar.with_suffix(".nii"))[:1]
        files = (sidecar, *images, *subject.volume_files)
        if len(files) == 3:
            return CoregistrationSpec(source, files)
        missing_file = subject.directory / "mri/T1.mgz" if images else compressed_image
        error_message = (
            f"The landmarks in {sidecar} require {missing_file}; restore it, or provide a trans "
            "file."
        )
        return CoregistrationSpec(source, files, error_message)
    return None


def plan_coregistration(
    bids_root: Path,
    subject: FreeSurferSubject | None,
    recording: RecordingId,
    trans_dir: Path | None,
) -> CoregistrationSpec:
    """Select a recording's trans file, else its T1w landmarks, else its fiducials.

    Parameters
    ----------
    bids_root : Path
    subject : FreeSurferSubject or None
        The individual anatomy; None for the template.
    recording : RecordingId
    trans_dir : Path or None
        A directory of trans files that takes precedence over all other locations.

    Returns
    -------
    CoregistrationSpec
        Invalid inputs set its `error_message` and do not raise, so that only their job fails.
    """
    session = recording.session
    spec = _find_trans_file(bids_root, subject, recording, trans_dir)
    if spec is None and subject:
        spec = _find_landmarks(bids_root, subject, recording, session)
    return replace(spec or CoregistrationSpec(), is_individual=subject is not None, session=session)
