"""Rejection of trials by their peak-to-peak amplitude."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cuvee.algorithms.artifacts.trial_rejection import find_outlier_trials


@given(st.integers(0, 10_000))
def test_exactly_the_simulated_bad_trials_are_rejected(seed):
    rng = np.random.default_rng(seed)
    mixing = np.linalg.qr(rng.standard_normal((16, 16)))[0] * np.geomspace(1, 0.1, 16)
    trials = mixing @ rng.standard_normal((60, 16, 100))
    trials[[3, 20, 41], 2, 50:60] += 10
    trials[7] = 0
    is_rejected, _ = find_outlier_trials(1e-13 * np.ptp(trials, axis=2))
    assert np.flatnonzero(is_rejected).tolist() == [3, 7, 20, 41]
