"""Simulated transforms are recovered, and invalid digitizations are rejected."""

from dataclasses import replace

import mne
import nibabel as nib
import numpy as np
import pytest
from mne.transforms import apply_trans
from support.individual_anatomy import (
    MNI_TO_MRI,
    make_affine,
    simulate_digitization,
    write_individual,
)

from cuvee.anatomy import template
from cuvee.anatomy.coregistration.digitization import Digitization
from cuvee.anatomy.coregistration.fit import (
    fit_coregistration,
    fit_fiducials,
    fit_landmarks,
    load_trans_fit,
)
from cuvee.anatomy.coregistration.quality import collect_figure_points, measure_quality
from cuvee.anatomy.coregistration.transforms import convert_voxels_to_mri
from cuvee.anatomy.individual import load_scalp
from cuvee.anatomy.scalp import Scalp
from cuvee.bids.coregistration import CoregistrationSource, CoregistrationSpec
from cuvee.bids.freesurfer import FreeSurferSubject
from cuvee.derivatives.schemas.anatomy_sidecars import CoregistrationMethod
from cuvee.errors import InputError
from cuvee.simulation import head_models

POINTS, TRIANGLES = template.read_scalp_mesh()
SCALP = Scalp.from_mesh(
    (apply_trans(MNI_TO_MRI, POINTS), TRIANGLES),
    apply_trans(MNI_TO_MRI, template.read_scalp().fiducials),
    np.linalg.inv(MNI_TO_MRI),
    is_measured=True,
)
# The subject's true fiducials differ from the anatomy's estimates.
LANDMARKS = SCALP.project_points(
    SCALP.fiducials + 1e-3 * np.array([[0, 9, 8], [2, 0, -6], [0, 4, 11]])
)
EEG_INFO, TRUE_TRANS = simulate_digitization(SCALP, LANDMARKS)
EEG = Digitization.from_info(EEG_INFO)
MEG = Digitization.from_info(simulate_digitization(SCALP, LANDMARKS, meg=True)[0])
MEG_NO_SHAPE = replace(MEG, points=np.empty((0, 3)))
CORTEX_POINTS = apply_trans(
    np.linalg.inv(TRUE_TRANS) @ MNI_TO_MRI, template.read_surface("white", "lh")[0] / 1e3
)


def compute_error_mm(fit, true_trans=TRUE_TRANS):
    expected = apply_trans(true_trans, CORTEX_POINTS)
    displacements = apply_trans(fit.head_to_mri, CORTEX_POINTS) - expected
    return 1e3 * np.linalg.norm(displacements, axis=1).mean()


def transform_fields(digitization, matrix, *field_names):
    transformed = {name: apply_trans(matrix, getattr(digitization, name)) for name in field_names}
    if "points" in field_names:
        transformed["electrodes"] = dict(
            zip(digitization.electrodes, transformed["points"], strict=False)
        )
    return replace(digitization, **transformed)


def write_trans(directory, matrix, frames=("head", "mri")):
    mne.write_trans(directory / "x-trans.fif", mne.Transform(*frames, matrix), overwrite=True)
    return directory / "x-trans.fif"


@pytest.mark.parametrize("digitization", [EEG, MEG], ids=["EEG", "MEG"])
def test_head_shape_corrects_the_fiducials_despite_outliers(digitization):
    points = np.vstack([digitization.points, 1.5 * digitization.points[:5]])
    fit = fit_fiducials(replace(digitization, points=points), SCALP, is_individual=True)
    assert compute_error_mm(fit) < 2.5
    assert fit.scale == 1
    np.testing.assert_allclose(
        fit.electrode_transform, np.eye(4), atol=0.02 if digitization is EEG else 1e-9
    )


def test_without_a_head_shape_the_distances_and_a_warning_are_reported():
    fit = fit_fiducials(MEG_NO_SHAPE, SCALP, is_individual=True)
    assert 5 < compute_error_mm(fit) < 20
    quality = measure_quality(MEG_NO_SHAPE, SCALP, fit)
    assert quality.scalp_distance_mm is None
    assert "No head shape" in quality.warnings[0]
    figure_points = collect_figure_points(MEG_NO_SHAPE, SCALP, fit)
    distances_mm = 1e3 * np.linalg.norm(
        figure_points.meg_positions[:, None] - figure_points.scalp_points, axis=2
    ).min(axis=1)
    assert quality.sensor_distance_mm == pytest.approx(np.median(distances_mm), abs=1.5)
    assert quality.nearest_sensor_mm == pytest.approx(distances_mm.min(), abs=1.5)
    assert 80 < quality.head_radius_mm < 95


@pytest.mark.parametrize("head_scale", [0.85, 1.1])
def test_template_is_scaled_to_the_head(head_scale):
    info, true_trans = simulate_digitization(template.read_scalp(), template.read_scalp().fiducials)
    digitization = transform_fields(
        Digitization.from_info(info), make_affine(scale=head_scale), "points", "fiducials"
    )
    fit = fit_fiducials(digitization, template.read_scalp(), is_individual=False)
    assert fit.scale == pytest.approx(head_scale, rel=0.01)
    assert compute_error_mm(fit, true_trans @ make_affine(scale=1 / head_scale)) < 1.5


