"""The markers of runs without an events table, cached because reading them opens the recording."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from cuvee.bids.events import Event
from cuvee.bids.layout import list_data_files
from cuvee.bids.tables import write_text
from cuvee.packages import get_version

_markers_by_key: dict[str, list[tuple[float, float, str]]] = {}


def _compute_key(run_path: Path, sidecar_paths: list[Path]) -> str:
    """Sidecars count too, since a format may need one of them to be opened."""
    paths = filter(Path.exists, (*list_data_files(run_path), *sidecar_paths))
    files = [(path, path.stat().st_size, path.stat().st_ctime_ns) for path in paths]
    return hashlib.sha256(repr((get_version(), run_path, files)).encode()).hexdigest()


def read_cached_markers(output_dir: Path, run_path: Path, sidecar_paths: list[Path]) -> list[Event]:
    """Return a run's markers. They are stored only if `output_dir` has been run in before."""
    key = _compute_key(run_path, sidecar_paths)
    cache_path = output_dir / ".snakemake/markers" / f"{key}.json"
    if key not in _markers_by_key:
        try:
            _markers_by_key[key] = json.loads(cache_path.read_bytes())
        except OSError, ValueError:
            from cuvee.io.markers import read_marker_names  # loads MNE

            markers = read_marker_names(run_path, sidecar_paths)
            _markers_by_key[key] = [(event.onset, event.duration, event.label) for event in markers]
    with suppress(OSError):
        if not cache_path.exists():
            cache_path.parent.mkdir(exist_ok=True)
            write_text(cache_path, json.dumps(_markers_by_key[key]))
    return [Event(*marker) for marker in _markers_by_key[key]]
