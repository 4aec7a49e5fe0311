"""The Gibbs sampler against the dense Gaussian model."""

import itertools

import numpy as np
import pytest

from cuvee.algorithms.patch_model.gibbs import ABSENT, GibbsSampler


@pytest.mark.parametrize(("orientation_count", "component_count"), [(1, 3), (3, 1)])
def test_conditional_log_odds_match_dense_gaussian_model(orientation_count, component_count):
    rng = np.random.default_rng(0)
    atoms = rng.standard_normal((orientation_count, 20, 12)).astype(np.float32)
    data = 3 * rng.standard_normal((12, component_count))
    sampler = GibbsSampler(atoms, data, np.zeros(20), [4, 9])
    assert sampler.shape_indices[2] == ABSENT

    def compute_log_likelihood(*topographies):
        source_cov = sum(np.outer(row, row) for row in itertools.chain(*topographies))
        model_cov = np.eye(12) + sampler.prior_variance * source_cov
        quadratic_form = np.sum(data * np.linalg.solve(model_cov, data))
        return -(quadratic_form + component_count * np.linalg.slogdet(model_cov)[1]) / 2

    others = sampler.topographies[:2]
    expected = [
        compute_log_likelihood(others, sampler.atoms[:, shape]) - compute_log_likelihood(others)
        for shape in range(20)
    ]
    np.testing.assert_allclose(sampler.compute_conditional(2).log_odds, expected, atol=1e-3)


def test_label_switching_does_not_merge_sources():
    class LabelSwitchingSampler(GibbsSampler):
        def update_source(self, source, uniform_sample, allow_absence):
            if source == 0:
                for state in (self.shape_indices, self.variances, self.topographies, self.overlaps):
                    state[[0, 1]] = state[[1, 0]]
            return super().update_source(source, uniform_sample, allow_absence)

    rng = np.random.default_rng(0)
    atoms = rng.standard_normal((1, 20, 12)).astype(np.float32)
    data = 5 * atoms[0, [4, 9]].T + rng.standard_normal((12, 2))
    sampler = LabelSwitchingSampler(atoms, data, np.full(20, -20.0), [4, 9])
    probabilities, _ = sampler.compute_posterior_means(sweep_count=8, burn_in_count=2)
    np.testing.assert_allclose(probabilities[[0, 1], [4, 9]], 1, atol=0.01)
