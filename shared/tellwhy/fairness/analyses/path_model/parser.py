"""Parse a path model in lavaan's syntax, and add the parameters that its `sem` implies."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import combinations, combinations_with_replacement
from typing import Any

import numpy as np

from tellwhy.core.errors import InvalidInputError

MAX_VARIABLES = 40
MAX_DEFINITION_LENGTH = 1000

NAME = r"`[^`]+`|[^\W\d][\w.]*"
NUMBER = r"-?(?:\d+\.?\d*|\.\d+)(?:[eE]-?\d+)?"
TERM = re.compile(rf"\s*(?:(?:({NUMBER})|\(({NUMBER})\)|({NAME}))\s*\*\s*)?({NAME})\s*(\+|$)")
FORMULA = re.compile(r"((?:`[^`]+`|[^`~:=])+)(~~|~|:=)(.+)", re.DOTALL)

OPERATIONS: dict[type | str, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "abs": np.abs,
}


@dataclass(frozen=True)
class PathParameter:
    lhs: str
    op: str
    rhs: str
    label: str | None = None
    fixed: float | None = None

    @property
    def key(self) -> tuple[str, ...]:
        return (self.op, *(sorted if self.op == "~~" else tuple)((self.lhs, self.rhs)))


@dataclass(frozen=True)
class PathModel:
    variables: list[str]
    exogenous: list[str]
    parameters: list[PathParameter]
    definitions: dict[str, str]


def parse_path_model(text: str) -> PathModel:
    declared: dict[tuple[str, ...], PathParameter] = {}
    definitions = {}
    text = re.sub(r"[#!].*", "", text)
    text = re.sub(r"(?<=[+*/~=-])\s*\n|\n\s*(?=\+)", " ", text)
    for line in filter(None, map(str.strip, re.split(r"[\n;]", text))):
        formula = FORMULA.fullmatch(line)
        if not formula:
            raise _build_syntax_error(line)
        left, op, right = formula.groups()
        if op == ":=":
            definitions[left.strip()] = "".join(right.split())
            continue
        for lhs, *modifiers in _parse_terms(left, line):
            for rhs, label, fixed in _parse_terms(right, line):
                parameter = PathParameter(lhs, op, rhs, label, fixed)
                if modifiers != [None, None] or (op == "~" and lhs == rhs):
                    raise _build_syntax_error(line)
                declared[parameter.key] = _merge_parameters(declared.get(parameter.key), parameter)
    return _add_implied_parameters(list(declared.values()), definitions)


def evaluate_definitions(
    definitions: Mapping[str, str], labels: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the value of each `:=` from `labels` and earlier definitions, without `eval`."""
    namespace = {_to_identifier(label): value for label, value in labels.items()}

    def evaluate_node(node: ast.expr) -> Any:
        match node:
            case ast.Constant(int() | float() as number):
                return np.float64(number)
            case ast.Name(name) if name in namespace:
                return namespace[name]
            case ast.BinOp(left, op, right) if type(op) in OPERATIONS:
                return OPERATIONS[type(op)](evaluate_node(left), evaluate_node(right))
            case ast.UnaryOp(op, operand) if type(op) in OPERATIONS:
                return OPERATIONS[type(op)](evaluate_node(operand))
            case ast.Call(ast.Name(name), [argument], []) if name[1:] in OPERATIONS:
                return OPERATIONS[name[1:]](evaluate_node(argument))
        raise SyntaxError

    for name, text in definitions.items():
        try:
            if len(text) > MAX_DEFINITION_LENGTH:
                raise SyntaxError
            source = re.sub(rf"(?<![\w.])(?:{NAME})", lambda word: _to_identifier(word[0]), text)
            tree = ast.parse(source.replace("^", "**"), mode="eval")
            with np.errstate(all="ignore"):
                namespace[_to_identifier(name)] = evaluate_node(tree.body)
        except SyntaxError, ValueError, OverflowError, RecursionError, MemoryError:
            raise InvalidInputError(
                f"Cannot compute `{name} := {text[:200]}`. A definition may use numbers, "
                "+ - * / ^, sqrt, exp, log, abs, earlier definitions and "
                f"the labels: {', '.join(labels)}."
            ) from None
    return {name: namespace[_to_identifier(name)] for name in definitions}


def _to_identifier(name: str) -> str:
    """Escape an R name, which may contain dots or be a Python keyword."""
    return "_" + name.strip("`").replace(".", "_dot_")


def _parse_terms(side: str, line: str) -> list[tuple[str, str | None, float | None]]:
    terms, position, separator = [], 0, "+"
    while separator:
        term = TERM.match(side, position)
        if not term:
            raise _build_syntax_error(line)
        bare, bracketed, label, name, separator = term.groups()
        number = bare or bracketed
        terms.append(
            (name.strip("`"), None if label == "NA" else label, float(number) if number else None)
        )
        position = term.end()
    return terms


def _merge_parameters(first: PathParameter | None, second: PathParameter) -> PathParameter:
    """Merge two declarations, since a parameter may get its label and value separately."""
    if first is None:
        return second
    fixed = first.fixed if second.fixed is None else second.fixed
    return replace(first, label=second.label or first.label, fixed=fixed)


def _add_implied_parameters(
    declared: list[PathParameter], definitions: dict[str, str]
) -> PathModel:
    outcomes = list(dict.fromkeys(p.lhs for p in declared if p.op == "~"))
    predictors = list(dict.fromkeys(p.rhs for p in declared if p.op == "~"))
    covaried = [name for p in declared if p.op == "~~" for name in (p.lhs, p.rhs)]
    variables = list(dict.fromkeys([*outcomes, *covaried, *predictors]))
    if not 2 <= len(variables) <= MAX_VARIABLES:
        raise InvalidInputError(
            f"A path model needs 2 to {MAX_VARIABLES} variables, as in `y ~ x`; "
            f"this one has {len(variables)}."
        )
    exogenous = [name for name in predictors if name not in outcomes and name not in covaried]
    final_outcomes = [name for name in outcomes if name not in predictors]
    implied = [
        *((name, name) for name in variables if name not in exogenous),
        *combinations(final_outcomes, 2),
        *combinations_with_replacement(exogenous, 2),
    ]
    parameters = {p.key: p for p in declared}
    for lhs, rhs in implied:
        parameter = PathParameter(lhs, "~~", rhs)
        parameters.setdefault(parameter.key, parameter)
    # Parameters with one label are equal, so fixing one fixes them all.
    values = {p.label: p.fixed for p in declared if p.label and p.fixed is not None}
    tied = [replace(p, fixed=values.get(p.label or "", p.fixed)) for p in parameters.values()]
    return PathModel(variables, exogenous, tied, definitions)


def _build_syntax_error(line: str) -> InvalidInputError:
    return InvalidInputError(
        f"Cannot parse `{line[:200]}`. Write a regression as `y ~ a*x1 + x2`, a covariance as "
        "`y1 ~~ y2` and a definition as `indirect := a*b`, with an unusual name in backticks. "
        "Latent variables (=~) and intercepts (~ 1) are not supported."
    )
