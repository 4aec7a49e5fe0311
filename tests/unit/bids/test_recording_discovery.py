"""Finding a subject's recordings, and the empty room that belongs to one."""

import pytest
from support.bids_datasets import EEG_NOISE, make_neuromag_info, write_eeg, write_table
from support.simulated_meg import RECORDING_NAME, digitize_head, write_empty_room_dataset

from cuvee.bids.layout import find_recordings
from cuvee.bids.recording_id import RecordingId
from cuvee.config import validate_config
from cuvee.planning.validation import plan_study

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def test_unrelated_files_are_not_recordings(tmp_path):
    write_eeg(tmp_path, EEG_NOISE)
    unrelated_paths = [
        "sub-01/anat/sub-01_T1w.nii",
        "sub-01/ieeg/sub-01_task-b_ieeg.edf",
        "sub-01/eeg/notes.edf",
        "sub-01/eeg/sub-01_task-b_eeg.edf.bak",
        "sub-01/meg/sub-01_acq-crosstalk_meg.fif",
    ]
    for path in unrelated_paths:
        write_table(tmp_path / path, [])
    names = [str(recording.id) for recording in find_recordings(tmp_path, "01")]
    assert names == ["sub-01/eeg/sub-01_task-a"]


def get_empty_room_match(bids_root):
    subject = plan_study(validate_config({"bids_root": bids_root})).get_subject("01")
    return subject.empty_rooms[RecordingId.from_stem(RECORDING_NAME)]


def test_empty_room_is_matched_by_association_and_then_by_date(tmp_path):
    info = digitize_head(make_neuromag_info(100), 100)
    write_empty_room_dataset(tmp_path, info)
    assert "ses-20200301" in get_empty_room_match(tmp_path).path.name
    associated_path = "sub-emptyroom/meg/sub-emptyroom_task-noise_meg.fif"
    write_empty_room_dataset(tmp_path, info, f"bids::{associated_path}")
    assert get_empty_room_match(tmp_path).path == tmp_path / associated_path
    (tmp_path / associated_path).with_suffix(".json").write_text('{"Manufacturer": "CTF"}')
    assert "another manufacturer" in get_empty_room_match(tmp_path).rejection_reason
