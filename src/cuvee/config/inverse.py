"""The settings of source imaging."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from cuvee.config.section import AbsolutePath, Section, wrap_in_list


def _validate_priors(paths: list[Path]) -> list[Path]:
    for path in paths:
        if not path.is_file() or not path.name.endswith((".label", ".gii")):
            raise ValueError(f"the prior {path} is not an existing .label or .gii file")
    return paths


Method = Literal["block-champagne", "eLORETA", "dSPM", "LCMV"]
Orientation = Literal["auto", "free", "loose", "fixed"]
Alpha = Annotated[float, Field(gt=0.005, le=1)]
Priors = Annotated[list[AbsolutePath], BeforeValidator(wrap_in_list)]


class InverseOverride(Section):
    """The keys of `inverse` for one analysis. A key that is absent or null is inherited."""

    method: Method | None = None
    orientation: Orientation | None = None
    alpha: Alpha | None = None
    priors: Annotated[Priors, AfterValidator(_validate_priors)] | None = None


class InverseConfig(Section):
    method: Method = "block-champagne"
    """The solver. MNE's eLORETA, dSPM and LCMV get the same cleaned inputs, for comparison."""
    orientation: Orientation = "auto"
    """How closely currents follow the cortex's normals. `auto` is `free` on the template."""
    alpha: Alpha = 0.05
    """Patches with a corrected p-value below this are detected. The smallest p-value is 0.005."""
    priors: Priors = []
    """FreeSurfer `.label` or GIFTI files on fsaverage, marking where sources are expected."""

    @model_validator(mode="after")
    def _check_priors(self) -> Self:
        if self.priors and not self.accepts_priors:
            raise ValueError(f"the method {self.method} cannot use priors")
        _validate_priors(self.priors)
        return self

    @property
    def accepts_priors(self) -> bool:
        return self.method == "block-champagne"

    @property
    def is_noise_normalized(self) -> bool:
        """Whether amplitudes are in noise standard deviations, and not in nAm."""
        return self.method in ("dSPM", "LCMV")

    def apply_override(self, override: InverseOverride | None) -> Self:
        """Return the merged settings. Inherited priors are dropped if the method takes none."""
        if override is None:
            return self
        merged = self.model_copy(update=override.model_dump(exclude_none=True))
        if override.priors is None and not merged.accepts_priors:
            return merged.model_copy(update={"priors": []})
        return merged
