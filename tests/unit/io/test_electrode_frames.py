"""A dataset's own frame, fiducials and head shape reach the coregistration."""

import json

import mne
import numpy as np
import pytest
from mne.io.constants import FIFF
from mne.transforms import apply_trans
from scipy.io import savemat
from support.bids_datasets import EEG_INFO, write_table
from support.individual_anatomy import make_affine

from cuvee.anatomy import template
from cuvee.anatomy.coregistration.fit import fit_coregistration
from cuvee.bids.coregistration import CoregistrationSpec
from cuvee.io.channels import (
    get_dig_points,
    get_electrode_positions,
    get_fiducials,
    get_standard_positions,
)
from cuvee.io.electrodes import set_electrode_positions

NAMES = EEG_INFO.ch_names
CUSTOM_NAMES = [f"x{index}" for index in range(len(NAMES))]
MNI_POINTS = np.array(list(get_standard_positions(NAMES).values()))
# The cap has slipped, so its names alone would give a wrong frame.
POINTS = apply_trans(make_affine((8, 0, 4)), list(get_electrode_positions(EEG_INFO).values()))
FIDUCIALS = {"nasion": [0, 0.11, 0], "lpa": [-0.08, 0, 0], "rpa": [0.083, 0, 0]}
HEAD_SHAPE = POINTS[:20] + 0.002
TO_ALS = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])


def make_raw(names):
    return mne.io.RawArray(np.zeros((len(names), 10)), mne.create_info(names, 100, "eeg"))


def get_points(raw):
    return np.array(list(get_electrode_positions(raw.info).values()))


def write_sidecars(directory, names, points, system):
    paths = [directory / "a_electrodes.tsv", directory / "a_coordsystem.json"]
    rows = [(name, *point) for name, point in zip(names, points, strict=True)]
    write_table(paths[0], [("name", *"xyz"), *rows])
    paths[1].write_text(json.dumps({"EEGCoordinateSystem": system}))
    return paths


def compute_mni_error_mm(raw, expected):
    fit = fit_coregistration(raw.info, template.read_scalp(), CoregistrationSpec())
    errors = apply_trans(fit.head_to_mri, get_points(raw)) - expected
    return 1e3 * np.linalg.norm(errors, axis=1).mean()


@pytest.mark.parametrize("table_system", [None, "CTF", "Other"])
def test_fiducials_and_head_shape_in_the_file_are_kept(tmp_path, table_system):
    positions = dict(zip(NAMES, POINTS, strict=True))
    montage = mne.channels.make_dig_montage(positions, **FIDUCIALS, hsp=HEAD_SHAPE)
    make_raw(NAMES).set_montage(montage).save(path := tmp_path / "a_eeg.fif")
    raw, sidecar_paths = mne.io.read_raw_fif(path), []
    if table_system:
        sidecar_paths = write_sidecars(tmp_path, NAMES, 1e3 * POINTS @ TO_ALS, table_system)
    assert set_electrode_positions(raw, path, sidecar_paths) == "dataset, by its landmarks"
    np.testing.assert_allclose(get_points(raw), POINTS, atol=1e-6)
    head_shape = get_dig_points(raw.info, FIFF.FIFFV_POINT_EXTRA)
    np.testing.assert_allclose(head_shape, HEAD_SHAPE, atol=1e-6)
    for name, point in get_fiducials(raw.info).items():
        np.testing.assert_allclose(point, FIDUCIALS[name], atol=1e-6)


def test_fiducials_in_an_eeglab_file_define_the_frame(tmp_path):
    def make_locations(points, **columns):
        x, y, z = (1e3 * (np.array(points) + [0, 0.01, -0.04]) @ TO_ALS).T  # noqa: RUF005
        columns |= {"X": x, "Y": y, "Z": z}
        return np.rec.fromarrays([np.array(c, object) for c in columns.values()], names=[*columns])

    descriptions = ["Nasion", "Left periauricular point", "Right periauricular point"]
    fiducials = make_locations([*FIDUCIALS.values()], type=["FID"] * 3, description=descriptions)
    fields = {"nbchan": len(NAMES), "pnts": 10, "trials": 1, "srate": 100.0, "xmin": 0.0}
    fields |= {
        "data": np.zeros((len(NAMES), 10)),
        "event": [],
        "chaninfo": {"nodatchans": fiducials},
    }
    fields["chanlocs"] = make_locations(POINTS, labels=NAMES)
    savemat(path := tmp_path / "a_eeg.set", {"EEG": fields})
    raw = mne.io.read_raw_eeglab(path, verbose="error")
    assert set_electrode_positions(raw, path, []) == "dataset, by its landmarks"
    np.testing.assert_allclose(get_points(raw), POINTS, atol=1e-6)


@pytest.mark.parametrize("names", [NAMES, CUSTOM_NAMES], ids=["10-05", "custom"])
@pytest.mark.parametrize("pitch_deg", [0, 8])
def test_captrak_frame_without_landmarks_is_kept(tmp_path, names, pitch_deg):
    raw, points = make_raw(names), apply_trans(make_affine((pitch_deg, 0, 0)), POINTS)
    sidecar_paths = write_sidecars(tmp_path, names, points, "CapTrak")
    set_electrode_positions(raw, tmp_path / "a_eeg.edf", sidecar_paths)
    np.testing.assert_allclose(get_points(raw), points, atol=1e-6)


@pytest.mark.parametrize("system", ["fsaverage", "MNI305", "MNI152NLin2009aSym"])
@pytest.mark.parametrize("names", [NAMES, CUSTOM_NAMES], ids=["10-05", "custom"])
def test_mni_positions_return_to_their_coordinates(tmp_path, system, names):
    raw, sidecar_paths = make_raw(names), write_sidecars(tmp_path, names, 1e3 * MNI_POINTS, system)
    description = set_electrode_positions(raw, tmp_path / "a_eeg.edf", sidecar_paths)
    assert description == "dataset, in MNI space"
    assert compute_mni_error_mm(raw, MNI_POINTS) < 0.1


def test_mni_declaration_with_swapped_axes_is_corrected_by_the_names(tmp_path):
    raw, paths = make_raw(NAMES), write_sidecars(tmp_path, NAMES, MNI_POINTS @ TO_ALS, "MNI305")
    set_electrode_positions(raw, tmp_path / "a_eeg.edf", paths)
    assert compute_mni_error_mm(raw, MNI_POINTS) < 0.1


@pytest.mark.parametrize("montage_name", ["spherical_1005", "spherical_1010", "spherical_1020"])
@pytest.mark.parametrize("is_in_file", [False, True])
def test_spherical_montages_get_the_template_positions(tmp_path, montage_name, is_in_file):
    names = mne.channels.make_standard_montage(montage_name).ch_names
    raw = make_raw(names).set_montage(montage_name if is_in_file else None)
    set_electrode_positions(raw, tmp_path / "a_eeg.fif", [], None if is_in_file else montage_name)
    expected = list(get_standard_positions(raw.ch_names).values())
    assert len(expected) > 0.95 * len(names)
    assert compute_mni_error_mm(raw, expected) < 0.1
