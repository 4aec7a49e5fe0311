"""The figure that the index copies from a group's report. Imports no NumPy."""

import zlib
from pathlib import Path

from markupsafe import Markup


def _make_delimiter(sidecar_path: Path) -> Markup:
    """Return a comment with the sidecar's checksum, which an outdated report does not contain."""
    return Markup("<!-- excerpt {:08x} -->").format(zlib.crc32(sidecar_path.read_bytes()))


def mark_excerpt(figure: Markup, sidecar_path: Path) -> Markup:
    delimiter = _make_delimiter(sidecar_path)
    return delimiter + figure + delimiter


def read_excerpt(report_path: Path, sidecar_path: Path) -> Markup | None:
    """Return the marked figure; None unless the report was rendered from this sidecar."""
    if not report_path.exists():
        return None
    parts = report_path.read_text("utf-8", "replace").split(_make_delimiter(sidecar_path))
    return Markup(parts[1]) if len(parts) == 3 else None
