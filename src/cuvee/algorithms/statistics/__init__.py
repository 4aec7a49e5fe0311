"""Test statistics and their permutation null distributions."""
