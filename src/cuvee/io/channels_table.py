"""Channel names, types and statuses from channels.tsv."""

from pathlib import Path

import mne

from cuvee.bids.tables import is_missing, read_table
from cuvee.errors import InputError
from cuvee.io.channels import normalize_channel_name

_MNE_TYPE_BY_BIDS_TYPE = {
    "EEG": "eeg",
    "ECG": "ecg",
    "EKG": "ecg",
    "EOG": "eog",
    "HEOG": "eog",
    "VEOG": "eog",
}
_MEG_TYPES = ("mag", "grad", "ref_meg")


def _check_no_blank_names(table_names: list[str], table_path: Path) -> None:
    if "" in table_names:
        raise InputError(
            f"{table_path} has a blank 'name' in data row {table_names.index('') + 1}; enter the "
            "channel's name as it is in the recording, or delete the row."
        )


def _match_channel_names(raw: mne.io.BaseRaw, table_names: list[str]) -> list[str | None]:
    """Return the channel of `raw` that each of `table_names` denotes, or None."""
    name_by_key = {normalize_channel_name(name): name for name in raw.ch_names}
    name_by_key |= {name: name for name in raw.ch_names}
    return [
        name_by_key.get(name, name_by_key.get(normalize_channel_name(name))) for name in table_names
    ]


def _rename_channels_by_order(
    raw: mne.io.BaseRaw, table_names: list[str], matched_names: list[str | None], table_path: Path
) -> None:
    """Adopt `table_names`, which is unambiguous only if the table has the file's channel order."""
    for index, (matched_name, name) in enumerate(zip(matched_names, raw.ch_names, strict=True)):
        if matched_name not in (None, name):
            raise InputError(
                f"{table_path} has other channel names than the recording, in another order: data "
                f"row {index + 1} is '{table_names[index]}', not '{name}'; correct the names."
            )
    for index, table_name in enumerate(table_names):
        if table_name in table_names[:index]:
            raise InputError(
                f"{table_path} repeats the name '{table_name}' in data row {index + 1}; give each "
                "channel a unique name."
            )
    raw.rename_channels(dict(zip(raw.ch_names, table_names, strict=True)))


def _is_marked_bad(row: dict[str, str], table_path: Path) -> bool:
    status = row.get("status", "").lower()
    if status not in ("good", "bad") and not is_missing(status):
        raise InputError(
            f"{table_path} has the status '{row['status']}' for {row['name']}; write good, bad or "
            "n/a."
        )
    return status == "bad"


def apply_channels_table(raw: mne.io.BaseRaw, table_path: Path) -> dict[str, str]:
    """Set the channels' types and bad status from a channels.tsv.

    Parameters
    ----------
    raw : mne.io.BaseRaw
        Modified in place. MEG channels keep their types. Without MEG, the channels are renamed
        if the table has a row for each and names some of them differently.
    table_path : Path
        The channels.tsv.

    Returns
    -------
    units : dict of str to str
        The `units` cell of each channel of `raw` that the table lists.
    """
    rows = read_table(table_path, "name")
    table_names = [row["name"] for row in rows]
    _check_no_blank_names(table_names, table_path)
    matched_names = _match_channel_names(raw, table_names)
    if None in matched_names and len(rows) == len(raw.ch_names) and "meg" not in raw:
        _rename_channels_by_order(raw, table_names, matched_names, table_path)
        matched_names = list(raw.ch_names)

    current_types = dict(zip(raw.ch_names, raw.get_channel_types(), strict=True))
    new_types, bad_names = {}, []
    for name, row in zip(matched_names, rows, strict=True):
        if _is_marked_bad(row, table_path):
            if name is None:
                raise InputError(
                    f"{table_path} marks {row['name']} bad, but the recording has no such channel; "
                    "correct the name."
                )
            bad_names.append(name)
        bids_type = row.get("type", "").upper()
        if name is None or current_types[name] in _MEG_TYPES or is_missing(bids_type.lower()):
            continue
        mne_type = _MNE_TYPE_BY_BIDS_TYPE.get(bids_type, "misc")
        if mne_type != current_types[name]:
            new_types[name] = mne_type
    raw.set_channel_types(new_types, on_unit_change="ignore")
    raw.info["bads"] = sorted({*raw.info["bads"], *bad_names})
    return {
        name: row.get("units", "") for name, row in zip(matched_names, rows, strict=True) if name
    }
