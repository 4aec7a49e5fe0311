"""Individual anatomies with a known relation to the template, and digitizations of them."""

import mne
import nibabel as nib
import numpy as np
from mne.transforms import apply_trans
from scipy.spatial.transform import Rotation

from cuvee.anatomy import template
from cuvee.anatomy.atlas import HEMISPHERES
from cuvee.anatomy.coregistration.digitization import Digitization
from cuvee.simulation import head_models


def make_affine(degrees=(0, 0, 0), mm=(0, 0, 0), scale=1.0):
    """Return a (4, 4) transform in m, from Euler angles, a translation and scale factors."""
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * scale
    affine[:3, 3] = 1e-3 * np.array(mm)
    return affine


MNI_TO_MRI = make_affine((-14, 3, 5), (4, 15, 22), np.array([0.9, 0.98, 0.88]))
# For each vertex of the individual, the fsaverage5 vertex that it is a copy of.
TEMPLATE_VERTICES = np.random.default_rng(0).permutation(template.N_VERTICES)


def write_individual(directory):
    """Write an affine image of fsaverage, with permuted vertices and a rotated native sphere."""
    template.write_subject(directory.parent / ".template")
    for name in ("surf", "bem", "label"):
        (directory / name).mkdir(parents=True)
    for hemi in HEMISPHERES:
        white, triangles = template.read_surface("white", hemi)
        sphere = template.read_surface("sphere", hemi)[0]
        surfaces = {
            "white": 1e3 * apply_trans(MNI_TO_MRI, white / 1e3),
            "sphere": apply_trans(make_affine((40, 10, 70)), sphere),
            "sphere.reg": sphere,
        }
        permuted_triangles = np.argsort(TEMPLATE_VERTICES)[triangles]
        for name, points in surfaces.items():
            path = directory / f"surf/{hemi}.{name}"
            mne.write_surface(path, points[TEMPLATE_VERTICES], permuted_triangles)
    for path in directory.parent.glob(".template/fsaverage/bem/*.surf"):
        points, triangles = mne.read_surface(path)
        mri_points = 1e3 * apply_trans(MNI_TO_MRI, points / 1e3)
        mne.write_surface(directory / "bem" / path.name, mri_points, triangles)
    return directory


def write_annotation(directory, name, region_indices, region_names):
    """Write an annotation in which `region_indices[hemi]` indexes `region_names`."""
    directory.mkdir(parents=True, exist_ok=True)
    region_count = len(region_names)
    colours = np.c_[1 + np.arange(region_count), np.zeros((region_count, 3), int)]
    for hemi in HEMISPHERES:
        path = directory / f"{hemi}.{name}.annot"
        nib.freesurfer.write_annot(path, region_indices[hemi], colours, region_names)


def simulate_digitization(scalp, fiducials, seed=0, meg=False):
    """Return an Info with electrodes on `scalp`, or with MEG and a head shape; and its trans.

    The cap is slightly rotated, and each point has a measurement error of 1 mm.
    """
    rng, eeg_info = np.random.default_rng(seed), head_models.make_eeg_info()
    _, standard_positions = Digitization.from_info(eeg_info).match_standard_electrodes()
    cap_to_mri = np.linalg.inv(scalp.mri_to_mni) @ make_affine((3, -2, 3))
    points = apply_trans(cap_to_mri, standard_positions)
    for _ in range(3):
        points = scalp.project_points(points)
    points += rng.normal(0, 0.001, points.shape)
    dig = dict(zip(("lpa", "nasion", "rpa"), fiducials, strict=True))
    dig |= {"hsp": points} if meg else {"ch_pos": dict(zip(eeg_info.ch_names, points, strict=True))}
    montage = mne.channels.make_dig_montage(**dig, coord_frame="mri")
    info = (head_models.make_meg_info() if meg else eeg_info).set_montage(montage)
    return info, np.linalg.inv(mne.channels.compute_native_head_t(montage)["trans"])
