"""Reading a configuration file strictly, and writing one."""

import json
from pathlib import Path
from typing import Any

import yaml

from cuvee.config import Config
from cuvee.errors import InputError


class _UniqueKeyLoader(yaml.SafeLoader):
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen_keys = set()
        for key, _ in node.value:
            if str(key.value) in seen_keys:
                raise yaml.MarkedYAMLError(
                    None, None, f"'{key.value}' is given twice", key.start_mark
                )
            seen_keys.add(str(key.value))
        return super().construct_mapping(node, deep)


class _FlowListDumper(yaml.SafeDumper):
    def represent_sequence(self, tag: str, sequence: Any, flow_style: Any = None) -> Any:
        return super().represent_sequence(tag, sequence, flow_style=True)


def read_config(path: Path) -> dict[str, Any]:
    """Read YAML or JSON. YAML itself would let a repeated key silently replace the first."""
    try:
        data = path.read_bytes()
        values = json.loads(data) if path.suffix == ".json" else yaml.load(data, _UniqueKeyLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}, is not valid YAML: {error.problem}.") from None
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise InputError(f"{path} cannot be read ({' '.join(str(error).split())}).") from None
    if not isinstance(values, dict | None):
        raise InputError(f"{path} must hold lines of the form `key: value`.")
    return values or {}


def format_config(config: Config) -> str:
    """Return every setting as YAML that `read_config` reads back to an equal configuration."""
    header = "# The settings of the latest run, with all defaults. Pass them with --configfile.\n"
    settings = config.model_dump(mode="json")
    return header + str(
        yaml.dump(settings, Dumper=_FlowListDumper, sort_keys=False, allow_unicode=True)
    )
