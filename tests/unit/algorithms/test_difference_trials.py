"""The trials of a difference wave."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cuvee.algorithms.evoked_dss import convert_to_difference_trials


@given(st.integers(0, 10_000), st.integers(2, 30), st.integers(2, 30))
def test_each_noise_free_trial_equals_the_difference_wave(seed, n_condition, n_against):
    condition, against = np.random.default_rng(seed).standard_normal((2, 3, 4))
    trials = np.repeat([condition, against], [n_condition, n_against], axis=0)
    convert_to_difference_trials(trials, n_condition)
    expected = np.tile(condition - against, (n_condition + n_against, 1, 1))
    np.testing.assert_allclose(trials, expected, atol=1e-12)
