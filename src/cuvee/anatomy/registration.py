"""Registration of sources to fsaverage through FreeSurfer's spheres (Fischl et al., 1999)."""

import mne
import numpy as np
from scipy.spatial import KDTree

from cuvee.algorithms.types import Array
from cuvee.anatomy import template
from cuvee.anatomy.atlas import HEMISPHERES, Atlas, SurfaceMorph
from cuvee.anatomy.meshes import normalize_rows
from cuvee.anatomy.parameters import SURFACE_REGISTRATION


def _read_template_sphere(hemi: str) -> Array:
    return normalize_rows(template.read_surface("sphere", hemi)[0])


def find_template_vertices(hemi: str, sphere_points: Array) -> Array:
    """Return the nearest fsaverage5 vertex for (n_points, 3) points on a registered sphere."""
    tree = KDTree(_read_template_sphere(hemi))
    return np.asarray(tree.query(normalize_rows(sphere_points))[1])


def fit_affine(points: Array, targets: Array) -> tuple[Array, float]:
    """Fit an affine transform by least squares.

    Parameters
    ----------
    points, targets : ndarray, shape (n_points, 3)

    Returns
    -------
    affine : ndarray, shape (4, 4)
        Maps `points` to `targets`.
    median_residual : float
        In the unit of `targets`.
    """
    homogeneous_points = np.c_[points, np.ones(len(points))]
    affine = np.eye(4)
    affine[:3] = np.linalg.lstsq(homogeneous_points, targets)[0].T
    residuals = np.linalg.norm(homogeneous_points @ affine[:3].T - targets, axis=1)
    return affine, float(np.median(residuals))


def fit_template_transform(src: mne.SourceSpaces) -> Array | None:
    """Return the (4, 4) transform to MNI (m) if `src` is an affine image of fsaverage, or None."""
    if any(space["np"] not in template.MESH_SIZES for space in src):
        return None
    points = np.concatenate([space["rr"][: template.N_VERTICES] for space in src])
    targets_mm = np.concatenate([template.read_surface("white", hemi)[0] for hemi in HEMISPHERES])
    affine, residual = fit_affine(points, 1e-3 * targets_mm)
    return affine if 1e3 * residual < SURFACE_REGISTRATION.max_template_residual_mm else None


def make_atlas(src: mne.SourceSpaces, fsaverage5_vertices: list[Array], mni_points: Array) -> Atlas:
    """Build an atlas with fsaverage's Desikan-Killiany regions.

    Parameters
    ----------
    src : mne.SourceSpaces
    fsaverage5_vertices : list of ndarray
        For each hemisphere, the registered fsaverage5 vertex of each source.
    mni_points : ndarray, shape (n_sources, 3)
        In m.

    Returns
    -------
    Atlas
    """
    region_names = [
        template.read_regions(hemi)[vertices]
        for hemi, vertices in zip(HEMISPHERES, fsaverage5_vertices, strict=True)
    ]
    hemisphere_indices = np.repeat([0, 1], [space["nuse"] for space in src])
    return Atlas(
        hemisphere_indices=hemisphere_indices,
        mesh_sizes=np.array([space["np"] for space in src])[hemisphere_indices],
        vertices=np.concatenate([space["vertno"] for space in src]),
        template_vertices=np.concatenate(fsaverage5_vertices),
        mni_positions=1e3 * mni_points,
        regions=np.concatenate(region_names),
    )


def make_template_atlas(src: mne.SourceSpaces, src_to_mni: Array) -> Atlas:
    """Build the atlas of sources on an affine image of fsaverage; `src_to_mni` is (4, 4), in m."""
    points = np.concatenate([space["rr"][space["vertno"]] for space in src])
    fsaverage5_vertices = [template.find_fsaverage5_vertices(space) for space in src]
    return make_atlas(src, fsaverage5_vertices, mne.transforms.apply_trans(src_to_mni, points))


def make_morph(sphere_points: list[Array]) -> SurfaceMorph:
    """Build the truncated Gaussian kernel that interpolates sources onto fsaverage5.

    Parameters
    ----------
    sphere_points : list of ndarray, shape (n_hemisphere_sources, 3)
        For each hemisphere, the source positions on the registered sphere.

    Returns
    -------
    SurfaceMorph
    """
    neighbours, weights = [], []
    index_offsets = 0, len(sphere_points[0])
    for hemi, points, offset in zip(HEMISPHERES, sphere_points, index_offsets, strict=True):
        distances, source_indices = KDTree(normalize_rows(points)).query(
            _read_template_sphere(hemi), SURFACE_REGISTRATION.neighbour_count
        )
        source_spacing = np.sqrt(4 * np.pi / len(points))
        distances /= source_spacing
        kernel = np.exp(-0.5 * (distances / SURFACE_REGISTRATION.kernel_sigma) ** 2)
        is_in_range = distances < SURFACE_REGISTRATION.kernel_cutoff
        is_cortex = template.read_regions(hemi) != template.MEDIAL_WALL
        weights.append(kernel * is_in_range * is_cortex[:, None])
        neighbours.append(offset + source_indices)
    return SurfaceMorph(np.concatenate(neighbours), np.concatenate(weights).astype(np.float32))
