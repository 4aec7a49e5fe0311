"""Channel names in their various spellings, channel selection, and sensor positions."""

import re
from collections import Counter
from functools import cache
from typing import Any

import mne
import numpy as np
from mne.io.constants import FIFF

from cuvee.algorithms.types import Array
from cuvee.io.parameters import ELECTRODES

DEFAULT_MONTAGE = "fsaverage_1005"
_LEGACY_ELECTRODE_NAMES = {"t3": "t7", "t4": "t8", "t5": "p7", "t6": "p8"}
_BIOSEMI_BANK_SIZE = 32
_FIDUCIAL_IDS = {
    "nasion": FIFF.FIFFV_POINT_NASION,
    "lpa": FIFF.FIFFV_POINT_LPA,
    "rpa": FIFF.FIFFV_POINT_RPA,
}
_OPM_COIL_TYPES = range(8000, 9000)  # the block of FIFF codes for optically pumped magnetometers


@cache
def load_standard_montage(montage_name: str = DEFAULT_MONTAGE) -> dict[str, Any]:
    """Return a built-in montage of MNE as keyword arguments of `make_dig_montage`."""
    return dict(mne.channels.make_standard_montage(montage_name).get_positions())


def normalize_channel_name(name: str) -> str:
    """Return `name` in lower case, without spaces, trailing dots and CTF's system number."""
    return re.sub(r"(?<=\d)-\d{3,}$", "", name).replace(" ", "").rstrip(".").lower()


def match_channel_spelling(raw: mne.io.BaseRaw, reference_names: list[str]) -> None:
    """Rename the channels of `raw` that differ from one of `reference_names` only in spelling."""
    reference_by_key = {
        normalize_channel_name(name): name for name in reference_names if name not in raw.ch_names
    }
    new_names = {
        name: reference_by_key[key]
        for name in raw.ch_names
        if name not in reference_names and (key := normalize_channel_name(name)) in reference_by_key
    }
    if new_names:
        raw.rename_channels(new_names)


def normalize_electrode_name(name: str) -> str:
    """Return the current 10-05 name in lower case, without an amplifier's prefix or suffix.

    A numbered electrode, such as `E7`, `Ch07` or `EEG 007`, becomes its number, and `A07` `a7`.
    """
    key = re.sub(r"^eeg[ _-]*|[. ]+$|-(ref|le|avg)$", "", name.strip().lower())
    key = re.sub(r"^(?:e|ch(?:an(?:nel)?)?|([a-h]))?[ _]?0*(\d+)$", r"\1\2", key)
    return _LEGACY_ELECTRODE_NAMES.get(key, key)


def split_reference_suffix(name: str) -> tuple[str, str]:
    """Return the normalised electrode and reference of `EEG F3-A1`; the latter may be empty."""
    electrode, *reference = re.split(r"\s*[-:]\s*", normalize_electrode_name(name), maxsplit=1)
    return normalize_electrode_name(electrode), normalize_electrode_name("".join(reference))


def normalize_electrode_names(names: list[str]) -> dict[str, str]:
    """Return the normalised form of each name, without a reference suffix that most share."""
    pairs = {name: split_reference_suffix(name) for name in names}
    counts = Counter(reference for _, reference in pairs.values())
    return {
        name: electrode if 2 * counts[reference] > len(names) else normalize_electrode_name(name)
        for name, (electrode, reference) in pairs.items()
    }


@cache
def list_montage_labels(montage_name: str) -> list[dict[str, str]]:
    """Return each labelling of a built-in montage, from normalised labels to the montage's names.

    BioSemi's caps of up to 64 electrodes have 10-05 names, but are often recorded under those of
    the amplifier's sockets, A1 to B32. EGI's vertex electrode is also called by the last number.
    """
    names = list(load_standard_montage(montage_name)["ch_pos"])
    labellings = [{normalize_electrode_name(name): name for name in names}]
    if montage_name.startswith("biosemi") and "Cz" in names:
        sockets = (divmod(index, _BIOSEMI_BANK_SIZE) for index in range(len(names)))
        labels = (f"{'ab'[bank]}{number + 1}" for bank, number in sockets)
        labellings.append(dict(zip(labels, names, strict=True)))
    if montage_name.startswith("GSN") and names[-1] == "Cz":
        labellings.append({str(number): name for number, name in enumerate(names, 1)})
    return labellings


