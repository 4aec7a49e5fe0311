"""EEG simulated on a real individual anatomy, written as BIDS and processed by Snakemake."""

import json
import tarfile

import mne
import mne_bids
import nibabel as nib
import numpy as np
import pytest
from mne.transforms import apply_trans
from support.individual_anatomy import make_affine, simulate_digitization
from support.simulated_eeg import compute_localization_errors
from support.workflow import get_mtimes, read_tsv, run_snakemake

from cuvee.anatomy import template
from cuvee.anatomy.atlas import HEMISPHERES
from cuvee.anatomy.cortex import Cortex
from cuvee.anatomy.individual import IndividualAnatomy
from cuvee.bids.freesurfer import FreeSurferSubject
from cuvee.simulation import head_models, signals

SIMULATED_SOURCES = {"L": ("postcentral", 0.15), "R": ("lateraloccipital", 0.3)}
MOMENT = 40e-9
TIMES = np.arange(160) / 200


def find_region_centre(directory, cortex, hemi, region):
    """Return the central source of a region in aparc+aseg.mgz, which cuvee never reads."""
    image = nib.load(directory / "mri/aparc+aseg.mgz")
    label_id = mne.read_freesurfer_lut()[0][f"ctx-{hemi.lower()}h-{region}"]
    voxels = np.argwhere(np.asarray(image.dataobj) == label_id)
    points = apply_trans(image.header.get_vox2ras_tkr(), voxels)
    centre = points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()]
    return int(np.linalg.norm(1e3 * cortex.positions - centre, axis=1).argmin())


def write_landmarks(root, directory, landmarks):
    """Write T1w landmarks for an image whose axes and voxel sizes differ from FreeSurfer's."""
    header = nib.load(directory / "mri/T1.mgz").header
    scanner_points = apply_trans(
        header.get_vox2ras() @ np.linalg.inv(header.get_vox2ras_tkr()), landmarks
    )
    affine = make_affine((4, 0, 0), (-1e5, -1.3e5, -1.2e5), [1.1, 0.9, 1.2])
    voxels = apply_trans(np.linalg.inv(affine), scanner_points).tolist()
    (anat := root / "sub-01/anat").mkdir()
    nib.Nifti1Image(np.zeros((2, 2, 2), "u1"), affine).to_filename(anat / "sub-01_T1w.nii.gz")
    fields = {
        "AnatomicalLandmarkCoordinates": dict(zip(["LPA", "NAS", "RPA"], voxels, strict=True))
    }
    (anat / "sub-01_T1w.json").write_text(json.dumps(fields))


def simulate_dataset(root, directory, seed=0):
    """Simulate two patches with MNE's forward model; return their MNI centres and the trans."""
    scalp, rng = (
        IndividualAnatomy(FreeSurferSubject(directory)).make_scalp(),
        np.random.default_rng(seed),
    )
    landmarks = scalp.project_points(scalp.fiducials + rng.normal(0, 0.005, (3, 3)))
    info, trans = simulate_digitization(scalp, landmarks, seed)
    src = mne.setup_source_space(directory.name, "oct6", "white", directory.parent, "patch")
    bem = mne.make_bem_solution(
        mne.make_bem_model(directory.name, 3, subjects_dir=directory.parent)
    )
    forward = mne.make_forward_solution(info, mne.Transform("head", "mri", trans), src, bem)
    leadfield, cortex = head_models.compute_normal_leadfield(forward), Cortex.from_source_space(src)
    onsets = len(TIMES) * np.arange(2, 62)
    mixing = 3e-6 * signals.draw_background_mixing(leadfield, rng)
    data = signals.simulate_ar1_noise(mixing, (len(leadfield), onsets[-1] + 400), rng)
    centres = []
    for hemi, (region, latency) in SIMULATED_SOURCES.items():
        weights = signals.make_patch_weights(
            cortex, find_region_centre(directory, cortex, hemi, region), 4
        )
        for onset in onsets:
            waveform = MOMENT * signals.make_gabor_pulse(TIMES, latency, 0.03)
            data[:, onset : onset + len(TIMES)] += np.outer(leadfield @ weights, waveform)
        centres.append(weights @ cortex.positions)
    raw = mne.io.RawArray(data, info).set_annotations(mne.Annotations(onsets / 200, 0, "go"))
    raw.info["line_freq"] = 50
    path = mne_bids.BIDSPath("01", task="x", datatype="eeg", root=root)
    mne_bids.write_raw_bids(raw, path, format="BrainVision", allow_preload=True)
    write_landmarks(root, directory, 1e3 * landmarks)
    return 1e3 * apply_trans(mne.read_talxfm(directory.name, directory.parent), centres), trans


