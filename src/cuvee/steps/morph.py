"""Morph an analysis's maps to fsaverage5, and pool them by region. Imports no MNE, for speed."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cuvee.algorithms.types import Array
from cuvee.anatomy.atlas import HEMISPHERES, Atlas, SurfaceMorph
from cuvee.anatomy.parcellation import iter_regions, label_sources
from cuvee.bids.freesurfer import check_annotations
from cuvee.bids.tables import write_table
from cuvee.derivatives.enums import Units
from cuvee.derivatives.gifti import write_gifti
from cuvee.derivatives.schemas.effect_arrays import EffectArrays
from cuvee.derivatives.schemas.inverse_arrays import NativeMaps

type _RegionKey = tuple[str, str, str]

_REGION_COLUMNS = (
    *("annotation", "hemi", "region", "time", "amplitude", "unthresholded"),
    *("effect", "condition", "against"),
)


def _iter_region_rows(
    masks: dict[_RegionKey, Array], mean_weights: Array, maps: NativeMaps, effect: EffectArrays
) -> Iterator[tuple[Any, ...]]:
    """Currents are summed over a region; a statistic and the effect are averaged."""
    is_current = maps.units is Units.NANOAMPERE_METRE
    dense_maps = effect.effect, effect.condition, effect.against
    for (key, mask), weights in zip(masks.items(), mean_weights, strict=True):
        pooling = mask.astype(np.float32) / (1 if is_current else int(mask.sum()))
        columns = [maps.times, pooling @ maps.detected, pooling @ maps.unthresholded]
        for values in dense_maps:
            columns.append(np.full(len(maps.times), None) if values is None else weights @ values)
        for row in zip(*(column.tolist() for column in columns), strict=True):
            yield *key, *row


def run(
    native: Path,
    effect: Path,
    atlas: Path,
    morph: Path,
    maps: Path,
    regions: Path,
    left_gifti: Path,
    right_gifti: Path,
    annotations: dict[str, tuple[list[str], bool]],
) -> None:
    """Write the maps and regions. `annotations` is from `AnatomySpec.find_annotations`."""
    check_annotations(annotations)
    native_maps, effect_arrays = NativeMaps.load(native), EffectArrays.load(effect)
    vertices = [native_maps.lh_vertices, native_maps.rh_vertices]
    source_atlas = Atlas.load(atlas).select_sources(vertices)
    parcellations = {"aparc": source_atlas.regions} | {
        name: label_sources(source_atlas, list(map(Path, files)), is_on_template)
        for name, (files, is_on_template) in annotations.items()
    }
    masks = {
        (annotation, hemi, name): mask
        for annotation, region_names in parcellations.items()
        for hemi, name, mask in iter_regions(source_atlas, region_names)
    }
    region_areas = np.array(list(masks.values())) * native_maps.areas_cm2
    mean_weights = (region_areas / region_areas.sum(axis=1, keepdims=True)).astype(np.float32)
    rows = _iter_region_rows(masks, mean_weights, native_maps, effect_arrays)
    write_table(regions, _REGION_COLUMNS, rows)

    operator = SurfaceMorph.from_files(morph, atlas, vertices)
    morphed = operator.morph_maps(
        native_maps.detected,
        native_maps.unthresholded,
        times=native_maps.times,
        units=native_maps.units,
        areas_cm2=native_maps.areas_cm2,
    )
    replace(
        morphed,
        effect=operator.compute_density(effect_arrays.effect, np.ones(len(source_atlas.vertices))),
        effect_units=effect_arrays.units,
        region_keys=np.array(list(masks)),
        region_weights=mean_weights,
    ).save(maps)
    map_names = [f"{time:.6g} s" for time in native_maps.times]
    hemisphere_maps = np.split(morphed.detected, 2)
    for path, hemi, values in zip(
        (left_gifti, right_gifti), HEMISPHERES, hemisphere_maps, strict=True
    ):
        write_gifti(path, hemi, dict(zip(map_names, values.T, strict=True)))
