"""The syntax of model formulas, and of the effect that is tested.

formulaic only expands a formula into terms. Each factor's syntax tree is matched against an
allow-list and becomes a `Variable`, so no part of a formula is ever evaluated as Python.

Like those of `design_matrix`, error messages are clauses: the caller says whose model it is.
"""

import ast
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

from cuvee.bids.tables import normalize_column_name
from cuvee.errors import InputError, format_list, format_suggestion

INTERCEPT = "intercept"
FUNCTIONS = ("center", "scale", "log", "log2", "log10", "sqrt")
POWERS = {"I({} ** 2)": 2, "I({} ** 3)": 3}

_TREATMENT_NAMES = ("contr.treatment", "Treatment")
_STRING_OR_BACKTICKS = re.compile(r"""'[^']*'|"[^"]*"|`([^`]*)`""")
_EFFECT_PART = re.compile(r"(?:`[^`]*`|\[[^\]]*\]|'[^']*'|\"[^\"]*\"|[^:])+")
_EFFECT_LEVEL = re.compile(r"(.*?)(?:\[([^\]]*)\])?", re.DOTALL)


@dataclass(frozen=True)
class Variable:
    """One column of a table, as a formula uses it."""

    column: str
    transforms: tuple[str, ...] = ()  # from `FUNCTIONS` and `POWERS`, innermost first
    is_factor: bool = False  # whether C() declares it one
    reference: str | None = None  # the level that C() names

    @property
    def label(self) -> str:
        label = self.column
        for transform in self.transforms:
            label = transform.format(label) if transform in POWERS else f"{transform}({label})"
        return label


type Term = tuple[Variable, ...]  # empty for the intercept
type Effect = dict[Variable, str | None]  # the variables of a term, each with its named level


def format_term(term: Term) -> str:
    return ":".join(variable.label for variable in term) or INTERCEPT


@dataclass(frozen=True)
class Formula:
    """The terms after the intercept, which every model has."""

    terms: tuple[Term, ...]

    @property
    def variables(self) -> list[Variable]:
        return list(dict.fromkeys(variable for term in self.terms for variable in term))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(variable.column for variable in self.variables))

    def has_term(self, variables: Collection[Variable]) -> bool:
        return any(set(term) == set(variables) for term in self.terms)

    def resolve_columns(self, column_names: Collection[str]) -> Self:
        """Return the formula with the table's spelling of each column, or raise `InputError`."""
        spellings = {}
        for column in self.columns:
            spellings[column] = column if column in column_names else normalize_column_name(column)
            if spellings[column] not in column_names:
                raise InputError(
                    f"the model has the unknown column '{column}'"
                    f"{format_suggestion(column, column_names)}; the columns are "
                    f"{format_list(column_names, max_count=50) or 'none'}"
                )
        terms = (tuple(replace(v, column=spellings[v.column]) for v in t) for t in self.terms)
        return type(self)(tuple(terms))


def _convert_reference(node: ast.expr) -> str:
    match node:
        case (
            ast.Call(args=[value], keywords=[])
            | ast.Call(args=[], keywords=[ast.keyword(arg="base" | "reference", value=value)])
        ) if ast.unparse(node.func) in _TREATMENT_NAMES:
            match value:
                case ast.Constant(value=str() | int() | float() as level):
                    return str(level)
                case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float())):
                    return ast.unparse(value)
    raise SyntaxError


def _convert_node(node: ast.expr, quoted_names: dict[str, str]) -> Variable:
    """Raise `SyntaxError` for any node that is not in the allow-list."""
    match node:
        case ast.Name(id=name):
            return Variable(quoted_names.get(name, name))
        case ast.Call(func=ast.Name(id="C"), args=[ast.Name(id=name), *coding], keywords=[]) if (
            len(coding) < 2
        ):
            reference = _convert_reference(coding[0]) if coding else None
            return Variable(quoted_names.get(name, name), is_factor=True, reference=reference)
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in FUNCTIONS:
            transform = name
        case ast.Call(
            func=ast.Name(id="I"),
            args=[ast.BinOp(left=argument, op=ast.Pow(), right=ast.Constant(value=2 | 3 as power))],
            keywords=[],
        ):
            transform = f"I({{}} ** {power:g})"
        case _:
            raise SyntaxError
    if (variable := _convert_node(argument, quoted_names)).is_factor:
        raise SyntaxError
    return replace(variable, transforms=(*variable.transforms, transform))


