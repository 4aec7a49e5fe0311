"""Plots show values at the correct position and in the correct hemisphere."""

import numpy as np
from support.reports import SOUND, decode_images

from cuvee.derivatives import paths
from cuvee.derivatives.schemas.inverse_arrays import SensorFields
from cuvee.report.plots.brain import Brain
from cuvee.report.plots.colors import SENSOR_COLORMAP, ColorScale
from cuvee.report.plots.raster import rasterize_mesh
from cuvee.report.plots.topography import SensorLayout


def test_raster_interpolates_the_nearest_front_facing_triangle():
    corners = np.array([[0.5, 0.5], [0.5, 8.7], [8.7, 0.5]])
    points = np.vstack([np.c_[corners, [depth] * 3] for depth in (1, 0, 2)])
    raster = rasterize_mesh(points, np.array([[0, 1, 2], [3, 4, 5], [6, 8, 7]]), (12, 10))
    rows, columns = np.divmod(raster.pixel_indices, 12)
    expected = [(r, c) for r in range(1, 10) for c in range(1, 12) if r + c <= 9]
    assert list(zip(rows, columns, strict=True)) == expected
    interpolated = raster.interpolate(points @ [1, 3, 100])
    np.testing.assert_allclose(interpolated, columns + 3 * rows + 100, 1e-6)


def test_regions_are_plotted_at_their_anatomical_positions(demo):
    brain = Brain(demo / paths.INFLATED)
    regions = brain.surface.regions
    values = 1.0 * (regions == "lateraloccipital") * (np.arange(len(regions)) >= len(regions) / 2)
    values -= (regions == "rostralanteriorcingulate") * (brain.surface.points[:, 0] < 0)
    images = decode_images(brain.plot_map(values, ColorScale.from_values(values, "")))
    positive, negative = {}, {}  # the centroid (row, column) by view, as fractions of the image
    for view, image in zip(brain.views, images, strict=True):
        redness = image[..., 0] - image[..., 2]
        for centroids, mask in ((positive, redness > 60), (negative, redness < -40)):
            if mask.sum() > 300:
                centroids[view.name] = np.argwhere(mask).mean(axis=0) / mask.shape
    assert not {"left, lateral", "left, medial"} & positive.keys()
    assert not {"left, lateral", "right, lateral", "right, medial"} & negative.keys()
    assert positive["right, lateral"][1] < 0.25
    assert negative["left, medial"][1] > 0.7
    assert positive["from below"][0] > 0.75
    for view in brain.views:
        if view.hemisphere_labels and view.name in positive:
            assert view.hemisphere_labels[int(positive[view.name][1] > 0.5)] == "R"
    assert positive["from behind"][1] > 0.5


def test_topography_has_the_nose_up_and_the_left_on_the_left(demo):
    fields = SensorFields.load(demo / SOUND.paths["fields.npz"])
    values = 1.0 * (fields.channel_names == "F3") - (fields.channel_names == "P4")
    (image,) = decode_images(SensorLayout(fields.positions).plot_pattern(values))
    red_pixels, blue_pixels = (
        np.argwhere((image == color).all(axis=2)) / len(image) for color in SENSOR_COLORMAP[[-3, 2]]
    )
    assert red_pixels.max() < 0.5 < blue_pixels.min()
