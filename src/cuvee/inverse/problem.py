"""The inputs that every inverse solution of one analysis has in common."""

from collections.abc import Sequence
from dataclasses import dataclass

import mne

from cuvee.anatomy.atlas import Atlas
from cuvee.config import InverseConfig
from cuvee.derivatives.enums import InverseMethod
from cuvee.inverse.source_model import SourceModel
from cuvee.preprocessing.channel_projection import ChannelProjection


@dataclass(frozen=True)
class InverseProblem:
    """The channels, the source model and the solver's settings."""

    info: mne.Info
    sensors: ChannelProjection
    forward: mne.Forward
    source_model: SourceModel
    method: InverseMethod
    alpha: float
    prior_labels: Sequence[mne.Label]

    @classmethod
    def from_settings(
        cls,
        settings: InverseConfig,
        info: mne.Info,
        forward: mne.Forward,
        atlas: Atlas,
        prior_labels: Sequence[mne.Label],
    ) -> InverseProblem:
        """Set up the problem for all channels of `info`."""
        sensors = ChannelProjection(info, info["ch_names"])
        source_model = SourceModel.from_forward(
            forward, sensors.channel_names, settings.orientation, atlas
        )
        method = InverseMethod(settings.method)
        return cls(info, sensors, forward, source_model, method, settings.alpha, prior_labels)
