"""Standard sensor arrays and head models on the template."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import mne
import numpy as np

from cuvee.algorithms.types import Array
from cuvee.anatomy import template

_DEVICE_ORIGIN = (0.0, 0.012, 0.058)  # in head coordinates, m: a typical head position


def make_eeg_info(n_channels: int = 64, sfreq: float = 200.0) -> mne.Info:
    """Return the info of a 10-10 cap: the first `n_channels` of BioSemi's layout of 32 or 64."""
    montage = mne.channels.make_standard_montage("biosemi32" if n_channels <= 32 else "biosemi64")
    info = mne.create_info(montage.ch_names[:n_channels], sfreq, "eeg")
    return info.set_montage("fsaverage_1005")


def make_meg_info() -> mne.Info:
    """Return the info of the 306 Neuromag sensors, with the head in a typical position."""
    info = mne.channels.read_meg_canonical_info("neuromag")
    device_to_head = np.eye(4)
    device_to_head[:3, 3] = _DEVICE_ORIGIN
    info["dev_head_t"] = mne.Transform("meg", "head", device_to_head)
    return info


@cache
def _get_subjects_directory() -> TemporaryDirectory[str]:
    """Write the template once to a temporary directory, which is removed at interpreter exit."""
    directory = TemporaryDirectory()
    template.write_subject(Path(directory.name))
    return directory


@cache
def get_template_source_space(spacing: str = "ico4", medial_wall: bool = False) -> mne.SourceSpaces:
    """Return the template's cached source space, in MNI coordinates."""
    return template.make_source_space(Path(_get_subjects_directory().name), spacing, medial_wall)


@cache
def get_template_bem(conductivity: tuple[float, ...]) -> mne.bem.ConductorModel:
    """Return the template's cached BEM solution, for one or three conductivities in S/m."""
    return template.solve_bem(Path(_get_subjects_directory().name), conductivity)


def make_template_forward(
    info: mne.Info,
    spacing: str = "ico4",
    conductivity: tuple[float, ...] = template.CONDUCTIVITY,
    trans: mne.Transform | str = "fsaverage",
    medial_wall: bool = False,
) -> mne.Forward:
    """Compute a free-orientation forward model on the template.

    Parameters
    ----------
    info : mne.Info
        The sensors.
    spacing : str
        The icosahedral subdivision of the source space.
    conductivity : tuple of float
        Of one or three BEM layers, in S/m.
    trans : mne.Transform or str
        The transform between head and MRI coordinates.
    medial_wall : bool
        Whether the source space includes the medial wall.

    Returns
    -------
    mne.Forward
    """
    source_space = get_template_source_space(spacing, medial_wall)
    return mne.make_forward_solution(info, trans, source_space, get_template_bem(conductivity))


def compute_normal_leadfield(forward: mne.Forward) -> Array:
    """Return the (n_channels, n_sources) lead field of currents normal to the cortex."""
    fixed_forward = mne.convert_forward_solution(forward, surf_ori=True, force_fixed=True)
    return np.asarray(fixed_forward["sol"]["data"], dtype=float)
