"""Which empty-room recording belongs to a MEG recording, from metadata alone."""

from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Any

from cuvee.bids.layout import (
    Recording,
    find_recordings,
    find_sidecars,
    list_directory,
    read_metadata,
)
from cuvee.bids.recording_id import Datatype, parse_entities
from cuvee.bids.tables import is_missing, read_table
from cuvee.errors import InputError

MAX_DAYS_APART = 90  # sensors are retuned, and a building's noise changes
_MANUFACTURER_ALIASES = (
    *(("elekta", "neuromag", "megin"), ("ctf",), ("kit", "yokogawa", "ricoh"), ("4d", "bti")),
)


@dataclass(frozen=True)
class EmptyRoomMatch:
    path: Path | None = None
    rejection_reason: str | None = None  # why the empty room that was found is not used


def _read_acquisition_date(run: Path) -> date | None:
    """Return the date in scans.tsv, or else the date that the session is named after."""
    directory, candidates = run.parent.parent, []
    for name in list_directory(directory):
        if name.endswith("_scans.tsv"):
            rows = read_table(directory / name, "filename")
            run_rows = (row for row in rows if row["filename"].endswith(run.name))
            candidates += [row.get("acq_time", "")[:10] for row in run_rows]
    for text in (*candidates, parse_entities(run.name).get("ses", "")):
        try:
            return date.fromisoformat(text)
        except ValueError:
            continue
    return None


@lru_cache(4)
def list_shared_empty_rooms(bids_root: Path) -> list[tuple[Path, date | None]]:
    """Return the first run and the date of each recording of sub-emptyroom."""
    recordings = find_recordings(bids_root, "emptyroom", is_noise=True)
    runs = [r.runs[0] for r in recordings if r.id.datatype == Datatype.MEG]
    return [(run, _read_acquisition_date(run)) for run in runs]


def _identify_manufacturer(metadata: dict[str, Any]) -> str | None:
    text = str(metadata.get("Manufacturer")).lower()
    matches = (names[0] for names in _MANUFACTURER_ALIASES if any(name in text for name in names))
    return next(matches, None)


def _find_nearest_in_time(bids_root: Path, run: Path) -> Path | None:
    empty_rooms, run_date = list_shared_empty_rooms(bids_root), _read_acquisition_date(run)
    days_apart = {path: abs((day - run_date).days) for path, day in empty_rooms if day and run_date}
    if not days_apart:
        if len(empty_rooms) > 1:
            raise InputError("no date identifies it; name it as AssociatedEmptyRoom")
        return empty_rooms[0][0] if empty_rooms else None
    nearest = min(days_apart, key=days_apart.__getitem__)
    if days_apart[nearest] > MAX_DAYS_APART:
        raise InputError(f"{nearest.name} was recorded {days_apart[nearest]} days apart")
    return nearest


def _find_empty_room(
    bids_root: Path, recording: Recording, metadata: dict[str, Any]
) -> Path | None:
    run, link = recording.runs[0], metadata.get("AssociatedEmptyRoom")
    if link and not is_missing(link):
        name = str(link[0] if isinstance(link, list) else link).removeprefix("bids::").lstrip("/")
        if not (bids_root / name).exists():
            raise InputError(f"{name}, which the sidecar names, does not exist")
        return bids_root / name
    for empty_room in find_recordings(bids_root, recording.id.subject, is_noise=True):
        if empty_room.runs[0].parent == run.parent:
            return empty_room.runs[0]
    return _find_nearest_in_time(bids_root, run)


def match_empty_room(bids_root: Path, recording: Recording) -> EmptyRoomMatch:
    """Return the sidecar's empty room, else the session's, else the nearest in time."""
    if recording.id.datatype != Datatype.MEG:
        return EmptyRoomMatch()
    run = recording.runs[0]
    try:
        metadata = read_metadata(run, find_sidecars(bids_root, run))
        if (path := _find_empty_room(bids_root, recording, metadata)) is None:
            return EmptyRoomMatch()
        empty_room_metadata = read_metadata(path, find_sidecars(bids_root, path))
        if len(set(map(_identify_manufacturer, (metadata, empty_room_metadata))) - {None}) > 1:
            raise InputError(f"{path.name} is from another manufacturer's system")
    except InputError as error:
        return EmptyRoomMatch(rejection_reason=str(error).rstrip("."))
    return EmptyRoomMatch(path)
