"""The base class of `.npz` archives."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from cuvee.derivatives.schemas.base import (
    FORMAT_VERSION,
    check_format_version,
    parse_fields,
    serialize_fields,
)

_VERSION_KEY = "format_version"


def _read_arrays(path: Path, keys: list[str]) -> dict[str, Any]:
    """Return the arrays under those of `keys` that exist; a 0-d array becomes a Python scalar."""
    with np.load(path) as archive:
        # Release 0.1.0 wrote version 1 without the key.
        check_format_version(archive.get(_VERSION_KEY, 1), path)
        arrays = {key: archive[key] for key in keys if key in archive}
    return {key: array if array.ndim else array.item() for key, array in arrays.items()}


@dataclass(frozen=True)
class ArrayFile:
    """An `.npz` archive. Subclasses declare each field with `store_as`; None is not stored."""

    is_compressed: ClassVar[bool] = False

    def save(self, path: Path) -> None:
        stored: dict[str, Any] = serialize_fields(self) | {_VERSION_KEY: FORMAT_VERSION}
        write_archive = np.savez_compressed if self.is_compressed else np.savez
        write_archive(path, **{key: value for key, value in stored.items() if value is not None})

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = _read_arrays(path, [spec.metadata["key"] for spec in fields(cls)])
        return cls(**parse_fields(cls, stored, path))

    @classmethod
    def _get_key(cls, field_name: str) -> str:
        return str(cls.__dataclass_fields__[field_name].metadata["key"])

    @classmethod
    def load_fields(cls, path: Path, *field_names: str) -> list[Any]:
        """Read only the named fields, without decompressing the others; None if one is absent."""
        keys = list(map(cls._get_key, field_names))
        stored = _read_arrays(path, keys)
        return [stored.get(key) for key in keys]

    @classmethod
    def has_field(cls, path: Path, field_name: str) -> bool:
        with np.load(path) as archive:
            return cls._get_key(field_name) in archive
