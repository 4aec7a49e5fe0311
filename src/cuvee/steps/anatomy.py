"""Compute an individual's source space, registration to fsaverage and scalp, once per anatomy."""

from pathlib import Path

import mne

from cuvee.anatomy.individual import IndividualAnatomy
from cuvee.bids.freesurfer import FreeSurferSubject
from cuvee.errors import InputError


def run(
    src: Path,
    atlas: Path,
    morph: Path,
    scalp: Path,
    subject_directory: str,
    spacing: str,
    error_message: str | None,
) -> None:
    """Write `src`, `atlas`, `morph` and `scalp`, or raise the error that planning found."""
    if error_message:
        raise InputError(error_message)
    anatomy = IndividualAnatomy(FreeSurferSubject(Path(subject_directory)))
    source_space = anatomy.make_source_space(spacing)
    mne.write_source_spaces(src, source_space)
    anatomy.make_atlas(source_space).save(atlas)
    anatomy.make_morph(source_space).save(morph)
    anatomy.make_scalp().save(scalp)
