"""Evoked DSS: the significant components of an average, and their surrogates under the null.

The bias is the trial average, weighted towards the typical frequencies of evoked responses. DSS
finds a component in any noise, so surrogate averages go through the same selection as the data.
Time is represented by `n_cosines` whitened DCT coefficients; see `whitening`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile

import numpy as np

from cuvee.algorithms import whitening
from cuvee.algorithms.covariance import compute_sample_covariance
from cuvee.algorithms.types import Array
from cuvee.algorithms.whitening import WHITENING

_BATCH_SIZE = 2**18  # array elements of surrogate data
_RESIDUAL_TOLERANCE = 1e-20  # relative energy at which a deflated average is rounding error
_MIN_VARIANCE = 1e-9  # keeps a whitener finite on noise-free trials


@dataclass(frozen=True)
class EvokedDSSParameters:
    """The constants of evoked DSS and of its component test."""

    surrogate_count: int = 199
    """Gives a minimum p-value of 0.005; the run time is proportional to it."""
    seed: int = 0
    """Of the sign flips and of the Gaussian surrogates."""
    significance_level: float = 0.025
    """The largest p-value of a component that is reported as a response."""
    imaging_level: float = 0.05
    """Components up to this p-value, and one more, enter the patch test, which decides."""
    nonsignificant_weight: float = 0.6
    """The weight of that extra component: it adds a weak response, but also noise, to the test."""
    max_components: int = 8
    """Bounds the run time of deflation and the size of the surrogates."""
    min_rank_per_component: int = 3
    """At most a third of the spatial dimensions become components; the others remain noise."""
    power_iteration_count: int = 6
    """Data and surrogates get the same count, so the test is valid without convergence."""
    corner_frequency: float = 18.0
    """Hz; evoked responses have most of their power below it."""
    highpass_factor: float = 2.0
    """The corner frequency rises by this multiple of the high-pass cutoff."""
    min_corner_index: int = 18
    """Nine cycles per window: a short window is chosen for a fast response."""
    rolloff_exponent: int = 6
    """The expected power falls as that of a third-order Butterworth low-pass filter."""
    spectrum_floor: float = 0.02
    """The minimum relative power, so that a strong high-frequency response is still detected."""
    lowpass_margin: float = 1.15
    """Cosines are kept up to this multiple of the low-pass cutoff, for its transition band."""
    max_corner_multiple: int = 10
    """Cosines are kept up to this multiple of the corner frequency, which bounds the run time."""
    min_signal_fraction: float = 0.4
    """The floor of a component's estimated signal power, as a fraction of its total power."""
    min_debiased_fraction: float = 0.01
    """The floor of a component's power after subtracting the selection bias; keeps it nonzero."""


EVOKED_DSS = EvokedDSSParameters()


@dataclass(frozen=True)
class EvokedDSSResult:
    """An average reduced to a few components, each with white noise of unit variance.

    The test has a separate whitener. Given trials, that one is invariant to their signs.

    Attributes
    ----------
    whitener : array, shape (rank, n_channels)
        The spatial whitener of the noise in the average.
    components : array, shape (rank, n_components)
        The whitened patterns of the significant components, and of at least one more.
    n_significant : int
        The number of significant components.
    is_exact : bool
        Whether the surrogates are sign-flipped trials, as opposed to a noise model.
    test_whitener : array, shape (rank, n_channels)
        The spatial whitener of the test.
    test_components : array, shape (rank, n_tested)
        The components under `test_whitener`.
    surrogate_components : array, shape (n_surrogates, rank, n_tested)
        The same for each surrogate average, in float32.
    dewhitener : array, shape (n_channels, rank)
        A right inverse of `whitener`; empty until the caller sets it.
    """

    whitener: Array
    components: Array
    n_significant: int
    is_exact: bool
    test_whitener: Array
    test_components: Array
    surrogate_components: Array
    dewhitener: Array = field(default_factory=lambda: np.empty(0))

    @property
    def patterns(self) -> Array:
        """The (n_channels, n_components) spatial patterns, in the units of the channels."""
        return np.asarray(self.dewhitener @ self.components)

    @property
    def test_rotation(self) -> Array:
        """The square rotation whose leading columns span the significant `test_components`.

        The two sets of components are whitened differently, so their order may differ.
        """
        white_patterns = self.test_whitener @ self.patterns
        coefficients = np.linalg.lstsq(
            white_patterns, self.test_components[:, : self.n_significant]
        )[0]
        return np.asarray(np.linalg.qr(coefficients, mode="complete")[0])

    @property
    def filters(self) -> Array:
        """The (n_components, n_channels) map from an average to the component time courses."""
        return np.asarray(np.linalg.pinv(self.components) @ self.whitener)


