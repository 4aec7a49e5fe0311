"""The forward model (lead field) of a coregistered recording."""

from copy import deepcopy

import mne
from mne.transforms import apply_trans

from cuvee.algorithms.types import Array
from cuvee.anatomy.coregistration.transforms import CoregistrationFit
from cuvee.anatomy.parameters import BEM
from cuvee.errors import InputError
from cuvee.io.channels import is_valid_position


def check_reference_channels(info: mne.Info) -> None:
    """Raise `InputError` if gradient-compensated data lack their MEG reference channels."""
    if not info.compensation_grade:
        return
    picks = mne.pick_types(info, ref_meg=True, exclude=())
    reference_names = {info["ch_names"][index] for index in picks}
    required_sets = (set(compensator["data"]["col_names"]) for compensator in info["comps"])
    if not any(required <= reference_names for required in required_sets):
        raise InputError(
            f"The data have compensation grade {info.compensation_grade}, but their reference "
            "channels are missing; provide the recording with them."
        )


def _prepare_sensor_info(info: mne.Info, electrode_transform: Array) -> mne.Info:
    """Return a copy with every sensor that has a position, and the electrodes transformed."""
    picks = mne.pick_types(info, meg=True, eeg=True, ref_meg=True, exclude=())
    picks = [index for index in picks if is_valid_position(info["chs"][index]["loc"][:3])]
    info = mne.pick_info(info, picks)
    for index in mne.pick_types(info, eeg=True, exclude=()):
        location = info["chs"][index]["loc"]
        location[:3] = apply_trans(electrode_transform, location[:3])
    return info


def _scale_anatomy(
    src: mne.SourceSpaces, bem: mne.bem.ConductorModel, scale: float
) -> tuple[mne.SourceSpaces, mne.bem.ConductorModel]:
    """Return scaled copies. The BEM solution stays valid: solid angles are scale-invariant."""
    src, bem = src.copy(), deepcopy(bem)
    for surface in (*src, *bem["surfs"]):
        surface["rr"] = surface["rr"] * scale
    for surface in bem["surfs"]:
        mne.surface.complete_surface_info(surface, copy=False)
    return src, bem


def count_excluded_sources(forward: mne.Forward, src: mne.SourceSpaces) -> int:
    """Return the number of sources of `src` that `forward` omits, as outside the inner skull."""
    return int(sum(space["nuse"] for space in src) - forward["nsource"])


def make_forward(
    info: mne.Info, fit: CoregistrationFit, src: mne.SourceSpaces, bem: mne.bem.ConductorModel
) -> mne.Forward:
    """Compute the forward model with MNE-Python (Gramfort et al., 2013).

    Parameters
    ----------
    info : mne.Info
        Every MEG and EEG channel with a position is modelled, including bad ones.
    fit : CoregistrationFit
        The head-to-MRI transform, the scale of the anatomy and the transform of the electrodes.
    src : mne.SourceSpaces
        Unscaled.
    bem : mne.bem.ConductorModel
        Unscaled; EEG requires three layers.

    Returns
    -------
    mne.Forward
        With free orientations, and without the sources outside the inner skull.
    """
    supports_eeg = len(bem["surfs"]) == 3
    if len(mne.pick_types(info, eeg=True, ref_meg=False)) and not supports_eeg:
        raise InputError(
            "The recording has EEG channels that its channels.tsv does not list, so a one-layer "
            "BEM was solved; add them to channels.tsv."
        )
    check_reference_channels(info)
    if fit.scale != 1:
        src, bem = _scale_anatomy(src, bem, fit.scale)
    forward = mne.make_forward_solution(
        _prepare_sensor_info(info, fit.electrode_transform),
        fit.trans,
        src,
        bem,
        eeg=supports_eeg,
        # Reference channels matter only through compensation, and MNE rejects KIT's.
        ignore_ref=not info.compensation_grade,
        # The coregistration has validated sensor depths, with a tolerance for on-scalp sensors.
        on_inside="ignore",
    )
    outside_fraction = 1 - forward["nsource"] / sum(space["nuse"] for space in src)
    if outside_fraction > BEM.max_outside_source_fraction:
        raise InputError(
            f"{outside_fraction:.0%} of the cortex of {src[0]['subject_his_id']} lies outside its "
            f"bem/inner_skull.surf (limit {BEM.max_outside_source_fraction:.0%}); correct that "
            "surface, or recreate it with `mne watershed_bem`."
        )
    return forward
