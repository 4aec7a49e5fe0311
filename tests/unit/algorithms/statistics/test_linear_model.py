"""The linear model against statsmodels and SciPy, and its error rates without an effect."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from cuvee.algorithms.statistics.linear_model import (
    LinearModel,
    SignFlipFit,
    draw_signs,
    run_max_t_test,
)

GROUPS = np.repeat([0.0, 1.0], [14, 6])
CONFOUNDED = np.c_[np.ones(20), GROUPS, GROUPS + np.random.default_rng(0).normal(size=20)]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(1, 4), st.booleans())
def test_flipped_fits_equal_a_refit_of_the_flipped_nuisance_residuals(
    seed, column_count, is_weighted
):
    rng = np.random.default_rng(seed)
    matrix, data = rng.normal(size=(12, column_count)), rng.normal(size=(12, 1))
    weights = rng.uniform(0.2, 2, 12) if is_weighted else np.ones(12)
    index, signs = seed % column_count, draw_signs(12, 3, True, seed)
    effects, errors = SignFlipFit(LinearModel(matrix, index, weights), data).compute_effects(signs)
    nuisance = np.delete(matrix, index, axis=1)
    residuals = sm.WLS(data, nuisance, weights).fit().resid if nuisance.size else data[:, 0]
    for flip, effect, error in zip(signs, effects, errors, strict=True):
        expected = sm.WLS(flip * residuals, matrix, weights).fit(cov_type="HC2")
        assert effect.item() == pytest.approx(expected.params[index])
        assert error.item() == pytest.approx(expected.bse[index])


def test_intervals_are_students_for_a_mean_and_welchs_for_two_groups():
    data = np.random.default_rng(0).normal(1 + GROUPS, 1 + 2 * GROUPS, (3, 20)).T
    for matrix, labels, expected in [
        (CONFOUNDED[:, :1], np.zeros(20), stats.ttest_1samp(data, 0)),
        (CONFOUNDED[:, :2], GROUPS, stats.ttest_ind(data[14:], data[:14], equal_var=False)),
    ]:
        estimates = LinearModel(matrix, matrix.shape[1] - 1).estimate_effects(data, labels)
        np.testing.assert_allclose(estimates.t, expected.statistic)
        interval = estimates.ci_low, estimates.ci_high
        np.testing.assert_allclose(interval, expected.confidence_interval())
    pooled_t = stats.ttest_ind(data[14:], data[:14]).statistic
    np.testing.assert_allclose(estimates.cohens_d, pooled_t * np.sqrt(1 / 14 + 1 / 6))


@pytest.mark.parametrize("index", [0, 1, 2])
@pytest.mark.parametrize("std_ratio", [1 / 3, 1, 3])
def test_intervals_cover_with_a_confounder_and_unequal_variances(index, std_ratio):
    coefficients = np.array([1.0, -2.0, 3.0])
    noise = np.random.default_rng(1).normal(size=(20, 4000)) * std_ratio ** GROUPS[:, None]
    data = (CONFOUNDED @ coefficients)[:, None] + noise
    estimates = LinearModel(CONFOUNDED, index).estimate_effects(data, GROUPS)
    truth = coefficients[index]
    assert 0.93 < np.mean((estimates.ci_low < truth) & (truth < estimates.ci_high)) < 0.99


@pytest.mark.parametrize(
    ("rows", "std_ratio"), [(slice(20), 3), (slice(20), 1 / 3), (slice(10, 18), 1)]
)
def test_max_t_holds_its_level_beside_a_strong_confounder(rows, std_ratio):
    rng, matrix = np.random.default_rng(2), CONFOUNDED[rows]
    signs, rejections = draw_signs(len(matrix), 200, True, 0), []
    for _ in range(600):
        noise = rng.normal(size=(len(matrix), 30)) * std_ratio ** matrix[:, [1]]
        _, p_values = run_max_t_test(
            LinearModel(matrix, 1), 5 * matrix[:, [2]] + noise, signs, True
        )
        rejections.append(p_values.min() < 0.05)
    assert 0.01 < np.mean(rejections) <= 0.07


def test_all_flips_of_a_small_sample_give_the_exact_p_value():
    data = np.random.default_rng(0).normal(0.8, 1, (8, 1))
    for is_two_sided, alternative in [(True, "two-sided"), (False, "greater")]:
        signs = draw_signs(8, 1024, is_two_sided, 0)
        _, p_value = run_max_t_test(LinearModel(np.ones((8, 1)), 0), data, signs, is_two_sided)
        expected = stats.permutation_test(
            [data[:, 0]], np.mean, permutation_type="samples", alternative=alternative
        )
        assert p_value.item() == pytest.approx(expected.pvalue)


@pytest.mark.parametrize("row_count", [12, 64, 65, 500])
def test_a_large_sample_gets_random_flips_after_the_identity(row_count):
    signs = draw_signs(row_count, 100, np.True_, 0)
    assert signs.shape == (100, row_count)
    assert signs[0].min() == 1
    assert abs(signs.mean()) < 0.1
