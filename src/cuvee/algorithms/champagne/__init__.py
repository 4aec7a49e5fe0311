"""Block-Champagne: sparse Bayesian learning of overlapping blocks of vertices."""
