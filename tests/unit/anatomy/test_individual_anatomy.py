"""Atlas, morph, priors and BEM of an individual with a known vertex mapping to fsaverage."""

import shutil

import mne
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from mne.transforms import apply_trans
from support.individual_anatomy import (
    MNI_TO_MRI,
    TEMPLATE_VERTICES,
    make_affine,
    write_annotation,
    write_individual,
)

import cuvee
from cuvee.anatomy import template
from cuvee.anatomy.atlas import HEMISPHERES, Atlas
from cuvee.anatomy.bem import solve_resampled_bem
from cuvee.anatomy.coregistration.transforms import CoregistrationFit
from cuvee.anatomy.cortex import Cortex, drop_sources
from cuvee.anatomy.forward import make_forward
from cuvee.anatomy.individual import IndividualAnatomy
from cuvee.anatomy.priors import read_priors
from cuvee.bids.freesurfer import FreeSurferSubject
from cuvee.derivatives.enums import Units
from cuvee.derivatives.schemas.anatomy_arrays import MorphedMapArrays
from cuvee.derivatives.schemas.effect_arrays import EffectArrays
from cuvee.errors import InputError
from cuvee.inverse.source_model import SourceModel
from cuvee.simulation import head_models
from cuvee.steps import anatomy, morph

REGIONS = np.concatenate([template.read_regions(hemi) for hemi in HEMISPHERES])
FILES = {"src": "x_src.fif", "atlas": "atlas.npz", "morph": "morph.npz", "scalp": "scalp.npz"}


@pytest.fixture(scope="module")
def original_directory(tmp_path_factory):
    return write_individual(tmp_path_factory.mktemp("subjects") / "sub-01")


@pytest.fixture
def directory(original_directory, tmp_path):
    return shutil.copytree(original_directory, tmp_path / "sub-01")


def run_anatomy_step(directory, spacing="ico3"):
    files = {key: directory.parent / name for key, name in FILES.items()}
    anatomy.run(*files.values(), directory, spacing, None)
    return mne.read_source_spaces(files["src"]), Atlas.load(files["atlas"])


def run_morph_step(directory, src, values, units="nAm", **annotations):
    vertices = {
        f"{hemi}_vertices": space["vertno"] for hemi, space in zip(HEMISPHERES, src, strict=True)
    }
    maps = dict.fromkeys(("detected", "whole"), values[:, None])
    areas = 1e4 * Cortex.from_source_space(src).areas
    np.savez(
        directory / "native.npz", **maps, **vertices, times=[0.1], units=units, areas_cm2=areas
    )
    EffectArrays(
        condition=np.full((len(values), 1), 2.0),
        against=np.full((len(values), 1), 5.0),
        noise_variance=1.0,
        times=np.array([0.1]),
        units=Units.NANOAMPERE_METRE,
        **vertices,
    ).save(directory / "effect.npz")
    names = (
        "native.npz",
        "effect.npz",
        "atlas.npz",
        "morph.npz",
        "maps.npz",
        "r.tsv",
        "L.gii",
        "R.gii",
    )
    morph.run(*(directory / name for name in names), annotations)
    return np.load(directory / "maps.npz")["detected"][:, 0], pd.read_csv(
        directory / "r.tsv", sep="\t"
    )


def test_sources_get_their_template_coordinates_despite_a_failed_talairach(directory):
    (directory / "mri/transforms").mkdir(parents=True)
    nib.MGHImage(np.zeros((2, 2, 2), "u1"), np.eye(4)).to_filename(directory / "mri/T1.mgz")
    text = "MNI Transform File\nLinear_Transform =\n1 0 0 30\n0 1 0 0\n0 0 1 0;\n"
    (directory / "mri/transforms/talairach.xfm").write_text(text)
    atlas = run_anatomy_step(directory)[1]
    template_vertices = (
        TEMPLATE_VERTICES[atlas.vertices] + template.N_VERTICES * atlas.hemisphere_indices
    )
    white = np.concatenate([template.read_surface("white", hemi)[0] for hemi in HEMISPHERES])
    np.testing.assert_allclose(atlas.mni_positions, white[template_vertices], atol=0.01)
    assert list(atlas.regions) == list(REGIONS[template_vertices])
    assert "unknown" not in atlas.regions


