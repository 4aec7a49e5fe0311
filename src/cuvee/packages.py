"""Facts about installed packages: the version of cuvee, and data files in other wheels."""

from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path


@cache
def get_version() -> str:
    return version("cuvee")


def find_package_file(package: str, name: str) -> Path:
    """Locate a file without importing its package, which takes seconds or fails."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"cuvee needs the package {package}.")
    return Path(spec.origin).parent / name
