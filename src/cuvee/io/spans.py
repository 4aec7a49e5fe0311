"""The time spans that a recording's annotations define: bad spans and continuous segments."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import mne
import numpy as np

from cuvee.algorithms.types import Array


def make_annotation_mask(raw: mne.io.BaseRaw, selection: Iterable[bool]) -> Array:
    """Mark the samples that the selected annotations cover.

    Parameters
    ----------
    raw : mne.io.BaseRaw
    selection : iterable of bool
        One value for each of `raw.annotations`.

    Returns
    -------
    mask : ndarray of bool, shape (n_times,)
    """
    mask = np.zeros(raw.n_times, bool)
    for annotation, is_selected in zip(raw.annotations, selection, strict=True):
        if is_selected:
            interval = annotation["onset"] - raw.first_time + np.array([0, annotation["duration"]])
            start, stop = np.round(interval * raw.info["sfreq"]).astype(int).clip(0)
            mask[start:stop] = True
    return mask


def make_good_sample_mask(raw: mne.io.BaseRaw) -> Array:
    """Return a mask of shape (n_times,) that is True outside the BAD annotations."""
    is_bad = (label.lower().startswith("bad") for label in raw.annotations.description)
    return ~make_annotation_mask(raw, is_bad)


def iter_segments(raw: mne.io.BaseRaw) -> Iterator[tuple[int, int]]:
    """Iterate over the start and (exclusive) stop sample of each span between EDGE annotations."""
    is_boundary = [label.lower().startswith("edge") for label in raw.annotations.description]
    boundary_times = raw.annotations.onset[np.array(is_boundary, bool)] - raw.first_time
    boundary_samples = np.round(boundary_times * raw.info["sfreq"])
    edges = np.r_[0, boundary_samples, raw.n_times].clip(0, raw.n_times)
    return pairwise(np.unique(edges).astype(int).tolist())
