"""The inputs of a coregistration: their description, and the landmarks in a T1w sidecar."""

import math
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from cuvee.bids.tables import read_json
from cuvee.errors import InputError

_LANDMARK_KEY = re.compile(r"(nasion|nas|lpa|rpa)(?:[-_](.+))?")


class CoregistrationSource(StrEnum):
    """The input that a coregistration starts from, in order of precedence."""

    TRANS_FILE = "trans file"
    LANDMARKS = "T1w landmarks"
    FIDUCIALS = "fiducials"


@dataclass(frozen=True)
class CoregistrationSpec:
    """The planned coregistration of one recording."""

    source: CoregistrationSource = CoregistrationSource.FIDUCIALS
    files: tuple[Path, ...] = ()
    """The trans file; or the T1w sidecar, the T1w image and the FreeSurfer volume."""
    error_message: str | None = None
    """The message that the coregistration will fail with, if planning found an error."""
    is_individual: bool = False
    """Whether the target is the subject's FreeSurfer reconstruction rather than the template."""
    session: str | None = None
    """The recording's session label, which selects session-specific landmarks."""


def _normalize_session(label: str) -> str:
    return re.sub(r"^(session|ses)?[-_]?0*", "", label.lower())


def select_session_landmarks(points: dict[str, Any], session: str | None) -> dict[str, Any] | None:
    """Select the fiducials of one session from keys such as `NAS`, `NAS-session1` or `NAS_ses-a`.

    Parameters
    ----------
    points : dict
        The value of `AnatomicalLandmarkCoordinates`.
    session : str or None
        Its keys override those without a suffix. Without either kind, the only set is used,
        unless its suffix is the `ses-` entity of another session.

    Returns
    -------
    dict or None
        By `lpa`, `nasion` and `rpa`, as far as they are given; None if several sets could apply.
    """
    points_by_suffix: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, point in points.items():
        if match := _LANDMARK_KEY.fullmatch(key.lower()):
            points_by_suffix[match[2] or ""]["nasion" if match[1] == "nas" else match[1]] = point
    selected = points_by_suffix.pop("", {})
    for suffix, session_points in points_by_suffix.items():
        if session and _normalize_session(suffix) == _normalize_session(session):
            selected |= session_points
    candidates = [
        session_points
        for suffix, session_points in points_by_suffix.items()
        if not (session and suffix.startswith("ses-"))
    ]
    if selected or not candidates:
        return selected
    return candidates[0] if len(candidates) == 1 else None


def read_landmarks(sidecar: Path, session: str | None) -> list[list[float]] | None:
    """Read the fiducials from `AnatomicalLandmarkCoordinates` in a T1w sidecar.

    Parameters
    ----------
    sidecar : Path
        The `T1w.json` file.
    session : str or None
        Selects among keys with a suffix; see `select_session_landmarks`.

    Returns
    -------
    list or None
        The (3, 3) voxel indices of LPA, nasion and RPA; None if the sidecar has none of the three.
    """
    landmarks = read_json(sidecar).get("AnatomicalLandmarkCoordinates")
    if not landmarks:
        return None
    selected = select_session_landmarks(landmarks, session) if isinstance(landmarks, dict) else None
    if selected == {}:  # only other landmarks, such as the commissures
        return None
    if selected:
        with suppress(KeyError, TypeError, ValueError):
            points = (selected[name] for name in ("lpa", "nasion", "rpa"))
            voxels = [[float(x), float(y), float(z)] for x, y, z in points]
            if math.isfinite(sum(map(sum, voxels))):
                return voxels
    raise InputError(
        f"AnatomicalLandmarkCoordinates in {sidecar} must give NAS, LPA and RPA for the "
        f"recording's session ({session or 'none'}), each as three voxel indices, got {landmarks}; "
        "correct it, or provide a trans file."
    )
