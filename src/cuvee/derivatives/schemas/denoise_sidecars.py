"""The sidecar of the denoise step."""

from dataclasses import dataclass

from cuvee.derivatives.schemas.base import store_as
from cuvee.derivatives.schemas.sidecar import Sidecar


@dataclass(frozen=True, kw_only=True)
class EvokedSidecar(Sidecar):
    """`ave.json`: the DSS components in the denoised average of `ave.fif`."""

    n_significant: int = store_as("Components")
    """The number of significant components."""
    scores: list[float] = store_as("Scores")
    """The whitened energy along each of their principal axes, in descending order."""
