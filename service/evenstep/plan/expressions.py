"""`derive` expressions: arithmetic and a few functions, parsed into postfix order and never run as Python."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evenstep.errors import quote, suggestion

_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.Mod: "remainder",
}
_FUNCTIONS = {
    **{name: name for name in ("abs", "sqrt", "exp", "log", "log10", "log1p", "sin", "cos", "tanh", "floor", "ceil")},
    "min": "minimum",
    "max": "maximum",
}
_LONGEST = 2000


class Term(NamedTuple):
    """One step of an expression: push a column or a number, or apply the NumPy function of this name."""

    operation: str
    operand: float | str = 0.0


Expression = tuple[Term, ...]


def parse_expression(text: str) -> Expression:
    if len(text) > _LONGEST:
        raise ValueError(f"an expression has at most {_LONGEST} characters")
    try:
        expression = tuple(_terms(ast.parse(" ".join(text.splitlines()).strip(), mode="eval").body))
    except (SyntaxError, RecursionError, OverflowError, MemoryError):
        raise ValueError(f"{quote(text)} is not an arithmetic expression") from None
    if not columns_of(expression):
        raise ValueError(f"{quote(text)} uses no column")
    return expression


def columns_of(expression: Expression) -> list[float | str]:
    return list(dict.fromkeys(term.operand for term in expression if term.operation == "column"))


def _terms(node: ast.expr) -> Iterator[Term]:
    match node:
        case ast.Name(name) | ast.Constant(str(name)):  # quotes are for names with spaces
            yield Term("column", name)
        case ast.Constant(int(number) | float(number)) if not isinstance(number, bool):
            yield Term("number", float(number))
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            yield from _terms(operand)
            yield Term("negative" if isinstance(sign, ast.USub) else "positive")
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            yield from (*_terms(left), *_terms(right), Term(_OPERATORS[type(operator)]))
        case ast.Call(ast.Name(name), arguments, []):
            if name not in _FUNCTIONS:
                raise ValueError(f"{quote(name)} is not a function; {suggestion(name, _FUNCTIONS)}")
            if len(arguments) != (wanted := getattr(np, _FUNCTIONS[name]).nin):
                raise ValueError(f"{name} takes {'1 argument' if wanted == 1 else f'{wanted} arguments'}")
            for argument in arguments:
                yield from _terms(argument)
            yield Term(_FUNCTIONS[name])
        case _:
            raise ValueError(f"{quote(ast.unparse(node))} is not allowed; use + - * / ** %, numbers and functions")
