"""The default inverse solver, from MNE objects to an `Estimate`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import mne

from cuvee.algorithms.evoked_dss import EvokedDSSResult
from cuvee.algorithms.patch_model.detection import rank_candidates
from cuvee.algorithms.threads import limit_blas_threads
from cuvee.anatomy.individual import IndividualAnatomy
from cuvee.bids.freesurfer import FreeSurferSubject
from cuvee.errors import InputError
from cuvee.inverse.candidates import find_candidates
from cuvee.inverse.estimate import Estimate
from cuvee.inverse.source_model import Orientation, SourceModel
from cuvee.preprocessing.channel_projection import ChannelProjection, get_data_channel_names


def localize_response(
    average: mne.Evoked,
    response: EvokedDSSResult,
    sensors: ChannelProjection,
    source_model: SourceModel,
    alpha: float | None,
    priors: Sequence[mne.Label],
) -> Estimate:
    """Localise the DSS components of an evoked response with the patch model.

    The noise covariance and the lead field are those from before DSS, since the absence of signal
    in the other dimensions constrains the sources.

    Parameters
    ----------
    average : mne.Evoked
    response : EvokedDSSResult
    sensors : ChannelProjection
    source_model : SourceModel
    alpha : float or None
        The significance level. None skips the test.
    priors : sequence of mne.Label
        Regions where sources are expected.

    Returns
    -------
    estimate : Estimate
        In A·m.
    """
    candidate_set = find_candidates(
        response.whitener, response.components, response.patterns, sensors, source_model, priors
    )
    ranking = []
    if alpha is not None:
        ranking = rank_candidates(
            candidate_set.candidates,
            source_model.leadfield,
            response,
            source_model.patch_prior,
            candidate_set.posterior,
        )
    return Estimate(
        **candidate_set.get_estimate_fields(ranking),
        time_courses=response.filters @ sensors.get_data(average),
        tmin=average.times[0],
        tstep=1 / average.info["sfreq"],
        alpha=alpha,
    )


def _select_channels(info: mne.Info, forward: mne.Forward, noise_cov: mne.Covariance) -> list[str]:
    """Return the data channels that `forward` models and that no input marks as bad."""
    forward_channels = set(forward.ch_names)
    good_channels = get_data_channel_names(info, [*noise_cov["bads"], *forward["info"]["bads"]])
    channel_names = [name for name in good_channels if name in forward_channels]
    if not channel_names:
        raise InputError(
            f"data ({len(good_channels)} good MEG and EEG channels) and forward "
            f"({len(forward_channels)} channels) have no good channel in common."
        )
    return channel_names


def find_sources(
    data: mne.Evoked | mne.BaseEpochs,
    forward: mne.Forward,
    noise_cov: mne.Covariance,
    *,
    orientation: Orientation = "auto",
    alpha: float = 0.05,
    priors: Sequence[mne.Label] = (),
    subjects_dir: Path | str | None = None,
) -> Estimate:
    """Find the cortical patches that generate an evoked response, each with a p-value.

    Parameters
    ----------
    data : mne.Evoked or mne.Epochs
        An average or, for an exact test, its trials. Crop it to the times of interest.
    forward : mne.Forward
        On a cortical surface. Its channels that are good in `data` are used.
    noise_cov : mne.Covariance
        Of single trials; the `nave` of an average scales it.
    orientation : {"auto", "fixed", "loose", "free"}
        "auto" is fixed if `forward` is, free on fsaverage, and otherwise loose.
    alpha : float
        Patches with a corrected p-value below this are detected.
    priors : sequence of mne.Label
        Regions where sources are expected. They affect the map, but not the test.
    subjects_dir : path-like, optional
        The FreeSurfer subjects directory. With it, an individual's patches get MNI coordinates
        and region names, and `priors` may be labels of fsaverage.

    Returns
    -------
    estimate : Estimate
        `stc` holds the detected patches and `unthresholded` the map before the test, both in A·m.
        `clusters` is a table with one row per detected patch.

    References
    ----------
    de Cheveigné A, Simon JZ (2008). Denoising based on spatial filtering. Journal of Neuroscience
    Methods 171:331–339. doi:10.1016/j.jneumeth.2008.03.015

    Feng Z, Guan C, Sun Y (2025). Block-Champagne: a novel Bayesian framework for imaging extended
    E/MEG source. IEEE Transactions on Medical Imaging. doi:10.1109/TMI.2025.3642620
    """
    if not 0 < alpha <= 1:
        raise InputError(f"alpha must be in (0, 1], got {alpha}.")
    channel_names = _select_channels(data.info, forward, noise_cov)
    data_grade = data.compensation_grade or 0
    forward_grade = forward["info"].compensation_grade or 0
    if data_grade != forward_grade:
        raise InputError(
            f"forward has compensation grade {forward_grade}, but data has grade {data_grade}; "
            "compute the forward model from data.info."
        )
    with limit_blas_threads():
        sensors = ChannelProjection(data.info, channel_names, noise_cov["projs"])
        source_model = SourceModel.from_forward(forward, channel_names, orientation)
        if subjects_dir and not source_model.atlas:
            subject = FreeSurferSubject(Path(subjects_dir) / str(source_model.subject))
            source_model = replace(
                source_model, atlas=IndividualAnatomy(subject).make_atlas(forward["src"])
            )
        average = data if isinstance(data, mne.Evoked) else data.average()
        response = sensors.fit_evoked_dss(data, source_model.leadfield, noise_cov)
        return localize_response(average, response, sensors, source_model, alpha, priors)


def localize(
    evoked: mne.Evoked | mne.BaseEpochs,
    forward: mne.Forward,
    noise_cov: mne.Covariance,
    *,
    orientation: Orientation = "auto",
    alpha: float = 0.05,
    priors: Sequence[mne.Label] = (),
    subjects_dir: Path | str | None = None,
) -> mne.SourceEstimate:
    """Estimate the currents of the patches that `find_sources` detects.

    Parameters
    ----------
    evoked : mne.Evoked or mne.Epochs
        An average or, for an exact test, its trials. Crop it to the times of interest.
    forward, noise_cov, orientation, alpha, priors, subjects_dir
        As for `find_sources`.

    Returns
    -------
    stc : mne.SourceEstimate
        In A·m: signed for fixed orientation, else the magnitude. All zero if no patch is detected.
    """
    return find_sources(
        evoked,
        forward,
        noise_cov,
        orientation=orientation,
        alpha=alpha,
        priors=priors,
        subjects_dir=subjects_dir,
    ).stc
