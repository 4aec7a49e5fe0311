"""Real EEG through Snakemake."""

import shutil

import mne
from support.simulated_eeg import compute_localization_errors
from support.workflow import get_mtimes, read_tsv, run_workflow

from cuvee.anatomy import template

POSTERIOR = {
    "lateraloccipital",
    "fusiform",
    "inferiortemporal",
    "inferiorparietal",
    "superiorparietal",
}


def test_posterior_negativity_is_opposite_the_left_field_target(real_data, visual_output, tmp_path):
    bids_root, output_dir = real_data / "eeglab-visual", tmp_path / "out"
    raw_mtimes = get_mtimes(bids_root)
    shutil.copytree(visual_output, output_dir)
    n1 = {"task": "attention", "condition": "square", "window": [0.15, 0.3], "baseline": [-0.3, 0]}
    run_workflow(output_dir, bids_root=bids_root, analyses={"n1": n1})
    for directory, name in ((visual_output, "square"), (output_dir, "n1")):
        clusters = read_tsv(directory, f"sub-01/eeg/*desc-{name}_clusters.tsv")
        assert (clusters.region.isin(POSTERIOR) & (clusters.hemi == "R")).any()
        assert "temporalpole" not in set(clusters.region)
    assert get_mtimes(bids_root) == raw_mtimes


def test_alpha_is_occipital_and_a_fist_desynchronizes_the_opposite_hand_area(real_data, tmp_path):
    output_dir, fist = tmp_path / "out", {"band": [13, 30], "window": [0.5, 3.5]}
    analyses = {
        "rest": {"task": "eyesclosed", "band": [8, 13]},
        "hands": {**fist, "condition": "left_fist", "against": {"condition": "right_fist"}},
        "erd": {**fist, "condition": "right_fist", "against": "baseline", "baseline": [-2, 0]},
    }
    run_workflow(
        output_dir, bids_root=real_data / "physionet-motor", subjects=[1, 7], analyses=analyses
    )
    assert "Bridged electrodes were averaged" in (output_dir / "index.html").read_text()
    stc = mne.read_source_estimate(next(output_dir.glob("sub-001/eeg/*rest_stc.h5")))
    assert template.read_surface("white", "rh")[0][stc.get_peak("rh")[0], 1] < -60
    for subject in ("001", "007"):
        for name, left_sign in (("hands", 1), ("erd", -1)):
            first = read_tsv(output_dir, f"sub-{subject}/eeg/*{name}_clusters.tsv")[:1]
            assert compute_localization_errors(first, [(-38, -22, 55), (38, -22, 55)]).min() < 30
            assert first.sign[0] == (left_sign if first.hemi[0] == "L" else -1)