@dataclass(frozen=True)
class _Component:
    waveform: Array  # (n_cosines,), of unit norm
    score: float


def compute_response_spectrum(n_times: int, sfreq: float, highpass: float, lowpass: float) -> Array:
    """Compute the expected ratio of response power to noise power in each DCT cosine.

    Parameters
    ----------
    n_times : int
        The number of samples in the window.
    sfreq, highpass, lowpass : float
        The sampling frequency and the filter cutoffs of the data, in Hz.

    Returns
    -------
    array, shape (n_cosines,)
        The ratio relative to its maximum. Higher cosines are discarded.
    """
    cosines_per_hz = 2 * n_times / sfreq
    corner_frequency = EVOKED_DSS.corner_frequency + EVOKED_DSS.highpass_factor * highpass
    corner_index = max(cosines_per_hz * corner_frequency, EVOKED_DSS.min_corner_index)
    lowpass_index = EVOKED_DSS.lowpass_margin * cosines_per_hz * lowpass + 2
    n_cosines = int(min(n_times, lowpass_index, EVOKED_DSS.max_corner_multiple * corner_index))
    relative_frequencies = np.arange(n_cosines) / corner_index
    spectrum = 1 / (1 + relative_frequencies**EVOKED_DSS.rolloff_exponent)
    return np.maximum(spectrum, EVOKED_DSS.spectrum_floor)


def _compute_leading_component(averages: Array, spectrum: Array) -> tuple[Array, Array]:
    """Return the first component's waveform and score, for whitened (..., rank, n_cosines)."""
    spectrum = spectrum.astype(averages.dtype)
    weighted = averages * np.sqrt(spectrum)
    strongest_cosine = np.einsum("...cw,...cw->...w", weighted, weighted).argmax(axis=-1)
    pattern = np.take_along_axis(averages, strongest_cosine[..., None, None], axis=-1)
    for _ in range(EVOKED_DSS.power_iteration_count):
        pattern = weighted @ (weighted.swapaxes(-1, -2) @ pattern)
        pattern /= np.linalg.norm(pattern, axis=-2, keepdims=True)
    coefficients = (averages.swapaxes(-1, -2) @ pattern)[..., 0]
    score = coefficients**2 @ spectrum
    signal_energy = np.maximum(score - averages.shape[-2] - spectrum.sum(), 1)
    snr = signal_energy[..., None] * spectrum / spectrum.sum()
    waveform = coefficients * snr / (1 + snr)  # Wiener filter
    return waveform / np.linalg.norm(waveform, axis=-1, keepdims=True), score


def _extract_components(average: Array, spectrum: Array) -> list[_Component]:
    """Extract the components of a whitened (rank, n_cosines) average by spatial deflation."""
    rank, n_cosines = average.shape
    max_components = min(
        EVOKED_DSS.max_components, rank // EVOKED_DSS.min_rank_per_component, n_cosines
    )
    min_energy = _RESIDUAL_TOLERANCE * np.sum(average**2)
    components, residual = [], average
    for _ in range(max_components):
        waveform, score = _compute_leading_component(residual, spectrum)
        pattern = residual @ waveform
        residual = residual - np.outer(pattern, pattern @ residual) / (pattern @ pattern)
        components.append(_Component(waveform, float(score)))
        if np.sum(residual**2) <= min_energy:
            break
    return components


def _orthonormalize_waveforms(components: list[_Component]) -> Array:
    """Return an orthonormal (n_cosines, n_components) basis, in the order of `components`."""
    waveforms = np.array([component.waveform for component in components])
    return np.linalg.qr(waveforms.T)[0]


