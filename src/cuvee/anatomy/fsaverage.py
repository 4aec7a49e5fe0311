"""A study's template anatomy: the user's full fsaverage if there is one, else the built-in one."""

from collections.abc import Sequence
from dataclasses import dataclass

import mne
import numpy as np

from cuvee.anatomy import registration, template
from cuvee.anatomy.atlas import HEMISPHERES, SurfaceMorph
from cuvee.anatomy.bem import solve_resampled_bem
from cuvee.anatomy.meshes import read_meshes
from cuvee.anatomy.parameters import SURFACE_REGISTRATION
from cuvee.bids.freesurfer import FreeSurferSubject
from cuvee.errors import InputError, translate_read_errors


@dataclass(frozen=True)
class TemplateAnatomy:
    """Builds the template's source space, morph and boundary-element models."""

    built_in_subject: FreeSurferSubject
    """The subject from `template.write_subject`."""
    full_subject: FreeSurferSubject | None = None
    """FreeSurfer's fsaverage, whose cortex and BEM surfaces replace the built-in ones."""

    @property
    def _subject(self) -> FreeSurferSubject:
        return self.full_subject or self.built_in_subject

    def make_source_space(self, spacing: str) -> mne.SourceSpaces:
        """Set up sources on the white surface; raise `InputError` if it is not fsaverage's."""
        directory = self._subject.directory
        with translate_read_errors(directory / "surf"):
            src = template.make_source_space(directory.parent, spacing)
        src_to_mni = registration.fit_template_transform(src)
        tolerance = SURFACE_REGISTRATION.max_template_deviation
        if src_to_mni is None or not np.allclose(src_to_mni, np.eye(4), atol=tolerance):
            raise InputError(
                f"The white surfaces in {directory} are not those of FreeSurfer's fsaverage; "
                "restore the directory, or remove it."
            )
        return src

    def make_morph(self, src: mne.SourceSpaces) -> SurfaceMorph:
        """Build the morph from `src` to fsaverage5."""
        sphere_points = []
        for hemi, space in zip(HEMISPHERES, src, strict=True):
            points, _ = read_meshes(self._subject.get_surface_path(hemi, "sphere"))[0]
            sphere_points.append(points[space["vertno"]])
        return registration.make_morph(sphere_points)

    def solve_bem(self, conductivity: Sequence[float]) -> mne.bem.ConductorModel:
        """Solve a BEM with one layer per `conductivity` (S/m)."""
        if self.full_subject and (surface_files := self.full_subject.find_bem_files(3)):
            return solve_resampled_bem(surface_files, conductivity)
        return template.solve_bem(self.built_in_subject.directory.parent, tuple(conductivity))
