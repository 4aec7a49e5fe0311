"""The generated schema and reference, and the example configuration."""

import json

import yaml
from support.workflow import ROOT

from cuvee.config import Config, iter_documented_keys, validate_config


def test_schema_reference_and_example_match_the_model():
    schema = json.loads((ROOT / "workflow/schemas/config.schema.json").read_text())
    assert schema == Config.model_json_schema()
    reference = (ROOT / "config/README.md").read_text(encoding="utf-8")
    for key, _, description in iter_documented_keys():
        assert description
        assert f"`{key}`" in reference
        assert description in reference
    example = yaml.safe_load((ROOT / "config/config.yaml").read_text(encoding="utf-8"))
    assert validate_config(example) == Config()
