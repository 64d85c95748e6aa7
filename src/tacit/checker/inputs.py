"""A program's inputs, as the assignments that a snippet could have begun with. So both passes need no rule for them."""

from __future__ import annotations

import ast
import math
from collections.abc import Mapping

_MOST_PARTS, _LONGEST_TEXT = 32, 4096
_PLACE = {"lineno": 1, "col_offset": 0, "end_lineno": 1, "end_col_offset": 0}


class Input(ast.expr):
    """Plain data that is too large to spell out, or that has no literal."""

    _fields = ()


def as_assignments(inputs: Mapping[str, object]) -> ast.Module:
    tree = ast.Module(
        [ast.Assign([ast.Name(name, ast.Store())], _spelled(value, 2)) for name, value in inputs.items()], []
    )
    for node in ast.walk(tree):
        vars(node).update(_PLACE)
    return tree


def _spelled(value: object, depth: int) -> ast.expr:
    """Small values become literals, so that policy and proofs know them."""
    match value:
        case None | bool():
            return ast.Constant(value)
        case int() if type(value) is int:
            return ast.Constant(value)
        case float() if type(value) is float and math.isfinite(value):
            return ast.Constant(value)
        case str() | bytes() if type(value) in (str, bytes) and len(value) <= _LONGEST_TEXT:
            return ast.Constant(value)
        case list() | tuple() if type(value) in (list, tuple) and depth and len(value) <= _MOST_PARTS:
            items = [_spelled(each, depth - 1) for each in value]
            return ast.List(items, ast.Load()) if type(value) is list else ast.Tuple(items, ast.Load())
        case dict() if type(value) is dict and depth and len(value) <= _MOST_PARTS:
            return ast.Dict([_spelled(key, 0) for key in value], [_spelled(each, depth - 1) for each in value.values()])
    return Input()
