"""The sections that analysis types declare."""

import pytest

from cuvee.config.analysis import ANALYSIS_TYPES
from cuvee.report.sections.registry import SECTIONS, SectionRole


@pytest.mark.parametrize("type_name", ANALYSIS_TYPES)
def test_every_declared_section_is_registered(type_name):
    names = ANALYSIS_TYPES[type_name].report_sections
    assert set(names) <= SECTIONS.keys()
    assert SectionRole.RESULT in {SECTIONS[name].role for name in names}


@pytest.mark.parametrize("name", SECTIONS)
def test_every_registered_section_has_a_renderer(name):
    assert callable(SECTIONS[name].import_renderer())
