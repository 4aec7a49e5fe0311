"""The size of a recording, from which its jobs request memory and time from a scheduler."""

from functools import cache
from pathlib import Path

from cuvee.bids import layout
from cuvee.config import PreprocessingConfig
from cuvee.errors import InputError

_MAX_EXPANSION = 4  # from a stored sample of at least 2 bytes to a float64


@cache
def estimate_megabytes(
    bids_root: Path, runs: tuple[Path, ...], settings: PreprocessingConfig
) -> float:
    """Return the size of the samples of `runs` as float64, after downsampling."""
    total_bytes = 0.0
    for run in runs:
        try:
            stored_bytes = sum(path.stat().st_size for path in layout.list_data_files(run))
            sampling_rate = float(
                layout.read_metadata(run, layout.find_sidecars(bids_root, run)).get(
                    "SamplingFrequency", 1
                )
            )
        except OSError, InputError, TypeError, ValueError:  # the ingest step reports the cause
            continue
        decimation = max(sampling_rate // settings.min_sfreq, 1)
        total_bytes += _MAX_EXPANSION * stored_bytes / decimation
    return total_bytes / 1e6
