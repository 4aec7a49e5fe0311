"""The head that generates a hybrid study's sources: another person's, unknown to the analysis."""

from dataclasses import dataclass

import mne
import numpy as np
from mne.transforms import apply_trans
from scipy.spatial.transform import Rotation

from cuvee.algorithms.types import Array
from cuvee.anatomy import template
from cuvee.anatomy.cortex import Cortex
from cuvee.anatomy.individual import IndividualAnatomy
from cuvee.io.channels import load_standard_montage, normalize_channel_name
from cuvee.simulation.head_models import compute_normal_leadfield
from cuvee.simulation.signals import make_patch_weights


@dataclass(frozen=True)
class TrueHeadParameters:
    """The differences from the head model that the analysis assumes."""

    spacing: str = "ico5"
    """Four times as many sources as the analysis has."""
    conductivity: tuple[float, ...] = (0.3, 0.01, 0.3)
    """S/m; the analysis assumes 0.006 for the skull."""
    cap_rotation_degrees: float = 2.0
    """The standard deviation about each axis: some 3 mm on the scalp."""
    electrode_error: float = 0.002
    """m; the standard deviation of each electrode coordinate."""


TRUE_HEAD = TrueHeadParameters()


def _draw_electrode_positions(
    anatomy: IndividualAnatomy, channel_names: list[str], cap_count: int, rng: np.random.Generator
) -> Array:
    """Return (caps x channels, 3): standard positions, perturbed, on the scalp, in MRI metres."""
    standard = load_standard_montage()["ch_pos"]
    position_by_name = {normalize_channel_name(name): point for name, point in standard.items()}
    cap = np.array([position_by_name[normalize_channel_name(name)] for name in channel_names])
    angles = rng.normal(0, TRUE_HEAD.cap_rotation_degrees, (cap_count, 3))
    rotations = Rotation.from_rotvec(angles, degrees=True).as_matrix()
    points = (cap @ rotations).reshape(-1, 3)
    points += rng.normal(0, TRUE_HEAD.electrode_error, points.shape)
    return anatomy.make_scalp().project_points(
        apply_trans(np.linalg.inv(anatomy.mri_to_mni), points)
    )


@dataclass(frozen=True)
class TrueHead:
    """One cortex with several placements of an EEG cap."""

    cortex: Cortex
    leadfields: Array  # (caps, channels, sources), V per A·m along the normal
    template_positions: Array  # (sources, 3): the registered point on fsaverage, in MNI mm

    @classmethod
    def from_anatomy(
        cls,
        anatomy: IndividualAnatomy,
        channel_names: list[str],
        cap_count: int,
        rng: np.random.Generator,
        spacing: str = TRUE_HEAD.spacing,
    ) -> TrueHead:
        """Compute the lead fields of the 10-05 electrodes `channel_names`."""
        positions = _draw_electrode_positions(anatomy, channel_names, cap_count, rng)
        info = mne.create_info(len(positions), 1.0, "eeg")
        position_by_name = dict(zip(info.ch_names, positions, strict=True))
        info.set_montage(mne.channels.make_dig_montage(position_by_name, coord_frame="head"))
        forward = mne.make_forward_solution(
            info,
            mne.Transform("head", "mri"),
            anatomy.make_source_space(spacing),
            anatomy.solve_bem(TRUE_HEAD.conductivity),
        )
        atlas = anatomy.make_atlas(forward["src"])
        white = np.array([template.read_surface("white", hemi)[0] for hemi in template.HEMISPHERES])
        leadfield = compute_normal_leadfield(forward).astype(np.float32)
        return cls(
            cortex=Cortex.from_source_space(forward["src"]),
            leadfields=leadfield.reshape(cap_count, len(channel_names), -1),
            template_positions=white[atlas.hemisphere_indices, atlas.template_vertices],
        )

    def make_patch(self, position_mm: Array, area_cm2: float) -> Array:
        """Return the current fractions of a patch around the source nearest to an MNI position."""
        distances = np.linalg.norm(self.template_positions - position_mm, axis=1)
        return make_patch_weights(self.cortex, int(distances.argmin()), area_cm2)
