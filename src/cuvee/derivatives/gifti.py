"""Maps on a hemisphere of fsaverage5, as GIFTI files."""

from pathlib import Path

import numpy as np
from nibabel.gifti import GiftiDataArray, GiftiImage, GiftiMetaData

from cuvee.algorithms.types import Array

_ANATOMICAL_STRUCTURES = {"lh": "CortexLeft", "rh": "CortexRight"}


def write_gifti(path: Path, hemi: str, maps: dict[str, Array]) -> None:
    """Write `maps`, each of shape (n_vertices,), by name as float32. `hemi` is "lh" or "rh"."""
    data_arrays = [
        GiftiDataArray(np.asarray(values, np.float32), meta={"Name": name})
        for name, values in maps.items()
    ]
    metadata = GiftiMetaData(AnatomicalStructurePrimary=_ANATOMICAL_STRUCTURES[hemi])
    GiftiImage(darrays=data_arrays, meta=metadata).to_filename(path)