def test_standard_positions_are_transformed_from_mni_space():
    digitization = Digitization.from_info(head_models.make_eeg_info())
    positions, standard_positions = digitization.match_standard_electrodes()
    fit = fit_fiducials(digitization, template.read_scalp(), is_individual=False)
    np.testing.assert_allclose(apply_trans(fit.trans, positions), standard_positions, atol=1e-5)
    fit = fit_fiducials(digitization, SCALP, is_individual=True)
    mri_positions = apply_trans(fit.trans, apply_trans(fit.electrode_transform, positions))
    np.testing.assert_allclose(
        mri_positions, apply_trans(MNI_TO_MRI, standard_positions), atol=1e-5
    )


def test_correct_landmarks_are_kept_and_displaced_ones_refined():
    fit = fit_landmarks(MEG, SCALP, LANDMARKS, "T1w.json")
    assert (fit.method, compute_error_mm(fit) < 0.01) == ("T1w landmarks", True)
    fit = fit_landmarks(MEG, SCALP, LANDMARKS + np.array([0, 0.006, 0.007]), "T1w.json")
    assert (fit.method, compute_error_mm(fit) < 2.5) == ("T1w landmarks, refined by ICP", True)
    with_hair = replace(MEG, points=MEG.points + 0.003 * MEG.points / 0.1)
    assert compute_error_mm(fit_landmarks(with_hair, SCALP, LANDMARKS, "T1w.json")) < 0.01


def test_voxels_of_an_oblique_image_are_converted_to_mri_coordinates(tmp_path):
    to_scanner, centre = make_affine((10, 80, -5), (-9e4, 7e4, 5e4), [1.2, -1, 0.8]), [5.0, -20, 31]
    conformed = np.array([[-1.0, 0, 0, 2], [0, 0, 1, -2], [0, -1, 0, 2], [0, 0, 0, 1]])
    conformed[:3, 3] += centre
    nib.Nifti1Image(np.zeros((2, 2, 2), "u1"), to_scanner).to_filename(tmp_path / "T1w.nii")
    nib.MGHImage(np.zeros((4, 4, 4), "u1"), conformed).to_filename(tmp_path / "T1.mgz")
    voxels = apply_trans(np.linalg.inv(to_scanner), 1e3 * LANDMARKS + centre)
    mri_points = convert_voxels_to_mri(voxels, tmp_path / "T1w.nii", tmp_path / "T1.mgz")
    np.testing.assert_allclose(mri_points, LANDMARKS, atol=1e-6)


@pytest.mark.parametrize(
    "digitization", [EEG, MEG, MEG_NO_SHAPE], ids=["EEG", "MEG", "no head shape"]
)
@pytest.mark.parametrize(
    "landmarks",
    [LANDMARKS[::-1], LANDMARKS[:, [0, 2, 1]], LANDMARKS + np.array([0, 0.04, 0]), 0 * LANDMARKS],
    ids=["ears swapped", "axes swapped", "another scan", "placeholders"],
)
def test_wrong_landmarks_are_rejected(digitization, landmarks):
    with pytest.raises(InputError, match=r"landmarks in T1w\.json.*trans file"):
        fit_landmarks(digitization, SCALP, landmarks, "T1w.json")


def test_trans_file_is_used_unmodified_in_either_direction(tmp_path):
    perturbed_trans = make_affine(mm=(2, 0, 1)) @ TRUE_TRANS
    assert (
        compute_error_mm(
            load_trans_fit(MEG, SCALP, write_trans(tmp_path, perturbed_trans)), perturbed_trans
        )
        < 0.001
    )
    inverse_path = write_trans(tmp_path, np.linalg.inv(TRUE_TRANS), ("mri", "head"))
    assert (
        compute_error_mm(
            load_trans_fit(replace(MEG_NO_SHAPE, fiducials=np.empty((0, 3))), SCALP, inverse_path)
        )
        < 0.001
    )


@pytest.mark.parametrize(
    ("digitization", "matrix", "message"),
    [
        (MEG_NO_SHAPE, np.eye(4), "identity"),
        (MEG_NO_SHAPE, TRUE_TRANS @ make_affine((0, 0, 90)), "fiducials lie"),
        (MEG_NO_SHAPE, TRUE_TRANS @ make_affine(scale=0.9), "not a rigid"),
        (MEG_NO_SHAPE, TRUE_TRANS @ make_affine(scale=[-1, 1, 1]), "not a rigid"),
        (MEG, TRUE_TRANS @ make_affine(mm=(0, 0, -19)), "from the scalp|much better"),
        (MEG, TRUE_TRANS @ make_affine(mm=(12, 0, 0)), "much better 1. mm away"),
        (EEG, TRUE_TRANS @ make_affine((0, 12, 0)), "much better"),
    ],
)
def test_wrong_trans_file_is_rejected(tmp_path, digitization, matrix, message):
    with pytest.raises(InputError, match=message) as error:
        load_trans_fit(digitization, SCALP, write_trans(tmp_path, matrix))
    assert "x-trans.fif" in str(error.value)


