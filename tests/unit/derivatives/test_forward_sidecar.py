"""`fwd.json`, as this release and release 0.1.0 write it."""

import json
from dataclasses import replace

import pytest

from cuvee.derivatives.schemas.anatomy_sidecars import CoregistrationMethod, ForwardSidecar

RELEASE_0_1_0_FIELDS = {
    "Scale": 1.0,
    "ElectrodeScale": 0.919003,
    "Coregistration": "standard positions",
    "CoregistrationFile": None,
    "ScalpDistanceMM": 1.4,
    "FiducialDistanceMM": 2.4,
    "HeadRadiusMM": 93.4,
    "SensorDistanceMM": 1.4,
    "NearestSensorMM": None,
    "Cautions": [],
    "Layers": 3,
    "NumberOfSources": 4601,
    "SourcesOutsideSkull": 0,
    "FormatVersion": 1,
    "Software": {"cuvee": "0.1.0"},
}


@pytest.mark.parametrize(
    ("description", "expected"),
    [("FreeSurfer subject sub-01", True), ("fsaverage template, scaled to the head", False)],
)
def test_is_individual_uses_the_description_only_without_the_key(tmp_path, description, expected):
    path = tmp_path / "fwd.json"
    path.write_text(json.dumps({"Anatomy": description, **RELEASE_0_1_0_FIELDS}))
    sidecar = ForwardSidecar.load(path)
    assert sidecar.is_individual is expected
    assert sidecar.coregistration_method is CoregistrationMethod.STANDARD_POSITIONS
    replace(sidecar, individual_anatomy=not expected).save(path)
    assert ForwardSidecar.load(path).is_individual is not expected