@pytest.mark.parametrize("spacing", ["ico3", "ico4"])
def test_morphed_density_is_independent_of_spacing(directory, spacing):
    src, atlas = run_anatomy_step(directory, spacing)
    is_dropped = (
        np.arange(len(atlas.hemisphere_indices)) % 40 == 0
    )  # a forward model may drop sources
    drop_sources(src, is_dropped)
    in_region = ((atlas.regions == "superiorfrontal") & (atlas.hemisphere_indices == 1))[
        ~is_dropped
    ]
    values = 3 * 1e4 * Cortex.from_source_space(src).areas * in_region
    density, regions = run_morph_step(directory.parent, src, values)
    expected = (REGIONS == "superiorfrontal") & (np.arange(len(REGIONS)) >= template.N_VERTICES)
    assert np.median(density[expected]) == pytest.approx(3, rel=0.01)
    assert np.mean(density[expected] > 1.5) > 0.9
    assert density[~expected].sum() < 0.12 * density.sum()
    assert not density[REGIONS == "unknown"].any()
    (row,) = regions[regions.amplitude > 0].itertuples()
    assert (row.hemi, row.region) == ("R", "superiorfrontal")
    assert row.amplitude == pytest.approx(values.sum(), rel=1e-4)
    np.testing.assert_allclose(regions[["effect", "condition", "against"]] / [-3, 2, 5], 1, 1e-4)
    effect = MorphedMapArrays.load(directory.parent / "maps.npz").effect
    np.testing.assert_allclose(effect[effect != 0], -3, rtol=1e-4)
    assert effect[expected].all()
    statistic, regions = run_morph_step(
        directory.parent, src, 5.0 * in_region, "noise standard deviations"
    )
    assert statistic.max() == pytest.approx(5) == regions.amplitude.max()


def test_annotations_of_the_subject_and_of_fsaverage(directory):
    template_indices = {
        hemi: 1 * (template.read_surface("white", hemi)[0][:, 1] > 0) for hemi in HEMISPHERES
    }
    subject_indices = {
        hemi: indices[TEMPLATE_VERTICES] for hemi, indices in template_indices.items()
    }
    write_annotation(directory / "label", "aparc", subject_indices, ["back", "front"])
    write_annotation(directory.parent, "halves", template_indices, ["back", "front"])
    src, atlas = run_anatomy_step(directory)
    assert list(atlas.regions == "front") == list(atlas.mni_positions[:, 1] > 0)
    annotations = {
        "individual": (sorted(directory.glob("label/*")), False),
        "template": (sorted(directory.parent.glob("*.annot")), True),
    }
    regions = run_morph_step(
        directory.parent, src, 1.0 * (atlas.mni_positions[:, 1] > 0), **annotations
    )[1]
    totals = regions.groupby(["region", "annotation"]).amplitude.sum()
    assert list(totals) == [0] * 3 + [np.sum(atlas.mni_positions[:, 1] > 0)] * 3
    write_annotation(
        directory / "label",
        "aparc",
        dict.fromkeys(HEMISPHERES, subject_indices["lh"][:99]),
        ["a", "b"],
    )
    with pytest.raises(InputError, match=r"lh\.aparc\.annot labels 99 vertices"):
        run_anatomy_step(directory)


def test_priors_on_fsaverage_reach_the_individual(directory):
    src, atlas = run_anatomy_step(directory)
    info = mne.pick_info(head_models.make_meg_info(), range(9))
    sphere = mne.make_sphere_model((0, 0, 0), None)
    forward = mne.make_forward_solution(info, mne.Transform("head", "mri"), src, sphere)
    mne.Label(np.flatnonzero(template.read_regions("rh") == "insula"), hemi="rh").save(
        directory / "x"
    )
    (prior,) = read_priors(directory / "x-rh.label")
    source_model = SourceModel.from_forward(forward, info.ch_names, "auto", atlas)
    assert source_model.orientation == "loose"  # although it has as many vertices as the template
    expected = np.flatnonzero((atlas.regions == "insula") & (atlas.hemisphere_indices == 1))
    np.testing.assert_array_equal(source_model.find_label_sources(prior), expected)
    with pytest.raises(InputError, match="is of fsaverage"):
        SourceModel.from_forward(forward, info.ch_names, "auto").find_label_sources(prior)


