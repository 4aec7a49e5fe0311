"""A linear axis with ticks at round values. Imports no NumPy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

_MAX_TICK_INTERVALS = 6


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @classmethod
    def from_range(cls, low: float, high: float, min_span: float = 0) -> Self:
        """Pad the range by 5 %, or to `min_span`; a non-negative range is clipped at zero."""
        margin = max(0.05 * (high - low), (min_span - high + low) / 2) or abs(high) / 10 or 1
        return cls(low - margin if low < 0 else max(low - margin, 0), high + margin)

    @classmethod
    def including_zero(cls, values: Sequence[float]) -> Self:
        return cls.from_range(min(0, *values), max(0, *values))

    def to_percent(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)

    @property
    def ticks(self) -> list[float]:
        min_step = (self.high - self.low) / _MAX_TICK_INTERVALS
        decade = 10 ** math.floor(math.log10(min_step))
        step = next(factor * decade for factor in (1, 2, 5, 10) if factor * decade >= min_step)
        first, last = math.ceil(self.low / step - 1e-6), math.floor(self.high / step + 1e-6)
        return [index * step for index in range(first, last + 1)]
