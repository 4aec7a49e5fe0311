"""Matching of channel names to standard 10-05 positions."""

import numpy as np

from cuvee.io.channels import get_standard_positions


def test_spelling_variants_match_and_other_naming_schemes_do_not():
    positions = get_standard_positions(["Fc5.", "FP1", "EEG Cz", "T3", "EEG O1-REF"])
    expected = get_standard_positions(["FC5", "Fp1", "Cz", "T7", "O1"])
    np.testing.assert_array_equal(list(positions.values()), list(expected.values()))
    assert len(positions) == 5
    assert not get_standard_positions([f"{bank}{k}" for bank in "ABCD" for k in range(1, 33)])
