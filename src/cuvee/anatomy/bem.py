"""Boundary-element models (BEM) from the skull and scalp surfaces of a FreeSurfer subject."""

from collections.abc import Sequence
from pathlib import Path

import mne
import numpy as np
from mne.io.constants import FIFF

from cuvee.algorithms.types import Array
from cuvee.anatomy.meshes import cast_rays, make_fibonacci_sphere, read_meshes, triangulate_sphere
from cuvee.anatomy.parameters import BEM
from cuvee.errors import InputError

_SURFACE_IDS = (
    FIFF.FIFFV_BEM_SURF_ID_BRAIN,
    FIFF.FIFFV_BEM_SURF_ID_SKULL,
    FIFF.FIFFV_BEM_SURF_ID_HEAD,
)
_REMEDY = "correct the surfaces, or recreate them with `mne watershed_bem`"


def _check_radii(radii: Array, path: Path) -> None:
    """Raise `InputError` unless the (n_layers, n_rays) `radii` describe nested head surfaces."""
    min_radius, max_radius = BEM.inner_skull_radius_range_m
    median_radius = np.median(radii[0])
    if not min_radius < median_radius < max_radius:
        raise InputError(
            f"{path} has a median radius of {1e3 * median_radius:.3g} mm, outside the range of an "
            f"inner skull ({1e3 * min_radius:g} to {1e3 * max_radius:g} mm); {_REMEDY}."
        )
    if not (radii > 0).all():
        raise InputError(
            f"A BEM surface in {path.parent} does not enclose the centre of {path.name}; {_REMEDY}."
        )
    intersection_fraction = np.mean(np.any(np.diff(radii, axis=0) <= 0, axis=0))
    if intersection_fraction > BEM.max_intersection_fraction:
        raise InputError(
            f"The BEM surfaces in {path.parent} intersect over {intersection_fraction:.0%} of the "
            f"head (limit {BEM.max_intersection_fraction:.0%}); {_REMEDY}."
        )


def _separate_layers(radii: Array) -> Array:
    """Move each surface outward where it is too close to the next inner one."""
    offsets = BEM.min_layer_thickness_m * np.arange(len(radii))[:, None]
    return np.asarray(np.maximum.accumulate(radii - offsets) + offsets)


def solve_resampled_bem(
    surface_files: Sequence[Path], conductivity: Sequence[float]
) -> mne.bem.ConductorModel:
    """Solve a BEM from surfaces of any resolution.

    All surfaces are resampled along the same rays, so thin layers stay nested on a coarse mesh.

    Parameters
    ----------
    surface_files : sequence of Path
        One FreeSurfer surface per layer, innermost first, or one FIF file with all layers.
    conductivity : sequence of float
        In S/m: of the brain (one layer), or of the brain, the skull and the scalp (three layers).

    Returns
    -------
    mne.bem.ConductorModel
    """
    layer_count = len(conductivity)
    meshes = [mesh for path in surface_files for mesh in read_meshes(path)][:layer_count]
    if len(meshes) < layer_count:
        raise InputError(
            f"{surface_files[0]} has {len(meshes)} of the {layer_count} BEM layers that EEG "
            "requires; run `mne watershed_bem`."
        )
    centre = meshes[0][0].mean(axis=0)
    vertex_count = BEM.one_layer_vertex_count if layer_count == 1 else BEM.three_layer_vertex_count
    directions = make_fibonacci_sphere(vertex_count)
    radii = np.array([cast_rays(directions, points - centre, faces) for points, faces in meshes])
    _check_radii(radii, surface_files[0])
    radii = _separate_layers(radii)
    triangles = triangulate_sphere(directions)
    surfaces = [
        {
            "id": surface_id,
            "sigma": sigma,
            "rr": centre + layer_radii[:, None] * directions,
            "tris": triangles,
            "np": vertex_count,
            "ntri": len(triangles),
            "coord_frame": FIFF.FIFFV_COORD_MRI,
        }
        for surface_id, sigma, layer_radii in zip(_SURFACE_IDS, conductivity, radii, strict=False)
    ]
    return mne.make_bem_solution(surfaces[::-1])
