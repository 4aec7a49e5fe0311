"""The members, weights and designs of `group_analyses`."""

import json
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pytest
from support.bids_datasets import write_events, write_table

from cuvee.config import validate_config
from cuvee.derivatives.schemas.group_design import GroupDesign
from cuvee.errors import InputError
from cuvee.execution.preflight import run_preflight
from cuvee.planning.validation import plan_study

LABELS = "12345678"
PARTICIPANTS = [
    ("participant_id", "Group", "age", "site", "weight"),
    *zip(
        (f"sub-{label}" for label in LABELS),
        ["control"] * 4 + ["patient"] * 4,
        [21, 34, 50, 28, 45, 61, 39, 55],
        [1, 2] * 4,
        [60, "n/a", 72, 80, "", 66, 91, 75],
        strict=True,
    ),
]
ANALYSES = {
    "go": {"task": "a", "condition": "go"},
    "stop": {"task": "a", "condition": "stop", "inverse": {"alpha": 0.01}},
    "other": {"task": "b", "condition": "go"},
    "late": {"condition": "go", "window": [0.6, 0.9]},
    "dspm": {"condition": "go", "inverse": {"method": "dSPM"}},
    "alpha": {"condition": "go", "band": [8, 13]},
    "change": {"condition": "go", "band": [8, 13], "against": {"condition": "stop"}},
}
PAIRED = {"session": "post", "against": {"session": "pre"}}


def write_recording(bids_root, label, session, task="a"):
    stem = bids_root / f"sub-{label}/ses-{session}/eeg/sub-{label}_ses-{session}_task-{task}"
    write_events(stem, enumerate(["go", "stop"] * 15))
    stem.with_name(f"{stem.name}_eeg.edf").touch()


@pytest.fixture
def dataset(tmp_path):
    """A crossover, as a spreadsheet saves it. Odd subjects take the drug first; 8 drops out."""
    text = "".join("\t".join(map(str, row)) + "\r\n" for row in PARTICIPANTS)
    (tmp_path / "participants.tsv").write_bytes(text.encode("utf-8-sig"))
    for number, label in enumerate(LABELS, 1):
        drugs = ["verum", "placebo"] if number % 2 else ["placebo", "verum"]
        rows = [
            ("session_id", "drug", "dose", "visit_age"),
            ("ses-pre", drugs[0], 0, 10 * number),
            ("ses-post", drugs[1], 4, 10 * number + 1),
        ]
        write_table(tmp_path / f"sub-{label}/sub-{label}_sessions.tsv", rows)
        write_recording(tmp_path, label, "pre")
        if label != "8":
            write_recording(tmp_path, label, "post")
    return tmp_path


def plan_dataset(dataset, group_analysis, has_group_target=False, name="test", **settings):
    settings["group_analyses"] = {name: {"analysis": "go"} | group_analysis}
    return plan_study(validate_config({"bids_root": dataset, **settings}), has_group_target)


def plan_group(dataset, **group_analysis):
    return plan_dataset(dataset, group_analysis).groups["a", "test"]


def get_weights(group, label):
    members = (member for member in group.members if member.recording.subject == label)
    return {member.recording.session: member.weight for member in members}


def test_the_default_group_averages_each_subject(dataset):
    group = plan_dataset(dataset, {}).groups["a", "go"]
    assert group.design == GroupDesign.for_mean(f"sub-{label}" for label in LABELS)
    assert get_weights(group, "1") == {"pre": 0.5, "post": 0.5}
    assert get_weights(group, "8") == {"pre": 1}


def test_groups_with_a_covariate(dataset):
    design = plan_group(dataset, model="group + age", effect="group").design
    assert design.columns == ["intercept", "group[patient]", "age"]
    assert design.matrix[0] == [1, -0.5, 21 - 41.625]
    assert design.effect_index == 1
    assert design.variance_groups == design.effect_values == ["control"] * 4 + ["patient"] * 4
    assert design.description == "group: patient minus control, adjusted for age"
    assert not design.is_default
    assert GroupDesign(**json.loads(json.dumps(asdict(design)))) == design


def test_a_slope_has_variance_groups_only_with_large_cells(dataset):
    design = plan_group(dataset, model="group + age", effect="age").design
    assert (design.effect_values[0], design.unit_suffix) == (21, " per unit of age")
    assert set(design.variance_groups) == {"control", "patient"}
    design = plan_group(dataset, model="group + C(site) + age", effect="age").design
    assert set(design.variance_groups) == {""}


