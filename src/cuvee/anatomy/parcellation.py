"""FreeSurfer parcellations: the region of each source, and the sources of each region."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from nibabel.freesurfer import read_annot

from cuvee.algorithms.types import Array
from cuvee.anatomy.atlas import Atlas
from cuvee.errors import InputError, translate_read_errors

UNLABELLED = "unknown"
# Per hemisphere of fsaverage5, 6 and 7. Each mesh starts with the vertices of the coarser ones.
TEMPLATE_VERTEX_COUNTS = 10242, 40962, 163842


def read_region_names(path: Path, valid_vertex_counts: tuple[int, ...]) -> Array:
    """Return the (n_vertices,) region names of an annotation with one of `valid_vertex_counts`."""
    with translate_read_errors(path):
        region_indices, _, encoded_names = read_annot(path)
    if len(region_indices) not in valid_vertex_counts:
        raise InputError(
            f"{path} labels {len(region_indices)} vertices, but its surface has "
            f"{valid_vertex_counts[-1]}; use the annotation that was made for this surface."
        )
    names = [name.decode(errors="replace") for name in encoded_names]
    return np.array([*names, UNLABELLED])[region_indices]  # an unlabelled vertex has index -1


def label_sources(atlas: Atlas, annotation_files: list[Path], is_on_template: bool) -> Array:
    """Assign each source to a region of an annotation.

    Parameters
    ----------
    atlas : Atlas
    annotation_files : list of Path
        The left and the right hemisphere's `.annot` file.
    is_on_template : bool
        Whether the annotation is defined on fsaverage rather than on the subject's surface.

    Returns
    -------
    ndarray of str, shape (n_sources,)
    """
    vertices = atlas.template_vertices if is_on_template else atlas.vertices
    region_names = []
    for hemisphere_index, path in enumerate(annotation_files):
        in_hemisphere = atlas.hemisphere_indices == hemisphere_index
        valid_vertex_counts = (
            TEMPLATE_VERTEX_COUNTS if is_on_template else (int(atlas.mesh_sizes[in_hemisphere][0]),)
        )
        region_names.append(read_region_names(path, valid_vertex_counts)[vertices[in_hemisphere]])
    return np.concatenate(region_names)


def iter_regions(atlas: Atlas, region_names: Array) -> Iterator[tuple[str, str, Array]]:
    """Yield each labelled region's hemisphere (L or R), name and source mask, in that order.

    `region_names` has the region of each source of `atlas`.
    """
    regions = set(zip(atlas.hemisphere_indices.tolist(), region_names.tolist(), strict=True))
    for hemisphere_index, region_name in sorted(regions):
        if region_name != UNLABELLED:
            in_hemisphere = atlas.hemisphere_indices == hemisphere_index
            yield "LR"[hemisphere_index], region_name, in_hemisphere & (region_names == region_name)
