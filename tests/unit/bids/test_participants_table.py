"""Reading participants.tsv."""

import pytest

from cuvee.bids.participants import read_participants
from cuvee.errors import InputError


def test_rows_are_found_with_or_without_the_prefix(tmp_path):
    path = tmp_path / "participants.tsv"
    path.write_text("participant_id\tage\tsex\nsub-01\t20\tn/a\n02\t30\tF\nsub-02\t30\tF\n")
    participants = read_participants(path)
    assert participants.columns == ["age", "sex"]
    rows = [participants.get_row(subject) for subject in ("01", "sub-02", "sub-03")]
    assert rows == [["20", None], ["30", "F"], None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("subject\tage\nsub-01\t20\n", "participant_id"),
        ("participant_id\tage\n01\t20\nsub-01\t30\n", "two different rows for sub-01"),
    ],
)
def test_an_invalid_table_is_rejected(tmp_path, text, message):
    path = tmp_path / "participants.tsv"
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        read_participants(path)
