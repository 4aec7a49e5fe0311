"""The demo study through Snakemake: the simulated patches must come out where they went in."""

import json
import shutil

import mne
import nibabel as nib
import numpy as np
import pytest
from support.simulated_eeg import compute_localization_errors
from support.workflow import read_tsv, run_snakemake, run_workflow

from cuvee.anatomy import template


@pytest.fixture(scope="module")
def truth(demo):
    return read_tsv(demo, "sourcedata/demo/sourcedata/truth.tsv").groupby(
        ["participant_id", "condition"]
    )


@pytest.fixture
def demo_copy(demo, tmp_path):
    """A finished run to change, and the settings that reproduce it."""
    shutil.copytree(demo / "anatomy", tmp_path / "out/anatomy")
    return tmp_path / "out", shutil.copytree(demo / "sourcedata/demo", tmp_path / "raw data")


def test_simulated_patches_are_found_and_no_others(demo, truth):
    assert list(read_tsv(demo, "status.tsv").status) == ["ok"] * 8
    distances = []
    for (subject, condition), simulated in truth:
        clusters = read_tsv(demo, f"{subject}/eeg/*desc-{condition}_clusters.tsv")
        assert len(clusters) == len(simulated)
        assert (clusters.p_value < 0.05).all()
        latencies = clusters.sort_values("x").latency_s
        np.testing.assert_allclose(latencies, simulated.sort_values("x").latency_s, atol=0.016)
        distances.extend(compute_localization_errors(clusters, simulated[["x", "y", "z"]]))
    assert np.median(distances) < 10
    assert max(distances) < 20


@pytest.mark.parametrize(
    ("name", "condition", "hemispheres"),
    [("patients", "sound", "L"), ("sound", "sound", "LR"), ("flash", "flash", "R")],
)
def test_group_clusters_are_at_the_simulated_effects(demo, name, condition, hemispheres):
    simulated = read_tsv(demo, "sourcedata/demo/sourcedata/truth.tsv")
    simulated = simulated[simulated.condition == condition]
    simulated = simulated.groupby(np.where(simulated.x < 0, "L", "R"))[["x", "y", "z"]].mean()
    clusters = read_tsv(demo, f"group/*desc-{name}_clusters.tsv")
    assert sorted(clusters.hemi) == list(hemispheres)
    assert (clusters.effect > 0).all()
    assert max(compute_localization_errors(clusters, simulated.loc[list(hemispheres)])) < 15


def test_results_open_with_plain_mne_and_agree(demo):
    stem = demo / "sub-01/eeg/sub-01_task-demo"
    stc = mne.read_source_estimate(f"{stem}_desc-flash_stc.h5")
    clusters = read_tsv(demo, "sub-01/eeg/*flash_clusters.tsv")
    assert stc.get_peak("rh") == (clusters.vertex[0], pytest.approx(clusters.latency_s[0]))
    assert stc.data.sum(axis=0).max() == pytest.approx(35e-9, rel=0.35)
    assert mne.read_forward_solution(f"{stem}_fwd.fif")["nsource"] == len(stc.data)
    measured, _ = mne.read_evokeds(f"{stem}_desc-flash_ave.fif")
    assert measured.nave == len(mne.read_epochs(f"{stem}_desc-flash_epo.fif")) > 75
    removed = json.loads(stem.with_name(f"{stem.name}_raw.json").read_text())["Removed"]
    assert [component["kind"] for component in removed] == ["blink"]
    gpca = read_tsv(demo, "sub-01/eeg/*flash_gpca.tsv")
    assert gpca.time[gpca.component1.abs().idxmax()] == pytest.approx(0.16, abs=0.016)
    left, right = (
        nib.load(next(demo.glob(f"sub-01/eeg/*hemi-{h}*flash_stc.func.gii"))) for h in "LR"
    )
    assert (
        template.read_regions("rh")[np.max([a.data for a in right.darrays], axis=0).argmax()]
        == "lateraloccipital"
    )
    assert not np.any(left.agg_data())
    regions = read_tsv(demo, "sub-01/eeg/*flash_regions.tsv")
    assert regions.region[regions.amplitude.idxmax()] == "lateraloccipital"
    description = json.loads((demo / "dataset_description.json").read_text())
    assert description["DatasetType"] == "derivative"
    assert "R lateraloccipital" in (demo / "sub-01.html").read_text(encoding="utf-8")
    assert not list(demo.glob("**/*.partial"))


