"""The statistic of a power contrast against SciPy's t tests."""

import numpy as np
import pytest
from scipy import stats

from cuvee.algorithms.statistics.power_contrast import PowerContrast


@pytest.mark.parametrize(
    ("is_paired", "oracle"), [(False, stats.ttest_ind), (True, stats.ttest_rel)]
)
def test_statistic_is_students_t_of_the_log_power(is_paired, oracle):
    power = np.random.default_rng(0).lognormal(size=(2, 12, 1, 1, 1)).astype(np.float32)
    t_value = PowerContrast(*power, is_paired).compute_t_values(np.ones((1, 1, 1), np.float32))
    expected = oracle(*np.log(power.reshape(2, 12))).statistic
    assert t_value.item() == pytest.approx(expected, rel=1e-4)