def _run_surrogate_test(
    average: Array, surrogate_batches: Iterable[Array], spectrum: Array, n_rows: int
) -> tuple[int, Array, Array]:
    """Test each component of an average against the leading components of the surrogates.

    Parameters
    ----------
    average : array, shape (rank, n_cosines)
        The whitened average.
    surrogate_batches : iterable of arrays, shape (batch_size, rank, n_cosines)
        Whitened averages under the null hypothesis.
    spectrum : array, shape (n_cosines,)
    n_rows : int
        Waveforms are selected on this many leading rows.

    Returns
    -------
    n_significant : int
    test_components : array, shape (rank, n_tested)
    surrogate_components : array, shape (n_surrogates, rank, n_tested)
        Column 0 is the surrogate's leading component, which is the null for the last test
        component. The other columns are its noise along the waveforms of the earlier ones.
    """
    components = _extract_components(average[:n_rows], spectrum)
    waveforms = _orthonormalize_waveforms(components).astype(np.float32)
    null_scores, null_components = [], []
    for batch in surrogate_batches:
        leading_waveforms, leading_scores = _compute_leading_component(batch[:, :n_rows], spectrum)
        leading_patterns = batch @ leading_waveforms[..., None]
        null_scores.append(leading_scores)
        null_components.append(np.concatenate([leading_patterns, batch @ waveforms], axis=2))
    scores = np.array([component.score for component in components])
    exceedance_counts = np.sum(np.concatenate(null_scores) >= scores[:, None], axis=1)
    p_values = np.maximum.accumulate(1 + exceedance_counts) / (1 + EVOKED_DSS.surrogate_count)
    n_significant = int(np.sum(p_values <= EVOKED_DSS.significance_level))
    n_tested = min(np.sum(p_values <= EVOKED_DSS.imaging_level) + 1, len(scores))
    test_components = average @ waveforms[:, :n_tested]
    return n_significant, test_components, np.concatenate(null_components)[..., :n_tested]


def _compute_shrinkage_factors(components: Array, spectrum: Array) -> Array:
    """Return a factor per whitened column, for the noise that selection adds to a weak one."""
    components = components[: WHITENING.cortical_rank]
    power = np.sum(components**2, axis=0)
    temporal_dof = spectrum.sum()
    signal_power = np.maximum(
        power - len(components) - temporal_dof, EVOKED_DSS.min_signal_fraction * power
    )
    debiased_fraction = np.maximum(1 - temporal_dof / power, EVOKED_DSS.min_debiased_fraction)
    return np.asarray(np.sqrt(debiased_fraction * signal_power / (signal_power + temporal_dof)))


