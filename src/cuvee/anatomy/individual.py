"""An individual's FreeSurfer reconstruction: source space, registration to fsaverage, and scalp."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import mne
import numpy as np
from mne.io.constants import FIFF
from mne.transforms import apply_trans

from cuvee.algorithms.types import Array
from cuvee.anatomy import registration, template
from cuvee.anatomy.atlas import HEMISPHERES, Atlas, SurfaceMorph
from cuvee.anatomy.bem import solve_resampled_bem
from cuvee.anatomy.cortex import drop_sources
from cuvee.anatomy.meshes import read_meshes
from cuvee.anatomy.parameters import SURFACE_REGISTRATION
from cuvee.anatomy.parcellation import UNLABELLED, read_region_names
from cuvee.anatomy.scalp import Scalp, stack_fiducials
from cuvee.bids.freesurfer import FreeSurferSubject
from cuvee.errors import InputError, translate_read_errors

_NON_CORTICAL_REGIONS = UNLABELLED, "corpuscallosum"


@dataclass(frozen=True)
class IndividualAnatomy:
    """Builds a FreeSurfer subject's source space, atlas, morph and scalp."""

    subject: FreeSurferSubject

    @cached_property
    def _surface_points(self) -> dict[str, list[Array]]:
        """By surface name, the (n_vertices, 3) points of each hemisphere, in m."""
        self.subject.check_cortex()
        surface_points: dict[str, list[Array]] = {"white": [], "sphere": [], "sphere.reg": []}
        for hemi in HEMISPHERES:
            for surface_name, hemisphere_points in surface_points.items():
                path = self.subject.get_surface_path(hemi, surface_name)
                points, _ = read_meshes(path)[0]
                hemisphere_points.append(points)
                white_count = len(surface_points["white"][-1])
                if len(points) != white_count:
                    raise InputError(
                        f"{path} has {len(points)} vertices, but {hemi}.white has {white_count}; "
                        "run recon-all to completion."
                    )
        return surface_points

    def _select_source_points(self, surface_name: str, src: mne.SourceSpaces) -> list[Array]:
        """Return each hemisphere's source positions on the named surface."""
        hemispheres = zip(self._surface_points[surface_name], src, strict=True)
        return [points[space["vertno"]] for points, space in hemispheres]

    def _match_template_points(self) -> tuple[Array, Array]:
        """Return a subset of the white surface, and its registered points on fsaverage, in m."""
        stride = SURFACE_REGISTRATION.affine_vertex_stride
        points = np.concatenate([white[::stride] for white in self._surface_points["white"]])
        targets_mm = []
        for hemi, sphere in zip(HEMISPHERES, self._surface_points["sphere.reg"], strict=True):
            vertices = registration.find_template_vertices(hemi, sphere[::stride])
            targets_mm.append(template.read_surface("white", hemi)[0][vertices])
        return points, 1e-3 * np.concatenate(targets_mm)

    @cached_property
    def mri_to_mni(self) -> Array:
        """(4, 4), in m: `talairach.xfm` if it agrees with `sphere.reg`, else an affine fit."""
        points, targets = self._match_template_points()
        affine, residual = registration.fit_affine(points, targets)
        max_residual = SURFACE_REGISTRATION.max_individual_residual_m
        determinant = np.linalg.det(affine)
        if residual > max_residual or determinant <= 0:
            raise InputError(
                f"{self.subject.get_surface_path('?h', 'sphere.reg')} does not register this "
                f"cortex to fsaverage: an affine fit has a median residual of {1e3 * residual:.0f} "
                f"mm (limit {1e3 * max_residual:g} mm) and a determinant of {determinant:.2g}; "
                "run recon-all again."
            )
        directory = self.subject.directory
        for path in self.subject.talairach_files:
            with translate_read_errors(path):
                talairach = np.asarray(mne.read_talxfm(directory.name, directory.parent)["trans"])
            distances = np.linalg.norm(apply_trans(talairach, points) - targets, axis=1)
            if np.median(distances) < SURFACE_REGISTRATION.max_talairach_residual_ratio * residual:
                return talairach
        return affine

    def make_atlas(self, src: mne.SourceSpaces) -> Atlas:
        """Build the atlas of `src`, with regions from the subject's aparc, or else fsaverage's."""
        src_sizes = [int(space["np"]) for space in src]
        surface_sizes = [len(points) for points in self._surface_points["white"]]
        if src_sizes != surface_sizes:
            raise InputError(
                f"The source space is defined on surfaces of {src_sizes} vertices, but those in "
                f"{self.subject.directory} have {surface_sizes}."
            )
        sphere_points = self._select_source_points("sphere.reg", src)
        fsaverage5_vertices = [
            registration.find_template_vertices(hemi, points)
            for hemi, points in zip(HEMISPHERES, sphere_points, strict=True)
        ]
        white_points = np.concatenate(self._select_source_points("white", src))
        mni_points = apply_trans(self.mri_to_mni, white_points)
        atlas = registration.make_atlas(src, fsaverage5_vertices, mni_points)
        region_names = [
            read_region_names(path, (space["np"],))[space["vertno"]]
            for path, space in zip(self.subject.find_annotation_files("aparc"), src, strict=False)
        ]
        return replace(atlas, regions=np.concatenate(region_names)) if region_names else atlas

    def make_morph(self, src: mne.SourceSpaces) -> SurfaceMorph:
        """Build the morph from `src` to fsaverage5."""
        return registration.make_morph(self._select_source_points("sphere.reg", src))

    def make_source_space(self, spacing: str) -> mne.SourceSpaces:
        """Set up sources on the white surface, excluding the medial wall."""
        self.mri_to_mni  # noqa: B018  # validates the surfaces, with clearer errors than MNE's
        with TemporaryDirectory() as subjects_dir:  # MNE needs NAME/surf/?h.sphere
            surface_directory = Path(subjects_dir, self.subject.name, "surf")
            surface_directory.mkdir(parents=True)
            for hemi, name in product(HEMISPHERES, ("white", "sphere")):
                target = self.subject.get_surface_path(hemi, name).absolute()
                (surface_directory / f"{hemi}.{name}").symlink_to(target)
            src = mne.setup_source_space(self.subject.name, spacing, "white", subjects_dir, "patch")
        drop_sources(src, np.isin(self.make_atlas(src).regions, _NON_CORTICAL_REGIONS))
        return src

    def solve_bem(self, conductivity: Sequence[float]) -> mne.bem.ConductorModel:
        """Solve a BEM from the subject's surfaces, or else the template's, from MNI space."""
        self.subject.check_cortex()  # an unfinished reconstruction is the likelier cause
        self.subject.check_bem(len(conductivity))
        if not self.subject.uses_template_skull:
            return solve_resampled_bem(self.subject.find_bem_files(len(conductivity)), conductivity)
        mni_to_mri = np.linalg.inv(self.mri_to_mni)
        with TemporaryDirectory() as directory:
            paths = []
            for layer, (points_mm, triangles) in template.make_bem_meshes().items():
                paths.append(Path(directory, f"{layer}.surf"))
                mri_points_mm = 1e3 * apply_trans(mni_to_mri, points_mm / 1e3)
                mne.write_surface(paths[-1], mri_points_mm, triangles)
            return solve_resampled_bem(paths, conductivity)

    def make_scalp(self) -> Scalp:
        """Return the subject's scalp, or else the template's, transformed from MNI space."""
        mni_to_mri = np.linalg.inv(self.mri_to_mni)
        fiducials = apply_trans(mni_to_mri, template.read_scalp().fiducials)
        if self.subject.scalp_files:
            mesh = read_meshes(self.subject.scalp_files[0])[-1]
            scalp = Scalp.from_mesh(mesh, fiducials, self.mri_to_mni, is_measured=True)
            scalp = replace(scalp, fiducials=scalp.project_points(fiducials))
        else:
            points, triangles = template.read_scalp_mesh()
            mesh = apply_trans(mni_to_mri, points), triangles
            scalp = Scalp.from_mesh(mesh, fiducials, self.mri_to_mni, is_measured=False)
        for path in self.subject.fiducial_files:
            with translate_read_errors(path):
                dig_points, frame = mne.io.read_fiducials(path)
                if frame != FIFF.FIFFV_COORD_MRI:
                    raise ValueError(f"its coordinate frame is {frame}, expected MRI")
                scalp = replace(scalp, fiducials=stack_fiducials(dig_points))
        return scalp


@lru_cache(maxsize=1)  # consecutive recordings belong to one subject
def load_scalp(subject: FreeSurferSubject | None) -> Scalp:
    """Return the scalp that the anatomy or template step would save, without writing a file.

    Parameters
    ----------
    subject : FreeSurferSubject or None
        The individual anatomy; None for the template.

    Returns
    -------
    Scalp

    Raises
    ------
    InputError
        If the subject's surfaces are missing, unreadable or not registered to fsaverage.
    """
    return IndividualAnatomy(subject).make_scalp() if subject else template.read_scalp()
