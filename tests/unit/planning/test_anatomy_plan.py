"""Selection of a recording's anatomy and coregistration from file names."""

import json

import pytest

from cuvee.bids.coregistration import read_landmarks
from cuvee.bids.recording_id import RecordingId, parse_entities
from cuvee.config import AnatomyConfig
from cuvee.errors import InputError
from cuvee.planning.anatomy import check_anatomy, find_anatomy

MEG = RecordingId.from_stem("sub-01/ses-a/meg/sub-01_ses-a_task-x")
EEG = RecordingId.from_stem(str(MEG).replace("meg", "eeg"))
SUBJECTS_DIR = "derivatives/freesurfer"
CORTEX_FILES = [
    f"surf/{hemi}.{name}" for hemi in ("lh", "rh") for name in ("white", "sphere", "sphere.reg")
]
LAYERS = "inner_skull", "outer_skull", "outer_skin"
BEM_FILES = [f"bem/{layer}.surf" for layer in LAYERS]
LANDMARKS = {"NAS": [1, 2, 3], "LPA": [4, 5, 6], "RPA": [7, 8, 9]}


def write_files(root, *names, text=None):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name if text is None else text)


@pytest.mark.parametrize(
    ("directories", "expected"),
    [
        ([], "fsaverage template"),
        (["sub-02", "sub-010", "sub-01.long.base"], "fsaverage template"),
        (["fsaverage"], "full fsaverage"),
        (["fsaverage", "01"], "FreeSurfer subject 01"),
        (["01", "sub-01", "sub-01_ses-b"], "FreeSurfer subject sub-01"),
        (["subjects/sub-01"], "FreeSurfer subject sub-01"),
        (["sub-01_ses-mri"], "FreeSurfer subject sub-01_ses-mri"),
        (["sub-01", "sub-01_ses-a", "sub-01_ses-b"], "FreeSurfer subject sub-01_ses-a"),
    ],
)
def test_subject_is_found(tmp_path, directories, expected):
    for directory in directories:
        write_files(tmp_path / SUBJECTS_DIR / directory, *CORTEX_FILES, *BEM_FILES)
    result = check_anatomy(tmp_path, AnatomyConfig(), EEG)
    assert (result.anatomy, result.coregistration, result.error_message) == (
        expected,
        "fiducials",
        None,
    )
    anatomy = find_anatomy(tmp_path, AnatomyConfig(), EEG.subject, EEG.session)
    assert not anatomy.subject or find_by_stem(tmp_path, anatomy.name) == anatomy


@pytest.mark.parametrize(
    ("files", "recording", "channel_type", "expected_error"),
    [
        (BEM_FILES[:1], MEG, "MEGMAG", None),
        (BEM_FILES[:1], MEG, "EEG", "outer_skin.surf for EEG; run `mne watershed_bem -s sub-01"),
        (["bem/x-5120-bem.fif"], MEG, "MEGMAG", None),
        (["bem/x-5120-bem.fif"], EEG, "EEG", "watershed_bem"),
        (["bem/x-5120-bem.fif", "bem/x-5120-5120-5120-bem-sol.fif"], EEG, "EEG", None),
        ([f"bem/watershed/old_{layer}_surface" for layer in LAYERS], EEG, "EEG", None),
        ([f"bem/flash/{layer}.surf" for layer in LAYERS], EEG, "EEG", None),
        (["bem/watershed/old_outer_skin_surface"], MEG, "MEGMAG", "inner_skull.surf for MEG"),
    ],
)
def test_bem_surfaces_are_found_in_each_supported_layout(
    tmp_path, files, recording, channel_type, expected_error
):
    write_files(tmp_path / SUBJECTS_DIR / "sub-01", *CORTEX_FILES, *files)
    write_files(
        tmp_path, f"{recording}_run-1_channels.tsv", text=f"name\ttype\nA\t{channel_type}\n"
    )
    error_message = check_anatomy(tmp_path, AnatomyConfig(), recording).error_message
    assert expected_error in error_message if expected_error else error_message is None


def test_invalid_subjects_are_reported_and_never_replaced_by_the_template(tmp_path):
    write_files(tmp_path / SUBJECTS_DIR / "sub-01", *CORTEX_FILES[:-1], *BEM_FILES)
    (tmp_path / SUBJECTS_DIR / "sub-02").symlink_to("gone")
    write_files(tmp_path / SUBJECTS_DIR, "sub-03_ses-b/x", "sub-03_ses-c/x")
    expected_errors = {
        "01": "rh.sphere.reg is missing",
        "02": "lh.white is missing",
        "03": "link sub-03",
    }
    for label, expected_error in expected_errors.items():
        assert (
            expected_error
            in check_anatomy(
                tmp_path, AnatomyConfig(), RecordingId.from_stem(str(EEG).replace("01", label))
            ).error_message
        )
    result = check_anatomy(
        tmp_path,
        AnatomyConfig(annotations="Yeo"),
        RecordingId.from_stem(str(EEG).replace("01", "04")),
    )
    assert "lh.Yeo.annot" in result.error_message


