import shutil

import pytest
from support.reports import GROUP_PREFIX, PATIENTS_PREFIX, RECORDING, SOUND

from cuvee.derivatives import paths


@pytest.fixture
def output_dir(demo, tmp_path, monkeypatch):
    """The working directory, with copies of only those files that the reports declare."""
    names = [*SOUND.paths.values(), paths.INFLATED]
    for prefix in (GROUP_PREFIX, PATIENTS_PREFIX):
        names += [path.relative_to(demo) for path in demo.glob(f"{prefix}*")]
    # The index reads the head model's settings from the provenance.
    names += [path.relative_to(demo) for path in demo.glob("anatomy/*_provenance.json")]
    names += [f"{RECORDING}_{step}_provenance.json" for step in ("forward", "ingest")]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(demo / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    return tmp_path