def test_second_run_does_nothing_and_a_setting_reruns_only_its_steps(demo):
    assert "Nothing to be done" in run_workflow(demo).stderr
    result = run_workflow(demo, "--dry-run", summary={"n_components": 1})
    plan = result.stdout + result.stderr
    assert "rule summary" in plan
    assert "rule inverse" not in plan


def test_mistake_in_the_settings_is_one_sentence(demo):
    result = run_snakemake(demo, analyses={"x": {"condition": "snd"}})
    assert result.returncode
    assert result.stderr.strip().endswith("the conditions are flash, sound.")
    assert "Traceback" not in result.stderr + result.stdout


def test_differences_priors_other_methods_and_no_response(demo_copy, truth, tmp_path):
    output_dir, bids_root = demo_copy
    directory, name = bids_root / "sub-01/eeg", "<b>=flash</b>"
    events = read_tsv(directory, "*_events.tsv").replace("flash", name)
    halves = events[events.trial_type == "sound"].assign(onset=lambda e: e.onset + 0.005)
    halves["trial_type"] = np.resize(["odd", "even"], len(halves))
    text = events.to_csv(sep="\t", index=False) + halves.to_csv(sep="\t", index=False, header=False)
    (directory / "sub-01_task-demo_events.tsv").write_text(text)
    for path in list(directory.glob("*_task-demo_*")):
        shutil.copy(path, str(path).replace("task-demo_", "task-again_"))
    with (bids_root / "sub-01/sub-01_scans.tsv").open("a") as scans:
        scans.write("eeg/sub-01_task-again_eeg.vhdr\tn/a\n")
    occipital = (template.read_regions("rh") == "lateraloccipital").astype(np.float32)
    prior = tmp_path / "hemi-R_map.func.gii"
    nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(occipital)]).to_filename(prior)
    analyses = {
        "both": {
            "task": "demo",
            "condition": name,
            "against": {"task": "again", "condition": "sound"},
        },
        "none": {"task": "demo", "condition": "odd", "against": {"condition": "even"}},
    }
    settings = {"bids_root": bids_root, "subjects": "01", "analyses": analyses}
    run_workflow(output_dir, **settings, inverse={"priors": prior}, noise="baseline")
    simulated = [truth.get_group(("sub-01", c))[["x", "y", "z"]] for c in ("flash", "sound")]
    both = read_tsv(output_dir, "sub-01/eeg/*both_clusters.tsv")
    assert max(compute_localization_errors(both, side).min() for side in simulated) < 20
    epochs = mne.read_epochs(next(output_dir.glob("**/*both_epo.fif"))).pick("eeg")
    difference = epochs["condition"].average().data - epochs["against"].average().data
    measured = mne.read_evokeds(next(output_dir.glob("**/*both_ave.fif")), "measured")
    np.testing.assert_allclose(measured.data, difference, atol=1e-11)
    assert read_tsv(output_dir, "sub-01/eeg/*none_clusters.tsv").empty
    assert not mne.read_source_estimate(next(output_dir.glob("**/*none_stc.h5"))).data.any()
    page = (output_dir / "sub-01.html").read_text(encoding="utf-8")
    assert "No source detected" in page
    assert "&lt;b&gt;=flash" in page
    settings["analyses"] = {"flash": {"task": "demo", "condition": name}}
    for method in ("eLORETA", "dSPM"):
        run_workflow(output_dir, **settings, inverse={"method": method})
        assert (
            compute_localization_errors(
                read_tsv(output_dir, "sub-01/eeg/*flash_clusters.tsv")[:1], simulated[0]
            )[0]
            < 30
        )
