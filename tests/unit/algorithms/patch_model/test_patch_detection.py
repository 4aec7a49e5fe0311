"""The evidence of a patch after the first."""

import numpy as np
import pytest

from cuvee.algorithms.patch_model.detection import _compute_conjunction_evidence


def test_conjunction_needs_both_tests_in_the_same_component():
    error_only, noise_only = np.array([[50.0, 1.0]]), np.array([[4.0, 30.0]])
    assert _compute_conjunction_evidence(error_only, noise_only, 1) == 5
    assert _compute_conjunction_evidence(error_only, 0.8 * error_only, 1) == pytest.approx(40.8)
