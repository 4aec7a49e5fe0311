"""The archives that preprocessing writes."""

from dataclasses import dataclass

from cuvee.algorithms.types import Array
from cuvee.derivatives.schemas.array_file import ArrayFile
from cuvee.derivatives.schemas.base import store_as


@dataclass(frozen=True)
class EmptyRoomArrays(ArrayFile):
    """`*_emptyroom.npz`: the preprocessed empty room. All fields are None if none is usable."""

    data: Array | None = store_as("samples", default=None)
    """Shape (n_channels, n_times), float32, in T and T/m, without bad spans."""
    channel_names: Array | None = store_as("names", default=None)
    """Shape (n_channels,): the good MEG channels of the subject's recording."""
    sfreq: float | None = store_as("sfreq", default=None)
    """In Hz."""
