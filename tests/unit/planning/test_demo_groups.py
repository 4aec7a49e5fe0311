"""The demo's default group analysis, which must never make a user's configuration fail."""

import pytest

from cuvee.config import validate_config
from cuvee.errors import InputError
from cuvee.planning.validation import plan_study


def list_group_names(output_dir, **settings):
    config = validate_config({"output_dir": str(output_dir), **settings})
    return {key.analysis for key in plan_study(config, has_group_target=True).groups}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {"sound", "flash", "patients"}),
        ({"subjects": ["01", "02"]}, {"sound", "flash"}),
        ({"exclude": ["05", "06", "07", "08"]}, {"sound", "flash"}),
        ({"exclude": ["06", "07", "08"]}, {"sound", "flash"}),
        ({"analyses": {"x": {"condition": "flash"}}}, {"x"}),
        ({"analyses": {"patients": {"condition": "flash"}}}, {"patients"}),
        ({"group_analyses": {}}, {"sound", "flash"}),
        (
            {"group_analyses": {"age": {"analysis": "flash", "model": "age"}}},
            {"sound", "flash", "age"},
        ),
    ],
)
def test_default_group_analysis_is_planned_only_if_possible(tmp_path, settings, expected):
    assert list_group_names(tmp_path, **settings) == expected


def test_impossible_group_analysis_of_the_user_is_an_error(tmp_path):
    group_analyses = {"x": {"analysis": "sound", "model": "group"}}
    with pytest.raises(InputError, match="group analysis 'x'"):
        list_group_names(tmp_path, group_analyses=group_analyses, subjects=["01", "02"])
