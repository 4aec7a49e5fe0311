"""Constants that the settings and the algorithms share, without importing each other."""

MIN_TRIALS = 10  # fewer have too few sign patterns for a permutation test
CONDUCTIVITY = (0.3, 0.006, 0.3)  # S/m: brain, skull, scalp
