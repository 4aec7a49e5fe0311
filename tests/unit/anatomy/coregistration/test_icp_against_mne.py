"""The ICP against `mne.coreg.Coregistration`, on heads with a known transform.

`pytest -s` prints the figures of docs/anatomy.md.
"""

from functools import partial
from time import process_time

import mne
import numpy as np
import pytest
from mne.io.constants import FIFF
from mne.transforms import apply_trans
from support.individual_anatomy import make_affine

from cuvee.anatomy import template
from cuvee.anatomy.coregistration.digitization import Digitization
from cuvee.anatomy.coregistration.icp import fit_matched_points, run_icp
from cuvee.anatomy.scalp import Scalp

HEAD_COUNT = 12
FIDUCIAL_NAMES = "lpa", "nasion", "rpa"
CORTEX_POINTS = template.read_surface("white", "lh")[0][::20] / 1e3


def subdivide_mesh(points, triangles):
    edges = np.sort(triangles[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2))
    edges, indices = np.unique(edges, axis=0, return_inverse=True)
    (a, b, c), (ab, bc, ca) = triangles.T, (len(points) + indices.reshape(-1, 3)).T
    triangles = np.hstack([[a, ab, ca], [b, bc, ab], [c, ca, bc], [ab, bc, ca]]).T
    return np.vstack([points, points[edges].mean(axis=1)]), triangles


@pytest.fixture(scope="module")
def anatomy(tmp_path_factory):
    """A subjects directory, and its scalp. MNE matches vertices, so it gets a dense mesh."""
    subjects_dir = tmp_path_factory.mktemp("subjects")
    template.write_subject(subjects_dir)
    points, triangles = subdivide_mesh(*subdivide_mesh(*template.read_scalp_mesh()))
    surface = {"id": FIFF.FIFFV_BEM_SURF_ID_HEAD, "coord_frame": FIFF.FIFFV_COORD_MRI, "sigma": 1}
    surface |= {"rr": points, "tris": triangles, "np": len(points), "ntri": len(triangles)}
    mne.write_bem_surfaces(subjects_dir / "fsaverage/bem/fsaverage-head-dense.fif", surface)
    fiducials = template.read_scalp().fiducials
    return subjects_dir, Scalp.from_mesh((points, triangles), fiducials, np.eye(4), True)


def simulate_head(scalp, seed, has_artifacts, is_template):
    """Return an Info with 150 head shape points, and the true head-to-MRI transform."""
    rng = np.random.default_rng(seed)
    vertices = rng.choice(np.flatnonzero(scalp.points[:, 2] > -0.03), 150, replace=False)
    heights = np.zeros(len(vertices))
    if has_artifacts:  # hair, and points taken with the stylus off the head
        heights = rng.uniform(0, 0.004, len(vertices))
        heights[:7] = rng.uniform(0.01, 0.04, 7)
    points = scalp.points[vertices] + heights[:, None] * scalp.normals[vertices]
    points += rng.normal(0, 0.001, points.shape)
    fiducials = scalp.project_points(scalp.fiducials + rng.normal(0, 0.005, (3, 3)))
    shaping = make_affine(scale=rng.normal(0.93, 0.03, 3) if is_template else 1)
    montage = mne.channels.make_dig_montage(
        **dict(zip(FIDUCIAL_NAMES, apply_trans(shaping, fiducials), strict=True)),
        hsp=apply_trans(shaping, points),
        coord_frame="mri",
    )
    mri_to_head = mne.channels.compute_native_head_t(montage)["trans"] @ shaping
    return mne.create_info(1, 100, "misc").set_montage(montage), np.linalg.inv(mri_to_head)


def fit_own(info, scalp, is_template):
    digitization = Digitization.from_info(info)
    points, fiducials, targets = digitization.points, digitization.fiducials, scalp.fiducials
    start_time = process_time()
    initial = fit_matched_points(fiducials, targets, is_template)
    fit = run_icp(scalp, initial, points, fiducials, targets, allow_scaling=is_template)
    return fit, process_time() - start_time


def fit_mne(info, subjects_dir, is_template, nasion_weight, omit_distance, call_count):
    coregistration = mne.coreg.Coregistration(info, "fsaverage", subjects_dir)
    start_time = process_time()
    coregistration.set_scale_mode("uniform" if is_template else None).fit_fiducials()
    coregistration.fit_icp(6, nasion_weight=2).omit_head_shape_points(omit_distance)
    for _ in range(call_count):  # a call stops at its first small step, before convergence
        coregistration.fit_icp(20, nasion_weight=nasion_weight)
    fit = make_affine(scale=1 / coregistration.scale) @ coregistration.trans["trans"]
    return fit, process_time() - start_time


@pytest.mark.parametrize(
    ("has_artifacts", "is_template"),
    [(False, False), (True, False), (True, True)],
    ids=["own scalp", "own scalp, hair and outliers", "template, hair and outliers"],
)
def test_icp_is_at_least_as_accurate_as_mne(anatomy, has_artifacts, is_template):
    subjects_dir, scalp = anatomy
    run_mne = partial(fit_mne, subjects_dir=subjects_dir, is_template=is_template)
    methods = {
        "cuvee": partial(fit_own, scalp=scalp, is_template=is_template),
        "MNE, one call": partial(run_mne, nasion_weight=10, omit_distance=0.005, call_count=1),
        "MNE, 40 calls": partial(run_mne, nasion_weight=2, omit_distance=0.008, call_count=40),
    }
    heads = [
        simulate_head(scalp, seed, has_artifacts, is_template)
        for seed in range(1000, 1000 + HEAD_COUNT)
    ]
    mean_errors_mm = {}
    for name, fit_head in methods.items():
        errors_mm, durations = [], []
        for info, true_transform in heads:
            fit, duration = fit_head(info)
            fitted_points = apply_trans(fit @ np.linalg.inv(true_transform), CORTEX_POINTS)
            errors_mm.append(1e3 * np.linalg.norm(fitted_points - CORTEX_POINTS, axis=1).mean())
            durations.append(duration)
        mean_errors_mm[name] = np.mean(errors_mm)
        print(f"{name}: {np.mean(errors_mm):.1f} mm, {np.mean(durations):.3f} s")
    assert mean_errors_mm.pop("cuvee") < min(mean_errors_mm.values())
