"""The head geometry stored in a recording: digitized points and sensor positions."""

from dataclasses import dataclass, field

import mne
import numpy as np
from mne.io.constants import FIFF
from mne.transforms import apply_trans

from cuvee.algorithms.types import Array
from cuvee.anatomy.scalp import FIDUCIAL_IDS, stack_fiducials
from cuvee.errors import InputError
from cuvee.io.channels import (
    fit_sphere,
    get_dig_points,
    get_standard_positions,
    is_opm_channel,
    is_valid_position,
)

_MAX_LISTED_CHANNELS = 8


@dataclass(frozen=True)
class HeadShapeParameters:
    """The number of digitized points that a head shape requires."""

    min_point_count: int = 15
    """Fewer points are not used as a head shape: they constrain ICP's seven unknowns weakly."""
    min_sphere_point_count: int = 8
    """The head radius is fitted above the fiducial plane, to omit the face, given this many."""


HEAD_SHAPE = HeadShapeParameters()


def _get_channel_positions(info: mne.Info, **channel_types: bool) -> dict[str, Array]:
    """Return the positions of the good channels of `channel_types`, by name."""
    picks = mne.pick_types(info, ref_meg=False, **channel_types)
    return {info["ch_names"][index]: info["chs"][index]["loc"][:3] for index in picks}


def estimate_head_radius(points: Array) -> float:
    """Return the radius of a sphere fitted to those (n, 3) `points` above the fiducial plane."""
    upper_points = points[points[:, 2] > 0]
    has_enough = len(upper_points) >= HEAD_SHAPE.min_sphere_point_count
    return fit_sphere(upper_points if has_enough else points)[1]


@dataclass(frozen=True)
class Digitization:
    """Digitized points and the positions of good sensors, in head coordinates and m."""

    fiducials: Array
    """(3, 3): LPA, nasion and RPA; (0, 3) unless all three are digitized."""
    points: Array
    """(n_points, 3), on the scalp: head shape points, head position coils and electrodes."""
    electrodes: dict[str, Array]
    """The EEG electrode positions by channel name."""
    meg_positions: Array
    """(n_meg_sensors, 3)."""
    has_opm: bool
    """Whether the MEG sensors are optically pumped magnetometers, which lie on the scalp."""
    coils: Array = field(default_factory=lambda: np.empty((0, 3)))
    """(n_coils, 3): the head position coils. CTF's three are at LPA, nasion and RPA, or near."""

    @classmethod
    def from_info(cls, info: mne.Info) -> Digitization:
        """Extract the geometry; raise `InputError` if it is incomplete or in another frame."""
        electrodes = _get_channel_positions(info, eeg=True)
        meg_sensors = _get_channel_positions(info, meg=True)
        sensors = electrodes | meg_sensors
        if missing := [
            name for name, position in sensors.items() if not is_valid_position(position)
        ]:
            listed_names = ", ".join(missing[:_MAX_LISTED_CHANNELS])
            raise InputError(f"The channels {listed_names} have no position; mark them bad.")
        if meg_sensors and info["dev_head_t"] is None:
            raise InputError(
                "info['dev_head_t'] is missing; store the MEG device-to-head transform in the "
                "recording."
            )
        dig = [point for point in info["dig"] or () if is_valid_position(point["r"])]
        if any(point["coord_frame"] != FIFF.FIFFV_COORD_HEAD for point in dig):
            raise InputError(
                "The digitized points in info['dig'] are not in head coordinates; add NAS, LPA and "
                "RPA to coordsystem.json."
            )
        scalp_point_types = [FIFF.FIFFV_POINT_EXTRA, FIFF.FIFFV_POINT_HPI]
        if not electrodes:
            scalp_point_types.append(FIFF.FIFFV_POINT_EEG)
        scalp_points = [point["r"] for point in dig if point["kind"] in scalp_point_types]
        cardinal_points = [point for point in dig if point["kind"] == FIFF.FIFFV_POINT_CARDINAL]
        has_fiducials = {point["ident"] for point in cardinal_points} >= set(FIDUCIAL_IDS)
        meg_positions = np.empty((0, 3))
        if meg_sensors:
            meg_positions = apply_trans(info["dev_head_t"], list(meg_sensors.values()))
        return cls(
            fiducials=stack_fiducials(cardinal_points) if has_fiducials else np.empty((0, 3)),
            points=np.reshape([*scalp_points, *electrodes.values()], (-1, 3)).astype(float),
            electrodes=electrodes,
            meg_positions=meg_positions,
            has_opm=any(is_opm_channel(channel) for channel in info["chs"]),
            coils=get_dig_points(info, FIFF.FIFFV_POINT_HPI),
        )

    @property
    def has_head_shape(self) -> bool:
        return len(self.points) >= HEAD_SHAPE.min_point_count

    @property
    def has_meg(self) -> bool:
        return len(self.meg_positions) > 0

    @property
    def eeg_positions(self) -> Array:
        """(n_electrodes, 3)."""
        return np.reshape(list(self.electrodes.values()), (-1, 3))

    def match_standard_electrodes(self) -> tuple[Array, Array]:
        """Return the positions of electrodes with 10-05 names, and their standard MNI positions."""
        standard = get_standard_positions(list(self.electrodes))
        positions = np.array([self.electrodes[name] for name in standard])
        return positions, np.array(list(standard.values()))