def _parse_variable(expression: str) -> Variable:
    quoted_names: dict[str, str] = {}

    def replace_backticks(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        quoted_names[placeholder := f"_quoted_{len(quoted_names)}"] = match[1]
        return placeholder

    try:
        tree = ast.parse(_STRING_OR_BACKTICKS.sub(replace_backticks, expression), mode="eval")
        return _convert_node(tree.body, quoted_names)
    except SyntaxError, ValueError:
        raise InputError(
            f"'{expression}' is not allowed in a formula; use a column, C(x), "
            f"C(x, contr.treatment('level')), I(x ** 2), I(x ** 3) or one of "
            f"{', '.join(f'{name}(x)' for name in FUNCTIONS)}"
        ) from None


def _check_marginality(formula: Formula) -> None:
    """Without its lower-order terms, an interaction would depend on the coding of its variables."""
    for term in formula.terms:
        for subterm in combinations(term, len(term) - 1):
            if subterm and not formula.has_term(subterm):
                raise InputError(
                    f"the model has {format_term(term)} without {format_term(subterm)}; write "
                    f"{' * '.join(variable.label for variable in term)}"
                )


def parse_formula(text: str) -> Formula:
    """Parse the right-hand side of a formula, with or without a leading `~`."""
    import formulaic  # imports pandas
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    right_side = text.strip().removeprefix("~")
    if "~" in _STRING_OR_BACKTICKS.sub("", right_side):
        raise InputError(
            f"the model '{text}' has a left-hand side, but the response is always the data; write "
            f"'{text.rpartition('~')[2].strip()}'"
        )
    if not right_side.strip():
        raise InputError("the model is empty; for the mean, write 1 or omit it")
    try:
        parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
        parsed_terms = list(formulaic.SimpleFormula(parser.get_terms(right_side).root))
    except (FormulaicError, SyntaxError, ValueError, LookupError, AttributeError) as error:
        cause = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
        raise InputError(f"the model '{text}' is not a valid formula ({cause})") from None
    terms = [
        tuple(
            Variable(factor.expr)
            if factor.eval_method.value == "lookup"
            else _parse_variable(factor.expr)
            for factor in term.factors
        )
        for term in parsed_terms
        if term != "1"
    ]
    if len(terms) == len(parsed_terms):
        raise InputError(f"the model '{text}' has no intercept; remove the '0 +' or '- 1'")
    _check_marginality(formula := Formula(tuple(terms)))
    return formula


def _match_variable(formula: Formula, name: str) -> Variable | None:
    """Return the variable that `name` spells out, or else the only one of that column."""
    try:
        named = _parse_variable(name) if "(" in name else Variable(name.strip("`"))
    except InputError:
        return None
    column = normalize_column_name(named.column)
    candidates = [v for v in formula.variables if normalize_column_name(v.column) == column]
    if named.transforms or len(candidates) > 1:
        candidates = [v for v in candidates if v.transforms == named.transforms]
    if named.reference is not None:
        candidates = [v for v in candidates if v.reference == named.reference]
    candidates.sort(key=lambda variable: variable.column != named.column)
    return candidates[0] if candidates else None


def parse_effect(formula: Formula, text: str | None) -> Effect:
    """Return the term of `formula` that `text` names, such as `group[b]:age`, or its only term."""
    choices = [*map(format_term, formula.terms), INTERCEPT]
    if text is None:
        if len(formula.terms) > 1:
            raise InputError(f"the model has several terms; set effect to {' or '.join(choices)}")
        return dict.fromkeys(formula.terms[0]) if formula.terms else {}
    if text.strip().lower() in (INTERCEPT, "1"):
        return {}
    parts = [_EFFECT_LEVEL.fullmatch(part.strip()) for part in _EFFECT_PART.findall(text)]
    effect: Effect = {}
    for part in filter(None, parts):
        if variable := _match_variable(formula, part[1].strip()):
            effect[variable] = part[2] and part[2].strip().strip("'\"")
    if len(effect) < len(parts) or not formula.has_term(effect):
        raise InputError(
            f"the effect '{text}' is not a term of the model{format_suggestion(text, choices)}; "
            f"the terms are {', '.join(choices)}"
        )
    return effect
