"""The manual's examples, run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import mne
import pytest
from support.simulated_eeg import compute_localization_errors
from support.workflow import ROOT, read_tsv


def list_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_tutorial(real_data, tmp_path, monkeypatch):
    def get_local_files(subject, runs, **_):
        names = "eyesopen", "eyesclosed", "motor_run-1", "motor_run-2", "motor_run-3"
        stem = real_data / f"physionet-motor/sub-{subject:03d}/eeg/sub-{subject:03d}"
        assert runs == [1, 2, 3, 7, 11]
        return [f"{stem}_task-{name}_eeg.edf" for name in names]

    monkeypatch.setattr(mne.datasets.eegbci, "load_data", get_local_files)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    convert, use = list_code_blocks("docs/tutorial.md", "python")
    exec(convert, {})
    (inline_command,) = re.findall(
        "`(cuvee [^`]+)`", (ROOT / "docs/tutorial.md").read_text("utf-8")
    )
    subprocess.run(inline_command, shell=True, check=True)
    assert "left_fist" in Path("study.yaml").read_text()
    Path("study.yaml").write_text(list_code_blocks("docs/tutorial.md", "yaml")[0])
    subprocess.run(["sh", "-ec", list_code_blocks("docs/tutorial.md", "sh")[0]], check=True)
    exec(use, namespace := {})
    assert (namespace["patches"].y[0] < -70) and namespace["patches"].sign[0] == 1
    assert set(namespace["regions"].participant_id) == {"sub-001", "sub-004"}
    hands = read_tsv(tmp_path, "sources/sub-001/eeg/*hands_clusters.tsv")[:1]
    assert compute_localization_errors(hands, [(-38, -22, 55), (38, -22, 55)]).min() < 30
    assert hands.sign[0] == (1 if hands.hemi[0] == "L" else -1)


@pytest.mark.parametrize("page", [*sorted(ROOT.glob("docs/*.md")), ROOT / "README.md"], ids=str)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target
