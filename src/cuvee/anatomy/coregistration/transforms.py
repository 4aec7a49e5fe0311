"""Coordinate transforms: the result of a coregistration, and those stored in files."""

from dataclasses import dataclass, field
from pathlib import Path

import mne
import nibabel as nib
import numpy as np
from mne.io.constants import FIFF
from mne.transforms import apply_trans

from cuvee.algorithms.types import Array
from cuvee.derivatives.schemas.anatomy_sidecars import CoregistrationMethod
from cuvee.errors import InputError, translate_read_errors

_SCALE_DECIMALS = 6
_ORTHOGONALITY_TOLERANCE = 1e-3


def make_scaling(scale: float) -> Array:
    """Return the (4, 4) transform that scales uniformly about the origin."""
    return np.diag([scale, scale, scale, 1])


@dataclass(frozen=True)
class CoregistrationFit:
    """The alignment of a recording with an anatomy."""

    trans: mne.Transform
    """The rigid transform from head coordinates to the scaled anatomy."""
    scale: float = 1.0
    """The factor applied to the template. An individual anatomy is never scaled."""
    method: CoregistrationMethod = CoregistrationMethod.FIDUCIALS
    electrode_transform: Array = field(default_factory=lambda: np.eye(4))
    """(4, 4), within head coordinates: scales the electrodes to an individual anatomy."""

    @classmethod
    def from_affine(
        cls, head_to_mri: Array, is_individual: bool, method: CoregistrationMethod
    ) -> CoregistrationFit:
        """Split a (4, 4) transform into a rigid one and a scaling, by polar decomposition."""
        left, singular_values, right = np.linalg.svd(head_to_mri[:3, :3])
        scale = 1.0 if is_individual else round(float(1 / singular_values.mean()), _SCALE_DECIMALS)
        rigid = np.eye(4)
        rigid[:3] = np.c_[left @ right, scale * head_to_mri[:3, 3]]
        electrode_transform = np.linalg.inv(rigid) @ head_to_mri if is_individual else np.eye(4)
        return cls(mne.Transform("head", "mri", rigid), scale, method, electrode_transform)

    @property
    def head_to_mri(self) -> Array:
        """(4, 4): from the recording's points to the unscaled anatomy."""
        unscaling = make_scaling(1 / self.scale)
        return np.asarray(unscaling @ self.trans["trans"] @ self.electrode_transform)

    @property
    def electrode_scale(self) -> float:
        """The geometric mean of the scale factors of `electrode_transform`."""
        return round(float(np.cbrt(np.linalg.det(self.electrode_transform))), _SCALE_DECIMALS)


def read_trans(path: Path) -> Array:
    """Return the rigid (4, 4) head-to-MRI transform from a trans file of either direction."""
    with translate_read_errors(path):
        trans = mne.read_trans(path)
    matrix = np.asarray(trans["trans"], float)
    rotation = matrix[:3, :3]
    is_orthogonal = np.isfinite(matrix).all() and np.allclose(
        rotation @ rotation.T, np.eye(3), atol=_ORTHOGONALITY_TOLERANCE
    )
    has_valid_frames = {trans["from"], trans["to"]} == {FIFF.FIFFV_COORD_HEAD, FIFF.FIFFV_COORD_MRI}
    if not has_valid_frames or not is_orthogonal or np.linalg.det(rotation) < 0:
        raise InputError(
            f"{path} is not a rigid transform between head and MRI coordinates; create one with "
            "`mne coreg`."
        )
    return matrix if trans["from"] == FIFF.FIFFV_COORD_HEAD else np.linalg.inv(matrix)


def convert_voxels_to_mri(voxels: Array, image_path: Path, volume_path: Path) -> Array:
    """Convert voxel indices to MRI (FreeSurfer surface) coordinates, through scanner coordinates.

    Parameters
    ----------
    voxels : ndarray, shape (n_points, 3)
        Zero-based indices into the image.
    image_path : Path
        The NIfTI image that FreeSurfer was run on.
    volume_path : Path
        The subject's `orig.mgz` or `T1.mgz`.

    Returns
    -------
    ndarray, shape (n_points, 3)
        In m.
    """
    with translate_read_errors(image_path):
        scanner_points = apply_trans(nib.Nifti1Image.from_filename(image_path).affine, voxels)
    with translate_read_errors(volume_path):
        header = nib.MGHImage.from_filename(volume_path).header
        scanner_to_mri = header.get_vox2ras_tkr() @ header.get_ras2vox()
    return np.asarray(1e-3 * apply_trans(scanner_to_mri, scanner_points))
