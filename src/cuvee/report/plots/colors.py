"""The colormaps of source maps and topographies, and the scale of a source map."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cuvee.algorithms.types import Array

MAX_LEVEL = 127  # source maps are quantized to integers from -MAX_LEVEL to MAX_LEVEL
_THRESHOLD_FRACTION = 0.1  # of the peak
_EFFECT_THRESHOLD_FRACTION = 0.4  # a dense map exceeds a tenth of its peak nearly everywhere


def _interpolate_colors(*hex_colors: str, count: int) -> Array:
    """Return (count, 3) RGB values between evenly spaced `hex_colors`."""
    stops = np.array([list(bytes.fromhex(color)) for color in hex_colors])
    positions = np.linspace(0, len(stops) - 1, count)
    channels = [np.interp(positions, np.arange(len(stops)), channel) for channel in stops.T]
    return np.asarray(np.rint(channels).T, np.uint8)


# Indexed by MAX_LEVEL + level: blue is negative, red is positive, and lightness is magnitude.
SOURCE_COLORMAP = np.vstack(
    [
        _interpolate_colors("b8f6ff", "2fb4f0", "1763d6", "232a8c", count=MAX_LEVEL),
        _interpolate_colors("7d0f2b", "d62718", "fb8d12", "ffee58", count=MAX_LEVEL + 1),
    ]
)
SENSOR_COLORMAP = _interpolate_colors("1b4f9c", "6fa9d6", "f7f7f7", "ee8f6e", "a5162c", count=21)


@dataclass(frozen=True)
class ColorScale:
    peak: float
    threshold: float  # cortex with a smaller magnitude is grey
    is_signed: bool
    label: str  # of the color bar; empty for no color bar

    @classmethod
    def from_values(cls, values: Array, label: str, max_threshold: float = np.inf) -> Self:
        """Span `values`. The threshold is 10 % of the peak, or a lower non-zero `max_threshold`."""
        peak = float(np.abs(values).max())
        if not np.isfinite(peak) or peak == 0:
            raise ValueError(f"the peak of a map must be finite and non-zero, got {peak}")
        threshold = min(_THRESHOLD_FRACTION * peak, max_threshold or np.inf)
        return cls(peak, threshold, bool(values.min() < 0), label)

    @classmethod
    def from_effect(cls, values: Array, label: str, max_threshold: float = np.inf) -> Self:
        """Return a diverging scale for a dense map, whatever the signs of `values`."""
        peak = cls.from_values(values, label).peak
        threshold = min(_EFFECT_THRESHOLD_FRACTION * peak, max_threshold or np.inf)
        return cls(peak, threshold, True, label)

    def quantize(self, values: Array) -> Array:
        """Return signed int8 levels up to MAX_LEVEL, which are 0 only below the threshold."""
        magnitudes = np.rint(np.abs(values) * (MAX_LEVEL / self.peak)).clip(1, MAX_LEVEL)
        is_visible = np.abs(values) >= self.threshold
        return np.asarray(np.sign(values) * magnitudes * is_visible, np.int8)

    @property
    def css_gradient(self) -> str:
        """The color stops of the color bar."""
        levels = self.quantize(np.linspace(-self.peak * self.is_signed, self.peak, 81)).tolist()
        return ",".join(
            f"#{SOURCE_COLORMAP[MAX_LEVEL + level].tobytes().hex()}" if level else "#bbb"
            for level in levels
        )
