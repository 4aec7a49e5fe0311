"""Third-party solvers. Each gets the same average, forward model and noise covariance."""

import mne
import numpy as np
from invert.solvers.bayesian.block_champagne import SolverBlockChampagne
from invert.solvers.bayesian.flex_nl_champagne import SolverFlexNLChampagne


def whiten_problem(evoked, forward, noise_cov):
    """Return the whitened lead field with a mean column norm of 1, the data, and that scale."""
    whitener = mne.cov.compute_whitener(noise_cov, evoked.info, pca=True)[0] * np.sqrt(evoked.nave)
    leadfield = whitener @ forward["sol"]["data"]
    scale = np.linalg.norm(leadfield, axis=0).mean()
    return leadfield / scale, whitener @ evoked.data, scale


def prepare_block_champagne(leadfield, data, forward):
    """Return a callable without arguments that runs invertmeeg's iterations, and its blocks."""
    solver = SolverBlockChampagne()
    solver.forward = forward
    geometry = solver._prepare_blocks(n_sources=leadfield.shape[1])
    arguments = {
        "B": data,
        "L": leadfield,
        "U": (geometry.H @ leadfield.T).T,
        "geom": geometry,
        "alpha": np.mean(data**2),
    }
    return lambda: solver._fit_block_champagne(**arguments) @ data, geometry.H


def run_block_champagne(evoked, forward, noise_cov):
    leadfield, data, scale = whiten_problem(evoked, forward, noise_cov)
    run_iterations, _ = prepare_block_champagne(leadfield, data, forward)
    return run_iterations() / scale


def run_flex_nl_champagne(evoked, forward, noise_cov):
    leadfield, data, scale = whiten_problem(evoked, forward, noise_cov)
    solver = SolverFlexNLChampagne()
    solver.forward, solver.leadfield = forward, leadfield
    solver._prepare_flex()
    return solver._two_pass_flex(data, 1e-3, 2000, 1e-8) @ data / scale


def run_eloreta(evoked, forward, noise_cov):
    operator = mne.minimum_norm.make_inverse_operator(
        evoked.info, forward, noise_cov, fixed=True, depth=None
    )
    return mne.minimum_norm.apply_inverse(evoked, operator, method="eLORETA").data


def run_gamma_map(evoked, forward, noise_cov):
    average_cov = noise_cov.copy()
    average_cov["data"] = noise_cov.data / evoked.nave
    stc = mne.inverse_sparse.gamma_map(
        evoked, forward, average_cov, alpha=1.0, loose=0, depth=None, maxit=1000, tol=1e-4
    )
    return stc.expand([space["vertno"] for space in forward["src"]]).data
