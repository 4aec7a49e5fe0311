"""OPM recordings in the FIL format, whose header is its sidecars."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import mne

from cuvee.bids.layout import filter_by_suffix, read_metadata
from cuvee.bids.tables import read_json, read_table
from cuvee.errors import InputError


def read_fil(run_path: Path, sidecar_paths: list[Path]) -> mne.io.BaseRaw:
    """Open a .bin file, which mne-bids cannot.

    MNE finds only the sidecars with the file's own prefix, and takes the device's frame for the
    head's if it finds no coordsystem.json. It therefore gets clean copies of those that apply.

    Parameters
    ----------
    run_path : Path
    sidecar_paths : list of Path
        The run's sidecars, from the most specific to the inherited.

    Returns
    -------
    raw : mne.io.BaseRaw
    """
    texts = {"meg.json": json.dumps(read_metadata(run_path, sidecar_paths))}
    if paths := filter_by_suffix(sidecar_paths, "coordsystem.json"):
        texts["coordsystem.json"] = json.dumps(read_json(paths[0]))
    for suffix in ("channels.tsv", "positions.tsv"):
        paths = filter_by_suffix(sidecar_paths, suffix)
        if rows := paths and read_table(paths[0]):
            lines = [list(rows[0]), *(list(row.values()) for row in rows)]
            texts[suffix] = "".join("\t".join(line) + "\n" for line in lines)
    if "channels.tsv" not in texts:
        raise InputError(f"{run_path} has no header of its own; add its *_channels.tsv.")
    with TemporaryDirectory() as directory_name:
        for suffix, text in texts.items():
            Path(directory_name, f"run_{suffix}").write_text(text, encoding="utf-8")
        link_path = Path(directory_name, "run_meg.bin")
        link_path.symlink_to(run_path.absolute())
        raw = mne.io.read_raw_fil(link_path)
        raw.filenames = [run_path.absolute()]
    return raw
