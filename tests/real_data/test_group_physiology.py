"""Group results on real EEG, against known physiology."""

import numpy as np
from support.simulated_eeg import compute_localization_errors
from support.workflow import read_tsv, run_workflow

from cuvee.anatomy import template

HAND_AREAS = {"L": (-38, -22, 56), "R": (38, -22, 56)}


def test_power_is_lower_in_the_hand_area_opposite_the_fist(real_data, tmp_path):
    hands = {"condition": "left_fist", "against": {"condition": "right_fist"}}
    analyses = {"hands": hands | {"band": [8, 30], "window": [0.5, 3.5]}}
    run_workflow(tmp_path / "out", bids_root=real_data / "physionet-group", analyses=analyses)
    clusters = read_tsv(tmp_path / "out", "group/*desc-hands_clusters.tsv")
    assert sorted(zip(clusters.hemi, clusters.sign, strict=True)) == [("L", 1), ("R", -1)]
    for hemi, position in HAND_AREAS.items():
        assert compute_localization_errors(clusters[clusters.hemi == hemi], [position]).max() < 15


def test_closing_the_eyes_raises_alpha_most_in_occipital_cortex(real_data, tmp_path):
    closed = {"task": "eyesclosed", "against": {"task": "eyesopen"}, "band": [8, 13]}
    output_dir = tmp_path / "out"
    run_workflow(output_dir, bids_root=real_data / "physionet-motor", analyses={"closed": closed})
    effect = np.load(next(output_dir.glob("group/*desc-closed_maps.npz")))["effect"][:, 0]
    regions = np.concatenate([template.read_regions(hemi) for hemi in template.HEMISPHERES])
    occipital = np.isin(regions, ["lateraloccipital", "cuneus", "pericalcarine", "lingual"])
    assert occipital[effect.argmax()]
    assert effect[occipital].mean() > 6
    assert 0 < effect[np.char.find(regions, "frontal") >= 0].mean() < 3
