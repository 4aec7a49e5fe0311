"""The step-down test."""

import numpy as np
import pytest

from cuvee.algorithms.statistics.max_statistic import run_step_down_test


@pytest.mark.parametrize(
    ("second_evidence", "expected_index"), [(171.99, 0), (172.0001, 0), (173.0, 1)]
)
def test_rounding_error_does_not_break_ties(second_evidence, expected_index):
    def compute_evidence(index, stronger):
        return 1 if stronger else (172.0, second_evidence)[index]

    ranking = run_step_down_test(2, compute_evidence, np.zeros(9))
    assert ranking[0].candidate_index == expected_index
