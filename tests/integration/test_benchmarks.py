"""Every benchmark starts and finishes at its smallest size. No time is asserted."""

import subprocess
import sys
from importlib.util import find_spec

import pytest
from support.workflow import ROOT

SCRIPTS = [path for path in sorted(ROOT.glob("benchmarks/*.py")) if "__main__" in path.read_text()]


@pytest.mark.skipif(not find_spec("invert"), reason="needs the peers: ./run --group bench pytest")
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_benchmark_runs_at_a_tiny_size(script, real_data, tmp_path, monkeypatch):
    monkeypatch.setenv("CUVEE_TEST_DATA", str(real_data))
    monkeypatch.setenv("CUVEE_HYBRID_CACHE", str(tmp_path.parent / "hybrid.pickle"))
    command = [sys.executable, script, "--tiny"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr[-3000:]
    assert result.stdout or any(tmp_path.iterdir())
