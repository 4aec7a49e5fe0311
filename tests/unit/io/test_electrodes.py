"""Electrode positions in any units and axes are converted to head coordinates, or rejected."""

import json

import mne
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.bids_datasets import (
    EEG_INFO,
    NO_PREPROCESSING,
    ingest_first_recording,
    write_eeg,
    write_table,
)

from cuvee.errors import InputError
from cuvee.io.channels import get_electrode_positions
from cuvee.io.electrodes import set_electrode_positions

NOISE = 1e-5 * np.random.default_rng(0).standard_normal((128, 300))
MONTAGE = EEG_INFO.get_montage().get_positions()
EXPECTED_POINTS = list(MONTAGE["ch_pos"].values())
TO_ALS = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])  # x anterior, y left, z superior
ROTATION = Rotation.from_euler("zx", [70, 20], degrees=True).as_matrix()


def get_electrode_points(raw):
    return np.array(list(get_electrode_positions(raw.info).values()))


def read_back_points(bids_root, positions, coordsystem):
    """Write a run with `positions` and `coordsystem`, and return the points that are read."""
    write_eeg(bids_root, NOISE[: len(positions)], channel_names=list(positions))
    rows = [(name, *point) for name, point in positions.items()]
    write_table(bids_root / "sub-01/eeg/sub-01_electrodes.tsv", [("name", *"xyz"), *rows])
    (bids_root / "sub-01/eeg/sub-01_coordsystem.json").write_text(json.dumps(coordsystem))
    return get_electrode_points(ingest_first_recording(bids_root)[0])


def load_builtin_positions(montage_name):
    montage = mne.channels.make_standard_montage(montage_name)
    info = mne.create_info(montage.ch_names, 100, "eeg").set_montage(montage)
    return get_electrode_positions(info)


@pytest.mark.parametrize("scale", [1, 100, 1000])
@pytest.mark.parametrize(
    ("coordinate_system", "axes"),
    [
        ("CapTrak", np.eye(3)),
        ("CTF", TO_ALS),
        ("CapTrak", TO_ALS),
        ("Other", ROTATION),
        ("n/a", -ROTATION),
    ],
)
def test_units_and_axes_are_inferred_even_if_misdeclared(tmp_path, scale, coordinate_system, axes):
    positions = {name: scale * point @ axes for name, point in MONTAGE["ch_pos"].items()}
    coordsystem = {"EEGCoordinateSystem": coordinate_system, "EEGCoordinateUnits": "cm"}
    points = read_back_points(tmp_path, positions, coordsystem)
    np.testing.assert_allclose(points, EXPECTED_POINTS, atol=1e-6)


def test_unknown_montage_is_oriented_by_its_landmarks(tmp_path):
    positions = {
        f"x{index}": 1e3 * point @ ROTATION + 30 for index, point in enumerate(EXPECTED_POINTS)
    }
    landmarks = {"NAS": MONTAGE["nasion"], "LPA": MONTAGE["lpa"], "RPA": MONTAGE["rpa"]}
    landmarks = {name: (100 * point @ ROTATION + 3).tolist() for name, point in landmarks.items()}
    coordsystem = {"EEGCoordinateSystem": "Other", "AnatomicalLandmarkCoordinates": landmarks}
    points = read_back_points(tmp_path, positions, coordsystem)
    np.testing.assert_allclose(points, EXPECTED_POINTS, atol=1e-6)
    with pytest.raises(InputError, match=r"axes .* are unknown \(EEGCoordinateSystem is 'Other'"):
        read_back_points(tmp_path, positions, {"EEGCoordinateSystem": "Other"})


@pytest.mark.parametrize("montage_name", ["biosemi128", "GSN-HydroCel-128"])
def test_dense_montages_are_oriented_by_their_names(tmp_path, montage_name):
    expected = load_builtin_positions(montage_name)
    positions = {name: point @ TO_ALS for name, point in expected.items()}
    points = read_back_points(tmp_path, positions, {"EEGCoordinateSystem": "CapTrak"})
    np.testing.assert_allclose(points, list(expected.values()), atol=2e-3)
    (tmp_path / "sub-01/eeg/sub-01_electrodes.tsv").unlink()
    with pytest.raises(InputError, match=r"preprocessing\.montage"):
        ingest_first_recording(tmp_path)
    settings = NO_PREPROCESSING.model_copy(update={"montage": montage_name})
    raw, _ = ingest_first_recording(tmp_path, settings)
    np.testing.assert_allclose(get_electrode_points(raw), list(expected.values()), atol=1e-6)


def test_unknown_montage_without_landmarks_must_face_forwards(tmp_path):
    expected = {f"x{name}": point for name, point in load_builtin_positions("biosemi128").items()}
    coordsystem = {"EEGCoordinateSystem": "CapTrak"}
    points = read_back_points(tmp_path, expected, coordsystem)
    np.testing.assert_allclose(points, list(expected.values()), atol=1e-3)
    for axes in (TO_ALS, TO_ALS @ TO_ALS):
        rotated_positions = {name: point @ axes for name, point in expected.items()}
        with pytest.raises(InputError, match="face forwards"):
            read_back_points(tmp_path, rotated_positions, coordsystem)
    positions_in_inches = {name: 39.37 * point for name, point in expected.items()}
    with pytest.raises(InputError, match="not plausible in m, cm or mm"):
        read_back_points(tmp_path, positions_in_inches, coordsystem)


def test_amplifier_spellings_match_standard_names(tmp_path):
    spellings = {"FC5": "Fc5.", "Fp1": "FP1", "Cz": "EEG Cz", "T7": "T3", "Oz": "EEG Oz-REF"}
    names = [spellings.get(name, name) for name in EEG_INFO.ch_names]
    write_eeg(tmp_path, NOISE[:33], channel_names=[*names, "aux"])
    raw, sidecar = ingest_first_recording(tmp_path)
    assert sidecar.electrode_source == "10-05 names"
    assert sidecar.channels_without_position == ["aux"]
    np.testing.assert_allclose(get_electrode_points(raw), EXPECTED_POINTS, atol=1e-6)


def test_eeg_without_positions_preserves_the_meg_digitisation(tmp_path):
    info = mne.create_info(["MEG 1", *EEG_INFO.ch_names], 100, ["mag"] + ["eeg"] * 32)
    landmarks = {"nasion": [0, 0.09, 0], "lpa": [-0.07, 0, 0], "rpa": [0.07, 0, 0]}
    raw = mne.io.RawArray(np.zeros((33, 10)), info)
    montage = mne.channels.make_dig_montage(**landmarks, coord_frame="head")
    raw.set_montage(montage, on_missing="ignore")
    set_electrode_positions(raw, tmp_path, [])
    assert raw.ch_names == ["MEG 1"]
    assert raw.info["dig"][1]["r"][1] == pytest.approx(0.09)