def _compute_batch_sizes(surrogate_size: int) -> list[int]:
    """Return the number of surrogates in each batch, given the element count of one."""
    batch_size, total = max(_BATCH_SIZE // surrogate_size, 1), EVOKED_DSS.surrogate_count
    return [min(batch_size, total - start) for start in range(0, total, batch_size)]


def _generate_sign_flip_surrogates(trials: Array) -> Iterator[Array]:
    """Yield batches of sums of `trials` with random signs, the same signs on every call."""
    rng = np.random.default_rng(EVOKED_DSS.seed)
    for batch_size in _compute_batch_sizes(trials[0].size):
        signs = rng.choice(np.array([-1, 1], np.float32), (batch_size, len(trials)))
        yield np.tensordot(signs, trials, 1)


def _generate_gaussian_surrogates(average: Array) -> Iterator[Array]:
    """Yield batches of standard normal arrays with the shape of `average`."""
    rng = np.random.default_rng(EVOKED_DSS.seed)
    for batch_size in _compute_batch_sizes(average.size):
        yield rng.standard_normal((batch_size, *average.shape), np.float32)


def _remove_dominant_components(trials: Array, spectrum: Array) -> tuple[Array, Array]:
    """Return the trials less the components that exceed every surrogate, and a new whitener.

    A strong response survives sign flipping in part, and would mask a weaker one. It also dominates
    the variance along its pattern, so the (rank, rank) whitener restores the noise level there.
    """
    average = trials.sum(axis=0)
    identity = np.eye(len(average))
    max_null_score = max(
        _compute_leading_component(batch, spectrum)[1].max()
        for batch in _generate_sign_flip_surrogates(trials.astype(np.float32))
    )
    components = _extract_components(average, spectrum)
    dominant = list(takewhile(lambda component: component.score > max_null_score, components))
    if not dominant:
        return trials, identity
    waveforms = _orthonormalize_waveforms(dominant)
    trials = trials - average @ waveforms @ waveforms.T / len(trials)
    patterns = np.linalg.qr(average @ waveforms)[0]
    cosine_weights = np.sqrt(spectrum / spectrum.mean())
    residual_cov = len(trials) * compute_sample_covariance(patterns.T @ trials * cosine_weights)
    eigenvalues, eigenvectors = np.linalg.eigh(residual_cov)
    patterns = patterns @ eigenvectors
    gains = eigenvalues.clip(_MIN_VARIANCE, 1) ** -0.5
    return trials, identity + patterns * (gains - 1) @ patterns.T


def _run_sign_flip_test(
    trials: Array, total_whitener: Array, spectrum: Array
) -> tuple[int, Array, Array, Array]:
    """Return `n_significant`, `test_whitener`, `test_components` and `surrogate_components`."""
    test_whitener, temporal_whitener = whitening.estimate_trial_whiteners(
        trials, total_whitener, spectrum
    )
    white_trials = test_whitener @ (trials @ temporal_whitener) / np.sqrt(len(trials))
    null_trials, rewhitener = _remove_dominant_components(white_trials, spectrum)
    average = rewhitener @ white_trials.sum(axis=0)
    del white_trials  # this and `null_trials` each take half of the memory of `trials`
    surrogates = _generate_sign_flip_surrogates((rewhitener @ null_trials).astype(np.float32))
    del null_trials
    n_significant, test_components, surrogate_components = _run_surrogate_test(
        average, surrogates, spectrum, len(average)
    )
    if test_components.shape[1] > 1:
        test_components[:, -1] *= EVOKED_DSS.nonsignificant_weight
        surrogate_components[..., 0] *= EVOKED_DSS.nonsignificant_weight
    return n_significant, rewhitener @ test_whitener, test_components, surrogate_components


def decompose_trials(
    trials: Array, noise_whitener: Array, total_whitener: Array, spectrum: Array
) -> EvokedDSSResult:
    """Reduce the average of trials to its DSS components, with a sign-flip permutation test.

    Parameters
    ----------
    trials : array, shape (n_trials, n_channels, n_times)
    noise_whitener : array, shape (rank, n_channels)
        The whitener of a single trial's noise, from `rotate_to_leadfield_basis`.
    total_whitener : array, shape (rank, n_channels)
        The same for noise and response together, which is invariant to the signs of the trials.
    spectrum : array, shape (n_cosines,)
        From `compute_response_spectrum`.

    Returns
    -------
    EvokedDSSResult
        Without its `dewhitener`.

    References
    ----------
    de Cheveigné A, Simon JZ (2008). Denoising based on spatial filtering. Journal of Neuroscience
    Methods 171:331–339. doi:10.1016/j.jneumeth.2008.03.015
    """
    n_significant, test_whitener, test_components, surrogates = _run_sign_flip_test(
        trials, total_whitener, spectrum
    )
    trial_whitener, temporal_whitener = whitening.estimate_trial_whiteners(
        trials, noise_whitener, spectrum, subtract_average=True
    )
    whitener = np.sqrt(len(trials)) * trial_whitener
    average = whitener @ trials.mean(axis=0) @ temporal_whitener
    candidates = _extract_components(average[: WHITENING.cortical_rank], spectrum)
    components = average @ _orthonormalize_waveforms(candidates[: n_significant + 1])
    components *= _compute_shrinkage_factors(components, spectrum)
    is_exact = True
    return EvokedDSSResult(
        whitener, components, n_significant, is_exact, test_whitener, test_components, surrogates
    )


def decompose_average(
    average: Array, whitener: Array, spectrum: Array, n_drift: int
) -> EvokedDSSResult:
    """Reduce an average to its DSS components, with an approximate test against Gaussian noise.

    Parameters
    ----------
    average : array, shape (n_channels, n_times)
    whitener : array, shape (rank, n_channels)
        The whitener of the noise in `average`, from `rotate_to_leadfield_basis`.
    spectrum : array, shape (n_cosines,)
        From `compute_response_spectrum`.
    n_drift : int
        The number of lowest cosines that may hold drift.

    Returns
    -------
    EvokedDSSResult
        Without its `dewhitener`.
    """
    white_average = whitener @ average
    temporal_whitener = whitening.estimate_temporal_whitener(white_average, spectrum, n_drift)
    white_average = white_average @ temporal_whitener
    n_significant, test_components, surrogates = _run_surrogate_test(
        white_average,
        _generate_gaussian_surrogates(white_average),
        spectrum,
        WHITENING.cortical_rank,
    )
    components = test_components * _compute_shrinkage_factors(test_components, spectrum)
    surrogates *= np.sqrt(whitening.estimate_variance_inflation(white_average, spectrum))
    is_exact = False
    return EvokedDSSResult(
        whitener, components, n_significant, is_exact, whitener, test_components, surrogates
    )


def convert_to_difference_trials(trials: Array, n_condition: int) -> None:
    """Centre and scale trials in place, so that the expectation of each is the difference wave.

    Parameters
    ----------
    trials : array, shape (n_trials, n_channels, n_times)
        The trials of the condition, followed by those of the subtracted condition. Afterwards
        their mean is the difference of the two averages.
    n_condition : int
        The number of trials of the first condition.
    """
    n_trials = len(trials)
    n_against = n_trials - n_condition
    condition_mean = trials[:n_condition].mean(axis=0)
    against_mean = trials[n_condition:].mean(axis=0)
    trials -= (n_against * condition_mean + n_condition * against_mean) / n_trials
    trials[:n_condition] *= n_trials / n_condition
    trials[n_condition:] *= -n_trials / n_against
