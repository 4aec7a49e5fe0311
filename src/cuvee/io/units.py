"""The units of a run's samples, and the check that its amplitudes are possible.

A correction is stored as the power of ten in a channel's `unit_mul`, which MNE does not apply, so
that a run need not be loaded. `convert_to_si_units` applies it to loaded samples.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import mne
import numpy as np

from cuvee.algorithms.types import Array
from cuvee.errors import InputError
from cuvee.io.edf import read_edf_header
from cuvee.io.parameters import RUN_VALIDATION

_UNIT_BY_EXPONENT = {0: "V", -3: "mV", -6: "µV", -9: "nV"}
# Micro is also matched as UTF-8 and Shift JIS that were decoded as Latin-1.
_PREFIX_PATTERNS = {0: "", -3: "m|milli", -6: "u|â?µ|μ|î¼|\x83ê|micro|mc|mu", -9: "n|nano"}
_EDF_EXPONENTS = {"uV": -6, "µV": -6, "\x83\xcaV": -6, "mV": -3}  # MNE reads all others as V
_BRAINVISION_EXPONENTS = {"": -6, "uV": -6, "µV": -6, "μV": -6, "mV": -3, "nV": -9}
_VOLTAGE_TYPES = ("eeg", "eog", "ecg")


@dataclass(frozen=True)
class HeaderUnit:
    """The unit of a channel in its data file."""

    text: str
    applied_exponent: int
    """The power of ten by which MNE multiplies the stored values."""


def parse_voltage_exponent(unit: str) -> int | None:
    """Return the power of ten of a voltage unit in any spelling; None for any other text."""
    text = re.sub(r"[\s\[\]()_.-]", "", unit).lower()
    for exponent, prefix in _PREFIX_PATTERNS.items():
        if re.fullmatch(f"(?:{prefix})v(?:o(?:l(?:ts?)?)?)?", text):  # EDF has eight characters
            return exponent
    return None


def _read_brainvision_units(run_path: Path, channel_count: int) -> list[str]:
    content = run_path.read_bytes()
    try:
        text = content.decode()
    except UnicodeDecodeError:
        text = content.decode("latin1")
    section = re.split(r"(?m)^\[", re.split(r"(?i)\[Channel Infos\]", text)[-1])[0]
    units = {
        int(number): [*fields.strip().split(","), "", "", ""][3].replace("Â", "")
        for number, fields in re.findall(r"(?mi)^Ch(\d+)\s*=(.*)$", section)
    }
    return [units.get(number, "") for number in range(1, channel_count + 1)]


def read_header_units(run_path: Path, channel_count: int) -> list[HeaderUnit]:
    """Return the unit of each of the `channel_count` channels that MNE reads from a data file."""
    match run_path.suffix.lower():
        case ".edf" | ".bdf":
            units = read_edf_header(run_path).channel_units
            return [HeaderUnit(unit, _EDF_EXPONENTS.get(unit, 0)) for unit in units]
        case ".vhdr":
            units = _read_brainvision_units(run_path, channel_count)
            return [HeaderUnit(unit, _BRAINVISION_EXPONENTS.get(unit, 0)) for unit in units]
        case ".set":
            return [HeaderUnit("µV", -6)] * channel_count
    return [HeaderUnit("V", 0)] * channel_count


def restore_eeg_types(raw: mne.io.BaseRaw, header_units: list[HeaderUnit]) -> None:
    """Make EEG of the BrainVision channels that MNE made `misc` for the spelling of their unit."""
    names = [
        name
        for name, channel_type, unit in zip(
            raw.ch_names, raw.get_channel_types(), header_units, strict=True
        )
        if channel_type == "misc"
        and unit.text not in ("V", *_BRAINVISION_EXPONENTS)
        and parse_voltage_exponent(unit.text) is not None
    ]
    raw.set_channel_types(dict.fromkeys(names, "eeg"), on_unit_change="ignore")


def _compute_median(values: Array) -> float:
    """Return the median of the positive, finite `values`; NaN if there are none."""
    valid_values = values[np.isfinite(values) & (values > 0)]
    return float(np.median(valid_values)) if len(valid_values) else np.nan


def measure_amplitudes(raw: mne.io.BaseRaw) -> Array:
    """Measure each channel's RMS amplitude in a band without offsets, drift and line noise.

    Returns
    -------
    amplitudes : ndarray, shape (n_channels,)
        The median over evenly spaced windows of 1 s; NaN for a channel that is flat or NaN in all.
    """
    length = min(round(raw.info["sfreq"]), raw.n_times)
    starts = np.linspace(0, raw.n_times - length, RUN_VALIDATION.amplitude_window_count).astype(int)
    low, high = RUN_VALIDATION.amplitude_band_hz
    frequencies = np.fft.rfftfreq(length, 1 / raw.info["sfreq"])
    is_in_band = (low <= frequencies) & (frequencies <= high)
    taper = np.hanning(length + 2)[1:-1]
    trends = np.linalg.qr(np.column_stack([taper, taper * np.arange(length)]))[0]
    amplitudes = []
    for start in starts:
        data = np.nan_to_num(raw.get_data(None, start, start + length), posinf=0, neginf=0)
        tapered = taper * (data - data[:, :1])  # exactly zero for a flat channel
        spectrum = np.fft.rfft(tapered - tapered @ trends @ trends.T)
        power = np.sum(np.abs(spectrum[:, is_in_band]) ** 2, axis=1)
        amplitudes.append(np.sqrt(2 * power / (length * np.sum(taper**2))))
    return np.array([_compute_median(row) for row in np.transpose(amplitudes)])


def _is_impossible(amplitude: float, channel_type: str) -> bool:
    low, high = _get_amplitude_range(channel_type)
    return amplitude < low or amplitude > high


def _get_amplitude_range(channel_type: str) -> tuple[float, float]:
    return {
        "mag": RUN_VALIDATION.magnetometer_amplitude_range_t,
        "grad": RUN_VALIDATION.gradiometer_amplitude_range_t_per_m,
    }.get(channel_type, RUN_VALIDATION.eeg_amplitude_range_v)


def _check_amplitude(amplitude: float, channel_type: str, description: str, run_path: Path) -> None:
    if _is_impossible(amplitude, channel_type):
        low, high = _get_amplitude_range(channel_type)
        unit = {"mag": "T", "grad": "T/m"}.get(channel_type, "V")
        remedy = "give the unit of the stored values in the `units` column of channels.tsv"
        raise InputError(
            f"{description} of {run_path} have the impossible amplitude {amplitude:.2g} {unit}, "
            f"outside {low:g} to {high:g} {unit}; "
            f"{remedy if unit == 'V' else f'convert the data to {unit}'}."
        )


def _choose_exponent(header: HeaderUnit, table_unit: str, amplitude: float) -> tuple[int, str]:
    """Return the first declared unit that makes `amplitude` possible, and a note if it is a guess.

    A standard unit in the header precedes that of channels.tsv, where converters write V or µV
    whatever the file holds. The table precedes a blank or nonstandard one.
    """
    header_exponent = parse_voltage_exponent(header.text)
    is_standard = header_exponent == header.applied_exponent
    reason = f"has '{header.text}'" if header.text else "has none"
    candidates = [
        (header_exponent if is_standard else None, ""),
        (parse_voltage_exponent(table_unit), f"from channels.tsv, where the header {reason}"),
        (header_exponent, f"for '{header.text}' in the header"),
        (header.applied_exponent, f"assumed, where the header {reason}"),
    ]
    declared = [(exponent, source) for exponent, source in candidates if exponent is not None]
    possible = [
        (exponent, source)
        for exponent, source in declared
        if not _is_impossible(amplitude * 10.0 ** (exponent - header.applied_exponent), "eeg")
    ]
    exponent, source = (possible or declared)[0]
    if not header.text and exponent == header.applied_exponent == -6:
        source = ""  # BrainVision defines a blank unit as µV
    return exponent, source and f"units: {_UNIT_BY_EXPONENT[exponent]} {source}"


def resolve_units(
    raw: mne.io.BaseRaw,
    header_units: dict[str, HeaderUnit],
    table_units: dict[str, str],
    run_path: Path,
) -> list[str]:
    """Decide the unit of each voltage channel, and reject impossible EEG or MEG amplitudes.

    Parameters
    ----------
    raw : mne.io.BaseRaw
        The `unit_mul` of each channel is set in place.
    header_units : dict of str to HeaderUnit
        By channel name.
    table_units : dict of str to str
        The `units` of channels.tsv, for the channels that it lists.
    run_path : Path
        The data file, for error messages.

    Returns
    -------
    notes : list of str
    """
    amplitudes = measure_amplitudes(raw)
    amplitudes[np.isin(raw.ch_names, raw.info["bads"])] = np.nan
    channel_types = np.array(raw.get_channel_types())
    groups = defaultdict(list)
    for index, name in enumerate(raw.ch_names):
        raw.info["chs"][index]["unit_mul"] = 0
        if channel_types[index] in _VOLTAGE_TYPES:
            groups[header_units[name], table_units.get(name, "")].append(index)

    notes = []
    for (header, table_unit), indices in groups.items():
        exponent, note = _choose_exponent(header, table_unit, _compute_median(amplitudes[indices]))
        amplitudes[indices] *= 10.0 ** (exponent - header.applied_exponent)
        for index in indices:
            raw.info["chs"][index]["unit_mul"] = exponent - header.applied_exponent
        if note:
            notes.append(note)
            if "eeg" in channel_types[indices]:
                description = f"EEG channels such as {raw.ch_names[indices[0]]}"
                _check_amplitude(_compute_median(amplitudes[indices]), "eeg", description, run_path)
    for channel_type, name in (("eeg", "EEG"), ("mag", "MEG"), ("grad", "MEG")):
        amplitude = _compute_median(amplitudes[channel_types == channel_type])
        _check_amplitude(amplitude, channel_type, f"The {name} channels", run_path)
    return list(dict.fromkeys(notes))


def convert_to_si_units(raw: mne.io.BaseRaw) -> None:
    """Apply the `unit_mul` that `resolve_units` set to the samples of a preloaded `raw`."""
    for index, channel in enumerate(raw.info["chs"]):
        if channel["unit_mul"]:
            raw[index, :] = raw.get_data([index]) * 10.0 ** channel["unit_mul"]
            channel["unit_mul"] = 0
