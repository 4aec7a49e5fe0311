"""Applying a run's sidecars and events, and validating its sensors."""

import mne
import numpy as np
import pytest
from mne.io.constants import FIFF
from support.bids_datasets import (
    EEG_INFO,
    EEG_NOISE,
    get_bids_path,
    ingest_first_recording,
    make_neuromag_info,
    write_eeg,
    write_meg,
    write_table,
)

from cuvee.errors import InputError
from cuvee.io.annotations import find_event_samples
from cuvee.io.channels import is_opm_channel

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
TEXT_VARIANTS = {
    "plain": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n",
    "padded": lambda text: text.replace("\t", " \t").replace("bad", "Bad").replace("EOG", "eog"),
}


@pytest.mark.parametrize("convert_text", TEXT_VARIANTS.values(), ids=TEXT_VARIANTS)
@pytest.mark.parametrize("prefix", ["sub-01/eeg/sub-01_", "sub-01/sub-01_", ""])
def test_sidecars_apply_at_any_level_and_in_any_text_variant(tmp_path, prefix, convert_text):
    write_eeg(tmp_path, EEG_NOISE)
    (tmp_path / "eeg.json").write_text('{"PowerLineFrequency": 50}')
    lines = ["name\ttype\tstatus", "Fp1\tEOG\tn/a", "Cz\tEEG\tbad", "Oz\tMISC\tgood", ""]
    texts = {"channels.tsv": "\n".join(lines), "eeg.json": '{\n"PowerLineFrequency": "60"\n}'}
    for suffix, text in texts.items():
        (tmp_path / f"{prefix}task-a_{suffix}").write_bytes(convert_text(text).encode())
    raw, _ = ingest_first_recording(tmp_path)
    assert (raw.info["line_freq"], raw.info["bads"]) == (60, ["Cz"])
    assert raw.get_channel_types("Fp1") == ["eog"]
    assert "Oz" not in raw.ch_names


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        ("channels.tsv", "name,type\nCz,EEG\n", "tab-separated"),
        ("channels.tsv", "name\tstatus\nCz\tpoor\n", "write good, bad or n/a"),
        ("channels.tsv", "name\tstatus\nCzz\tbad\n", "marks Czz bad"),
        ("events.tsv", "onset\tduration\n1,5\t0\n", "decimal point"),
        ("events.tsv", "onset\tduration\n1500\t0\n", "not in seconds"),
        ("eeg.json", '{"PowerLineFrequency": 50,}', "cannot be read as JSON"),
        ("eeg.json", '{"PowerLineFrequency": "50 Hz"}', "must be a number"),
        ("eeg.json", '{"SamplingFrequency": 250}', "SamplingFrequency in its sidecar is 250"),
        ("eeg.json", '{"RecordingDuration": 60}', "holds 30 s of the 60"),
        ("eeg.edf", "", "are the same run"),
    ],
)
def test_invalid_sidecar_is_named_in_the_error(tmp_path, suffix, text, message):
    stem = write_eeg(tmp_path, EEG_NOISE)
    get_bids_path(stem, suffix).write_text(text)
    with pytest.raises(InputError, match=message) as error:
        ingest_first_recording(tmp_path)
    assert stem.name in str(error.value)


def write_run_with_table_names(bids_root, table_names):
    """Write an EEG run whose channels.tsv has `table_names`, and return that file's path."""
    table_path = get_bids_path(write_eeg(bids_root, EEG_NOISE), "channels.tsv")
    write_table(table_path, [("name", "type"), *((name, "EEG") for name in table_names)])
    return table_path


@pytest.mark.parametrize("blank_rows", [[3], [3, 7], range(1, 33)], ids=["one", "two", "all"])
def test_blank_channel_names_are_rejected_with_their_row(tmp_path, blank_rows):
    names = [" " if row in blank_rows else name for row, name in enumerate(EEG_INFO.ch_names, 1)]
    table_path = write_run_with_table_names(tmp_path, names)
    expected = rf"{table_path.name} has a blank 'name' in data row {blank_rows[0]}; enter"
    with pytest.raises(InputError, match=expected):
        ingest_first_recording(tmp_path)


def test_renaming_two_channels_to_one_name_is_rejected(tmp_path):
    table_path = write_run_with_table_names(tmp_path, ["n/a", "n/a", *EEG_INFO.ch_names[2:]])
    expected = rf"{table_path.name} repeats the name 'n/a' in data row 2"
    with pytest.raises(InputError, match=expected):
        ingest_first_recording(tmp_path)


def test_values_distinguish_the_events_of_one_trial_type(tmp_path):
    stem = write_eeg(tmp_path, EEG_NOISE)
    table_rows = [
        ("onset", "duration", "trial_type", "value"),
        (1, "n/a", "tone", 1),
        (2, 0, "tone", 2),
        (2, 0, "tone", 2),
        (3, 0, "n/a", 7.0),
        (4, 0, "1", 9),
    ]
    write_table(get_bids_path(stem, "events.tsv"), table_rows)
    raw, _ = ingest_first_recording(tmp_path)
    expected = {"tone": [100, 200], "tone/2": [200], "7": [300], "1": [400]}
    assert {name: find_event_samples(raw, [name]).tolist() for name in expected} == expected


def test_meg_sensors_without_position_are_dropped_but_an_infinite_one_is_rejected(tmp_path):
    data = 1e-8 * np.tile(EEG_NOISE, (10, 1))[:306]
    raw = mne.io.RawArray(data, make_neuromag_info(100))
    for index, position in enumerate([np.nan, 0, (np.inf, 0, 0.1)]):
        raw.info["chs"][index]["loc"][:3] = position
    write_meg(tmp_path, raw)
    with pytest.raises(InputError, match=rf"{raw.ch_names[2]} of .*_meg.fif has the infinite"):
        ingest_first_recording(tmp_path)
    raw.info["bads"] = [raw.ch_names[2]]
    write_meg(tmp_path, raw)
    _, sidecar = ingest_first_recording(tmp_path)
    assert sidecar.channels_without_position == sorted(raw.ch_names[:3])


def test_opm_coil_types_are_those_that_mne_names_so():
    for name, coil_type in FIFF.items():
        if name.startswith("FIFFV_COIL_"):
            assert is_opm_channel({"coil_type": coil_type}) == ("OPM" in name), name
