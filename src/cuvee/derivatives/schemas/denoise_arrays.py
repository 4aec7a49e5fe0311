"""The archive of the denoise step."""

from dataclasses import dataclass
from typing import Self

from cuvee.algorithms.evoked_dss import EvokedDSSResult
from cuvee.algorithms.types import Array
from cuvee.derivatives.schemas.array_file import ArrayFile
from cuvee.derivatives.schemas.base import store_as


@dataclass(frozen=True)
class EvokedDSSFile(ArrayFile):
    """`dss.npz`: the evoked DSS components and their surrogates, for the inverse step."""

    whitener: Array = store_as("whitener")
    """(rank, n_channels): the spatial whitener of the noise in the average."""
    components: Array = store_as("components")
    """(rank, n_components): the whitened patterns, the significant ones first."""
    n_significant: int = store_as("n_significant")
    """The number of significant components."""
    is_exact: bool = store_as("exact")
    """Whether the surrogates are sign-flipped trials, as opposed to a noise model."""
    test_whitener: Array = store_as("test_whitener")
    """(rank, n_channels): the spatial whitener of the test."""
    test_components: Array = store_as("observed")
    """(rank, n_tested): the components under `test_whitener`."""
    surrogate_components: Array = store_as("draws")
    """(n_surrogates, rank, n_tested), float32: the same for each surrogate average."""
    dewhitener: Array = store_as("colourer")
    """(n_channels, rank): a right inverse of `whitener`, in the units of the channels."""

    @classmethod
    def from_result(cls, result: EvokedDSSResult) -> Self:
        return cls(
            whitener=result.whitener,
            components=result.components,
            n_significant=result.n_significant,
            is_exact=result.is_exact,
            test_whitener=result.test_whitener,
            test_components=result.test_components,
            surrogate_components=result.surrogate_components,
            dewhitener=result.dewhitener,
        )

    def to_result(self) -> EvokedDSSResult:
        return EvokedDSSResult(
            self.whitener,
            self.components,
            self.n_significant,
            self.is_exact,
            self.test_whitener,
            self.test_components,
            self.surrogate_components,
            self.dewhitener,
        )
