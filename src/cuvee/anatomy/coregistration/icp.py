"""Point set registration: matched points (Procrustes), and iterative closest point (ICP)."""

import numpy as np
from mne.transforms import apply_trans
from scipy.spatial.transform import Rotation

from cuvee.algorithms.types import Array
from cuvee.anatomy.coregistration.parameters import ICP
from cuvee.anatomy.scalp import Scalp


def fit_matched_points(points: Array, targets: Array, allow_scaling: bool) -> Array:
    """Fit a rigid or similarity transform between corresponding points.

    Parameters
    ----------
    points, targets : ndarray, shape (n_points, 3)
    allow_scaling : bool
        Whether to fit a uniform scale as well as a rotation and a translation.

    Returns
    -------
    ndarray, shape (4, 4)
        Maps `points` to `targets`.
    """
    centroid, target_centroid = points.mean(axis=0), targets.mean(axis=0)
    centred_points, centred_targets = points - centroid, targets - target_centroid
    rotation = Rotation.align_vectors(centred_targets, centred_points)[0].as_matrix()
    scale = np.linalg.norm(centred_targets) / np.linalg.norm(centred_points) if allow_scaling else 1
    transform = np.eye(4)
    transform[:3, :3] = rotation * scale
    transform[:3, 3] = target_centroid - transform[:3, :3] @ centroid
    return transform


def compute_fit_error(scalp: Scalp, points: Array) -> float:
    """Return the median distance (m) of `points` from the scalp, less a common offset for hair."""
    distances = scalp.compute_signed_distances(points)
    hair_offset = np.clip(np.median(distances), 0, ICP.hair_thickness_m)
    return float(np.median(np.abs(distances - hair_offset)))


def _compute_jacobian(offsets: Array) -> Array:
    """Return the (n_points, 3, 7) derivatives by rotation (3), translation (3) and log scale."""
    by_rotation = np.cross(np.eye(3), offsets[:, None]).swapaxes(1, 2)
    by_translation = np.broadcast_to(np.eye(3), by_rotation.shape)
    return np.concatenate([by_rotation, by_translation, offsets[..., None]], axis=2)


def _compute_robust_weights(residuals: Array, min_sigma: float) -> Array:
    """Return each point's inverse standard deviation, reduced for outliers."""
    sigma = max(ICP.mad_to_sigma * np.median(np.abs(residuals)), min_sigma)
    effective_fraction = min(ICP.max_effective_point_count / len(residuals), 1)
    outlier_penalties = 1 + (residuals / (ICP.outlier_scale_sigmas * sigma)) ** 2
    return np.asarray(effective_fraction**0.5 / sigma / outlier_penalties)


def _make_update(step: Array, centre: Array, allow_scaling: bool) -> Array:
    """Return the (4, 4) transform for the seven parameters in `step`, applied about `centre`."""
    scale = np.exp(step[6]) if allow_scaling else 1.0
    update = np.eye(4)
    update[:3, :3] = Rotation.from_rotvec(step[:3]).as_matrix() * scale
    update[:3, 3] = centre + step[3:6] - update[:3, :3] @ centre
    return update


def run_icp(
    scalp: Scalp,
    initial_transform: Array,
    points: Array,
    fiducials: Array,
    target_fiducials: Array,
    *,
    allow_scaling: bool,
    standoff: float = 0.0,
) -> Array:
    """Refine a head-to-MRI transform by robust point-to-plane ICP.

    Each iteration is one Gauss-Newton step. A head is nearly spherical, so its shape constrains
    the rotation weakly; a Gaussian penalty on the fiducials regularizes it.

    Parameters
    ----------
    scalp : Scalp
    initial_transform : ndarray, shape (4, 4)
    points : ndarray, shape (n_points, 3)
        In head coordinates and m.
    fiducials, target_fiducials : ndarray, shape (3, 3) or (0, 3)
        LPA, nasion and RPA, in head and in MRI coordinates.
    allow_scaling : bool
        If True, fit a uniform scale. If False, fit a common offset from the scalp instead.
    standoff : float
        The known distance of `points` from the scalp, in m.

    Returns
    -------
    ndarray, shape (4, 4)
    """
    centre = scalp.points.mean(axis=0)
    fiducial_sigmas = np.repeat(ICP.fiducial_sigmas_m, 3)[: fiducials.size]
    min_sigma = ICP.min_measured_sigma_m if scalp.is_measured else ICP.min_template_sigma_m
    transform = initial_transform
    for _ in range(ICP.iteration_count):
        mri_points = apply_trans(transform, points)
        mri_fiducials = apply_trans(transform, fiducials)
        distances, normals = scalp.find_closest_surface(mri_points)
        distances -= standoff
        residuals = distances if allow_scaling else distances - np.median(distances)
        weights = _compute_robust_weights(residuals, min_sigma)

        point_jacobian = np.einsum("pc,pcm->pm", normals, _compute_jacobian(mri_points - centre))
        fiducial_jacobian = _compute_jacobian(mri_fiducials - centre).reshape(-1, 7)
        offset_prior = np.zeros((1, 7))
        if not allow_scaling:  # the last parameter is then the common offset
            point_jacobian[:, 6] = -1
            fiducial_jacobian[:, 6] = 0
            offset_prior[0, 6] = 1 / ICP.hair_thickness_m

        point_rows = weights[:, None] * point_jacobian
        fiducial_rows = fiducial_jacobian / fiducial_sigmas[:, None]
        fiducial_errors = (target_fiducials - mri_fiducials).ravel() / fiducial_sigmas
        design = np.vstack([point_rows, fiducial_rows, offset_prior])
        step = np.linalg.lstsq(design, np.r_[-weights * distances, fiducial_errors, 0])[0]
        transform = _make_update(step, centre, allow_scaling) @ transform
    return transform
