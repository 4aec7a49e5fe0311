"""A Bayesian model of a few cortical patches: prior, lead-field error, sampling and tests."""
