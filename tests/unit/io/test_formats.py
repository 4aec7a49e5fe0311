"""Opening each file format, and rejecting incomplete files."""

import re
import shutil

import mne
import mne_bids
import numpy as np
import pytest
from support.bids_datasets import (
    EEG_INFO,
    EEG_NOISE,
    GO_EVENTS,
    get_bids_path,
    ingest_first_recording,
    make_neuromag_info,
    write_eeg,
    write_events,
    write_meg,
    write_table,
)

from cuvee.bids.layout import find_sidecars
from cuvee.errors import InputError
from cuvee.io.annotations import find_event_samples
from cuvee.io.formats import open_data_file

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("extension", ["edf", "bdf", "set", "vhdr"])
def test_each_eeg_format_matches_mne_bids(tmp_path, extension):
    stem = tmp_path / "sub-01/eeg/sub-01_task-a"
    write_events(stem, GO_EVENTS)
    data_path = get_bids_path(stem, f"eeg.{extension}")
    mne.export.export_raw(data_path, mne.io.RawArray(EEG_NOISE, EEG_INFO))
    raw, _ = ingest_first_recording(tmp_path)
    np.testing.assert_allclose(raw.get_data(), EEG_NOISE, atol=2e-9)
    reference = mne_bids.read_raw_bids(mne_bids.get_bids_path_from_fname(data_path))
    assert raw.ch_names == reference.ch_names
    expected_samples = mne.events_from_annotations(reference)[0][:, 0]
    assert find_event_samples(raw, ["go"]).tolist() == expected_samples.tolist()


def test_copied_brainvision_header_reads_the_data_file_with_its_stem(tmp_path):
    first_stem = write_eeg(tmp_path, EEG_NOISE, name="sub-01_task-a_run-1")
    second_stem = write_eeg(tmp_path, -EEG_NOISE, name="sub-01_task-a_run-2")
    shutil.copy(f"{first_stem}_eeg.vhdr", f"{second_stem}_eeg.vhdr")
    raw, _ = ingest_first_recording(tmp_path)
    np.testing.assert_allclose(raw.get_data(start=3000), -EEG_NOISE, atol=1e-10)


@pytest.fixture
def split_paths(tmp_path):
    data = 1e-13 * np.random.default_rng(0).standard_normal((306, 3000))
    raw = mne.io.RawArray(data, make_neuromag_info(100))
    write_meg(tmp_path, raw, split_size="2.2MB", split_naming="bids")
    return sorted(tmp_path.glob("sub-01/meg/*.fif"))


def test_splits_are_one_recording(tmp_path, split_paths):
    assert len(split_paths) > 2
    assert ingest_first_recording(tmp_path)[0].n_times == 3000


def replace_with_broken_link(path):
    path.unlink()
    path.symlink_to("../../.git/annex/objects/missing")


