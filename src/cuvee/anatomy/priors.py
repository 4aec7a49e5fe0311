"""Prior regions, where the user expects sources, from label and GIFTI files on fsaverage."""

import re
from pathlib import Path

import mne
import nibabel as nib
import numpy as np

from cuvee.anatomy import template
from cuvee.errors import InputError

_HEMISPHERE_TOKENS = {"lh": {"lh", "hemi-L", "CortexLeft"}, "rh": {"rh", "hemi-R", "CortexRight"}}


def _infer_hemisphere(path: Path, image: nib.GiftiImage) -> str:
    metadata = {**image.darrays[0].meta, **image.meta}
    structure = metadata.get("AnatomicalStructurePrimary", "")
    tokens = {*re.split(r"[._]|-(?=[lr]h\.)", path.name), structure}
    hemispheres = [hemi for hemi, markers in _HEMISPHERE_TOKENS.items() if tokens & markers]
    if len(hemispheres) != 1:
        raise InputError(
            f"The file name and AnatomicalStructurePrimary ({structure!r}) of the prior {path} do "
            "not identify one hemisphere; put hemi-L or hemi-R in its name."
        )
    return hemispheres[0]


def _read_template_label(path: Path) -> mne.Label:
    label = mne.read_label(path)
    if label.subject and not label.subject.startswith(template.SUBJECT):
        raise ValueError(f"its subject is {label.subject}, expected fsaverage")
    label.subject = template.SUBJECT
    return label


def read_priors(path: Path) -> list[mne.Label]:
    """Read prior regions.

    Parameters
    ----------
    path : Path
        A FreeSurfer `.label` file or a GIFTI file of one hemisphere, on fsaverage.

    Returns
    -------
    labels : list of mne.Label
        The label, the positive vertices of a GIFTI map, or each region of a GIFTI atlas.
    """
    try:
        if path.suffix == ".label":
            return [_read_template_label(path)]
        image = nib.GiftiImage.from_filename(path)
        values = np.ravel(image.darrays[0].data)
    except Exception as error:  # the readers raise many exception types
        raise InputError(f"The prior {path} cannot be used: {error}.") from error
    if len(values) not in template.MESH_SIZES:
        raise InputError(
            f"The prior {path} has {len(values)} vertices, expected the size of an fsaverage "
            f"hemisphere: one of {list(template.MESH_SIZES)}."
        )
    if not image.labeltable.labels:
        values = values > 0
    region_keys = np.unique(values[values > 0])
    if not len(region_keys):
        raise InputError(f"The prior {path} selects no vertex; it needs values above zero.")
    hemi = _infer_hemisphere(path, image)
    return [
        mne.Label(
            np.flatnonzero(values == key), hemi=hemi, name=path.name, subject=template.SUBJECT
        )
        for key in region_keys
    ]
