"""The modelled field that reports show is the forward model's."""

import mne
import numpy as np
import pytest

from cuvee.inverse.source_model import SourceModel, get_leadfield


@pytest.mark.parametrize("orientation", ["free", "loose", "fixed"])
def test_topographies_equal_the_free_leadfield_times_the_currents(demo, orientation):
    forward = mne.read_forward_solution(demo / "sub-01/eeg/sub-01_task-demo_fwd.fif")
    model = SourceModel.from_forward(forward, forward.ch_names, orientation)
    coefficients = np.random.default_rng(0).normal(size=(*model.leadfield.shape[1:], 2))
    vectors = model.orientation_basis.swapaxes(1, 2) @ coefficients
    expected = np.tensordot(get_leadfield(forward, forward.ch_names), vectors, 2)
    topographies = model.compute_topographies(model.compute_currents(coefficients))
    np.testing.assert_allclose(topographies, expected, atol=1e-5 * np.abs(expected).max())
