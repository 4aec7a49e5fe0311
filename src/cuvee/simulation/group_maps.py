"""A recording's maps with known sources, made without sensors, for the morph and group steps."""

from functools import cache
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from cuvee.algorithms.types import Array
from cuvee.anatomy import registration, template
from cuvee.anatomy.atlas import HEMISPHERES, Atlas
from cuvee.derivatives.enums import Units
from cuvee.derivatives.schemas.effect_arrays import EffectArrays
from cuvee.derivatives.schemas.inverse_arrays import NativeMaps
from cuvee.simulation.head_models import get_template_source_space

_PATCH_STD_MM, _BLUR_STD_MM = 6.0, 22.0  # as Block-Champagne and a linear filter resolve EEG
_NOISE_SOURCE_COUNT = 100
_SOURCE_AREA_CM2 = 0.3  # about that of fsaverage4


@cache
def get_template_atlas() -> Atlas:
    return registration.make_template_atlas(get_template_source_space(), np.eye(4))


def write_template_anatomy(atlas_path: Path, morph_path: Path) -> None:
    """Write the template's `atlas.npz` and `morph.npz`."""
    get_template_atlas().save(atlas_path)
    spaces = zip(HEMISPHERES, get_template_source_space(), strict=True)
    points = [template.read_surface("sphere", hemi)[0][space["vertno"]] for hemi, space in spaces]
    registration.make_morph(points).save(morph_path)


def make_patterns(positions_mm: Array, std_mm: float = _BLUR_STD_MM) -> Array:
    """Return (sources, positions): Gaussians of the Euclidean distance, with a peak of 1."""
    distances = cdist(get_template_atlas().mni_positions, positions_mm) / std_mm
    return np.asarray(np.exp(-0.5 * distances**2) * (distances < 6))


def simulate_maps(
    positions_mm: Array,
    waveforms: Array,
    times: Array,
    noise_std: float,
    rng: np.random.Generator,
    is_contrast: bool = True,
) -> tuple[NativeMaps, EffectArrays]:
    """Simulate the patches and the effect map of one recording.

    Parameters
    ----------
    positions_mm : array, shape (k, 3)
    waveforms : array, shape (k, times)
        The effect at each position: in nAm or, for a single time, in dB.
    times : array
    noise_std : float
        Of the effect map's smooth noise.
    rng : numpy.random.Generator
    is_contrast : bool
        Whether the effect is a difference from a flat second condition, larger than any effect.

    Returns
    -------
    native_maps : NativeMaps
    effect_arrays : EffectArrays
    """
    atlas, is_power = get_template_atlas(), len(times) == 1
    noise_patterns = make_patterns(rng.choice(atlas.mni_positions, _NOISE_SOURCE_COUNT))
    noise_patterns *= noise_std / np.linalg.norm(noise_patterns, axis=1, keepdims=True)
    effect = make_patterns(positions_mm) @ waveforms
    effect += noise_patterns @ rng.standard_normal((_NOISE_SOURCE_COUNT, len(times)))
    against = np.full(effect.shape, 20.0 * is_contrast)
    conditions = np.array([against + effect, against], np.float32)[: 1 + is_contrast]
    patches = np.asarray(make_patterns(positions_mm, _PATCH_STD_MM) @ waveforms, np.float32)
    lh_vertices, rh_vertices = (atlas.vertices[atlas.hemisphere_indices == k] for k in (0, 1))
    common = {"times": times, "lh_vertices": lh_vertices, "rh_vertices": rh_vertices}
    native_maps = NativeMaps(
        detected=patches,
        unthresholded=patches,
        units=Units.NANOAMPERE_METRE,
        areas_cm2=np.full(len(effect), _SOURCE_AREA_CM2),
        **common,
    )
    effect_arrays = EffectArrays(
        condition=conditions[0],
        against=conditions[1] if is_contrast else None,
        squared_amplitudes=None if is_power else conditions**2,
        noise_variance=noise_std**2,
        units=Units.DECIBELS if is_power else Units.NANOAMPERE_METRE,
        **common,
    )
    return native_maps, effect_arrays
