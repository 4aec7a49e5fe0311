"""Which of MNE's built-in montages can be the cap that a list of channel names describes."""

import re
from dataclasses import dataclass
from pathlib import Path

import mne

from cuvee.errors import InputError
from cuvee.io.channels import (
    get_standard_positions,
    list_montage_labels,
    normalize_electrode_names,
)

_NUMBERED_LABEL = re.compile(r"[a-h]?\d+")
_NON_CAP_PREFIXES = "artinis", "colin27"  # optodes, and variants of the 10-05 nomenclature


@dataclass(frozen=True)
class NumberedCapParameters:
    """Whether labels such as A1 or E1, which caps of several sizes share, fit a whole cap."""

    min_label_reach: float = 0.8
    """The fraction of a cap's numbering that the highest label must exceed. The closest two sizes
    of one maker are 128 and 160; a net without its face electrodes still reaches higher."""
    min_label_fraction: float = 0.5
    """Of a cap's labels that must be present. E1 to E32 are also the last bank of BioSemi's 160."""
    max_surplus_fraction: float = 0.1
    """Numbered channels that the cap lacks, relative to its size. Allows for auxiliary inputs."""


NUMBERED_CAPS = NumberedCapParameters()


def fits_whole_cap(names: list[str], montage_name: str) -> bool:
    """Return whether `names` match a montage, and are not those of a smaller or larger cap."""
    if not get_standard_positions(names, montage_name):
        return False
    keys = set(normalize_electrode_names(names).values())
    labels = max(list_montage_labels(montage_name), key=lambda labels: len(keys & labels.keys()))
    numbered_labels = [label for label in labels if _NUMBERED_LABEL.fullmatch(label)]
    if len(numbered_labels) < len(labels) - 1:  # anatomical names identify any subset
        return True
    reach = max((rank for rank, label in enumerate(numbered_labels, 1) if label in keys), default=0)
    surplus_count = sum(bool(_NUMBERED_LABEL.fullmatch(key)) for key in keys - labels.keys())
    cap_size = len(numbered_labels)
    return (
        reach > NUMBERED_CAPS.min_label_reach * cap_size
        and len(keys & labels.keys()) >= NUMBERED_CAPS.min_label_fraction * cap_size
        and surplus_count <= NUMBERED_CAPS.max_surplus_fraction * cap_size
    )


def find_candidate_montages(names: list[str]) -> list[str]:
    """Return the built-in montages whose whole cap fits the channel `names`."""
    return [
        montage_name
        for montage_name in mne.channels.get_builtin_montages()
        if not montage_name.startswith(_NON_CAP_PREFIXES) and fits_whole_cap(names, montage_name)
    ]


def check_montage(names: list[str], montage_name: str, run_path: Path, is_requested: bool) -> None:
    """Raise `InputError`, with the candidates, unless the channel `names` fit `montage_name`."""
    if montage_name not in (builtin_names := mne.channels.get_builtin_montages()):
        raise InputError(
            f"preprocessing.montage is '{montage_name}', which is no built-in montage; MNE has "
            f"{', '.join(builtin_names)}."
        )
    if fits_whole_cap(names, montage_name):
        return
    listed_names = f"{', '.join(names[:3])}, ..., {names[-1]}"
    problem = (
        f"The {len(names)} EEG channels of {run_path} ({listed_names}) do not fit the whole cap "
        f"of preprocessing.montage '{montage_name}'"
        if is_requested
        else f"Too few EEG channels of {run_path} have a position or a standard name "
        f"({listed_names})"
    )
    if candidates := find_candidate_montages(names):
        raise InputError(
            f"{problem}; add an electrodes.tsv, or set preprocessing.montage to the cap that was "
            f"used (the names fit {', '.join(candidates)})."
        )
    raise InputError(
        f"{problem}; add an electrodes.tsv, set preprocessing.montage, or give other channels "
        "their type in channels.tsv."
    )
