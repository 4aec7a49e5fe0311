"""The DSS components of event-locked artifacts, and their projectors.

The field names of `ArtifactComponent` and `ArtifactTrace` are keys of the recording's sidecar.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import mne
import numpy as np

from cuvee.algorithms.artifacts.parameters import CLEANING, BlinkParameters, HeartbeatParameters
from cuvee.algorithms.types import Array
from cuvee.denoise.biases import EventAverage
from cuvee.denoise.channel_groups import iter_channel_types, iter_modalities
from cuvee.denoise.estimator import Denoiser
from cuvee.io.spans import make_good_sample_mask


@dataclass(frozen=True)
class ArtifactTrace:
    """The event average at the channel where a component's pattern is largest.

    Attributes
    ----------
    channel : str
    window : tuple of float
        In seconds from the event.
    before, after : list of float
        The average before and after projecting out this component and the stronger ones of the
        same artifact, in V, T or T/m.
    """

    channel: str
    window: tuple[float, float]
    before: list[float]
    after: list[float]


@dataclass(frozen=True)
class ArtifactComponent:
    """The component that one projector removes.

    Attributes
    ----------
    kind : {"blink", "heartbeat"}
    channel_type : {"eeg", "mag", "grad"}
    n_events : int
        The number of averaged events.
    score : float
        The power of the component's event average over that of its whole time course.
    pattern : dict of str to float
        The field at the peak of that average by channel name, in V, T or T/m.
    trace : ArtifactTrace
    """

    kind: str
    channel_type: str
    n_events: int
    score: float
    pattern: dict[str, float]
    trace: ArtifactTrace

    def make_projector(self, projector_number: int) -> mne.Projection:
        """Return the projector that removes `pattern`; `projector_number` ends its description."""
        vector = np.array([list(self.pattern.values())])
        return mne.Projection(
            data={
                "nrow": 1,
                "ncol": vector.size,
                "row_names": None,
                "col_names": list(self.pattern),
                "data": vector / np.linalg.norm(vector),
            },
            desc=f"DSS-{self.kind}-{self.channel_type}-{projector_number}",
        )


def _make_trace(
    average: Array, patterns: Array, channel_names: list[str], window: tuple[float, float]
) -> ArtifactTrace:
    """Return the trace of the last column of `patterns`, with all columns projected out."""
    peak_channel = np.abs(patterns[:, -1]).argmax()
    basis = np.linalg.qr(patterns)[0]
    before = average[peak_channel]
    after = before - basis[peak_channel] @ basis.T @ average
    return ArtifactTrace(channel_names[peak_channel], window, before.tolist(), after.tolist())


def _compute_null_score(denoiser: Denoiser, data: Array, epoch_samples: Array) -> float:
    """Return the best score of an average with alternating signs, in which the artifact cancels."""
    n_events, n_lags = epoch_samples.shape
    paired_samples = epoch_samples[: n_events // 2 * 2]
    signed_epochs = (
        (-1) ** index * data[:, samples] for index, samples in enumerate(paired_samples)
    )
    null_average = sum(signed_epochs) / len(paired_samples)
    return np.linalg.norm(denoiser.components(null_average), 2) ** 2 / n_lags


def fit_artifact_components(
    raw: mne.io.BaseRaw,
    kind: str,
    event_times: Array,
    parameters: BlinkParameters | HeartbeatParameters,
) -> Iterator[ArtifactComponent]:
    """Fit DSS to the event average, and select the components that exceed the null score.

    A modality has no components unless its first one is visible in single events.

    Parameters
    ----------
    raw : mne.io.Raw
        The high-pass filtered recording.
    kind : {"blink", "heartbeat"}
        The label of the components.
    event_times : array, shape (n_events,)
        In seconds from the first sample.
    parameters : BlinkParameters or HeartbeatParameters

    Yields
    ------
    ArtifactComponent
        One for each selected component and channel type.
    """
    sfreq, is_good, window = (
        raw.info["sfreq"],
        make_good_sample_mask(raw),
        parameters.projection_window,
    )
    lags = np.arange(round(window[0] * sfreq), round(window[1] * sfreq) + 1)
    epoch_samples = np.round(event_times * sfreq).astype(int)[:, None] + lags
    is_in_range = (epoch_samples >= 0) & (epoch_samples < len(is_good))
    is_usable = np.all(is_in_range & is_good.take(epoch_samples, mode="clip"), axis=1)
    event_times, epoch_samples = event_times[is_usable], epoch_samples[is_usable]
    n_events = len(event_times)
    if n_events < CLEANING.min_event_count:
        return
    for _, channel_names in iter_modalities(raw):
        data = raw.get_data(channel_names)
        denoiser = Denoiser(EventAverage(event_times, window), sfreq=sfreq)
        denoiser.fit(data, sample_weight=is_good)
        average = np.asarray(sum(data[:, samples] for samples in epoch_samples)) / n_events
        min_score = CLEANING.min_score_ratio * _compute_null_score(denoiser, data, epoch_samples)
        time_courses = denoiser.components(average)[: parameters.max_components]
        for index, time_course in enumerate(time_courses):
            score = float(denoiser.scores_[index])
            peak = time_course[np.abs(time_course).argmax()]
            if score < min_score or (index == 0 and abs(peak) < CLEANING.min_peak_amplitude):
                break
            peak_field = peak * denoiser.patterns_[:, index]
            # In a joint projector, the gradiometers' larger values would mask the magnetometers.
            for channel_type, type_names in iter_channel_types(raw, channel_names):
                has_type = np.isin(channel_names, type_names)
                pattern = dict(zip(type_names, peak_field[has_type].tolist(), strict=True))
                removed_patterns = denoiser.patterns_[has_type, : index + 1]
                trace = _make_trace(average[has_type], removed_patterns, type_names, window)
                yield ArtifactComponent(kind, channel_type, n_events, score, pattern, trace)
