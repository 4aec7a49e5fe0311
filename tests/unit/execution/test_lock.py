"""The generation number that keeps a job from writing after its run has ended."""

import subprocess
import sys

import pytest

from cuvee.execution import lock
from cuvee.execution.step_request import StepRequest


@pytest.fixture
def token_path(tmp_path, monkeypatch):
    monkeypatch.setenv(lock.GENERATION_VARIABLE, "0")
    lock.acquire_lock(tmp_path)
    return tmp_path / "logs/.run"


@pytest.mark.parametrize("cached_token", ["1", "", "0f3a9c0e5b7d4e21a6c8d1f2b3e4a5c6"])
def test_a_stale_cached_token_does_not_stop_a_job(tmp_path, token_path, cached_token):
    token_path.write_text(cached_token)
    assert not lock.is_superseded(tmp_path)


def test_a_job_of_an_earlier_run_stops_and_logs_the_cause(tmp_path, token_path):
    token_path.write_text(str(int(token_path.read_text()) + 1))
    request = StepRequest("ingest", 1, {}, {"raw": "raw.fif"}, {}, "p.json", {}, {}, []).to_json()
    words = [sys.executable, "-m", "cuvee.steps", "logs/a.log", "1"]
    result = subprocess.run(
        words, input=request, cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert result.returncode == 1
    assert "A later run has taken over" in result.stderr
    assert {path.name for path in tmp_path.rglob("*")} == {"logs", ".run", ".run.lock"}
