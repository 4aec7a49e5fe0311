"""Generalised PCA: the decomposition, its penalised variant, learned metrics and shrinkage."""
