"""Loading a recording at a lower sampling rate, one block at a time."""

import math
from collections.abc import Callable
from copy import deepcopy
from fractions import Fraction

import mne
import numpy as np
import scipy  # `scipy.signal` takes half a second to import, which this defers until its use

from cuvee.algorithms.types import Array
from cuvee.bids.layout import is_cleaned_epochs
from cuvee.config import PreprocessingConfig
from cuvee.io.runs import Run
from cuvee.io.spans import iter_segments
from cuvee.io.units import convert_to_si_units
from cuvee.preprocessing.parameters import RESAMPLING
from cuvee.preprocessing.raw_segments import make_raw_like

_BLOCK_SIZE = 8_000_000  # values that are read at once

type SampleReader = Callable[[mne.io.BaseRaw, int, int], Array]


def _read_samples(raw: mne.io.BaseRaw, start: int, stop: int) -> Array:
    return np.asarray(raw.get_data(None, start, stop))


def compute_decimated_sfreq(sfreq: float, min_sfreq: float) -> float:
    """Divide `sfreq` by the largest integer that keeps it at `min_sfreq` or above, or by 1.

    The result, in Hz, is rounded to float32, as FIF stores it.
    """
    return float(np.float32(sfreq / max(sfreq // min_sfreq, 1)))


def compute_recording_sfreq(runs: list[Run], settings: PreprocessingConfig) -> float:
    """Return the sampling rate, in Hz, of the recording that is preprocessed from `runs`."""
    # Cleaned epochs are not low-pass filtered again, so they are not decimated.
    min_sfreq = math.inf if is_cleaned_epochs(runs[0].path) else settings.min_sfreq
    return compute_decimated_sfreq(min(run.raw.info["sfreq"] for run in runs), min_sfreq)


def _resample_block(
    raw: mne.io.BaseRaw,
    segment: tuple[int, int],
    start: int,
    stop: int,
    up: int,
    down: int,
    read_samples: SampleReader,
) -> Array:
    """Return the output samples `start` to `stop`, from input samples within `segment` only."""
    # Input and output samples coincide once per period of `down` input samples.
    first_period = (start - RESAMPLING.margin_sample_count) // up
    input_stop = (stop + RESAMPLING.margin_sample_count) * down // up
    input_samples = np.arange(first_period * down, input_stop).clip(segment[0], segment[1] - 1)
    block = read_samples(raw, int(input_samples[0]), int(input_samples[-1]) + 1)
    block = block.take(input_samples - input_samples[0], axis=1)
    dc_offset = block[:, :1].copy()  # an amplifier's can be a thousand times the signal
    dc_offset[~np.isfinite(dc_offset)] = 0
    window = ("kaiser", RESAMPLING.kaiser_beta)
    block = scipy.signal.resample_poly(block - dc_offset, up, down, axis=1, window=window)
    block_start = first_period * up
    return np.asarray(dc_offset + block[:, start - block_start : stop - block_start])


def load_resampled(
    raw: mne.io.BaseRaw, sfreq: float, read_samples: SampleReader | None = None
) -> mne.io.BaseRaw:
    """Load a copy of a recording in SI units, at a sampling rate that is no higher than its own.

    Parameters
    ----------
    raw : mne.io.BaseRaw
        Each segment between EDGE annotations is resampled separately, with edge padding.
    sfreq : float
        The new sampling rate, in Hz.
    read_samples : callable or None
        Takes `raw`, a start and a stop sample, and returns those samples in place of `get_data`.

    Returns
    -------
    resampled : mne.io.RawArray
    """
    resampled = _resample_raw(raw, sfreq, read_samples or _read_samples)
    convert_to_si_units(resampled)
    return resampled


def _resample_raw(raw: mne.io.BaseRaw, sfreq: float, read_samples: SampleReader) -> mne.io.BaseRaw:
    ratio = Fraction(sfreq / raw.info["sfreq"])
    up, down = ratio.limit_denominator(RESAMPLING.max_ratio_denominator).as_integer_ratio()
    if up == down:
        return make_raw_like(raw, read_samples(raw, 0, raw.n_times))
    data = np.empty((len(raw.ch_names), round(raw.n_times * up / down)))
    block_length = max(_BLOCK_SIZE // len(data) * up // down, 1)
    for segment in iter_segments(raw):
        output_start, output_stop = (round(sample * up / down) for sample in segment)
        for start in range(output_start, output_stop, block_length):
            stop = min(start + block_length, output_stop)
            data[:, start:stop] = _resample_block(raw, segment, start, stop, up, down, read_samples)
    lowpass = min(raw.info["lowpass"], sfreq / 2)
    info = mne.Info(deepcopy(dict(raw.info)), sfreq=sfreq, lowpass=lowpass)
    return make_raw_like(raw, data, info)