def test_python_users_get_coordinates_and_regions_from_subjects_dir(directory):
    src, atlas = run_anatomy_step(directory)
    info, sphere = head_models.make_meg_info(), mne.make_sphere_model((0, 0, 0.03), None)
    info = mne.pick_info(info, mne.pick_types(info, meg="mag"))
    forward = mne.make_forward_solution(info, mne.Transform("head", "mri"), src, sphere)
    source = np.linalg.norm(atlas.mni_positions - (-45, -22, 55), axis=1).argmin()
    noise = 1e-14 * np.random.default_rng(0).standard_normal((102, 30))
    field = 1e-7 * head_models.compute_normal_leadfield(forward)[:, [source]] * np.hanning(30)
    cov = mne.Covariance(np.full(102, 1e-28), info.ch_names, [], [], 1)
    evoked = mne.EvokedArray(field + noise, info)
    row = cuvee.find_sources(evoked, forward, cov, subjects_dir=directory.parent).clusters.iloc[0]
    np.testing.assert_allclose([row.x, row.y, row.z], atlas.mni_positions[source], atol=0.01)
    assert row.region == atlas.regions[source]


def transform_surface(path, transform):
    points, triangles = mne.read_surface(path)
    mne.write_surface(path, transform(points), triangles, overwrite=True)


def test_invalid_surfaces_are_named_in_the_error(directory):
    transform_surface(
        directory / "surf/rh.sphere.reg",
        lambda points: apply_trans(make_affine((0, 0, 90)), points),
    )
    with pytest.raises(InputError, match=r"sphere\.reg does not register"):
        run_anatomy_step(directory)
    (directory / "surf/lh.white").write_bytes((directory / "surf/lh.white").read_bytes()[:5000])
    with pytest.raises(InputError, match=r"lh\.white cannot be read"):
        run_anatomy_step(directory)
    transform_surface(
        directory / "bem/outer_skull.surf", lambda points: points + np.array([0, 0, 12])
    )
    with pytest.raises(InputError, match="intersect over"):
        solve_resampled_bem(FreeSurferSubject(directory).find_bem_files(3), template.CONDUCTIVITY)
    transform_surface(directory / "bem/inner_skull.surf", lambda points: points / 1000)
    with pytest.raises(InputError, match=r"inner_skull\.surf has a median radius of"):
        solve_resampled_bem(FreeSurferSubject(directory).find_bem_files(1), [0.3])


def test_meg_needs_only_an_inner_skull_that_encloses_the_cortex(directory):
    for path in directory.glob("bem/outer*"):
        path.unlink()
    individual, info = (
        IndividualAnatomy(FreeSurferSubject(directory)),
        mne.pick_info(head_models.make_meg_info(), range(0, 306, 10)),
    )
    expected = apply_trans(MNI_TO_MRI, template.read_scalp().fiducials)
    np.testing.assert_allclose(individual.make_scalp().fiducials, expected, atol=1e-5)
    assert not individual.make_scalp().is_measured
    fit = CoregistrationFit(mne.Transform("head", "mri", make_affine((-14, 0, 0), (4, -15, -20))))
    src, model = (
        individual.make_source_space("ico2"),
        solve_resampled_bem(individual.subject.find_bem_files(1), [0.3]),
    )
    reference_bem = mne.make_bem_solution(
        mne.make_bem_model("sub-01", None, [0.3], directory.parent)
    )
    expected = mne.make_forward_solution(info, fit.trans, src, reference_bem)["sol"]["data"]
    leadfield = make_forward(info, fit, src, model)["sol"]["data"]
    assert np.linalg.norm(leadfield - expected) < 0.03 * np.linalg.norm(expected)
    for space in src:
        space["rr"] += [0, 0, 0.025]
    with pytest.raises(InputError, match=r"cortex of sub-01 lies outside"):
        make_forward(info, fit, src, model)


def test_nested_subject_without_sphere_and_skull_gets_the_template_skull(directory):
    expected = IndividualAnatomy(FreeSurferSubject(directory)).solve_bem([0.3])["surfs"][0]["rr"]
    nested_directory = directory / "ses-mri/anat"
    nested_directory.mkdir(parents=True)
    (directory / "surf").rename(nested_directory / "surf")
    for path in nested_directory.glob("surf/*.sphere"):
        path.unlink()
    src, _ = run_anatomy_step(nested_directory)
    assert src[0]["subject_his_id"] == "sub-01_ses-mri"
    bem = IndividualAnatomy(FreeSurferSubject(nested_directory)).solve_bem([0.3])
    np.testing.assert_allclose(bem["surfs"][0]["rr"], expected, atol=1e-4)
