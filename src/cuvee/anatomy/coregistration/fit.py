"""Coregistration of a recording with an anatomy: from a trans file, T1w landmarks or fiducials."""

from dataclasses import replace
from pathlib import Path

import mne
import numpy as np
from mne.transforms import apply_trans

from cuvee.algorithms.types import Array
from cuvee.anatomy.coregistration.digitization import Digitization
from cuvee.anatomy.coregistration.icp import compute_fit_error, fit_matched_points, run_icp
from cuvee.anatomy.coregistration.parameters import COREGISTRATION
from cuvee.anatomy.coregistration.transforms import (
    CoregistrationFit,
    convert_voxels_to_mri,
    make_scaling,
    read_trans,
)
from cuvee.anatomy.coregistration.validation import (
    COORDSYSTEM_REMEDY,
    check_digitization,
    check_fit,
    check_landmarks,
    check_trans_displacement,
)
from cuvee.anatomy.scalp import Scalp
from cuvee.bids.coregistration import CoregistrationSource, CoregistrationSpec, read_landmarks
from cuvee.derivatives.schemas.anatomy_sidecars import CoregistrationMethod
from cuvee.errors import InputError
from cuvee.io.channels import load_standard_montage


def fit_coregistration(info: mne.Info, scalp: Scalp, spec: CoregistrationSpec) -> CoregistrationFit:
    """Fit and validate the planned coregistration of a recording. Writes no file.

    Parameters
    ----------
    info : mne.Info
        With digitized points and sensor positions in head coordinates. Bad channels are ignored.
    scalp : Scalp
        Of the individual anatomy or of the template; see `cuvee.anatomy.individual.load_scalp`.
    spec : CoregistrationSpec

    Returns
    -------
    CoregistrationFit

    Raises
    ------
    InputError
        If `spec` has an error message, or an input or the fit fails validation.
    """
    if spec.error_message:
        raise InputError(spec.error_message)
    digitization = Digitization.from_info(info)
    match spec.source:
        case CoregistrationSource.TRANS_FILE:
            return load_trans_fit(digitization, scalp, spec.files[0])
        case CoregistrationSource.LANDMARKS:
            sidecar, image, volume = spec.files
            voxels = np.array(read_landmarks(sidecar, spec.session))
            landmarks = convert_voxels_to_mri(voxels, image, volume)
            return fit_landmarks(digitization, scalp, landmarks, sidecar)
        case CoregistrationSource.FIDUCIALS:
            return fit_fiducials(digitization, scalp, spec.is_individual)


def _find_improved_fit(
    digitization: Digitization, scalp: Scalp, head_to_mri: Array, target_fiducials: Array
) -> Array | None:
    """Return the ICP refinement of `head_to_mri` if it meets both improvement criteria."""
    if not (digitization.has_head_shape and scalp.is_measured):
        return None
    points, fiducials = digitization.points, digitization.fiducials
    refined = run_icp(
        scalp,
        head_to_mri,
        points,
        fiducials,
        target_fiducials[: len(fiducials)],
        allow_scaling=not digitization.has_meg,
    )
    initial_error = compute_fit_error(scalp, apply_trans(head_to_mri, points))
    refined_error = compute_fit_error(scalp, apply_trans(refined, points))
    max_error = min(
        COREGISTRATION.max_icp_error_ratio * initial_error,
        initial_error - COREGISTRATION.min_icp_improvement_m,
    )
    return refined if refined_error < max_error else None


def load_trans_fit(digitization: Digitization, scalp: Scalp, path: Path) -> CoregistrationFit:
    """Return the transform in the trans file `path` unmodified, or raise `InputError`."""
    check_digitization(digitization, require_fiducials=False)
    head_to_mri = read_trans(path)
    if np.array_equal(head_to_mri, np.eye(4)):
        raise InputError(f"{path} holds the identity transform; create a fit with `mne coreg`.")
    remedy = f"check that {path} was made for this recording and this anatomy"
    check_fit(digitization, scalp, head_to_mri, remedy)
    improved_fit = _find_improved_fit(digitization, scalp, head_to_mri, scalp.fiducials)
    if improved_fit is not None:
        check_trans_displacement(digitization.points, head_to_mri, improved_fit, remedy)
    trans = mne.Transform("head", "mri", head_to_mri)
    return CoregistrationFit(trans, method=CoregistrationMethod.TRANS_FILE)


def _select_marked_points(digitization: Digitization, scalp: Scalp, landmarks: Array) -> Array:
    """Return the fiducials, or CTF's three coils if the head shape shows that T1w marks those."""
    fiducials, coils = digitization.fiducials, digitization.coils
    if coils.shape != fiducials.shape or not digitization.has_head_shape:
        return fiducials

    def compute_error(points: Array) -> float:
        head_to_mri = fit_matched_points(points, landmarks, allow_scaling=False)
        return compute_fit_error(scalp, apply_trans(head_to_mri, digitization.points))

    return min(fiducials, coils, key=compute_error)


