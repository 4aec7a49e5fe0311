"""Compute the template's source space, registration, scalp and BEM solutions, once per study."""

from pathlib import Path

import mne
import numpy as np

from cuvee.anatomy import template
from cuvee.anatomy.fsaverage import TemplateAnatomy
from cuvee.anatomy.registration import make_template_atlas
from cuvee.bids.freesurfer import FreeSurferSubject


def run(
    subject_directory: Path,
    src: Path,
    atlas: Path,
    morph: Path,
    scalp: Path,
    inflated: Path,
    eeg_bem: Path,
    meg_bem: Path,
    full_fsaverage_directory: str | None,
    spacing: str,
    conductivity: list[float],
) -> None:
    """Write the template's files. `full_fsaverage_directory` is the user's fsaverage, if any."""
    template.write_subject(subject_directory.parent)
    anatomy = TemplateAnatomy(
        FreeSurferSubject(subject_directory),
        FreeSurferSubject(Path(full_fsaverage_directory)) if full_fsaverage_directory else None,
    )
    source_space = anatomy.make_source_space(spacing)
    mne.write_source_spaces(src, source_space)
    make_template_atlas(source_space, np.eye(4)).save(atlas)
    anatomy.make_morph(source_space).save(morph)
    template.read_scalp().save(scalp)
    template.read_inflated_surface().save(inflated)
    mne.write_bem_solution(eeg_bem, anatomy.solve_bem(conductivity))
    mne.write_bem_solution(meg_bem, anatomy.solve_bem(conductivity[:1]))
