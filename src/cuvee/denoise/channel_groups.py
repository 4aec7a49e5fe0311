"""The groups of good channels that are large enough to be cleaned."""

from collections.abc import Iterator

import mne
import numpy as np

from cuvee.algorithms.artifacts.parameters import CLEANING


def iter_modalities(raw: mne.io.BaseRaw) -> Iterator[tuple[str, list[str]]]:
    """Yield "eeg" and "meg", each with the names of its good channels, if there are enough."""
    for modality in ("eeg", "meg"):
        picks = mne.pick_types(raw.info, ref_meg=False, **{modality: True})
        if len(picks) >= CLEANING.min_channel_count:
            yield modality, [raw.ch_names[pick] for pick in picks]


def iter_channel_types(
    raw: mne.io.BaseRaw, channel_names: list[str]
) -> Iterator[tuple[str, list[str]]]:
    """Yield each channel type with its subset of `channel_names`, if there are enough."""
    channel_types = np.array(raw.get_channel_types(channel_names))
    for channel_type in np.unique(channel_types).tolist():
        has_type = channel_types == channel_type
        if np.sum(has_type) >= CLEANING.min_channel_count:
            yield channel_type, np.array(channel_names)[has_type].tolist()