def truncate_file(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def delete_file(path):
    path.unlink()


def clear_file(path):
    path.write_text("")


@pytest.mark.parametrize("split_index", [0, 1, -1])
@pytest.mark.parametrize(
    "corrupt_file", [replace_with_broken_link, truncate_file, delete_file, clear_file]
)
def test_corrupt_or_missing_split_is_rejected(tmp_path, split_paths, corrupt_file, split_index):
    corrupt_file(split_paths[split_index])
    with pytest.raises(InputError, match=r"sub-01_task-a_split-0\d_meg.fif.*(restore|fetch)"):
        ingest_first_recording(tmp_path)


@pytest.mark.parametrize("extension", ["edf", "bdf", "set"])
def test_truncated_eeg_is_rejected(tmp_path, extension):
    path = tmp_path / f"sub-01/eeg/sub-01_task-a_eeg.{extension}"
    path.parent.mkdir(parents=True)
    mne.export.export_raw(path, mne.io.RawArray(EEG_NOISE, EEG_INFO))
    truncate_file(path)
    with pytest.raises(InputError, match=path.name):
        ingest_first_recording(tmp_path)


def write_with_mne_bids(bids_root, raw, datatype, **options):
    path = mne_bids.BIDSPath("01", task="a", datatype=datatype, root=bids_root)
    return mne_bids.write_raw_bids(raw, path, verbose="error", **options)


@pytest.mark.parametrize("extension", ["edf", "bdf", "set", "vhdr"])
def test_eeg_round_trip_through_write_raw_bids(tmp_path, extension):
    source_path, bids_root = tmp_path / f"source.{extension}", tmp_path / "bids"
    mne.export.export_raw(source_path, mne.io.RawArray(EEG_NOISE, EEG_INFO))
    original = mne.io.read_raw(source_path).set_montage(EEG_INFO.get_montage())
    original.info["bads"] = ["Cz"]
    write_with_mne_bids(bids_root, original, "eeg")
    raw, sidecar = ingest_first_recording(bids_root)
    assert (raw.ch_names, raw.info["bads"]) == (original.ch_names, ["Cz"])
    assert not [note for note in sidecar.notes if note.startswith("units")]
    np.testing.assert_array_equal(raw.get_data(), original.get_data())
    for channel, expected in zip(raw.info["chs"], original.info["chs"], strict=True):
        np.testing.assert_allclose(channel["loc"][:3], expected["loc"][:3], atol=1e-5)


def test_split_fif_round_trip_through_write_raw_bids(tmp_path):
    data = 1e-13 * np.random.default_rng(0).standard_normal((306, 3000))
    mne.io.RawArray(data, make_neuromag_info(100)).save(tmp_path / "source_raw.fif")
    original, bids_root = mne.io.read_raw(tmp_path / "source_raw.fif"), tmp_path / "bids"
    write_with_mne_bids(bids_root, original, "meg", extra_params={"split_size": "2.2MB"})
    split_paths = sorted(bids_root.glob("sub-01/meg/*_split-*_meg.fif"))
    assert len(split_paths) > 2
    for index, path in enumerate(split_paths):  # as git-annex stores them
        path.symlink_to(path.rename(tmp_path / f"annexed{index}.fif"))
    raw, _ = ingest_first_recording(bids_root)
    np.testing.assert_array_equal(raw.get_data(), original.get_data())
    assert raw.info["dev_head_t"] == original.info["dev_head_t"]


def test_data_file_keeps_its_own_annotations_which_mne_bids_replaces(tmp_path):
    stem = write_eeg(tmp_path, EEG_NOISE, GO_EVENTS)
    with get_bids_path(stem, "eeg.vmrk").open("a") as file:
        file.write("Mk1=New Segment,,1,1,0\nMk2=Stimulus,S  7,101,1,0\nMk3=New Segment,,501,1,0\n")
    path = get_bids_path(stem, "eeg.vhdr")
    annotations = open_data_file(path, find_sidecars(tmp_path, path)).annotations
    assert list(annotations.description) == ["Stimulus/S  7", "boundary"]
    assert annotations.onset.tolist() == [1, 5]
    assert set(read_with_sidecars(path).annotations.description) == {"go"}


def read_with_sidecars(path):
    return mne_bids.read_raw_bids(mne_bids.get_bids_path_from_fname(path), verbose="error")


def test_inherited_json_is_merged_unlike_by_mne_bids(tmp_path):
    stem = write_eeg(tmp_path, EEG_NOISE, GO_EVENTS)
    (tmp_path / "task-a_eeg.json").write_text('{"PowerLineFrequency": 60}')
    get_bids_path(stem, "eeg.json").write_text('{"TaskName": "a"}')
    assert ingest_first_recording(tmp_path)[0].info["line_freq"] == 60
    assert read_with_sidecars(get_bids_path(stem, "eeg.vhdr")).info["line_freq"] is None


def test_respelt_channel_names_are_matched_unlike_by_mne_bids(tmp_path):
    stem = write_eeg(tmp_path, EEG_NOISE, GO_EVENTS)
    rows = [
        (f"{n.upper()} ", "EEG", "V", "bad" if n == "Cz" else "good") for n in EEG_INFO.ch_names
    ]
    write_table(
        get_bids_path(stem, "channels.tsv"), [("name", "type", "units", "status"), *rows[::-1]]
    )
    assert ingest_first_recording(tmp_path)[0].info["bads"] == ["Cz"]
    with pytest.raises(RuntimeError, match="Channel mismatch"):
        read_with_sidecars(get_bids_path(stem, "eeg.vhdr"))


def test_json_with_byte_order_mark_is_read_unlike_by_mne_bids(tmp_path):
    stem = write_eeg(tmp_path, EEG_NOISE, GO_EVENTS)
    get_bids_path(stem, "eeg.json").write_text('{"PowerLineFrequency": 60}', "utf-8-sig")
    assert ingest_first_recording(tmp_path)[0].info["line_freq"] == 60
    with pytest.raises(ValueError, match="BOM"):
        read_with_sidecars(get_bids_path(stem, "eeg.vhdr"))


def test_upper_case_extension_is_read_unlike_by_mne_bids(tmp_path):
    (tmp_path / "sub-01/eeg").mkdir(parents=True)
    mne.export.export_raw(tmp_path / "source.bdf", mne.io.RawArray(EEG_NOISE, EEG_INFO))
    path = (tmp_path / "source.bdf").rename(tmp_path / "sub-01/eeg/sub-01_task-a_eeg.BDF")
    np.testing.assert_allclose(ingest_first_recording(tmp_path)[0].get_data(), EEG_NOISE, atol=2e-9)
    with pytest.raises(ValueError, match="BDF"):
        read_with_sidecars(path)


def test_gap_in_edf_is_a_boundary_and_later_annotations_move_to_their_samples(tmp_path):
    path = tmp_path / "sub-01/eeg/sub-01_task-a_eeg.edf"
    path.parent.mkdir(parents=True)
    raw = mne.io.RawArray(EEG_NOISE, EEG_INFO)
    mne.export.export_raw(path, raw.set_annotations(mne.Annotations([5.5, 25.5], 0, "go")))
    content = path.read_bytes().replace(b"EDF+C", b"EDF+D")
    # From the record at 20 s, the clock is 50 s later.
    path.write_bytes(re.sub(rb"\+2(\d(?:\.\d+)?[\x14\x15])", rb"+7\1", content))
    annotations = open_data_file(path, []).annotations
    assert list(annotations.description) == ["go", "boundary", "go"]
    assert annotations.onset.tolist() == [5.5, 20, 25.5]


def test_acquisition_skip_in_fif_has_boundaries(tmp_path):
    data = 1e-13 * np.random.default_rng(0).standard_normal((306, 1000))
    raw = mne.io.RawArray(data, make_neuromag_info(100), first_samp=700)
    stem = write_meg(tmp_path, raw.set_annotations(mne.Annotations(3, 2, "BAD_ACQ_SKIP")))
    raw = open_data_file(get_bids_path(stem, "meg.fif"), [])
    onsets = raw.annotations.onset[raw.annotations.description == "boundary"]
    assert set(onsets - raw.first_time) == {3, 5}
