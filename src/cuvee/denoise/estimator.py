"""DSS as an estimator that follows scikit-learn's conventions without importing it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, Self

import mne
import numpy as np

from cuvee.algorithms.dss import fit_dss
from cuvee.algorithms.types import Array
from cuvee.denoise.biases import Bias, FunctionBias
from cuvee.denoise.sample_blocks import Data, SampleBlocks
from cuvee.errors import InputError, format_suggestion

_CONSTANT_TOLERANCE = 1e-12  # a standard deviation below this fraction of the mean is rounding
_VALID_OPTIONS = {
    "output": ("components", "keep", "remove"),
    "normalize": ("channel", "type", None),
    "covariance": ("empirical", "oas"),
}


def _compute_oas_shrinkage(covariance: Array, n_samples: float) -> float:
    """Return the oracle approximating shrinkage of Chen, Wiesel, Eldar and Hero (2010)."""
    squared_norm, trace = np.sum(covariance**2), np.trace(covariance)
    numerator = squared_norm + trace**2
    denominator = (n_samples + 1) * (squared_norm - trace**2 / len(covariance))
    return float(numerator / max(denominator, numerator))


@dataclass(eq=False)
class Denoiser:
    """Denoising source separation: extract, keep or remove the components that a bias favours.

    Data are Raw, Epochs or Evoked, of which the good MEG and EEG channels are used, or arrays of
    shape ([n_trials,] n_channels, n_times). The fit centres the data, but the outputs do not: each
    is a fixed matrix times the data.

    Parameters
    ----------
    bias : Bias or callable
        A bias such as `Band(8, 13)`, or a function from the data array to the biased data.
    n_components : int, optional
        The number of leading components that `transform` uses; by default all.
    output : {"components", "keep", "remove"}
        Whether `transform` returns their time courses, the data with only those components, or
        the data without them.
    rank : int, optional
        The maximum number of principal components to search; by default the rank of the data.
    normalize : {"channel", "type", None}
        Whether each channel or each channel type is scaled to unit power before the fit.
    covariance : {"empirical", "oas"}
        The estimator of the baseline covariance; "oas" is oracle approximating shrinkage.
    sfreq : float, optional
        The sampling frequency of arrays, in Hz.

    Attributes
    ----------
    filters_ : array, shape (n_components, n_channels)
        Spatial filters, each with unit output variance under the baseline covariance.
    patterns_ : array, shape (n_channels, n_components)
        Spatial patterns, in the units of the channels.
    normalized_patterns_ : array, shape (n_channels, n_components)
        The patterns with the channel types on a common scale, and columns of unit norm.
    scores_ : array, shape (n_components,)
        In descending order. Each bias documents their meaning.
    ch_names_ : list of str or None
        The channels used; None after a fit to an array.

    References
    ----------
    Särelä J, Valpola H (2005). Denoising source separation. Journal of Machine Learning Research
    6:233–272.

    de Cheveigné A, Simon JZ (2008). Denoising based on spatial filtering. Journal of Neuroscience
    Methods 171:331–339. doi:10.1016/j.jneumeth.2008.03.015
    """

    bias: Bias | Callable[[Array], Array]
    n_components: int | None = None
    output: Literal["components", "keep", "remove"] = "components"
    rank: int | None = None
    normalize: Literal["channel", "type"] | None = "channel"
    covariance: Literal["empirical", "oas"] = "empirical"
    sfreq: float | None = None

    def fit(self, X: Data, y: Any = None, sample_weight: Array | None = None) -> Self:
        """Fit the spatial filters.

        Parameters
        ----------
        X : Raw, Epochs, Evoked, or array of shape ([n_trials,] n_channels, n_times)
        y : array, optional
            Condition labels for `Contrast`: one per trial, one per sample of continuous data, or
            of shape (n_trials, n_times).
        sample_weight : array, optional
            Non-negative weights, shaped like `y`. BAD annotations of a Raw get zero weight.

        Returns
        -------
        Denoiser
            This estimator.
        """
        self._validate_params()
        blocks = SampleBlocks(X, sfreq=self.sfreq)
        blocks.set_weights(sample_weight)
        channel_types = blocks.channel_types
        if self.normalize is None and len(set(channel_types)) > 1:
            raise InputError(
                f"The channel types {np.unique(channel_types).tolist()} differ in units, so "
                "normalize must be 'channel' or 'type', got None."
            )
        bias = self.bias if isinstance(self.bias, Bias) else FunctionBias(self.bias)
        baseline_cov, biased_cov = bias.compute_covariances(blocks, y)
        is_varying = baseline_cov.diagonal() > (_CONSTANT_TOLERANCE * blocks.mean[:, 0]) ** 2
        if not is_varying.any():
            raise InputError(f"X is constant in all {blocks.n_channels} channels.")
        baseline_cov = baseline_cov * np.outer(is_varying, is_varying)

        variances = baseline_cov.diagonal()
        type_scales = np.sqrt(
            [variances[channel_types == channel_type].mean() or 1 for channel_type in channel_types]
        )
        scales = np.sqrt(variances) if self.normalize == "channel" else type_scales
        shrinkage = 0.0
        if self.covariance == "oas":
            varying_cov = baseline_cov[np.ix_(is_varying, is_varying)]
            scaled_cov = varying_cov / np.outer(scales[is_varying], scales[is_varying])
            effective_sample_size = blocks.weights.sum() ** 2 / np.sum(blocks.weights**2)
            shrinkage = _compute_oas_shrinkage(scaled_cov, effective_sample_size)

        dss = fit_dss(baseline_cov, biased_cov, rank=self.rank, scales=scales, shrinkage=shrinkage)
        self.filters_, self.patterns_, self.scores_ = dss.filters, dss.patterns, dss.scores
        scaled_patterns = dss.patterns / type_scales[:, None]
        self.normalized_patterns_ = scaled_patterns / np.linalg.norm(scaled_patterns, axis=0)
        self.ch_names_ = blocks.channel_names
        return self

    def components(self, X: Data, which: Sequence[int] | Array | None = None) -> Array:
        """Compute the time courses of components.

        Parameters
        ----------
        X : Raw, Epochs, Evoked or array
            Data with the fitted channels.
        which : sequence of int, optional
            The component indices; by default all.

        Returns
        -------
        array, shape ([n_trials,] n_selected, n_times)
        """
        blocks = self._make_blocks(X)
        filters = self.filters_[self._resolve_indices(which)]
        time_courses = np.empty((blocks.n_trials, len(filters), blocks.n_times))
        for trials, times in blocks.iter_block_indices():
            time_courses[trials, :, times] = filters @ blocks.read_block((trials, times))
        return time_courses if blocks.has_trials else time_courses[0]

    def keep(self, X: Data, which: Sequence[int] | Array) -> Data:
        """Reconstruct the data from some components.

        Parameters
        ----------
        X : Raw, Epochs, Evoked or array
            Data with the fitted channels.
        which : sequence of int
            The indices of the components to keep.

        Returns
        -------
        Raw, Epochs, Evoked or array
            A copy of `X`. Channels outside the fit are unchanged.
        """
        return self._reconstruct_data(X, which, keep=True)

    def remove(self, X: Data, which: Sequence[int] | Array) -> Data:
        """Subtract some components from the data.

        Parameters
        ----------
        X : Raw, Epochs, Evoked or array
            Data with the fitted channels.
        which : sequence of int
            The indices of the components to remove.

        Returns
        -------
        Raw, Epochs, Evoked or array
            A copy of `X`. Channels outside the fit are unchanged.
        """
        return self._reconstruct_data(X, which, keep=False)

    def transform(self, X: Data) -> Data:
        """Apply the method that `output` names to `X` and the first `n_components`."""
        self._validate_params()
        self._check_fitted()
        indices = np.arange(self.n_components or len(self.scores_))
        return getattr(self, self.output)(X, indices)

    def fit_transform(self, X: Data, y: Any = None, sample_weight: Array | None = None) -> Data:
        """Call `fit`, and then `transform` on the same data."""
        return self.fit(X, y, sample_weight).transform(X)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor parameters by name. `deep` has no effect."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        """Set constructor parameters by name, and return this estimator."""
        for name, value in params.items():
            if name not in (valid_names := self.get_params()):
                raise InputError(
                    f"Denoiser has no parameter '{name}'{format_suggestion(name, valid_names)}."
                )
            setattr(self, name, value)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils  # type: ignore[import-untyped]  # only scikit-learn calls this

        return utils.Tags(
            estimator_type=None,
            target_tags=utils.TargetTags(required=False),
            transformer_tags=utils.TransformerTags(),
            input_tags=utils.InputTags(three_d_array=True),
        )

    def _validate_params(self) -> None:
        for name, options in _VALID_OPTIONS.items():
            if getattr(self, name) not in options:
                raise InputError(f"{name} must be one of {options}, got {getattr(self, name)!r}.")
        if isinstance(self.bias, type) or not (isinstance(self.bias, Bias) or callable(self.bias)):
            raise InputError(
                f"bias must be an instance such as Band(8, 13), or a function, got {self.bias}."
            )
        if self.n_components is None and self.output == "remove":
            raise InputError(
                "output='remove' with n_components=None removes all data; set n_components."
            )
        if self.n_components is not None and self.n_components < 1:
            raise InputError(f"n_components must be at least 1, got {self.n_components}.")

    def _check_fitted(self) -> None:
        if not hasattr(self, "scores_"):
            raise InputError("This Denoiser is not fitted; call fit first.")

    def _make_blocks(self, X: Data) -> SampleBlocks:
        self._check_fitted()
        blocks = SampleBlocks(X, self.ch_names_)
        if blocks.n_channels != len(self.patterns_):
            raise InputError(
                f"X has {blocks.n_channels} channels, but the fit has {len(self.patterns_)}."
            )
        return blocks

    def _resolve_indices(self, which: Sequence[int] | Array | None) -> Array:
        all_indices = np.arange(len(self.scores_))
        try:
            indices = all_indices if which is None else all_indices[np.atleast_1d(which).tolist()]
        except IndexError:
            raise InputError(
                f"Component indices must be integers from 0 to {all_indices[-1]}, got {which}."
            ) from None
        if len(set(indices)) < len(indices):
            raise InputError(f"Each component index may occur only once, got {which}.")
        return indices

    def _reconstruct_data(self, X: Data, which: Sequence[int] | Array, keep: bool) -> Data:
        if isinstance(X, mne.io.BaseRaw | mne.BaseEpochs):
            X = X.copy().load_data()
        else:
            X = X.copy() if isinstance(X, mne.Evoked) else np.array(X, float)
        blocks, indices = self._make_blocks(X), self._resolve_indices(which)
        patterns, filters = self.patterns_[:, indices], self.filters_[indices]
        for block_index in blocks.iter_block_indices():
            block = blocks.read_block(block_index)
            result = patterns @ (filters @ block)
            if not keep:
                np.subtract(block, result, out=result)
            blocks.write_block(block_index, result)
        return X
