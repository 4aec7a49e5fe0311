"""The archive of the denoise step."""

from dataclasses import astuple

import numpy as np

from cuvee.derivatives.schemas.denoise_arrays import EvokedDSSFile


def test_dss_file_of_release_0_1_0_survives_a_round_trip(tmp_path):
    array_keys = ("whitener", "components", "test_whitener", "observed", "draws", "colourer")
    stored = {key: np.full((2, 2), index, np.float32) for index, key in enumerate(array_keys)}
    stored |= {"n_significant": 1, "exact": True}
    np.savez(tmp_path / "old.npz", **stored)

    result = EvokedDSSFile.load(tmp_path / "old.npz").to_result()
    EvokedDSSFile.from_result(result).save(tmp_path / "new.npz")

    with np.load(tmp_path / "new.npz") as archive:
        for key, expected in stored.items():
            np.testing.assert_array_equal(archive[key], expected, strict=True)
    np.testing.assert_equal(astuple(EvokedDSSFile.load(tmp_path / "new.npz")), astuple(result))
