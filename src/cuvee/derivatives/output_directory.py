"""Which directories may hold results, and the description that marks one as cuvee's."""

import json
import os
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

from cuvee.bids.layout import list_directory
from cuvee.bids.tables import read_json, write_text
from cuvee.derivatives import paths
from cuvee.errors import InputError
from cuvee.packages import get_version

# Either identifies cuvee's output after its description has been deleted.
_MARKER_FILES = paths.RUN_TOKEN, paths.TEMPLATE_PROVENANCE


def _read_description(output_dir: Path) -> dict[str, Any] | None:
    path = output_dir / paths.DESCRIPTION
    return read_json(path) if path.exists() else None


def _get_entries(description: dict[str, Any], key: str) -> list[dict[str, Any]]:
    """Return the objects listed under `key`; users edit the description, so none is assumed."""
    entries = description.get(key)
    entries = entries if isinstance(entries, list) else [entries]
    return [entry for entry in entries if isinstance(entry, dict)]


def write_description(output_dir: Path, bids_root: Path) -> None:
    """Write dataset_description.json, and keep the fields that the user has added or edited."""
    stored = _read_description(output_dir) or {}
    defaults = {
        "Name": f"Cortical sources of {bids_root.name}",
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
    }
    description = defaults | stored
    other_generators = [g for g in _get_entries(stored, "GeneratedBy") if g.get("Name") != "cuvee"]
    description["GeneratedBy"] = [{"Name": "cuvee", "Version": get_version()}, *other_generators]
    source, *other_sources = _get_entries(stored, "SourceDatasets") or [{}]
    description["SourceDatasets"] = [source | {"URL": bids_root.as_uri()}, *other_sources]
    if description != stored:
        text = json.dumps(description, indent=2, ensure_ascii=False)
        write_text(output_dir / paths.DESCRIPTION, text + "\n")


def _check_outside_raw_data(output_dir: Path, bids_root: Path) -> None:
    if output_dir.is_relative_to(bids_root):
        parts = output_dir.relative_to(bids_root).parts
        if len(parts) < 2 or parts[0] != "derivatives":
            raise InputError(
                f"output_dir {output_dir} is among the raw data; choose a directory outside the "
                "dataset or below its derivatives directory."
            )


def _check_ownership(output_dir: Path, description: dict[str, Any] | None) -> None:
    if description is not None:
        if not any(g.get("Name") == "cuvee" for g in _get_entries(description, "GeneratedBy")):
            raise InputError(
                f"output_dir {output_dir} holds another dataset; choose a new or empty directory."
            )
        return
    # Hidden entries, such as .git or a dry run's .snakemake, are never overwritten.
    entries = [name for name in list_directory(output_dir) if name != "lost+found"]
    if entries and not any((output_dir / marker).exists() for marker in _MARKER_FILES):
        raise InputError(
            f"output_dir {output_dir} is not empty (it holds {entries[0]}) and is not cuvee's "
            "output; choose a new or empty directory."
        )


def _check_source_dataset(
    output_dir: Path, bids_root: Path | None, description: dict[str, Any]
) -> None:
    """Refuse the results of another dataset, but not those of a dataset that has moved."""
    source, *_ = _get_entries(description, "SourceDatasets") or [{}]
    url = urlparse(str(source.get("URL", "")))
    if url.scheme != "file":
        return
    source_root = Path(unquote(url.path))
    was_demo = source_root.match(paths.DEMO) and (output_dir / paths.DEMO).is_dir()
    if bids_root is None:
        is_same_dataset = source_root.match(paths.DEMO)
    else:
        has_moved = output_dir.is_relative_to(bids_root) or not (was_demo or source_root.exists())
        is_same_dataset = source_root == bids_root or has_moved
    if not is_same_dataset:
        raise InputError(
            f"output_dir {output_dir} holds the results of {source_root}; give that bids_root or, "
            f"if the dataset was copied, delete {paths.DESCRIPTION} from the results."
        )


def check_output_dir(output_dir: Path, bids_root: Path | None) -> None:
    """Refuse a directory that holds raw data or foreign files, or that is not writable.

    Parameters
    ----------
    output_dir : Path
        The absolute output directory, which need not exist.
    bids_root : Path or None
        The dataset, or None for the demo.
    """
    if bids_root is not None:
        _check_outside_raw_data(output_dir, bids_root)
    description = _read_description(output_dir)
    _check_ownership(output_dir, description)
    _check_source_dataset(output_dir, bids_root, description or {})
    existing = next(path for path in (output_dir, *output_dir.parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"{existing} is not a writable directory; set another output_dir.")
