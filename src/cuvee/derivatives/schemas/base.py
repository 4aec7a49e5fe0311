"""Mapping between dataclass fields and stored keys, with a checked format version."""

from collections.abc import Mapping
from dataclasses import MISSING, asdict, field, fields
from enum import EnumType
from pathlib import Path
from typing import Any

from cuvee.errors import InputError

FORMAT_VERSION = 1


def store_as(key: str, **field_options: Any) -> Any:
    """Declare a dataclass field that is stored under `key`, whatever the field's name is.

    A field with a default is optional in the file. `field_options` go to `dataclasses.field`.
    """
    return field(metadata={"key": key}, **field_options)


def check_format_version(format_version: Any, path: Path) -> None:
    """Raise `InputError` unless this release can read a file of `format_version`."""
    if format_version != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {format_version}, but this release reads version "
            f"{FORMAT_VERSION}; upgrade cuvee."
        )


def serialize_fields(record: Any) -> dict[str, Any]:
    """Return the field values of a schema instance by stored key."""
    return {spec.metadata["key"]: getattr(record, spec.name) for spec in fields(record)}


def parse_fields(schema: Any, stored: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """Return the constructor arguments of `schema` from the values `stored` in `path`."""
    arguments = {}
    for spec in fields(schema):
        key = spec.metadata["key"]
        if key in stored:
            value = stored[key]
            arguments[spec.name] = spec.type(value) if isinstance(spec.type, EnumType) else value
        elif spec.default is MISSING and spec.default_factory is MISSING:
            raise InputError(f"{path} lacks the key '{key}'; delete the file and run again.")
    return arguments


def serialize_parameters(*parameter_sets: Any) -> dict[str, dict[str, Any]]:
    """Return the values of frozen parameter dataclasses by class name, for a sidecar."""
    return {type(parameters).__name__: asdict(parameters) for parameters in parameter_sets}
