"""Channel names select a montage only if they fit its whole cap, and share one reference."""

import json
from itertools import pairwise

import mne
import numpy as np
import pytest
from support.bids_datasets import EEG_INFO, write_table

from cuvee.errors import InputError
from cuvee.io.channels import get_electrode_positions
from cuvee.io.eeg_reference import is_declared_bipolar
from cuvee.io.electrodes import set_electrode_positions
from cuvee.io.montages import find_candidate_montages

LONGITUDINAL_CHAINS = ("Fp1 F7 T3 T5 O1", "Fp2 F8 T4 T6 O2", "Fp1 F3 C3 P3 O1", "Fz Cz Pz")
CLINICAL_NAMES = [*LONGITUDINAL_CHAINS[0].split(), *LONGITUDINAL_CHAINS[1].split()]


def list_socket_names(count):
    return [f"{'ABCDEFGH'[index // 32]}{index % 32 + 1}" for index in range(count)]


def list_numbered_names(count, pattern="E{}"):
    return [pattern.format(number) for number in range(1, count + 1)]


def get_points(directory, names, montage_name=None):
    raw = mne.io.RawArray(np.zeros((len(names), 2)), mne.create_info(list(names), 100, "eeg"))
    set_electrode_positions(raw, directory / "a_eeg.edf", list(directory.glob("*")), montage_name)
    return np.array(list(get_electrode_positions(raw.info).values()))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        *((list_socket_names(size), [f"biosemi{size}"]) for size in (16, 32, 64, 128, 160, 256)),
        (list_numbered_names(32), ["GSN-HydroCel-32"]),
        (list_numbered_names(124), ["GSN-HydroCel-128", "GSN-HydroCel-129"]),
        (list_numbered_names(129, "EEG {:03}"), ["GSN-HydroCel-128", "GSN-HydroCel-129"]),
        (list_numbered_names(224), ["EGI_256", "GSN-HydroCel-256", "GSN-HydroCel-257"]),
        (list_numbered_names(96), []),
    ],
)
def test_candidates_are_the_caps_of_that_size(names, expected):
    assert find_candidate_montages(names) == expected


@pytest.mark.parametrize(
    ("names", "montage_name"),
    [
        (list_socket_names(32), "biosemi32"),
        (list_socket_names(64), "biosemi64"),
        (list_numbered_names(129), "GSN-HydroCel-129"),
        (list_numbered_names(61, "Ch{:02}"), "easycap-M10"),
    ],
)
def test_socket_labels_get_the_positions_of_their_cap(tmp_path, names, montage_name):
    montage = mne.channels.make_standard_montage(montage_name)
    expected = get_electrode_positions(
        mne.create_info(montage.ch_names, 100, "eeg").set_montage(montage)
    )
    points = get_points(tmp_path, names[::-1], montage_name)
    np.testing.assert_allclose(points[::-1], list(expected.values()), atol=1e-6)


@pytest.mark.parametrize(
    ("names", "montage_name", "expected"),
    [
        (list_socket_names(64), None, "biosemi64"),
        (list_socket_names(64), "biosemi128", "biosemi64"),
        (list_socket_names(128), "biosemi160", "biosemi128"),
        (list_socket_names(160), "biosemi128", "biosemi160"),
        (list_numbered_names(128), "GSN-HydroCel-256", "GSN-HydroCel-128"),
    ],
)
def test_other_cap_size_is_refused_with_the_candidates(tmp_path, names, montage_name, expected):
    with pytest.raises(InputError, match=rf"preprocessing\.montage.*the names fit {expected}"):
        get_points(tmp_path, names, montage_name)


@pytest.mark.parametrize("pattern", ["EEG {}-A1", "{}-M2", "{}:Cz", "{} - A1+A2", "EEG {}-CAR"])
def test_common_reference_suffix_is_ignored(tmp_path, pattern):
    names = [pattern.format(name) for name in EEG_INFO.ch_names]
    points = get_points(tmp_path, [*names, "Fp1-Fp2"])
    np.testing.assert_array_equal(points, get_points(tmp_path, EEG_INFO.ch_names))


@pytest.mark.parametrize(
    "names",
    [
        [
            f"EEG {first}-{second}"
            for chain in map(str.split, LONGITUDINAL_CHAINS)
            for first, second in pairwise(chain)
        ],
        [f"{name}-A{index % 2 + 1}" for index, name in enumerate(CLINICAL_NAMES)],
        [f"E{number}-E{number + 1}" for number in range(1, 32)],
    ],
    ids=["longitudinal", "ipsilateral ears", "numbered"],
)
def test_names_with_different_references_are_refused(tmp_path, names):
    with pytest.raises(InputError, match="bipolar derivations"):
        get_points(tmp_path, names)


def test_bipolar_declaration_in_either_sidecar_is_refused(tmp_path):
    directory = tmp_path / "eeg"
    rows = [(name, "Cz") for name in CLINICAL_NAMES]
    write_table(directory / "a_channels.tsv", [("name", "reference"), *rows])
    assert len(get_points(directory, CLINICAL_NAMES)) == len(CLINICAL_NAMES)
    rows = zip(CLINICAL_NAMES, CLINICAL_NAMES[::-1], strict=True)
    write_table(directory / "a_channels.tsv", [("name", "reference"), *rows])
    with pytest.raises(InputError, match=r"channels\.tsv have the references"):
        get_points(directory, CLINICAL_NAMES)
    (directory / "a_eeg.json").write_text(json.dumps({"EEGReference": "bipolar"}))
    with pytest.raises(InputError, match=r"EEGReference .* is 'bipolar'"):
        get_points(directory, CLINICAL_NAMES)


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("Longitudinal Bipolar", True),
        ("double banana", True),
        ("bipolar; EOG on the left eye", True),
        ("CMS/DRL; bipolar EOG", False),
        ("Cz (VEOG: bipolar)", False),
        ("unipolar, placed on Fz", False),
    ],
)
def test_bipolar_auxiliary_channels_are_no_bipolar_eeg(description, expected):
    assert is_declared_bipolar(description) is expected
