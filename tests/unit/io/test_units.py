"""The units of EEG samples, and impossible amplitudes."""

import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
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
from cuvee.io.units import measure_amplitudes

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def write_microvolts(bids_root, extension, header_units, table_unit):
    """Write EEG_NOISE in µV, with the bytes `header_units` in the header, one for each channel."""
    stem = write_eeg(bids_root, EEG_NOISE)
    path = get_bids_path(stem, f"eeg.{extension}")
    if extension == "vhdr":
        parts = path.read_bytes().split(",µV".encode())
        units = [b"," + unit for unit in header_units]
        path.write_bytes(b"".join(a + b for a, b in zip(parts, [*units, b""], strict=True)))
    else:
        for old_path in stem.parent.glob("*_eeg.*"):
            old_path.unlink()
        mne.export.export_raw(path, mne.io.RawArray(EEG_NOISE, EEG_INFO))
        content = bytearray(path.read_bytes())
        offset = 256 + 96 * int(content[252:256])
        content[offset : offset + 8 * 32] = b"".join(unit.ljust(8) for unit in header_units)
        path.write_bytes(content)
    rows = [(name, table_unit) for name in EEG_INFO.ch_names]
    write_table(get_bids_path(stem, "channels.tsv"), [("name", "units"), *rows])


@pytest.mark.parametrize("extension", ["edf", "bdf", "vhdr"])
@pytest.mark.parametrize(
    ("header_unit", "table_unit"),
    [
        (b"", "µV"),
        (b"?V", "microV"),
        (b"V", "uV"),
        (b"mV", "μV"),
        (b"UV", "n/a"),
        (b"microvol", "V"),
        ("µV".encode(), "n/a"),
        (b"uV", "V"),
        (b"uV", "mV"),
    ],
)
def test_amplitudes_are_those_of_the_original(tmp_path, extension, header_unit, table_unit):
    write_microvolts(tmp_path, extension, [header_unit] * 32, table_unit)
    if (extension, header_unit) == ("vhdr", b"?V"):  # MNE takes such a channel for `misc`
        rows = [(name, "EEG", table_unit) for name in EEG_INFO.ch_names]
        write_table(next(tmp_path.rglob("*channels.tsv")), [("name", "type", "units"), *rows])
    raw, sidecar = ingest_first_recording(tmp_path)
    np.testing.assert_allclose(raw.get_data(), EEG_NOISE, atol=2e-9)
    standard_units = (b"uV", b"", "µV".encode()) if extension == "vhdr" else (b"uV",)
    has_note = any(note.startswith("units: µV") for note in sidecar.notes)
    assert has_note == (header_unit not in standard_units)


def test_each_channel_gets_its_own_unit(tmp_path):
    write_microvolts(tmp_path, "edf", [b"uV"] * 29 + [b"", b"V", b"UV"], "µV")
    np.testing.assert_allclose(ingest_first_recording(tmp_path)[0].get_data(), EEG_NOISE, atol=2e-9)


@pytest.mark.parametrize(
    ("header_units", "table_unit"),
    [([b""] * 32, "n/a"), ([b"V"] * 32, "V"), ([b"nV"] * 32, "nV"), ([b"uV"] * 30 + [b""] * 2, "")],
)
def test_impossible_eeg_amplitude_is_rejected(tmp_path, header_units, table_unit):
    write_microvolts(tmp_path, "edf", header_units, table_unit)
    with pytest.raises(InputError, match=r"eeg\.edf have the impossible amplitude.*channels\.tsv"):
        ingest_first_recording(tmp_path)


@pytest.mark.parametrize("scale", [1e15, 1e9, 1e-15])
def test_impossible_meg_amplitude_is_rejected(tmp_path, scale):
    data = scale * 1e-13 * np.random.default_rng(0).standard_normal((306, 500))
    write_meg(tmp_path, mne.io.RawArray(data, make_neuromag_info(100)), fmt="double")
    with pytest.raises(InputError, match=r"MEG channels of .*impossible amplitude"):
        ingest_first_recording(tmp_path)


@given(st.floats(-0.3, 0.3), st.floats(-1e-3, 1e-3), st.floats(0, 5e-3), st.floats(49.8, 60.2))
def test_amplitude_ignores_offset_drift_and_line_noise(offset, drift, line_amplitude, frequency):
    times = np.arange(5000) / 250
    data = 1e-5 * np.sqrt(2) * np.sin(2 * np.pi * 10 * times) + offset + drift * times
    data += line_amplitude * np.sin(2 * np.pi * frequency * times)
    raw = mne.io.RawArray(data[None], mne.create_info(1, 250, "eeg"))
    assert measure_amplitudes(raw)[0] == pytest.approx(1e-5, rel=0.1)