def test_coregistration_sources_follow_their_order_of_precedence(tmp_path):
    write_files(tmp_path / SUBJECTS_DIR / "sub-01", *CORTEX_FILES, *BEM_FILES, "mri/T1.mgz")
    anatomy = find_anatomy(tmp_path, AnatomyConfig(), MEG.subject, MEG.session)
    sidecar = "sub-01/ses-mri/anat/sub-01_ses-mri_T1w.json"
    write_files(
        tmp_path, sidecar, text=json.dumps({"AnatomicalLandmarkCoordinates": {"AC": [1, 2, 3]}})
    )
    assert anatomy.find_coregistration(MEG, None).source == "fiducials"
    write_files(
        tmp_path, sidecar, text=json.dumps({"AnatomicalLandmarkCoordinates": {"NAS": "n/a"}})
    )
    assert "must give NAS, LPA and RPA" in anatomy.find_coregistration(MEG, None).error_message
    write_files(tmp_path, sidecar, text=json.dumps({"AnatomicalLandmarkCoordinates": LANDMARKS}))
    assert "T1w.nii.gz; restore" in anatomy.find_coregistration(MEG, None).error_message
    write_files(tmp_path, sidecar.replace("json", "nii"))
    result = anatomy.find_coregistration(MEG, None)
    assert (result.source, len(result.files), result.error_message) == ("T1w landmarks", 3, None)
    assert (result.is_individual, result.session) == (True, "a")

    non_matching = "sub-01_ses-b_trans.fif", "ses-b/x-trans.fif", "ses-a/eeg/sub-01_ses-a_trans.fif"
    write_files(tmp_path / "trans/sub-01", *non_matching)
    write_files(tmp_path / "trans", "sub-010-trans.fif")
    for name in (
        f"{SUBJECTS_DIR}/sub-01/bem/old-trans.fif",
        f"{MEG}_trans.fif",
        "trans/sub-01/sub-01-trans.fif",
        "trans/sub-01/ses-a/meg/sub-01_ses-a-trans.fif",
    ):
        write_files(tmp_path, name)
        assert anatomy.find_coregistration(MEG, tmp_path / "trans").files == (tmp_path / name,)
    write_files(tmp_path, "trans/sub-01/sub-01_ses-a_desc-new_trans.fif")
    assert "keep one" in anatomy.find_coregistration(MEG, tmp_path / "trans").error_message
    (tmp_path / f"trans/{MEG}_trans.fif").symlink_to("gone")
    assert "cannot be read" in anatomy.find_coregistration(MEG, tmp_path / "trans").error_message


def find_by_stem(bids_root, anatomy_stem):
    """Find an anatomy as its rule does, from the wildcard."""
    entities = parse_entities(anatomy_stem.rpartition("/")[2])
    return find_anatomy(bids_root, AnatomyConfig(), entities["sub"], entities.get("ses"))


@pytest.mark.parametrize(
    ("directory", "expected"),
    [
        ("sub-01/ses-mri/anat", "sub-01_ses-mri"),
        ("sub-01/ses-mri", "sub-01_ses-mri"),
        ("sub-01/anat", "sub-01"),
    ],
)
def test_nested_subject_without_sphere_and_skull_is_accepted(tmp_path, directory, expected):
    files = [name for name in CORTEX_FILES if not name.endswith("sphere")]
    write_files(tmp_path / SUBJECTS_DIR / directory, *files)
    result = check_anatomy(tmp_path, AnatomyConfig(), MEG)
    assert result.anatomy == f"FreeSurfer subject {expected}, with the template's skull"
    assert result.error_message is None
    anatomy = find_anatomy(tmp_path, AnatomyConfig(), MEG.subject, MEG.session)
    assert find_by_stem(tmp_path, anatomy.name) == anatomy


@pytest.mark.parametrize(("channel_type", "expected"), [("EEG", 3), ("MEGMAG", 1)])
def test_inherited_channels_table_sets_the_layer_count(tmp_path, channel_type, expected):
    text = f"name\ttype\nA\t{channel_type}\n"
    write_files(tmp_path, "sub-01/ses-a/sub-01_ses-a_task-x_channels.tsv", text=text)
    anatomy = find_anatomy(tmp_path, AnatomyConfig(), MEG.subject, MEG.session)
    assert anatomy.count_bem_layers(MEG) == expected


@pytest.mark.parametrize(
    ("suffixes", "session", "expected"),
    [
        (["-session1", "-session2"], "02", 1),
        (["-session1", "-session2"], "session1", 0),
        (["-pre", "-post"], "post", 1),
        (["", "_ses-a"], "a", 1),
        (["", "_ses-a"], "b", 0),
        (["-session1"], None, 0),
        (["-session1"], "meg", 0),
        (["_ses-a"], "b", None),
        (["-session1", "-session2"], "meg", InputError),
    ],
)
def test_landmarks_of_the_session_are_selected(tmp_path, suffixes, session, expected):
    points = {
        name + suffix: [index] * 3 for index, suffix in enumerate(suffixes) for name in LANDMARKS
    }
    write_files(tmp_path, "T1w.json", text=json.dumps({"AnatomicalLandmarkCoordinates": points}))
    if expected is InputError:
        with pytest.raises(InputError, match=r"session \(meg\)"):
            read_landmarks(tmp_path / "T1w.json", session)
    else:
        voxels = read_landmarks(tmp_path / "T1w.json", session)
        assert voxels == (None if expected is None else [[expected] * 3] * 3)
