"""A CTF dataset's landmarks and head shape are added in the head coordinates of its coils."""

import json

import mne
import numpy as np
import pytest
from mne.io.constants import FIFF
from mne.transforms import apply_trans
from support.individual_anatomy import make_affine

from cuvee.anatomy import template
from cuvee.anatomy.coregistration.digitization import Digitization
from cuvee.anatomy.coregistration.fit import fit_fiducials, fit_landmarks
from cuvee.errors import InputError
from cuvee.io.channels import get_dig_points
from cuvee.io.digitization import apply_meg_digitization
from cuvee.simulation import head_models

SCALP = template.read_scalp()
NAMES = "lpa", "nasion", "rpa"
MRI_COILS = SCALP.project_points(
    SCALP.fiducials + 1e-3 * np.array([[0, 9, 0], [0, 0, 20], [0, 3, 0]])
)
MRI_SHAPE = SCALP.points[SCALP.points[:, 2] > -0.02][::8]
MRI_TO_HEAD = mne.channels.compute_native_head_t(
    mne.channels.make_dig_montage(**dict(zip(NAMES, MRI_COILS, strict=True)), coord_frame="mri")
)["trans"]


def convert_to_ctf_cm(mri_points):
    left, nasion, right = MRI_COILS
    origin = (left + right) / 2
    x = (nasion - origin) / np.linalg.norm(nasion - origin)
    y = (left - origin) - x * ((left - origin) @ x)
    y /= np.linalg.norm(y)
    return 100 * (mri_points - origin) @ np.array([x, y, np.cross(x, y)]).T


def make_raw():
    info = head_models.make_meg_info()
    coils = dict(zip(NAMES, apply_trans(MRI_TO_HEAD, MRI_COILS), strict=True))
    locations = [channel["loc"].copy() for channel in info["chs"]]
    info.set_montage(mne.channels.make_dig_montage(**coils, coord_frame="head"))
    np.testing.assert_array_equal([channel["loc"] for channel in info["chs"]], locations)
    info["dev_head_t"]["trans"][2, 3] -= 0.005
    return mne.io.RawArray(np.zeros((info["nchan"], 2)), info)


def write_sidecars(directory, landmarks=None, labelled_rows=(), convert=convert_to_ctf_cm):
    fields = {"MEGCoordinateSystem": "CTF"}
    if landmarks is not None:
        points = dict(zip(("LPA", "NAS", "RPA"), landmarks.tolist(), strict=True))
        fields["AnatomicalLandmarkCoordinates"] = points
    rows = [(index, "", *point) for index, point in enumerate(convert(MRI_SHAPE), 1)]
    if "landmarks" in labelled_rows:
        rows += zip(("LPA", "Nasion", "RPA"), *convert(SCALP.fiducials).T, strict=True)
    if "coils" in labelled_rows:
        rows += zip(("HPI-L", "HPI-N", "HPI-R"), *convert(MRI_COILS).T, strict=True)
    paths = [directory / "a_coordsystem.json", directory / "a_headshape.pos"]
    paths[0].write_text(json.dumps(fields))
    paths[1].write_text("\r\n".join("\t".join(map(str, row)) for row in [(len(rows),), *rows]))
    return paths


def convert_to_digitizer_mm(mri_points):
    return 1e3 * apply_trans(make_affine((30, 50, 70), (200, 0, 90)), mri_points)


@pytest.mark.parametrize(
    "options",
    [
        {"landmarks": convert_to_ctf_cm(SCALP.fiducials)},
        {"landmarks": apply_trans(MRI_TO_HEAD, SCALP.fiducials)},
        {"labelled_rows": ["landmarks"]},
        {"labelled_rows": ["landmarks", "coils"], "convert": convert_to_digitizer_mm},
        {
            "landmarks": convert_to_ctf_cm(SCALP.fiducials),
            "labelled_rows": ["landmarks"],
            "convert": convert_to_digitizer_mm,
        },
    ],
    ids=["coordsystem", "mne-bids axes", "pos", "pos with coils", "pos in digitizer axes"],
)
def test_landmarks_and_head_shape_move_the_anatomy_and_not_the_sensors(tmp_path, options):
    raw = make_raw()
    expected_sensors = Digitization.from_info(raw.info).meg_positions
    notes = apply_meg_digitization(raw, tmp_path / "a_meg.ds", write_sidecars(tmp_path, **options))
    assert [note.partition(":")[0] for note in notes] == ["head shape", "fiducials"]
    raw.save(tmp_path / "a_raw.fif")
    info = mne.io.read_info(tmp_path / "a_raw.fif")
    head_shape = get_dig_points(info, FIFF.FIFFV_POINT_EXTRA)
    np.testing.assert_allclose(head_shape, apply_trans(MRI_TO_HEAD, MRI_SHAPE), atol=1e-6)
    digitization = Digitization.from_info(info)
    np.testing.assert_allclose(digitization.meg_positions, expected_sensors, atol=1e-6)
    fits = [fit_fiducials(digitization, SCALP, is_individual=False)]
    # A T1w sidecar may mark either the landmarks or the coils.
    fits += [
        fit_landmarks(digitization, SCALP, marks, "") for marks in (SCALP.fiducials, MRI_COILS)
    ]
    for fit in fits:
        np.testing.assert_allclose(apply_trans(fit.head_to_mri, head_shape), MRI_SHAPE, atol=1e-3)


def test_copies_of_the_coils_and_an_empty_head_shape_change_nothing(tmp_path):
    raw, paths = make_raw(), write_sidecars(tmp_path, apply_trans(MRI_TO_HEAD, MRI_COILS))
    paths[1].write_text("")
    [note] = apply_meg_digitization(raw, tmp_path / "a_meg.ds", paths)
    assert "a_headshape.pos ignored" in note
    assert raw.info["dig"] == make_raw().info["dig"]


def test_swapped_ears_and_a_corrupt_head_shape_are_refused(tmp_path):
    paths = write_sidecars(tmp_path, convert_to_ctf_cm(SCALP.fiducials[::-1]))
    with pytest.raises(InputError, match=r"AnatomicalLandmarkCoordinates in .* not near"):
        apply_meg_digitization(make_raw(), tmp_path / "a_meg.ds", paths)
    paths = write_sidecars(tmp_path)
    paths[1].write_text("1\t9,5\t0,1\t2,2\n")
    with pytest.raises(InputError, match=r"a_headshape\.pos cannot be read"):
        apply_meg_digitization(make_raw(), tmp_path / "a_meg.ds", paths)
