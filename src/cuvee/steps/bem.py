"""Solve an individual's boundary-element model: one layer for MEG, three for EEG."""

from pathlib import Path

import mne

from cuvee.anatomy.individual import IndividualAnatomy
from cuvee.bids.freesurfer import FreeSurferSubject


def run(bem: Path, subject_directory: str, conductivity: list[float]) -> None:
    """Write the solution `bem`, with one layer per `conductivity` (S/m)."""
    anatomy = IndividualAnatomy(FreeSurferSubject(Path(subject_directory)))
    mne.write_bem_solution(bem, anatomy.solve_bem(conductivity))
