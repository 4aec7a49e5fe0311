"""The settings of filtering and cleaning."""

from typing import Self

from pydantic import Field, model_validator

from cuvee.config.section import Positive, Section

_MIN_SFREQ = 250.0  # Hz; rounding to a sample then moves an event by at most 2 ms
_MIN_SAMPLES_PER_CYCLE = 6  # at the low-pass frequency, which keeps it in the resampler's passband


class PreprocessingConfig(Section):
    highpass: Positive | None = 0.3
    """Hz, or null for none."""
    lowpass: Positive | None = 40.0
    """Hz, or null for none."""
    clean: bool = True
    """Remove line noise, blinks and heartbeats with DSS, and find noisy channels."""
    maxwell: bool = False
    """Maxwell-filter all Neuromag data, not only those recorded with active shielding."""
    tsss: bool = False
    """Maxwell-filter Neuromag data with tSSS, which removes interference from near the head."""
    tsss_duration: float = Field(default=10.0, ge=4, le=600)
    """The length of a tSSS buffer, in s."""
    tsss_correlation: float = Field(default=0.98, ge=0.6, lt=1)
    """The correlation between inner and outer signals above which tSSS removes them."""
    movement_compensation: bool = True
    """Maxwell-filter Neuromag data that have continuous head positions, and follow the head."""
    montage: str | None = None
    """The name of one of MNE's EEG caps, such as `biosemi128`, to take all positions from."""
    reject: bool = True
    """Drop the trials whose range is far above the others'."""

    @model_validator(mode="after")
    def _validate_passband(self) -> Self:
        if self.highpass and self.lowpass and self.highpass >= self.lowpass:
            raise ValueError(
                f"highpass ({self.highpass:g}) must be below lowpass ({self.lowpass:g})"
            )
        return self

    @property
    def min_sfreq(self) -> float:
        """The lowest sampling rate that a recording is downsampled to, in Hz."""
        return max(_MIN_SFREQ, _MIN_SAMPLES_PER_CYCLE * (self.lowpass or float("inf")))

    def contains_band(self, band: tuple[float, float]) -> bool:
        return (self.highpass or 0) <= band[0] and band[1] <= (self.lowpass or band[1])
