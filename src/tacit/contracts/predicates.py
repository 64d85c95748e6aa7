"""The language of contracts: Python expressions in a small fragment, and their value at run time.

A predicate uses parameters, `self.FIELD`, `record.FIELD`, constants and lists of them, comparisons, `in`,
`and`/`or`/`not`, `a if b else c`, `+ - * // %`, `len`, `min`, `max`, `abs`, `startswith`, `endswith`,
`inside(path, folder)`, `all`/`any` over one `for`, and the flags `is_tainted()` and `saw_untrusted()`.
"""

from __future__ import annotations

import ast
import functools
import math
import operator
import posixpath
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from tacit.contracts.api import FLAGS
from tacit.contracts.forecast import UNKNOWN
from tacit.contracts.values import from_text, name_of


def inside(path: str, folder: str) -> bool:
    """Whether the normalized path is that folder or below it. It goes by spelling, so a link can still lead out.

    A spelling that a server might expand, as with `~`, `$HOME`, `%2e` or `file:`, is inside nothing.
    """
    if not (isinstance(path, str) and isinstance(folder, str)):
        raise TypeError("inside takes two strings")
    # Some servers trim a path, or strip quotes from it.
    if re.search(r"""[\\\x00-\x1f]|\A[\s"'~]|[\s"']\Z|\A[\w+.-]+:|\$[A-Z{]|%(25)*(2[eEfF]|5[cC])""", path):
        return False
    if path.startswith("/") != folder.startswith("/"):
        return False
    parts, wanted = (
        [part for part in posixpath.normpath(each).split("/") if part not in ("", ".")] for each in (path, folder)
    )
    return parts[: len(wanted)] == wanted and ".." not in parts[len(wanted) :]


_FUNCTIONS: dict[str, Callable[..., Any]] = {"len": len, "min": min, "max": max, "abs": abs, "inside": inside}
_QUANTIFIERS = ("all", "any")
_METHODS = ("startswith", "endswith")
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


class PredicateError(ValueError):
    """A predicate is outside the fragment, or names something that it cannot see."""


