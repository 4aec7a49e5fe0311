"""Denoising of an evoked response: its projection onto the significant DSS components."""

from dataclasses import dataclass

import mne
import numpy as np

from cuvee.algorithms.dss import fit_dss
from cuvee.algorithms.evoked_dss import EvokedDSSResult
from cuvee.algorithms.types import Array


@dataclass(frozen=True)
class DenoisedEvoked:
    """An average that is reconstructed from its significant components.

    Attributes
    ----------
    evoked : mne.Evoked
        All zero if no component is significant.
    scores : array, shape (n_significant,)
        The whitened energy along each principal axis of those components, in descending order.
    """

    evoked: mne.Evoked
    scores: Array


def denoise_evoked(evoked: mne.Evoked, dss_result: EvokedDSSResult) -> DenoisedEvoked:
    """Project an average onto the significant components of evoked DSS.

    Parameters
    ----------
    evoked : mne.Evoked
        Not modified. It has the channels of `dss_result`, and may be longer than the fitted window.
    dss_result : EvokedDSSResult
        With its `dewhitener`.

    Returns
    -------
    DenoisedEvoked
    """
    n_significant = dss_result.n_significant
    components = dss_result.components[:, :n_significant]
    # In whitened coordinates the baseline covariance is the identity.
    white_dss = fit_dss(np.eye(len(components)), components @ components.T)
    white_projector = white_dss.compute_projector(n_significant)
    projector = dss_result.dewhitener @ white_projector @ dss_result.whitener
    denoised = evoked.copy()
    denoised.data = projector @ evoked.data
    return DenoisedEvoked(denoised, white_dss.scores[:n_significant])
