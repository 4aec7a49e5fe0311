"""Telling conditions from the events that mark bad spans and boundaries."""

import re
from collections.abc import Mapping
from enum import StrEnum

from cuvee.constants import MIN_TRIALS

# EEGLAB's, the Cuban Brain Mapping project's, BrainVision's and MNE's names.
_BOUNDARY = re.compile(
    r"(?i:boundary|discontinuity|(?:bad|edge)[ _-]boundary)$|New Segment|EDGE(?![A-Za-z])"
)
_BAD_PREFIX = re.compile(r"(?i)bad(?![a-z])")
_ARTIFACT_NAME = re.compile(
    r"(?i)bad[^a-z]*(acq|amplitude|art[ie]f|blink|break|chan|dig|e[cmo]g|epoch|eye|flat|interval"
    r"|jump|manual|motion|move|musc|nan|nois|peak|sacc|seg|span)"
)


class EventKind(StrEnum):
    """Each value is the kind's name in notes."""

    CONDITION = "conditions"
    BAD_SPAN = "bad spans"
    BOUNDARY = "boundaries"


def is_boundary(name: str) -> bool:
    return _BOUNDARY.match(name) is not None


def has_reserved_prefix(name: str) -> bool:
    """Return whether MNE would take `name` for a bad span or a boundary."""
    return name.lower().startswith(("bad", "edge"))


def _is_bad_span(name: str, durations_by_name: Mapping[str, list[float]]) -> bool:
    """Decide whether a name that starts with the word "bad" marks bad data or is a condition."""
    if _ARTIFACT_NAME.match(name):
        return True
    if f"good{name[3:]}".lower() in map(str.lower, durations_by_name):
        return False
    if name.startswith("BAD"):  # MNE's convention
        return True
    durations = durations_by_name[name]
    if not any(durations):
        return False
    # Marked by hand, spans are few or differ in length, where a design's events do not.
    has_variable_conditions = name.lower() != "bad" and any(
        len(set(other_durations)) > 1
        for other_name, other_durations in durations_by_name.items()
        if not _BAD_PREFIX.match(other_name)
    )
    return len(durations) < MIN_TRIALS or (len(set(durations)) > 1 and not has_variable_conditions)


def classify_names(durations_by_name: Mapping[str, list[float]]) -> dict[str, EventKind]:
    """Return the kind of each event name of a recording, given its events' durations in s."""
    kinds = dict.fromkeys(durations_by_name, EventKind.CONDITION)
    for name in kinds:
        if is_boundary(name):
            kinds[name] = EventKind.BOUNDARY
        elif _BAD_PREFIX.match(name) and _is_bad_span(name, durations_by_name):
            kinds[name] = EventKind.BAD_SPAN
    return kinds
