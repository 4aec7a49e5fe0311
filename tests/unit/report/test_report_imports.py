"""Reports import no slow library that they do not need."""

import subprocess
import sys

import pytest

SLOW_MODULES = {"numpy", "scipy", "mne", "matplotlib", "pandas", "nibabel"}
IMPORT_RENDERERS = """
from cuvee.report.sections.registry import SECTIONS
for section in SECTIONS.values():
    section.import_renderer()
"""


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import cuvee.report.index, cuvee.report.inputs", set()),
        ("import cuvee.steps.report" + IMPORT_RENDERERS, {"numpy", "scipy"}),
        ("import cuvee.steps.group_report", {"numpy"}),
    ],
    ids=["index", "subject", "group"],
)
def test_only_necessary_libraries_are_imported(code, expected):
    command = [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"]
    assert SLOW_MODULES & set(subprocess.check_output(command, text=True).split()) == expected