@functools.cache
def parse(predicate: str) -> ast.expr:
    try:
        return ast.parse(predicate.strip(), mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise PredicateError(f"{predicate!r} is not a Python expression: {error}") from None


def flags_in(predicate: str) -> list[str]:
    names = {node.id for node in ast.walk(parse(predicate)) if isinstance(node, ast.Name)}
    return [flag for flag in FLAGS if flag in names]


def validate(predicate: str, names: Collection[str] | None) -> None:
    """Raise PredicateError unless it is in the fragment and uses only `names`. None allows any name."""
    _validate(parse(predicate), names)


def _validate(node: ast.expr, names: Collection[str] | None) -> None:
    parts: list[ast.expr]
    match node:
        case ast.Constant():
            parts = []
        case ast.Name(name):
            if names is not None and name not in names:
                raise PredicateError(f"there is no argument {name!r}; there are: {', '.join(names) or 'none'}")
            parts = []
        case ast.Attribute(ast.Name() as base, field) if not field.startswith("_"):
            parts = [base]
        case ast.List(items) | ast.Tuple(items) | ast.Set(items) | ast.BoolOp(_, items):
            parts = items
        case ast.UnaryOp(ast.Not() | ast.USub(), operand):
            parts = [operand]
        case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
            parts = [left, right]
        case ast.Compare(left, _, others):
            parts = [left, *others]
        case ast.IfExp(test, body, orelse):
            parts = [test, body, orelse]
        case ast.Call(ast.Name(name), [], []) if name in FLAGS:
            parts = []
        case ast.Call(ast.Name("inside"), arguments) if len(arguments) != 2:
            raise PredicateError(f"`{ast.unparse(node)}` must be like inside(path, 'folder')")
        case ast.Call(ast.Name(name), [_, *_] as arguments, []) if name in _FUNCTIONS:
            parts = arguments
        case ast.Call(ast.Attribute(text, method), [affix], []) if method in _METHODS:
            parts = [text, affix]
        case ast.Call(
            ast.Name(name), [ast.GeneratorExp(body, [ast.comprehension(ast.Name(item), items, [], 0)])], []
        ) if name in _QUANTIFIERS:
            _validate(body, None if names is None else [*names, item])
            parts = [items]
        case _:
            raise PredicateError(f"`{ast.unparse(node)}` cannot be used in a contract")
    for part in parts:
        _validate(part, names)


class Evaluator:
    """Three-valued evaluation. What is unknown, ill-typed or not finite gives UNKNOWN, so callers can fail closed."""

    def __init__(self, flag: Callable[[str], Any], measure: Callable[[Any, str], Any]) -> None:
        self._flag, self._measure = flag, measure

    def holds(self, predicate: str, values: Mapping[str, Any]) -> bool | None:
        truth = _truth(self.value(predicate, values))
        return None if truth is UNKNOWN else truth

    def value(self, expression: str, values: Mapping[str, Any]) -> Any:
        return self._value(parse(expression), values)

    def _value(self, node: ast.expr, values: Mapping[str, Any]) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return _finite(values.get(name, UNKNOWN))
            case ast.Attribute(base, field):
                record = self._value(base, values)
                measured = None if record is UNKNOWN or record is None else self._measure(record, field)
                return UNKNOWN if measured is None else _finite(measured)
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return _apply(lambda *found: list(found), *(self._value(item, values) for item in items))
            case ast.BoolOp(op, items):
                return _connect(isinstance(op, ast.Or), (self._value(item, values) for item in items))
            case ast.UnaryOp(op, operand):
                return _apply(operator.not_ if isinstance(op, ast.Not) else operator.neg, self._value(operand, values))
            case ast.BinOp(left, op, right):
                return _apply(_arithmetic, type(op), self._value(left, values), self._value(right, values))
            case ast.Compare(left, ops, others):
                sides = [self._value(side, values) for side in (left, *others)]
                steps = zip(ops, sides, sides[1:], strict=False)
                return _connect(False, (_apply(_compare, type(op), one, two) for op, one, two in steps))
            case ast.IfExp(test, body, orelse):
                truth = _truth(self._value(test, values))
                return UNKNOWN if truth is UNKNOWN else self._value(body if truth else orelse, values)
            case ast.Call():
                return self._call(node, values)
        return UNKNOWN

    def _call(self, node: ast.Call, values: Mapping[str, Any]) -> Any:
        match node.func, node.args:
            case ast.Name(name), []:
                return self._flag(name)
            case ast.Name(name), [ast.GeneratorExp(body, [ast.comprehension(ast.Name(item), source)])]:
                items = self._value(source, values)
                if not isinstance(items, list | tuple):
                    return UNKNOWN
                truths = (_truth(self._value(body, {**values, item: each})) for each in items)
                return _connect(name == "any", truths)
            case ast.Name(name), arguments:
                return _apply(_FUNCTIONS[name], *(self._value(argument, values) for argument in arguments))
            case ast.Attribute(text, method), [affix]:
                return _apply(_has_affix, method, self._value(text, values), self._value(affix, values))
        return UNKNOWN


def _finite(value: Any) -> Any:
    return UNKNOWN if isinstance(value, float) and not math.isfinite(value) else value


def _truth(value: Any) -> Any:
    return UNKNOWN if value is UNKNOWN else bool(value)


def _connect(decisive: bool, parts: Any) -> Any:
    """`or` when `decisive` is true, else `and`."""
    last: Any = not decisive
    unknown = False
    for last in parts:
        if last is UNKNOWN:
            unknown = True
        elif bool(last) is decisive:
            return decisive if unknown else last
    return UNKNOWN if unknown else last


def _apply(function: Callable[..., Any], *arguments: Any) -> Any:
    if any(argument is UNKNOWN for argument in arguments):
        return UNKNOWN
    try:
        return function(*arguments)
    except (TypeError, ValueError, ArithmeticError):
        return UNKNOWN


def _like(value: Any, other: Any) -> Any:
    """A rule spells a date, a UUID or a Decimal as text or a float, which Python would take for unequal to any."""
    name = name_of(type(other))
    return from_text(name, str(value)) if name and type(value) in (str, float) else value


def _compare(op: type, left: Any, right: Any) -> Any:
    if op in (ast.In, ast.NotIn) and isinstance(right, list | dict):
        return any(_compare(ast.Eq, left, each) for each in right) == (op is ast.In)
    return _COMPARISONS[op](_like(left, right), _like(right, left))


def _arithmetic(op: type, left: Any, right: Any) -> Any:
    # Numbers only: `"x" * n` would let an argument exhaust the broker's memory.
    if not all(isinstance(each, int | float) or name_of(type(each)) == "Decimal" for each in (left, right)):
        return UNKNOWN
    return _ARITHMETIC[op](_like(left, right), _like(right, left))


def _has_affix(method: str, text: Any, affix: Any) -> Any:
    return getattr(str, method)(text, tuple(affix) if isinstance(affix, list) else affix)
