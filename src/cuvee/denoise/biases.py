"""DSS bias functions. Each gives a baseline covariance and a biased covariance."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import mne
import numpy as np
from scipy import fft

from cuvee.algorithms.types import Array
from cuvee.denoise.sample_blocks import SampleBlocks, sum_outer_products
from cuvee.errors import InputError
from cuvee.io.spans import make_annotation_mask


@dataclass(frozen=True)
class SpectralBiasParameters:
    """The constants of the `Band` and `Line` biases."""

    taper_fraction: float = 0.1
    """The tapered fraction of a block at each end; keeps drift from leaking into the band."""
    line_half_width: float = 0.5
    """Hz around each harmonic; a wider band covers more drift, and more brain activity."""


SPECTRAL_BIAS = SpectralBiasParameters()


class Bias(ABC):
    """The feature of the data whose relative power DSS maximises."""

    @abstractmethod
    def compute_covariances(self, blocks: SampleBlocks, labels: Any) -> tuple[Array, Array]:
        """Compute the two covariances of the generalised eigenvalue problem.

        Parameters
        ----------
        blocks : SampleBlocks
            The data and their weights.
        labels : array or None
            The `y` of `Denoiser.fit`.

        Returns
        -------
        baseline_cov, biased_cov : arrays, shape (n_channels, n_channels)
        """


def _compute_average_covariance(weighted_sum: Array, weight_sums: Array) -> Array:
    """Return the covariance of an average, from its weighted sum and the weight at each time."""
    inverse_weights = 1 / np.where(weight_sums > 0, weight_sums, np.inf)
    return sum_outer_products(weighted_sum[None], inverse_weights[None]) / weight_sums.sum()


def _make_taper(n_times: int) -> Array:
    """Return a Tukey window, sampled at the centres of `n_times` intervals."""
    positions = (np.arange(n_times) + 0.5) / n_times
    ramp = (np.minimum(positions, 1 - positions) / SPECTRAL_BIAS.taper_fraction).clip(max=1)
    return np.sin(np.pi / 2 * ramp) ** 2


def _compute_band_covariances(
    blocks: SampleBlocks, bands: list[tuple[float, float]]
) -> tuple[Array, Array]:
    """Use the same tapered samples for both covariances, so that a score is a power fraction."""
    n_fft = blocks.n_times if blocks.has_trials else blocks.block_length
    frequencies = fft.rfftfreq(n_fft, 1 / blocks.sfreq)
    in_band = np.any([(low <= frequencies) & (frequencies <= high) for low, high in bands], axis=0)
    if not (bins := np.flatnonzero(in_band)).size:
        raise InputError(
            f"{n_fft} samples are too short to resolve {bands[0][0]:g} to {bands[0][1]:g} Hz; "
            "widen the band or use longer trials."
        )
    one_sided_factors = np.where((bins == 0) | (2 * bins == n_fft), 1, 2)
    bin_scales = np.sqrt(one_sided_factors / n_fft)
    baseline_cov, biased_cov = np.zeros((2, blocks.n_channels, blocks.n_channels))
    total_weight = 0.0
    for index in blocks.iter_block_indices():
        block = blocks.read_centered_block(index)
        gains = np.sqrt(blocks.weights[index]) * _make_taper(block.shape[2])
        block *= gains[:, None]
        spectrum = fft.rfft(block, n_fft).take(bins, axis=2) * bin_scales
        baseline_cov += sum_outer_products(block)
        biased_cov += sum_outer_products(spectrum.view(float))
        total_weight += np.sum(gains**2)
    return baseline_cov / total_weight, biased_cov / total_weight


@dataclass(frozen=True)
class TrialAverage(Bias):
    """Activity that repeats in every trial. The score is the evoked fraction of the power."""

    def compute_covariances(self, blocks: SampleBlocks, labels: Any) -> tuple[Array, Array]:
        if blocks.n_trials < 2:
            raise InputError(
                "TrialAverage needs Epochs or an array of at least two trials, "
                f"got {blocks.n_trials}."
            )
        weighted_sum = np.zeros((blocks.n_channels, blocks.n_times))
        baseline_cov = np.zeros((blocks.n_channels, blocks.n_channels))
        for index in blocks.iter_block_indices():
            block, weights = blocks.read_centered_block(index), blocks.weights[index]
            weighted_sum += np.einsum("nct,nt->ct", block, weights)
            baseline_cov += sum_outer_products(block, weights)
        biased_cov = _compute_average_covariance(weighted_sum, blocks.weights.sum(axis=0))
        return baseline_cov / blocks.weights.sum(), biased_cov


@dataclass(frozen=True)
class Band(Bias):
    """Activity in a frequency band. The score is the fraction of the power in the band.

    Parameters
    ----------
    low, high : float
        The band edges, in Hz.
    """

    low: float
    high: float

    def compute_covariances(self, blocks: SampleBlocks, labels: Any) -> tuple[Array, Array]:
        if not 0 <= self.low < self.high <= blocks.sfreq / 2:
            raise InputError(
                f"Band needs low < high within 0 to {blocks.sfreq / 2:g} Hz, "
                f"got low={self.low:g} and high={self.high:g}."
            )
        return _compute_band_covariances(blocks, [(self.low, self.high)])


@dataclass(frozen=True)
class Line(Bias):
    """Line noise. The score is the fraction of the power at the harmonics.

    Parameters
    ----------
    frequency : float
        The line frequency, in Hz.
    n_harmonics : int, optional
        The number of harmonics, including the fundamental; by default all below the Nyquist
        frequency.
    """

    frequency: float
    n_harmonics: int | None = None

    def compute_covariances(self, blocks: SampleBlocks, labels: Any) -> tuple[Array, Array]:
        nyquist = blocks.sfreq / 2
        if not 0 < self.frequency < nyquist:
            raise InputError(
                f"The line frequency must be within 0 to {nyquist:g} Hz, got {self.frequency:g}."
            )
        if self.n_harmonics is not None and self.n_harmonics < 1:
            raise InputError(
                "n_harmonics includes the fundamental and must be at least 1, "
                f"got {self.n_harmonics}."
            )
        harmonics = np.arange(self.frequency, nyquist, self.frequency)[: self.n_harmonics]
        half_width = max(SPECTRAL_BIAS.line_half_width, blocks.sfreq / blocks.n_times)
        bands = [(harmonic - half_width, harmonic + half_width) for harmonic in harmonics]
        return _compute_band_covariances(blocks, bands)


@dataclass(frozen=True, eq=False)
class EventAverage(Bias):
    """Activity that is time-locked to events in continuous data.

    The score is the power of a component's event average over that of its whole time course.

    Parameters
    ----------
    times : array, shape (n_events,)
        The event times, in seconds from the first sample.
    window : tuple of float
        The start and end of the average, in seconds from each event.
    """

    times: Sequence[float] | Array
    window: tuple[float, float]

    def compute_covariances(self, blocks: SampleBlocks, labels: Any) -> tuple[Array, Array]:
        if blocks.has_trials:
            raise InputError(f"EventAverage needs continuous data, got {blocks.n_trials} trials.")
        first_lag, last_lag = np.round(np.multiply(self.window, blocks.sfreq)).astype(int)
        if last_lag <= first_lag:
            raise InputError(f"window must end after it starts, got {self.window}.")
        length = last_lag - first_lag + 1
        starts = np.round(np.multiply(self.times, blocks.sfreq)).astype(int) + first_lag
        starts = starts[(starts >= 0) & (starts + length <= blocks.n_times)]
        weighted_sum, weight_sums = np.zeros((blocks.n_channels, length)), np.zeros(length)
        n_events = 0
        for start in starts:
            index = slice(0, 1), slice(start, start + length)
            weights = blocks.weights[index][0]
            weighted_sum += blocks.read_centered_block(index)[0] * weights
            weight_sums += weights
            n_events += weights.any()
        if n_events < 2:
            raise InputError(
                f"EventAverage needs at least 2 events in good data, got {n_events}; "
                "give times in seconds."
            )
        return blocks.compute_covariance(), _compute_average_covariance(weighted_sum, weight_sums)


def _compute_condition_weights(condition: Any, blocks: SampleBlocks, labels: Any) -> Array:
    """Return the (n_trials, n_times) weights, with zeros outside `condition`."""

    def matches_condition(name: str) -> bool:
        return set(str(condition).split("/")) <= set(name.split("/"))

    data = blocks.data
    if labels is not None:
        is_selected = np.asarray(labels) == condition
    elif blocks.is_raw:
        is_selected = make_annotation_mask(
            data, map(matches_condition, data.annotations.description)
        )
    elif isinstance(data, mne.BaseEpochs):
        event_codes = [code for name, code in data.event_id.items() if matches_condition(name)]
        is_selected = np.isin(data.events[:, 2], event_codes)
    else:
        raise InputError(
            f"Contrast needs labels for X of type {type(data).__name__}; pass them to fit as y."
        )
    weights = blocks.weights * blocks.broadcast_to_samples(is_selected, "y")
    if not weights.any():
        raise InputError(f"No good sample belongs to the condition {condition!r}.")
    return weights


@dataclass(frozen=True)
class Contrast(Bias):
    """A difference in power. The score is the power ratio, so decreases come last.

    Parameters
    ----------
    condition, against : label
        The numerator and the denominator of the ratio: values of the `y` passed to `fit` or,
        without `y`, names of events or annotations.
    """

    condition: Any
    against: Any

    def compute_covariances(self, blocks: SampleBlocks, labels: Any) -> tuple[Array, Array]:
        baseline_cov, biased_cov = (
            blocks.compute_covariance(_compute_condition_weights(condition, blocks, labels))
            for condition in (self.against, self.condition)
        )
        return baseline_cov, biased_cov


@dataclass(frozen=True)
class FunctionBias(Bias):
    """The output of `function`, which receives all of the centred data as one array."""

    function: Callable[[Array], Array]

    def compute_covariances(self, blocks: SampleBlocks, labels: Any) -> tuple[Array, Array]:
        data = blocks.read_centered_block((slice(None), slice(0, blocks.n_times)))
        biased = np.asarray(self.function(data if blocks.has_trials else data[0]), float)
        if biased.ndim not in (2, 3) or biased.shape[-2] != blocks.n_channels:
            raise InputError(
                f"bias must return an array of shape ([trials,] {blocks.n_channels} channels, "
                f"samples), got {biased.shape}."
            )
        biased = biased if biased.ndim == 3 else biased[None]
        weights = blocks.weights if biased.shape == data.shape else np.ones(biased.shape[::2])
        return blocks.compute_covariance(), sum_outer_products(biased, weights) / weights.sum()
