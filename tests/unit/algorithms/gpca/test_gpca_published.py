"""The experiment published with the R package genpca, replayed with R's random numbers."""

import runpy
from pathlib import Path

import pytest

SCRIPT_PATH = Path(__file__).parents[4] / "benchmarks/gpca_published.py"


def test_every_published_mean_is_reproduced():
    script = runpy.run_path(str(SCRIPT_PATH))
    rows = list(script["run_experiment"](script["make_r_sampler"], script["PUBLISHED_RUN_COUNT"]))
    assert len(rows) == 17
    for case, published_mean, cosines in rows:
        assert cosines.mean() == pytest.approx(published_mean, abs=0.001), case
