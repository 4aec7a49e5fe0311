"""Edge lengths and vertex areas of meshes and source spaces."""

import numpy as np
import pytest

from cuvee.anatomy.cortex import Cortex
from cuvee.anatomy.meshes import compute_edge_lengths, compute_vertex_areas
from cuvee.simulation import head_models

# A rectangle of 30 by 40 mm, split along the diagonal from vertex 0 to vertex 2.
POINTS = np.array([[0.0, 0, 0], [30, 0, 0], [30, 40, 0], [0, 40, 0]])
TRIANGLES = np.array([[0, 1, 2], [0, 2, 3]])


def test_edge_lengths_are_symmetric_and_can_be_masked():
    expected = np.array([[0, 30, 50, 40], [30, 0, 40, 0], [50, 40, 0, 30], [40, 0, 30, 0]])
    np.testing.assert_array_equal(compute_edge_lengths(POINTS, TRIANGLES).toarray(), expected)
    mask = np.array([True, True, False, True])
    masked = compute_edge_lengths(POINTS, TRIANGLES, mask).toarray()
    np.testing.assert_array_equal(masked, expected * np.outer(mask, mask))


def test_each_corner_gets_a_third_of_its_triangle():
    np.testing.assert_allclose(compute_vertex_areas(POINTS, TRIANGLES, unit_area=100), [4, 2, 4, 2])
    pooled = compute_vertex_areas(POINTS, TRIANGLES, assignments=np.array([0, 0, 0, 3]))
    np.testing.assert_allclose(pooled, [1000, 0, 0, 200])


def test_total_source_area_is_independent_of_spacing():
    coarse, fine = (
        Cortex.from_source_space(head_models.get_template_source_space(spacing))
        for spacing in ("ico4", "ico5")
    )
    assert coarse.areas.sum() == pytest.approx(fine.areas.sum(), rel=0.01)
    assert 0.11 < fine.areas.sum() < 0.14  # m², fsaverage's white surface without the medial wall
