"""Validation of the `anatomy` section of the configuration."""

import pytest

from cuvee.config import validate_config
from cuvee.errors import InputError


@pytest.mark.parametrize(
    "settings",
    [{"subjects_dir": "nowhere"}, {"conductivity": [0.3, 0.3, 0.006]}, {"annotations": "a/b"}],
)
def test_invalid_settings_are_rejected(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        validate_config({"anatomy": settings})
