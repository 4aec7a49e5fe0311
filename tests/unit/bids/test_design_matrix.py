"""Formulas and their design matrices, against closed forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuvee.bids.design_matrix import build_design_matrix
from cuvee.bids.formula import parse_effect, parse_formula
from cuvee.errors import InputError

GROUP = np.array(list("aaabbbbbcccc"))
SEX = np.array(list("fmmffmmmffmf"))
AGE = np.array([21, 34, 50, 28, 45, 61, 39, 55, 23, 47, 66, 31.0])
RESPONSE = np.random.default_rng(0).standard_normal(12)


def build_design(model, effect=None, **columns):
    columns = columns or {"group": GROUP, "sex": SEX, "age": AGE, "years_ill": AGE % 7}
    rows = {
        f"sub-{index}": dict(zip(columns, map(str, values), strict=True))
        for index, values in enumerate(zip(*columns.values(), strict=True))
    }
    formula = parse_formula(model).resolve_columns(columns)
    design = build_design_matrix(rows, formula, parse_effect(formula, effect))
    design.check_estimability("subjects")
    return design


def estimate_effect(design, response=RESPONSE):
    return np.linalg.lstsq(design.matrix, response)[0][design.effect_index]


def get_mean(mask):
    return RESPONSE[mask].mean()


def fit_line(sex):
    return np.polyfit(AGE[sex == SEX] - AGE.mean(), RESPONSE[sex == SEX], 1)


SLOPE = np.polyfit(AGE, RESPONSE, 1)[0]
CELLS = np.array([[get_mean((g == GROUP) & (s == SEX)) for s in "fm"] for g in "abc"])


@pytest.mark.parametrize(
    ("model", "effect", "expected"),
    [
        ("1", None, RESPONSE.mean()),
        ("~ Sex", None, get_mean(SEX == "m") - get_mean(SEX == "f")),
        ("C(sex, contr.treatment('m'))", "sex", get_mean(SEX == "f") - get_mean(SEX == "m")),
        (
            "C(group, Treatment(reference='c'))",
            "group[T.b]",
            -get_mean(GROUP == "c") + get_mean(GROUP == "b"),
        ),
        ("group", "group[c]", get_mean(GROUP == "c") - get_mean(GROUP == "a")),
        ("group", "intercept", np.mean([get_mean(level == GROUP) for level in "abc"])),
        ("age", None, SLOPE),
        ("scale(age)", "age", SLOPE * AGE.std(ddof=1)),
        ("log(age)", "log( age )", np.polyfit(np.log(AGE), RESPONSE, 1)[0]),
        ("`years ill`", "`years ill`", np.polyfit(AGE % 7, RESPONSE, 1)[0]),
        ("sqrt(`Years ill`)", None, np.polyfit(np.sqrt(AGE % 7), RESPONSE, 1)[0]),
        ("age + I(center(age) ** 2)", "age", np.polyfit(AGE - AGE.mean(), RESPONSE, 2)[1]),
        ("sex * age", "age:sex", fit_line("m")[0] - fit_line("f")[0]),
        ("sex * age", "sex", fit_line("m")[1] - fit_line("f")[1]),
        ("sex * age", "age", (fit_line("m")[0] + fit_line("f")[0]) / 2),
        ("group * sex", "sex", np.diff(CELLS).mean()),
        ("group * sex", "group[b]", (CELLS[1] - CELLS[0]).mean()),
        ("group * sex", "sex:group[c]", np.diff(CELLS[2] - CELLS[0])[0]),
        ("group * sex", "intercept", CELLS.mean()),
    ],
)
def test_the_coefficient_is_the_effect(model, effect, expected):
    assert estimate_effect(build_design(model, effect)) == pytest.approx(expected)


@settings(deadline=None)
@given(
    counts=st.tuples(st.integers(3, 9), st.integers(3, 9)),
    effects=st.tuples(*[st.floats(-10, 10)] * 4),
    seed=st.integers(0, 1000),
)
def test_effects_are_recovered_for_any_imbalance_and_row_order(counts, effects, seed):
    rng = np.random.default_rng(seed)
    is_patient = rng.permutation(np.repeat([False, True], counts))
    age = rng.uniform(20, 60, sum(counts)) + 15 * is_patient
    sign, centred = is_patient - 0.5, age - age.mean()
    response = np.array([np.ones_like(age), sign, centred, sign * centred]).T @ effects
    group = np.where(is_patient, "patient", "control")
    for effect, expected in zip(["intercept", "group", "age", "age:group"], effects, strict=True):
        design = build_design("group * age", effect, group=group, age=age)
        assert estimate_effect(design, response) == pytest.approx(expected, abs=1e-6)


def test_descriptions_and_units():
    design = build_design("sex + age", "sex")
    assert (design.description, design.unit_suffix) == ("sex: m minus f, adjusted for age", "")
    assert build_design("center(age)").unit_suffix == " per unit of age"
    assert build_design("scale(log(age))").unit_suffix == " per standard deviation of log(age)"
    assert build_design("C(dose)", dose=[10, 2] * 3).description == "dose: 10 minus 2"


@pytest.mark.parametrize(
    "template",
    [
        "open({path!r}, 'w')",
        "{{open({path!r}, 'w')}}",
        "log(open({path!r}, 'w'))",
        "I(open({path!r}, 'w') ** 2)",
        "C(sex, open({path!r}, 'w'))",
        "C(sex, contr.treatment(open({path!r}, 'w')))",
        "C(sex, levels=open({path!r}, 'w'))",
        "age:center([open({path!r}, 'w') for x in age])",
        "np.log(age)",
        "log(age.real)",
        "log(*age)",
        "log(C(age))",
        "age[0]",
        "Q('age')",
    ],
)
def test_code_outside_the_allow_list_is_refused(template, tmp_path):
    with pytest.raises(InputError, match=r"not allowed in a formula|not a valid formula"):
        build_design(template.format(path=str(tmp_path / "created")))
    assert not list(tmp_path.iterdir())


@settings(deadline=None, max_examples=300)
@given(
    st.lists(st.sampled_from([*"+-*:/()[]{}`'~|^., 012", "age", "sex", "log(", "C("]), max_size=7)
)
def test_any_text_is_a_design_or_an_input_error(tokens):
    for model, effect in [("".join(tokens), "intercept"), ("sex * age", "".join(tokens))]:
        try:
            build_design(model, effect)
        except InputError as error:
            assert "\n" not in str(error)


@pytest.mark.parametrize(
    ("model", "effect", "message"),
    [
        ("y ~ age", None, "left-hand side.*write 'age'"),
        ("age +", None, "not a valid formula"),
        ("age + (1 | sex)", None, "not a valid formula"),
        ("age - 1", None, "no intercept"),
        ("sex + sex:age", "sex", r"without age; write sex \* age"),
        ("gruop", None, r"did you mean 'group'\?\); the columns are group, sex, age"),
        ("sex + age", None, "set effect to sex or age or intercept"),
        ("sex + age", "sex:age", "not a term of the model"),
        ("group", None, r"3 levels; in effect, write group\[b\] or group\[c\]"),
        ("group", "group[a]", "is the reference level"),
        ("age", "age[3]", "numeric and has no level"),
        ("C(sex, contr.treatment('x'))", None, "no level 'x'; its levels are f, m"),
        ("log(years_ill)", None, "undefined for sub-0, whose years_ill is 0"),
        ("log(sex)", None, "needs numbers"),
        ("sex + age + scale(age)", "sex", r"columns age, scale\(age\) are collinear"),
        ("group * sex * age", "sex", "at least 14 subjects"),
    ],
)
def test_invalid_models(model, effect, message):
    with pytest.raises(InputError, match=message):
        build_design(model, effect)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        *((["20", "31", stray, "44"], "sub-2 has") for stray in ("25y", "25,5", "89+", "inf")),
        (["20,5", "31,5", "25,5", "44"], "sub-0 has '20,5'"),
        (["a", "a", "A", "b", "b"], "'a' for sub-0 but 'A' for sub-2"),
        (["a", "a", "a ", "b", "b"], "'a ' for sub-2"),
        (["left", "left", "lefft", "b", "b"], "only sub-2 has the level 'lefft'.*mean 'left'"),
        (["a"] * 4, "x is constant"),
        (["1", "1.0", "1", "1"], "x is constant"),
    ],
)
def test_invalid_columns(values, message):
    with pytest.raises(InputError, match=message):
        build_design("x", x=values)
