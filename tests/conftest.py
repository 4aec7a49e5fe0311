import fcntl
import os
import shutil
from pathlib import Path

import mne
import pytest
from hypothesis import settings
from support.bids_datasets import write_study
from support.workflow import run_workflow
from threadpoolctl import threadpool_limits

threadpool_limits(1)  # the tests run in parallel
os.environ["OPENBLAS_NUM_THREADS"] = "1"
mne.set_log_level("warning")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The directory of public recordings. If it is named but missing, that is a failure."""
    if "CUVEE_TEST_DATA" not in os.environ:
        pytest.skip("set CUVEE_TEST_DATA to the directory of real recordings")
    directory = Path(os.environ["CUVEE_TEST_DATA"]).resolve()
    assert (directory / "eeglab-visual").is_dir(), f"{directory} does not hold the recordings"
    return directory


@pytest.fixture(scope="session")
def build_once(tmp_path_factory, worker_id):
    """`build_once(name, build)` builds a directory once for all of pytest's processes."""
    base = tmp_path_factory.getbasetemp()
    base = base if worker_id == "master" else base.parent

    def build_directory(name, build):
        with (base / f"{name}.lock").open("a+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (base / f"{name}.built").exists():
                build(base / name)
                (base / f"{name}.built").touch()
        return base / name

    return build_directory


@pytest.fixture(scope="session")
def demo(build_once):
    """The demo study's output directory, which no test may change."""
    return build_once("résultats 1", run_workflow)


@pytest.fixture(scope="session")
def visual_output(build_once, real_data):
    """The default results of EEGLAB's tutorial recording, which no test may change."""
    bids_root = real_data / "eeglab-visual"
    return build_once("visual", lambda output_dir: run_workflow(output_dir, bids_root=bids_root))


@pytest.fixture(scope="session")
def finished_study(build_once, demo):
    """Three subjects with default results in derivatives/cuvee, which no test may change."""

    def analyse_study(bids_root):
        output_dir = write_study(bids_root, 3) / "derivatives/cuvee"
        shutil.copytree(demo / "anatomy", output_dir / "anatomy")
        run_workflow(output_dir, bids_root=bids_root)

    return build_once("finished study", analyse_study)


@pytest.fixture
def study_copy(finished_study, tmp_path):
    """The dataset and output directory of the finished study, copied as `cp -r old/*` does."""
    ignore = shutil.ignore_patterns(".snakemake")
    bids_root = tmp_path / "raw data é"
    shutil.copytree(finished_study, bids_root, ignore=ignore, copy_function=shutil.copy)
    return bids_root, bids_root / "derivatives/cuvee"
