"""Numbers, lists and units as text. Imports no NumPy."""

from collections.abc import Iterable
from typing import Any

from cuvee.bids.tables import MISSING, is_missing
from cuvee.config import Analysis
from cuvee.derivatives.enums import Units


def format_number(value: float | str | None, decimals: int | None = None) -> str:
    """Format a number or a TSV cell; by default to 3 significant digits, or as an integer."""
    if value is None or is_missing(value):
        return MISSING
    value = float(value)
    # Adding 0 converts -0.0 to 0.0.
    if decimals is None and abs(value) < 100:
        return f"{value + 0:.3g}".replace("-", "−")
    return f"{round(value, decimals or 0) + 0:.{decimals or 0}f}".replace("-", "−")


def format_signed(value: float | str | None) -> str:
    """Format a number or a TSV cell, with a plus sign if it is positive."""
    text = format_number(value)
    return f"+{text}" if text[0].isdigit() and text != "0" else text


def format_milliseconds(seconds: float | str) -> str:
    return format_number(1000 * float(seconds), 0)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else noun + 's'}"


def format_units(units: Units) -> str:
    return "nAm/cm²" if units is Units.CURRENT_DENSITY else units.value


def format_map_label(analysis: Analysis, units: Units) -> str:
    """Return the quantity and the units of the maps of `analysis`, for a colour bar."""
    if analysis.has_time_courses:
        quantity = "amplitude"
    elif analysis.against:
        quantity = "root of the change in power"
    elif units is Units.NOISE_STANDARD_DEVIATIONS:
        quantity = "root-mean-square amplitude"
    else:
        quantity = "root-mean-square current"
    return f"{quantity} ({format_units(units)})"


def join_words(items: Iterable[Any], max_count: int = 40) -> str:
    """Return "a, b and c", with only the number of the items beyond `max_count`."""
    words = list(map(str, items))
    if len(words) > max_count:
        words[max_count:] = [f"{len(words) - max_count:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