def test_levels_in_the_sidecar_make_a_factor(dataset):
    assert plan_group(dataset, model="site").design.description == "slope of site"
    (dataset / "participants.json").write_text('{"site": {"Levels": {"1": "x", "2": "y"}}}')
    assert plan_group(dataset, model="site").design.description == "site: 2 minus 1"


def test_missing_values_exclude_with_a_reason(dataset, capsys):
    write_table(dataset / "participants.tsv", PARTICIPANTS[:-1])
    study = plan_dataset(dataset, {"model": "weight"})
    group = study.groups["a", "test"]
    assert group.absence_reasons == {
        "sub-2": "no value of weight in participants.tsv",
        "sub-5": "no value of weight in participants.tsv",
        "sub-8": "no row in participants.tsv",
    }
    assert sorted({m.recording.participant_id for m in group.members}) == group.design.subjects
    run_preflight(study)
    assert "without sub-8: no row in participants.tsv" in capsys.readouterr().out


def test_paired_sessions_by_group(dataset):
    group = plan_group(dataset, **PAIRED, model="group")
    assert get_weights(group, "1") == {"post": 1, "pre": -1}
    assert group.absence_reasons == {"sub-8": "no recording of a in session post"}
    assert group.design.description == "session post minus pre; group: patient minus control"
    assert plan_group(dataset, **PAIRED).design.description == "session post minus pre"


def test_one_session_makes_its_columns_between_subjects(dataset):
    group = plan_group(dataset, session="ses-pre", model="drug")
    assert get_weights(group, "1") == {"pre": 1}
    assert group.design.effect_values == ["verum", "placebo"] * 4


def test_paired_analyses_within_and_across_tasks(dataset):
    for label in LABELS:
        write_recording(dataset, label, "pre", task="b")
    for name, weights in {"stop": [-0.5, -0.5], "other": [-1]}.items():
        study = plan_dataset(dataset, {"against": {"analysis": name}}, analyses=ANALYSES)
        members = [m for m in study.groups["a", "test"].members if m.recording.subject == "1"]
        expected = [("go", 0.5), ("go", 0.5), *((name, weight) for weight in weights)]
        assert [(member.analysis, member.weight) for member in members] == expected
    assert {("a", "test"), ("b", "test")} <= plan_dataset(dataset, {}).groups.keys()
    groups = plan_dataset(dataset, {"against": {"task": "b"}}).groups
    assert groups["a", "test"].design.description == "task a minus b"
    assert ("b", "test") not in groups


@pytest.mark.parametrize(
    ("effect", "expected"), [("intercept", 7), ("drug", 2), ("group", 3), ("group:drug", 5)]
)
def test_a_crossover_recovers_each_effect(dataset, effect, expected):
    group = plan_group(dataset, model="drug * group", effect=effect)
    assert "cannot estimate the effect of drug" in group.absence_reasons["sub-8"]
    responses = dict.fromkeys(group.design.subjects, 0.0)
    for recording, _, weight in group.members:
        number = int(recording.subject)
        drug, patient = ((recording.session == "pre") == number % 2) - 0.5, (number > 4) - 0.5
        value = 7 + 2 * drug + 3 * patient + 5 * drug * patient
        responses[recording.participant_id] += weight * value
    coefficients = np.linalg.lstsq(group.design.matrix, list(responses.values()))[0]
    assert coefficients[group.design.effect_index] == pytest.approx(expected)


def test_a_within_subject_slope(dataset):
    group = plan_group(dataset, model="dose")
    assert get_weights(group, "1") == {"pre": -0.25, "post": 0.25}
    assert (group.design.columns, group.design.unit_suffix) == (["intercept"], " per unit of dose")


def test_an_unused_session_is_no_member(dataset):
    for label in "123":
        write_recording(dataset, label, "later")
    group = plan_group(dataset, model="C(session, contr.treatment('pre'))", effect="session[post]")
    assert get_weights(group, "1") == get_weights(group, "4") == {"post": 1, "pre": -1}


