"""Topographic maps of sensor values, seen from above with the nose up."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from PIL import Image

from cuvee.algorithms.types import Array
from cuvee.report.formatting import format_number
from cuvee.report.plots.colors import SENSOR_COLORMAP
from cuvee.report.plots.embedding import encode_image
from cuvee.report.rendering import render_template

_HEAD_CENTER = np.array([0, 0.01, 0.04])  # in head coordinates, in m
_GRID_SIZE, _IMAGE_SIZE = 44, 176  # pixels per side, before and after upsampling
_MAX_SENSOR_DISTANCE = 0.45  # in head radii; a pixel farther from every sensor is blank
_BLANK_INDEX, _SENSOR_INDEX = len(SENSOR_COLORMAP), len(SENSOR_COLORMAP) + 1
_PALETTE = SENSOR_COLORMAP.tobytes() + bytes.fromhex("ffffff 555555")


class ChannelType(NamedTuple):
    title: str
    unit: str
    unit_factor: float  # from SI units to `unit`


CHANNEL_TYPES = {
    "eeg": ChannelType("EEG", "µV", 1e6),
    "mag": ChannelType("magnetometers", "fT", 1e15),
    "grad": ChannelType("gradiometers", "fT/cm", 1e13),
}


def _compute_distances(first: Array, second: Array) -> Array:
    """Return the distance matrix of two sets of points in the complex plane."""
    return np.asarray(np.abs(first[:, None] - second))


def _upsample_grid(grid_values: Array) -> Array:
    image = Image.fromarray(grid_values.reshape(_GRID_SIZE, _GRID_SIZE).astype(np.float32))
    return np.asarray(image.resize((_IMAGE_SIZE, _IMAGE_SIZE), Image.Resampling.BICUBIC))


class SensorLayout:
    """The azimuthal equidistant projection of channels of one type, into the unit disc.

    Channels at the same position, such as a pair of planar gradiometers, form one sensor.
    """

    def __init__(self, channel_positions: Array):
        positions, sensor_indices = np.unique(
            np.round(channel_positions, 3), axis=0, return_inverse=True
        )
        x, y, z = (positions - _HEAD_CENTER).T
        polar_angles, azimuths = np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)
        points = polar_angles * np.exp(1j * azimuths)
        self._points = points / (1.06 * max(np.abs(points).max(), np.pi / 2))
        self._sensor_indices = sensor_indices.ravel()
        self._is_multiaxial = len(positions) < 0.75 * len(channel_positions)

    @cached_property
    def _grid_distances(self) -> Array:
        """(grid points, sensors)."""
        coordinates = (np.arange(_GRID_SIZE) + 0.5) * 2 / _GRID_SIZE - 1
        grid_points = (coordinates - 1j * coordinates[:, None]).ravel()
        return _compute_distances(grid_points, self._points)

    @cached_property
    def _interpolator(self) -> Array:
        """Linear radial basis functions and a constant: exact at sensors, with little overshoot."""
        system = np.pad(_compute_distances(self._points, self._points), (0, 1), constant_values=1)
        system[-1, -1] = 0
        basis = np.c_[self._grid_distances, np.ones(_GRID_SIZE**2)]
        return np.asarray(basis @ np.linalg.inv(system)[:, :-1])

    @cached_property
    def _is_blank(self) -> Array:
        return np.asarray(_upsample_grid(self._grid_distances.min(axis=1)) > _MAX_SENSOR_DISTANCE)

    def average_channels(self, channel_values: Array) -> Array:
        """Return the mean of each sensor's channels."""
        return np.bincount(self._sensor_indices, channel_values) / np.bincount(self._sensor_indices)

    def combine_fields(self, channel_values: Array) -> Array:
        """Return the field at each sensor; its norm if sensors measure several directions."""
        if self._is_multiaxial:
            return np.asarray(np.sqrt(np.bincount(self._sensor_indices, channel_values**2)))
        return self.average_channels(channel_values)

    def _render_image(self, sensor_values: Array) -> str:
        """Return the data URL of a map whose values are between -1 and 1."""
        if not np.isfinite(sensor_values).all():
            raise ValueError("sensor_values contains NaN or infinite values")
        field = _upsample_grid(self._interpolator @ sensor_values).clip(-1, 1)
        pixels = np.rint((field + 1) / 2 * (len(SENSOR_COLORMAP) - 1)).astype(np.uint8)
        pixels[self._is_blank] = _BLANK_INDEX
        columns = ((1 + self._points.real) * _IMAGE_SIZE / 2).astype(int)
        rows = ((1 - self._points.imag) * _IMAGE_SIZE / 2).astype(int)
        pixels[rows[:, None] + [0, 0, -1, -1], columns[:, None] + [0, -1, 0, -1]] = _SENSOR_INDEX
        image = Image.fromarray(pixels)
        image.putpalette(_PALETTE)
        return encode_image(image, "png")

    def plot_maps(self, maps: Mapping[str, Array]) -> tuple[Markup, float]:
        """Plot sensor values by label on one color scale; also return the limit of that scale."""
        limit = max(float(np.abs(values).max()) for values in maps.values())
        images = {
            label: self._render_image(values / (limit or 1)) for label, values in maps.items()
        }
        return render_template("plots/topographies", images=images), limit

    def plot_pattern(self, channel_values: Array) -> Markup:
        """Plot a component's pattern, without a label."""
        return self.plot_maps({"": self.combine_fields(channel_values)})[0]


def format_color_limit(limit: float, unit: str) -> str:
    return f"darkest is {format_number(limit)}\xa0{unit}"


def render_panels(panels: Sequence[tuple[Markup, str]]) -> Markup:
    """Arrange topographies in rows, each above its caption."""
    return render_template("plots/panels", panels=panels)
