"""Clusters against SciPy's labelling, and the test's level and power on a ring of nodes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, sparse

from cuvee.algorithms.statistics.cluster_test import run_cluster_test
from cuvee.algorithms.statistics.clusters import find_clusters, make_neighbour_table
from cuvee.algorithms.statistics.linear_model import LinearModel, draw_signs

NODE_COUNT = 200
CHAIN = make_neighbour_table(sparse.eye_array(NODE_COUNT, k=1))
MEAN = LinearModel(np.ones((12, 1)), 0)


def draw_maps(rng, row_count=12, bin_count=1):
    noise = rng.normal(size=(row_count, bin_count, NODE_COUNT))
    return np.float32(3 * ndimage.gaussian_filter1d(noise, 2.5))  # about unit variance


def find_significant_signs(model, maps, is_power=False):
    """Return (bins, nodes): the sign of each significant point, and 0 elsewhere."""
    signs = draw_signs(len(maps), 200, True, 0)
    global_change = np.median(maps, axis=(1, 2)) if is_power else None
    result = run_cluster_test(model, maps, CHAIN, signs, 0.01, 0.05, True, global_change)
    return np.sign(result.t_values) * (np.append(result.p_values, 1)[result.labels] < 0.05)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(1, 5), st.floats(0.1, 2))
def test_clusters_equal_scipys_components_of_each_sign(seed, bin_count, threshold):
    maps = draw_maps(np.random.default_rng(seed), 3, bin_count)
    clusters = find_clusters(maps, threshold, CHAIN)
    masses = clusters.compute_masses(clusters.values)
    for index, values in enumerate(maps):
        expected = []
        for sign in (1, -1):
            labels, count = ndimage.label(sign * values > threshold)
            expected += list(ndimage.sum_labels(values, labels, range(1, count + 1)))
        np.testing.assert_allclose(
            np.sort(masses[clusters.map_indices == index]), np.sort(expected)
        )


@pytest.mark.parametrize("is_power", [False, True])
@pytest.mark.parametrize("std_ratio", [1 / 3, 3])
def test_level_holds_with_a_confounder_and_unequal_variances(is_power, std_ratio):
    rng, groups, rejections = np.random.default_rng(0), np.repeat([0, 1], [12, 6]), []
    for _ in range(400):
        ages = rng.normal(1.5 * groups)
        maps = draw_maps(rng, 18) + is_power * rng.normal(size=(18, 1, 1))
        maps = np.float32(maps * std_ratio ** groups[:, None, None] + 3 * ages[:, None, None])
        model = LinearModel(np.c_[np.ones(18), groups, ages], 1)
        rejections.append(find_significant_signs(model, maps, is_power).any())
    assert 0.01 < np.mean(rejections) < 0.07


def test_a_strong_effect_does_not_hide_a_weak_one():
    maps = draw_maps(np.random.default_rng(0))
    maps[..., 20:100] += 4
    maps[..., 150:160] -= 1.5
    assert find_significant_signs(MEAN, maps)[0, [50, 125, 155]].tolist() == [1, 0, -1]


def test_a_strong_effect_adds_no_false_clusters_elsewhere():
    rng, rejections = np.random.default_rng(0), []
    for _ in range(200):
        maps = draw_maps(rng, bin_count=3)
        maps[:, 0] += 20
        signs = find_significant_signs(MEAN, maps)
        rejections.append((signs < 0).any())
    assert np.mean(rejections) <= 0.05


def test_an_effect_that_moves_the_median_adds_no_opposite_clusters():
    rng, rejections = np.random.default_rng(0), []
    for _ in range(200):
        maps = draw_maps(rng) + np.float32(rng.normal(0, 0.5, (12, 1, 1)))
        maps[..., :70] += 8
        rejections.append((find_significant_signs(MEAN, maps, is_power=True) < 0).any())
    assert np.mean(rejections) <= 0.05


def test_a_focal_effect_is_found_beneath_each_subjects_global_change():
    rng, detections = np.random.default_rng(0), []
    for _ in range(30):
        maps = 0.3 * draw_maps(rng) + np.float32(rng.normal(0, 0.7, (12, 1, 1)))
        maps[..., 100:110] += 0.6
        detections.append([find_significant_signs(MEAN, maps, x)[0, 105] for x in (False, True)])
    unadjusted_rate, adjusted_rate = np.mean(detections, axis=0)
    assert adjusted_rate > unadjusted_rate + 0.2


@pytest.mark.parametrize("smallest_increase", [0, 1])
def test_a_widespread_increase_gives_no_decrease(smallest_increase):
    rng, increase = np.random.default_rng(0), np.linspace(smallest_increase, 8, NODE_COUNT)
    decreases = []
    for _ in range(40):
        gains, offsets = rng.lognormal(0, 0.3, (12, 1, 1)), rng.normal(size=(12, 1, 1))
        maps = np.float32(0.3 * draw_maps(rng) + gains * increase + offsets)
        signs = find_significant_signs(MEAN, maps, is_power=True)[0]
        assert signs[NODE_COUNT // 2 :].min() == 1
        decreases.append(signs.min() < 0)
    assert np.mean(decreases) <= 0.05
