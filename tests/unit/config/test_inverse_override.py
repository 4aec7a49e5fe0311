"""`inverse` for one analysis."""

import json

import pytest
import yaml

from cuvee.config import InverseConfig, validate_config
from cuvee.config.files import format_config
from cuvee.config.inverse import InverseOverride
from cuvee.errors import InputError
from cuvee.planning.study import StudyPlan


@pytest.fixture
def prior(tmp_path):
    (path := tmp_path / "lh.v1.label").touch()
    return path


def test_every_key_can_be_overridden():
    assert InverseOverride.model_fields.keys() == InverseConfig.model_fields.keys()


def test_keys_are_inherited_and_unusable_priors_are_dropped(prior):
    overrides = {"a": None, "b": {"alpha": 0.2}, "c": {"method": "LCMV"}, "d": {"priors": []}}
    config = validate_config(
        {
            "inverse": {"orientation": "fixed", "priors": str(prior)},
            "analyses": {name: {"inverse": value} for name, value in overrides.items()},
        }
    )
    assert config.get_inverse("a") == config.inverse
    assert config.get_inverse("b") == InverseConfig(orientation="fixed", alpha=0.2, priors=[prior])
    assert config.get_inverse("c") == InverseConfig(orientation="fixed", method="LCMV")
    assert config.get_inverse("d") == InverseConfig(orientation="fixed")


def test_invalid_overrides(prior):
    for override, message in [
        ({"priors": str(prior)}, "the method dSPM of 'a' cannot use priors"),
        ({"priors": "absent.label"}, "not an existing"),
        ({"methd": "LCMV"}, "under analyses.a.inverse: unknown key 'methd'"),
    ]:
        with pytest.raises(InputError, match=message):
            settings = {"inverse": {"method": "dSPM"}, "analyses": {"a": {"inverse": override}}}
            validate_config(settings)


def test_an_override_with_a_default_value_survives_saving():
    analysis = {"band": [8, 13], "condition": "a", "against": {"condition": "b"}}
    config = validate_config(
        {
            "inverse": {"method": "eLORETA"},
            "analyses": {"a": analysis, "b": {"inverse": {"method": "block-champagne"}}},
            "group_analyses": {"g": {"analysis": "a", "session": 1, "against": {"session": 2}}},
        }
    )
    assert validate_config(json.loads(config.model_dump_json(exclude_defaults=True))) == config
    assert validate_config(yaml.safe_load(format_config(config))) == config


def test_the_settings_of_the_epochs_step_do_not_depend_on_the_override():
    def dump_analysis(**settings):
        config = validate_config({"analyses": {"a": {"condition": "sound", **settings}}})
        study = StudyPlan(config)
        return study.get_analysis(*study.get_subject("01").analysis_keys[0]).model_dump()

    assert dump_analysis(inverse={"method": "LCMV"}) == dump_analysis()
    assert "inverse" not in dump_analysis()
