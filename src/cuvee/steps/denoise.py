"""Average each condition, and reduce the response to its significant DSS components."""

from pathlib import Path

import mne

from cuvee.algorithms.covariance import COVARIANCE
from cuvee.algorithms.dss import DSS
from cuvee.algorithms.evoked_dss import EVOKED_DSS
from cuvee.algorithms.whitening import WHITENING
from cuvee.derivatives.schemas.base import serialize_parameters
from cuvee.derivatives.schemas.denoise_arrays import EvokedDSSFile
from cuvee.derivatives.schemas.denoise_sidecars import EvokedSidecar
from cuvee.inverse.source_model import get_leadfield
from cuvee.preprocessing.channel_projection import ChannelProjection
from cuvee.preprocessing.epoch_data import EpochData
from cuvee.preprocessing.evoked_denoising import denoise_evoked
from cuvee.preprocessing.parameters import CHANNEL_PROJECTION
from cuvee.preprocessing.windows import find_window_slice


def run(
    epochs: Path,
    noise_cov: Path,
    total_cov: Path,
    forward: Path,
    evoked_dss: Path,
    average: Path,
    condition_averages: Path,
    sidecar: Path,
    window: tuple[float, float],
) -> None:
    """Fit the components in `window` (s), and denoise the average of the whole epoch."""
    epoch_data = EpochData.from_file(epochs, None)
    mne.write_evokeds(condition_averages, epoch_data.compute_averages())
    trials = epoch_data.convert_to_epochs()
    measured, samples = trials.average(), find_window_slice(trials.times, window)
    trials.crop(*trials.times[samples][[0, -1]])
    projection = ChannelProjection(trials.info, trials.ch_names)
    leadfield = get_leadfield(mne.read_forward_solution(forward), projection.channel_names)

    dss_result = projection.fit_evoked_dss(
        trials, leadfield, mne.read_cov(noise_cov), mne.read_cov(total_cov)
    )
    denoised = denoise_evoked(measured, dss_result)

    EvokedDSSFile.from_result(dss_result).save(evoked_dss)
    measured.comment, denoised.evoked.comment = "measured", "denoised"
    mne.write_evokeds(average, [measured, denoised.evoked])
    EvokedSidecar(
        n_significant=dss_result.n_significant,
        scores=denoised.scores.tolist(),
        parameters=serialize_parameters(EVOKED_DSS, WHITENING, COVARIANCE, DSS, CHANNEL_PROJECTION),
    ).save(sidecar)
