"""Anatomy planning and morphing avoid imports that would slow the start of each job."""

import subprocess
import sys

import pytest

from cuvee.planning.anatomy import AnatomySpec


@pytest.mark.parametrize(
    ("module", "dependency"), [(AnatomySpec.__module__, "numpy"), ("cuvee.steps.morph", "mne")]
)
def test_module_does_not_import_heavy_dependency(module, dependency):
    code = f"import sys, {module}; sys.exit({dependency!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
