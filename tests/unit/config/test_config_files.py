"""Reading and writing configuration files."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuvee.config import validate_config
from cuvee.config.files import format_config, read_config
from cuvee.errors import InputError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_as_editors_save_it(tmp_path, encoding):
    (path := tmp_path / "s.yaml").write_bytes("\r\nsubjects: [é]\r\n\r\n".encode(encoding))
    assert read_config(path) == {"subjects": ["é"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("analyses:\n  a: {}\n  a: {}\n", "line 3.*'a' is given twice"),
        ("inverse:\n\talpha: 0.1\n", "line 2"),
        ("subjects:01\n", "key: value"),
    ],
)
def test_ambiguous_yaml_names_the_cause(tmp_path, text, message):
    (path := tmp_path / "s.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_config(path)


@given(st.sampled_from(["010", "yes", "1e3", "null", "a: #b"]) | st.text(min_size=1))
def test_a_written_configuration_reads_back_equal(tmp_path_factory, condition):
    analyses = {
        "010": {"condition": condition, "against": {"condition": f"{condition}x"}},
        "rest": {"band": [8, 13]},
    }
    config = validate_config({"subjects": ["010"], "analyses": analyses, "bids_root": "é b"})
    path = tmp_path_factory.mktemp("config") / "config.yaml"
    path.write_text(format_config(config), encoding="utf-8")
    assert validate_config(read_config(path)) == config