def test_a_within_subject_factor_on_a_difference_of_analyses(dataset):
    group = plan_group(dataset, against={"analysis": "stop"}, model="drug")
    assert {(m.recording.session, m.analysis, m.weight) for m in group.members[:4]} == {
        *(("pre", "go", 1), ("pre", "stop", -1), ("post", "go", -1), ("post", "stop", 1))
    }


def test_yaml_numbers_match_padded_session_labels(dataset):
    for label in "123":
        write_recording(dataset, label, "01")
    assert get_weights(plan_group(dataset, session=1), "1") == {"01": 1}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"analysis": "goo"}, r"unknown analysis 'goo' \(did you mean 'go'"),
        ({"session": "pots"}, r"no session 'pots' \(did you mean 'post'"),
        ({"task": "b"}, "no task 'b'; its tasks are a"),
        ({"against": "pre"}, "write {session: pre}"),
        ({"against": {"session": "pre"}}, "must name its own session"),
        ({"against": {"analysis": "go"}}, "a different session, analysis or task"),
        ({"against": {"task": "a"}}, "selects the same results"),
        ({"effect": "group"}, "needs a model"),
        ({"model": "drog"}, "did you mean 'drug'.*group, age, site, weight, session, drug"),
        ({"model": "drug + session", "effect": "drug"}, "no subject has sessions that separate"),
        ({"model": "group + visit_age", "effect": "group"}, "both within and between"),
        ({"model": "drug", **PAIRED}, "differs between the sessions that are subtracted"),
        ({"model": "drug + site", "effect": "drug", "session": "pre"}, "site are collinear"),
        ({"model": "dose", "session": "pre"}, "dose is constant"),
        ({"model": "group * C(site)", "effect": "group:site", **PAIRED}, "only sub-6 has"),
        ({"model": "weight * group + age", "effect": "age"}, "without sub-2: no value of weight"),
    ],
)
def test_invalid_group_analyses(dataset, settings, message):
    with pytest.raises(InputError, match=message):
        plan_dataset(dataset, settings)


@pytest.mark.parametrize("analyses", [None, ANALYSES])
def test_the_name_of_an_analysis_is_refused(dataset, analyses):
    with pytest.raises(InputError, match="has the name of an analysis"):
        plan_dataset(dataset, {}, name="Stop", analyses=analyses)


@pytest.mark.parametrize(
    ("first", "second"), [("go", "dspm"), ("go", "alpha"), ("alpha", "change"), ("go", "late")]
)
def test_incomparable_analyses_are_refused(dataset, first, second):
    settings = {"analysis": first, "against": {"analysis": second}}
    with pytest.raises(InputError, match="cannot be subtracted"):
        plan_dataset(dataset, settings, analyses={k: ANALYSES[k] for k in (first, second)})


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ({"window": [0, 0.5]}, "last 0.5 and 1 s"),
        ({"inverse": {"method": "LCMV"}}, "relative to each recording's own power"),
    ],
)
def test_plain_power_with_a_common_bias_is_refused(dataset, override, message):
    power = {"condition": "go", "band": [8, 13], "window": [0, 1]}
    settings = {"analysis": "first", "against": {"analysis": "second"}}
    with pytest.raises(InputError, match=message):
        plan_dataset(dataset, settings, analyses={"first": power | override, "second": power})


def test_a_subset_needs_no_design_unless_its_group_is_requested(dataset):
    study = plan_dataset(dataset, {"model": "group"}, subjects=[1, 2])
    assert ("a", "test") not in study.groups
    assert ("a", "test") in study.plan_groups(study.included_labels)
    with pytest.raises(InputError, match="group is constant"):
        plan_dataset(dataset, {"model": "group"}, has_group_target=True, subjects=[1, 2])
    with pytest.raises(InputError, match="unknown column"):
        plan_dataset(dataset, {"model": "gruop"}, subjects=[1, 2])


def test_only_a_design_imports_formulaic(dataset):
    script = f"""
import sys
from cuvee.config import validate_config
from cuvee.planning.validation import StudyPlan, plan_study
settings = {{"bids_root": {str(dataset)!r}}}
assert plan_study(validate_config(settings)).groups
settings["group_analyses"] = {{"test": {{"analysis": "go", "model": "group"}}}}
assert StudyPlan(validate_config(settings)).get_subject("1").targets
assert not {{"formulaic", "pandas", "cuvee.bids.design_matrix"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