@pytest.mark.parametrize("is_individual", [False, True])
@pytest.mark.parametrize(
    ("digitization", "message"),
    [
        (transform_fields(EEG, make_affine(scale=10), "points", "fiducials"), "radius of 9"),
        (transform_fields(EEG, make_affine(scale=0.1), "points"), "radius of 9"),
        (
            transform_fields(MEG_NO_SHAPE, make_affine(scale=0.1), "fiducials"),
            "template's size|fiducials lie",
        ),
        (transform_fields(EEG, make_affine(scale=[-1, 1, 1]), "points"), "their names"),
        (transform_fields(EEG, make_affine((0, 0, 90)), "points"), "their names"),
        (transform_fields(MEG, make_affine((0, 180, 0)), "points"), "upside down"),
        (transform_fields(MEG, make_affine(scale=[0.5, 1.5, 1]), "points"), "from the scalp"),
        (transform_fields(MEG, make_affine(scale=[1, 0.01, 1]), "fiducials"), "collinear"),
        (replace(MEG, fiducials=np.empty((0, 3))), "no fiducials"),
        (transform_fields(MEG, make_affine(mm=(0, 0, -58)), "meg_positions"), "inside the head"),
        (
            transform_fields(MEG_NO_SHAPE, make_affine(mm=(0, 0, 120)), "meg_positions"),
            "from the head",
        ),
    ],
)
def test_invalid_digitizations_are_rejected(digitization, message, is_individual):
    with pytest.raises(InputError, match=message):
        fit_fiducials(
            digitization, SCALP if is_individual else template.read_scalp(), is_individual
        )


@pytest.mark.parametrize("is_individual", [False, True])
@pytest.mark.parametrize("has_head_shape", [False, True])
def test_on_scalp_sensors_are_accepted(is_individual, has_head_shape):
    info = simulate_digitization(SCALP, LANDMARKS, meg=True)[0]
    scalp_points = SCALP.project_points(apply_trans(TRUE_TRANS, MEG.points))
    sensor_positions = apply_trans(
        np.linalg.inv(TRUE_TRANS), scalp_points + 0.07 * (scalp_points - scalp_points.mean(axis=0))
    )
    info = mne.pick_info(info, range(len(sensor_positions)))
    info["dev_head_t"] = mne.Transform("meg", "head")
    for channel, position in zip(info["chs"], sensor_positions, strict=True):
        channel["loc"][:3], channel["coil_type"] = position, 8002
    digitization = Digitization.from_info(info)
    digitization = (
        digitization if has_head_shape else replace(digitization, points=MEG_NO_SHAPE.points)
    )
    scalp = SCALP if is_individual else template.read_scalp()
    use_landmarks = is_individual and not has_head_shape
    fit = (
        fit_landmarks(digitization, scalp, LANDMARKS, "")
        if use_landmarks
        else fit_fiducials(digitization, scalp, is_individual)
    )
    assert 3 < measure_quality(digitization, scalp, fit).sensor_distance_mm < 9


def test_missing_channel_and_device_positions_are_rejected():
    info = head_models.make_meg_info()
    info["chs"][4]["loc"][:] = np.nan
    with pytest.raises(InputError, match=f"{info.ch_names[4]} have no position"):
        Digitization.from_info(info)
    info["bads"], info["dev_head_t"] = [info.ch_names[4]], None
    with pytest.raises(InputError, match=r"info\['dev_head_t'\] is missing"):
        Digitization.from_info(info)


def test_planned_coregistration_is_fitted_without_an_output_directory(tmp_path):
    scalp = load_scalp(FreeSurferSubject(write_individual(tmp_path / "sub-01")))
    info, true_trans = simulate_digitization(scalp, scalp.fiducials)
    fit = fit_coregistration(info, scalp, CoregistrationSpec(is_individual=True))
    assert (fit.method, fit.scale) == (CoregistrationMethod.FIDUCIALS_ICP, 1)
    assert compute_error_mm(fit, true_trans) < 2.5
    files = (write_trans(tmp_path, true_trans),)
    spec = CoregistrationSpec(CoregistrationSource.TRANS_FILE, files, is_individual=True)
    assert fit_coregistration(info, scalp, spec).method is CoregistrationMethod.TRANS_FILE


def test_planned_coregistration_raises_for_mirrored_electrodes_and_planning_errors():
    info, scalp = EEG_INFO.copy(), load_scalp(None)
    with pytest.raises(InputError, match="found by planning"):
        spec = CoregistrationSpec(CoregistrationSource.TRANS_FILE, (), "found by planning")
        fit_coregistration(info, scalp, spec)
    for channel in info["chs"]:
        channel["loc"][0] *= -1
    with pytest.raises(InputError, match="standard positions of their names"):
        fit_coregistration(info, scalp, CoregistrationSpec())