@pytest.fixture(scope="module")
def workflow_run(real_data, tmp_path_factory):
    """sub-01 is complete. sub-02 lacks its surfaces, and only its anatomy is requested."""
    root = tmp_path_factory.mktemp("individual") / "données 1"
    with tarfile.open(real_data / "freesurfer-individual/sample_ecog.tar.xz") as archive:
        archive.extractall(root / "derivatives/freesurfer", filter="data")
    directory = root / "derivatives/freesurfer/sub-01"
    directory.with_name("sample_ecog").rename(directory)
    directory.with_name("sub-02").mkdir()
    centres, trans = simulate_dataset(root, directory)
    output_directory, input_mtimes = root.with_name("out"), get_mtimes(root)
    annotation = real_data / "mne-sample-evoked/subjects/fsaverage/label/lh.aparc.annot"
    targets = (
        "sub-01/eeg/sub-01_task-x_desc-go_maps.npz",
        "sub-02/anat/sub-02_src.fif",
        "--cores",
        "1",
    )
    result = run_snakemake(
        output_directory, *targets, bids_root=root, anatomy={"annotations": annotation}
    )
    assert (output_directory / targets[0]).exists(), result.stderr[-3000:]
    assert get_mtimes(root) == input_mtimes
    return output_directory, directory, centres, trans


def test_patches_are_found_within_10_mm_and_named(workflow_run):
    output_directory, _, centres, _ = workflow_run
    clusters = read_tsv(output_directory, "sub-01/eeg/*_clusters.tsv").sort_values("hemi")
    assert compute_localization_errors(clusters, centres).max() < 10
    assert list(clusters.region) == [region for region, _ in SIMULATED_SOURCES.values()]


def test_individual_anatomy_is_used_and_coregistered_by_its_landmarks(workflow_run):
    output_directory, directory, _, trans = workflow_run
    stem = output_directory / "sub-01/eeg/sub-01_task-x"
    sidecar = json.loads(stem.with_name(f"{stem.name}_fwd.json").read_text())
    assert sidecar["Anatomy"] == "FreeSurfer subject sub-01"
    assert sidecar["Coregistration"] == "T1w landmarks"
    assert sidecar["IndividualAnatomy"] is True
    assert sidecar["Parameters"]["CoregistrationParameters"]["seed"] == 0
    np.testing.assert_allclose(mne.read_trans(f"{stem}_trans.fif")["trans"], trans, atol=1e-4)
    stc = mne.read_source_estimate(f"{stem}_desc-go_stc.h5")
    for row in read_tsv(output_directory, "sub-01/eeg/*_clusters.tsv").itertuples():
        hemisphere_index = "LR".index(row.hemi)
        assert row.vertex == stc.get_peak(HEMISPHERES[hemisphere_index])[0]
        mni = mne.vertex_to_mni(row.vertex, hemisphere_index, stc.subject, directory.parent)
        np.testing.assert_allclose([row.x, row.y, row.z], mni, atol=0.06)
    assert [path.name for path in output_directory.glob("**/*bem.fif")] == [
        "sub-01_layers-3_bem.fif"
    ]


def test_maps_reach_the_same_regions_of_fsaverage(workflow_run):
    output_directory = workflow_run[0]
    maps = np.load(output_directory / "sub-01/eeg/sub-01_task-x_desc-go_maps.npz")
    regions = read_tsv(output_directory, "sub-01/eeg/*_regions.tsv")
    for hemisphere_index, (hemi, (region, latency)) in enumerate(SIMULATED_SOURCES.items()):
        hemisphere_map = np.split(maps["detected"], 2)[hemisphere_index]
        vertex, sample = np.unravel_index(hemisphere_map.argmax(), hemisphere_map.shape)
        assert template.read_regions(HEMISPHERES[hemisphere_index])[vertex] == region
        assert maps["times"][sample] == pytest.approx(latency, abs=0.016)
        gifti = nib.load(next(output_directory.glob(f"sub-01/eeg/*hemi-{hemi}_*go_stc.func.gii")))
        np.testing.assert_array_equal(gifti.agg_data(), hemisphere_map.T)
        for _, rows in regions[regions.hemi == hemi].groupby("annotation"):
            assert rows.region[rows.amplitude.idxmax()] == region
            # 40 nAm were simulated; currents on opposite sulcal walls partly cancel.
            assert 15 < rows.groupby("time").amplitude.sum().max() < 60
    assert regions.annotation.nunique() == 2


def test_invalid_anatomy_fails_only_its_anatomy_job(workflow_run):
    log = workflow_run[0] / "logs/sub-02/anat/sub-02_anatomy.log"
    assert "sub-02/surf/lh.white is missing" in log.read_text(encoding="utf-8")
    assert "Traceback" not in log.read_text(encoding="utf-8")
