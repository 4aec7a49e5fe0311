"""New `Raw` objects from parts of a recording, with its annotations."""

import mne
import numpy as np

from cuvee.algorithms.types import Array
from cuvee.io.spans import iter_segments
from cuvee.preprocessing.parameters import RAW_CLEANING

_MIN_CHUNK_SIZE = 8_000_000  # values


def make_raw_like(
    raw: mne.io.BaseRaw, data: Array, info: mne.Info | None = None, start: int = 0
) -> mne.io.BaseRaw:
    """Wrap new samples in a `Raw` with the annotations of `raw`.

    Parameters
    ----------
    raw : mne.io.BaseRaw
    data : ndarray, shape (n_channels, n_times)
        Not copied.
    info : mne.Info or None
        The default is `raw.info`.
    start : int
        The sample of `raw` at which `data` starts.

    Returns
    -------
    new_raw : mne.io.RawArray
    """
    start_time = raw.first_time + start / raw.info["sfreq"]
    annotations = mne.Annotations(
        raw.annotations.onset - start_time,
        raw.annotations.duration,
        raw.annotations.description,
        extras=raw.annotations.extras,
    )
    return mne.io.RawArray(data, info or raw.info).set_annotations(annotations, emit_warning=False)


def load_excerpt(raw: mne.io.BaseRaw) -> mne.io.BaseRaw:
    """Load the data that artefacts are learnt from.

    Returns
    -------
    excerpt : mne.io.BaseRaw
        All of `raw` if it has at most `RAW_CLEANING.max_excerpt_size` values (`raw` itself, if it
        is preloaded), and else evenly spaced segments of that total size.
    """
    max_duration = RAW_CLEANING.max_excerpt_size / len(raw.ch_names) / raw.info["sfreq"]
    if raw.duration <= max_duration:
        return raw if raw.preload else raw.copy().load_data()
    segment_count = RAW_CLEANING.excerpt_segment_count
    segment_length = int(max_duration * raw.info["sfreq"]) // segment_count
    starts = np.linspace(0, raw.n_times - segment_length, segment_count).astype(int)
    excerpt_segments = [
        make_raw_like(raw, raw.get_data(None, start, start + segment_length), start=start)
        for start in starts
    ]
    return mne.concatenate_raws(excerpt_segments)


def split_at_boundaries(raw: mne.io.BaseRaw) -> list[mne.io.BaseRaw]:
    """Split a recording on disk, at some of its boundaries, into chunks to load one at a time."""
    starts = [0]
    for segment_start, _ in iter_segments(raw):
        if (segment_start - starts[-1]) * len(raw.ch_names) > _MIN_CHUNK_SIZE:
            starts.append(segment_start)
    stops = [*starts[1:], raw.n_times]
    sfreq = raw.info["sfreq"]
    return [
        raw.copy().crop(start / sfreq, (stop - 1) / sfreq)
        for start, stop in zip(starts, stops, strict=True)
    ]
