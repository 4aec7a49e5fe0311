"""The check that EEG channels share one reference, which the average reference presupposes."""

import re
from collections import Counter
from pathlib import Path

from cuvee.bids.layout import filter_by_suffix, read_metadata
from cuvee.bids.tables import is_missing, read_table
from cuvee.errors import InputError, format_list
from cuvee.io.channels import DEFAULT_MONTAGE, list_montage_labels, split_reference_suffix
from cuvee.io.parameters import ELECTRODES

_BIPOLAR = re.compile(r"(?<!non-)(?<!not )\bbi-?polar|double.banana", re.IGNORECASE)
_AUXILIARY_SIGNAL = re.compile(r"e[ockmx]g|eye|ocul|aux", re.IGNORECASE)
_EAR_ELECTRODES = {"a1", "a2", "m1", "m2"}
_REMEDY = "source imaging needs one common reference, so provide the data as they were recorded"


def is_declared_bipolar(description: str) -> bool:
    """Return whether free text calls the EEG bipolar, rather than the EOG or another signal."""
    first_clause = re.split(r"[;,.]", description)[0]
    return any(
        _BIPOLAR.search(text) and not _AUXILIARY_SIGNAL.search(text)
        for text in (description, first_clause)
    )


def _list_named_references(names: list[str]) -> list[str]:
    """Return the second electrode of each name such as `Fp1-F7`."""
    pairs = [split_reference_suffix(name) for name in names]
    electrodes = {*list_montage_labels(DEFAULT_MONTAGE)[0], *_EAR_ELECTRODES}
    electrodes |= {electrode for electrode, _ in pairs}
    return [reference for _, reference in pairs if reference in electrodes]


def _has_mixed_references(references: list[str], channel_count: int) -> bool:
    """Return whether most channels state a reference, and no reference is common to them."""
    if 2 * len(references) <= channel_count:
        return False
    return max(Counter(references).values()) < ELECTRODES.min_positioned_fraction * len(references)


def check_common_reference(names: list[str], run_path: Path, sidecar_paths: list[Path]) -> None:
    """Raise `InputError` if the sidecars or the EEG channel `names` show bipolar derivations."""
    description = str(read_metadata(run_path, sidecar_paths).get("EEGReference"))
    if is_declared_bipolar(description):
        raise InputError(
            f"EEGReference in the sidecar of {run_path} is {description!r}; {_REMEDY}."
        )
    for table_path in filter_by_suffix(sidecar_paths, "channels.tsv")[:1]:
        references = [
            row["reference"].lower()
            for row in read_table(table_path, "name")
            if row["name"] in names and not is_missing(row.get("reference"))
        ]
        is_bipolar = 2 * sum(map(is_declared_bipolar, references)) > len(names)
        if is_bipolar or _has_mixed_references(references, len(names)):
            raise InputError(
                f"The EEG channels in {table_path} have the references "
                f"{format_list(dict.fromkeys(references), max_count=4)}; {_REMEDY}."
            )
    if _has_mixed_references(_list_named_references(names), len(names)):
        raise InputError(
            f"The EEG channels of {run_path} are bipolar derivations "
            f"({format_list(names, max_count=4)}); {_REMEDY}."
        )
