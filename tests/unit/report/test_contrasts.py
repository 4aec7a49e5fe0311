"""The labels of a contrast's sides, and the meaning of its sign."""

from dataclasses import replace

import pytest

from cuvee.bids.recording_id import RecordingId
from cuvee.config.analysis import parse_analysis
from cuvee.derivatives.schemas.group_design import GroupDesign
from cuvee.planning.groups import GroupMember
from cuvee.report.contrasts import (
    Contrast,
    describe_positive_effect,
    describe_positive_value,
    label_paired_sides,
)

ALPHA = {"band": [8, 13]}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"condition": ["a", "b"]}, "there is a response to a + b, of either polarity"),
        (
            {"condition": "a", "against": {"condition": "b"}},
            "the response is larger for a than for b",
        ),
        (
            {"task": "x", "condition": "a", "against": {"task": "y"}},
            "the response is larger for a in the task x than for a in the task y",
        ),
        (
            ALPHA | {"task": "closed", "against": {"task": "open"}},
            "power is larger for the task closed than for the task open",
        ),
        (
            ALPHA | {"condition": "a", "baseline": [-1, 0], "against": "baseline"},
            "power is larger for a than for its baseline",
        ),
    ],
)
def test_positive_value_is_described_with_the_condition_names(settings, expected):
    analysis = parse_analysis(settings)
    assert describe_positive_value(analysis, Contrast.from_analysis(analysis)) == expected


@pytest.mark.parametrize(
    ("column", "codes", "effect_values", "expected"),
    [
        ("group[b]", [0, 1, 1], ["a", "b", "b"], "higher for b than for a"),
        ("group[a]", [0.5, -0.5, -0.5], ["a", "b", "b"], "higher for a than for b"),
        ("group[b]", [0, 1, 0], ["a", "b", "c"], "the effect (text) is positive"),
        ("age", [-1, 0, 1], [20.0, 21.0, 22.0], "increase with age"),
        ("group[b]:age", [0, 0, 1], [20.0, 21.0, 22.0], "the effect (text) is positive"),
    ],
)
def test_positive_effect_follows_the_tested_column(column, codes, effect_values, expected):
    design = replace(
        GroupDesign.for_mean(["sub-1", "sub-2", "sub-3"]),
        columns=["intercept", column],
        matrix=[[1.0, code] for code in codes],
        effect_index=1,
        effect_values=effect_values,
        description="text",
    )
    assert describe_positive_effect(design).endswith(expected)


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        ([("a", "x", 0.5), ("b", "x", 0.5)], []),
        ([("b", "x", 1), ("a", "x", -1)], ["session b", "session a"]),
        ([("a", "x", 1), ("b", "y", -1)], ["session a, analysis x", "session b, analysis y"]),
        (
            [("a", "x", 1), ("b", "x", -1), ("a", "x", -1), ("b", "x", 1)],
            ["the sessions that the model adds", "those that it subtracts"],
        ),
    ],
)
def test_paired_sides_are_labelled_by_the_fields_that_differ(members, expected):
    stem = "sub-1/ses-{0}/eeg/sub-1_ses-{0}_task-t"
    members = [GroupMember(RecordingId.from_stem(stem.format(s)), a, w) for s, a, w in members]
    assert label_paired_sides(members) == expected
