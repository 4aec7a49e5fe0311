"""A step whose outputs change must get a new version, or stored results would stay in use.

After raising a version, store the new references with CUVEE_UPDATE_REFERENCES=1.
"""

import json
import os
import re
import shutil
from copy import deepcopy
from pathlib import Path

import pytest
from support.bids_datasets import make_neuromag_info, write_meg, write_study
from support.individual_anatomy import write_individual
from support.simulated_meg import (
    TOUCH_EVENTS,
    digitize_head,
    make_sensor_noise_mixing,
    simulate_recording,
)
from support.step_summaries import find_unversioned_changes, summarize_steps
from support.workflow import ROOT, run_workflow

REFERENCE_DIR = Path(__file__).parents[1] / "references"


@pytest.fixture
def power_output(demo, tmp_path):
    """A change of power on an individual's anatomy, and a MEG power map with an empty room."""
    bids_root, output_dir = write_study(tmp_path / "raw", 1), tmp_path / "out"
    write_individual(bids_root / "derivatives/freesurfer/sub-01")
    info = digitize_head(make_neuromag_info(100), 100)
    write_meg(
        bids_root,
        simulate_recording(info, make_sensor_noise_mixing(info), 1)[0],
        TOUCH_EVENTS,
        "sub-02_task-b",
    )
    empty_room = simulate_recording(info, make_sensor_noise_mixing(info), 2, moment=0)[0]
    write_meg(bids_root, empty_room, name="sub-02_task-noise")
    change = {"condition": "go", "window": [0, 0.4], "baseline": [-0.4, 0], "against": "baseline"}
    analyses = {"change": {"band": [5, 15], **change}, "map": {"task": "b", "band": [4, 8]}}
    shutil.copytree(demo / "anatomy", output_dir / "anatomy")
    run_workflow(output_dir, bids_root=bids_root, analyses=analyses)
    return output_dir


def read_reference(name):
    return json.loads((REFERENCE_DIR / f"{name}.json").read_text())


def write_reference(name, steps):
    text = re.sub(r"\[[^][]*\]", lambda m: "".join(m[0].split()), json.dumps(steps, indent=1))
    (REFERENCE_DIR / f"{name}.json").write_text(text + "\n")


@pytest.mark.parametrize("name", ["demo", "visual_output", "power_output"])
def test_outputs_change_only_with_a_new_version(name, request):
    actual, reference = summarize_steps(request.getfixturevalue(name)), read_reference(name)
    changes = find_unversioned_changes(reference, actual)
    assert not changes, f"Raise `version` in the rules of the first of these steps: {changes}"
    if os.environ.get("CUVEE_UPDATE_REFERENCES"):
        write_reference(name, reference := actual)
    versions = [{k: step["version"] for k, step in steps.items()} for steps in (actual, reference)]
    assert versions[0] == versions[1], "Store the new references with CUVEE_UPDATE_REFERENCES=1."


def test_every_step_has_a_reference():
    steps = {step for path in REFERENCE_DIR.glob("*.json") for step in read_reference(path.stem)}
    assert steps == {path.stem for path in ROOT.glob("src/cuvee/steps/[a-z]*.py")}


def test_a_changed_output_needs_a_new_version_of_its_step_or_of_an_upstream_step():
    reference = read_reference("demo")
    actual = deepcopy(reference)
    label = "sub-01_task-demo_desc-flash_stc.h5"
    actual["inverse"]["outputs"][label][1] *= 1.01
    actual["summary"]["version"] += 1
    assert find_unversioned_changes(reference, actual) == {"inverse": [label]}
    actual["epochs"]["version"] += 1
    assert not find_unversioned_changes(reference, actual)