def get_standard_positions(
    names: list[str], montage_name: str = DEFAULT_MONTAGE
) -> dict[str, Array]:
    """Look up electrode names in a built-in montage of MNE.

    Parameters
    ----------
    names : list of str
        Channel names, in any spelling that `normalize_electrode_names` resolves.
    montage_name : str
        The default is the 10-05 system on the template's scalp.

    Returns
    -------
    positions : dict of str to ndarray, shape (3,)
        In m, in the montage's frame. Empty if too few names match for this to be the same cap.
    """
    montage_positions = load_standard_montage(montage_name)["ch_pos"]
    keys = normalize_electrode_names(names)
    matches = (
        {name: montage_positions[labels[key]] for name, key in keys.items() if key in labels}
        for labels in list_montage_labels(montage_name)
    )
    positions = max(matches, key=len)
    return positions if len(positions) >= ELECTRODES.min_positioned_fraction * len(names) else {}


def is_valid_position(position: Array) -> bool:
    """Return whether a position is finite and not the origin; MNE marks none by NaN or zeros."""
    return bool(np.isfinite(position).all() and position.any())


def is_opm_channel(channel: dict[str, Any]) -> bool:
    """Return whether an entry of `info["chs"]` is an optically pumped magnetometer."""
    return channel["coil_type"] in _OPM_COIL_TYPES


def fit_sphere(points: Array) -> tuple[Array, float]:
    """Fit a sphere by linear least squares.

    Parameters
    ----------
    points : ndarray, shape (n_points, 3)

    Returns
    -------
    centre : ndarray, shape (3,)
    radius : float
        The median distance of the points from the centre, in their unit.
    """
    design = np.column_stack([2 * points, np.ones(len(points))])
    centre = np.linalg.lstsq(design, np.sum(points**2, axis=1))[0][:3]
    return centre, float(np.median(np.linalg.norm(points - centre, axis=1)))


def pick_meg_sensors(info: mne.Info, exclude: str | tuple[()] = ()) -> Array:
    """Return the indices of the MEG channels, without references; `exclude` may be "bads"."""
    return np.asarray(mne.pick_types(info, meg=True, ref_meg=False, exclude=exclude))


def get_channel_positions(info: mne.Info, picks: Array) -> dict[str, Array]:
    """Return the stored positions, valid or not, of the channels at the indices `picks`, in m."""
    return {info["ch_names"][index]: info["chs"][index]["loc"][:3] for index in picks}


def get_dig_points(info: mne.Info, kind: int) -> Array:
    """Return the (n_points, 3) valid digitised points of a FIFF `kind`, in head coordinates."""
    points = [
        point["r"]
        for point in info["dig"] or ()
        if point["kind"] == kind and point["coord_frame"] == FIFF.FIFFV_COORD_HEAD
    ]
    return np.reshape(list(filter(is_valid_position, points)), (-1, 3)).astype(float)


def get_fiducials(info: mne.Info) -> dict[str, Array]:
    """Return `nasion`, `lpa` and `rpa` if `info` has all three in head coordinates."""
    point_by_id = {
        point["ident"]: np.array(point["r"], float)
        for point in info["dig"] or ()
        if point["kind"] == FIFF.FIFFV_POINT_CARDINAL
        and point["coord_frame"] == FIFF.FIFFV_COORD_HEAD
        and is_valid_position(point["r"])
    }
    if not point_by_id.keys() >= set(_FIDUCIAL_IDS.values()):
        return {}
    return {name: point_by_id[fiducial_id] for name, fiducial_id in _FIDUCIAL_IDS.items()}


def get_electrode_positions(info: mne.Info) -> dict[str, Array]:
    """Return the positions of the EEG channels that have a valid one, in m."""
    positions = get_channel_positions(info, mne.pick_types(info, eeg=True, exclude=()))
    return {name: position for name, position in positions.items() if is_valid_position(position)}