def fit_landmarks(
    digitization: Digitization, scalp: Scalp, landmarks: Array, sidecar: Path
) -> CoregistrationFit:
    """Match the fiducials to the landmarks of an individual's MRI, and refine by ICP if it helps.

    Parameters
    ----------
    digitization : Digitization
    scalp : Scalp
    landmarks : ndarray, shape (3, 3)
        LPA, nasion and RPA, in MRI coordinates and m.
    sidecar : Path
        The file that defines `landmarks`, for error messages.

    Returns
    -------
    CoregistrationFit
        Without MEG, the electrodes are scaled to the anatomy.
    """
    check_digitization(digitization)
    remedy = (
        f"correct the landmarks in {sidecar}, which must be voxel indices of that image, or "
        "provide a trans file"
    )
    fiducials = _select_marked_points(digitization, scalp, landmarks)
    digitization = replace(digitization, fiducials=fiducials)
    head_to_mri = fit_matched_points(fiducials, landmarks, allow_scaling=not digitization.has_meg)
    check_landmarks(apply_trans(head_to_mri, fiducials), landmarks, scalp, remedy)
    method = CoregistrationMethod.LANDMARKS
    improved_fit = _find_improved_fit(digitization, scalp, head_to_mri, landmarks)
    if improved_fit is not None:
        head_to_mri, method = improved_fit, CoregistrationMethod.LANDMARKS_ICP
    check_fit(digitization, scalp, head_to_mri, remedy)
    return CoregistrationFit.from_affine(head_to_mri, is_individual=True, method=method)


def _fit_standard_positions(digitization: Digitization) -> Array | None:
    """Return the head-to-MNI transform if electrodes or fiducials are the standard montage's."""
    if digitization.has_meg:
        return None
    positions, standard_positions = digitization.match_standard_electrodes()
    if len(positions) >= COREGISTRATION.min_standard_electrode_count:
        head_to_mni = fit_matched_points(positions, standard_positions, allow_scaling=True)
        max_error = np.abs(apply_trans(head_to_mni, positions) - standard_positions).max()
        if max_error < COREGISTRATION.standard_position_tolerance_m:
            return head_to_mni
    # Without scaling: scaled copies of these fiducials are assumed for caps in other spaces.
    mni_fiducials = np.array([load_standard_montage()[name] for name in ("lpa", "nasion", "rpa")])
    head_to_mni = fit_matched_points(digitization.fiducials, mni_fiducials, allow_scaling=False)
    max_error = np.abs(apply_trans(head_to_mni, digitization.fiducials) - mni_fiducials).max()
    return head_to_mni if max_error < COREGISTRATION.standard_fiducial_tolerance_m else None


def _shrink_scale(head_to_mri: Array, fiducials: Array, target_fiducials: Array) -> Array:
    """Refit the fiducials rigidly, with the scale of `head_to_mri` shrunk towards 1."""
    scale = np.linalg.det(head_to_mri) ** (COREGISTRATION.fiducial_scale_exponent / 3)
    scaling = make_scaling(scale)
    scaled_fiducials = apply_trans(scaling, fiducials)
    rigid = fit_matched_points(scaled_fiducials, target_fiducials, allow_scaling=False)
    return np.asarray(rigid @ scaling)


def fit_fiducials(
    digitization: Digitization, scalp: Scalp, is_individual: bool
) -> CoregistrationFit:
    """Match the fiducials to those of the anatomy, and refine by ICP if there is a head shape.

    Standard 10-05 positions carry no information on the subject's head shape, so they are not
    fitted but transformed from MNI space.

    Parameters
    ----------
    digitization : Digitization
    scalp : Scalp
    is_individual : bool
        If False, the template is scaled to the head. If True, the anatomy keeps its size, and
        without MEG the electrodes are scaled to it: only their contact points on the scalp matter.

    Returns
    -------
    CoregistrationFit
    """
    check_digitization(digitization)
    fiducials, targets = digitization.fiducials, scalp.fiducials
    allow_scaling = not (is_individual and digitization.has_meg)
    head_to_mri = fit_matched_points(fiducials, targets, allow_scaling)
    method = CoregistrationMethod.FIDUCIALS
    if (head_to_mni := _fit_standard_positions(digitization)) is not None:
        head_to_mri = np.linalg.inv(scalp.mri_to_mni) @ head_to_mni
        method = CoregistrationMethod.STANDARD_POSITIONS
    elif digitization.has_head_shape:
        head_to_mri = run_icp(
            scalp, head_to_mri, digitization.points, fiducials, targets, allow_scaling=allow_scaling
        )
        method = CoregistrationMethod.FIDUCIALS_ICP
    elif digitization.has_opm and not is_individual:
        head_to_mri = run_icp(
            scalp,
            head_to_mri,
            digitization.meg_positions,
            fiducials,
            targets,
            allow_scaling=allow_scaling,
            standoff=COREGISTRATION.opm_standoff_m,
        )
        method = CoregistrationMethod.FIDUCIALS_SENSOR_ICP
    elif not is_individual:
        head_to_mri = _shrink_scale(head_to_mri, fiducials, targets)
    check_fit(digitization, scalp, head_to_mri, f"{COORDSYSTEM_REMEDY}, or provide a trans file")
    return CoregistrationFit.from_affine(head_to_mri, is_individual, method)
