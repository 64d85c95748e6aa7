"""Arithmetic: exact on integers, and only as far as rounding allows on floats."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.terms import Node, Term
from tacit.checker.proofs.objects import containers, operators
from tacit.checker.proofs.state import numbers
from tacit.checker.proofs.state import store as s
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import Machine
from tacit.checker.proofs.state.values import Value
from tacit.checker.proofs.unfollowed import callbacks, releasing
from tacit.checker.python.special_methods import OPERATORS

_EXACT: dict[type, Callable[[Any, Any], Term]] = {
    ast.Add: t.add,
    ast.Sub: t.sub,
    ast.Mult: t.mul,
    ast.FloorDiv: t.floor_div,
    ast.Mod: t.mod,
}
_NOT_IMPLEMENTED = v.Library("NotImplemented")
_MAX_EXPONENT = 512


def unary(m: Machine, op: ast.unaryop, value: Value, node: ast.AST) -> Value:
    if isinstance(value, v.Either):
        return m.each_case(value, lambda case: unary(m, op, case, node))
    number = numbers.as_number(m, value)
    if number is None or (isinstance(op, ast.Invert) and not isinstance(number, v.Int)):
        return _unknown(m, node, value)
    term = number.term if isinstance(op, ast.UAdd) else t.scale(number.term, -1)
    if isinstance(number, v.Int):
        return v.Int(t.add(term, -1) if isinstance(op, ast.Invert) else term)
    return s.choose(m.decide(numbers.is_number(value)), v.Real(term, number.whole, number.nan), not_a_number())


def _unknown(m: Machine, node: ast.AST, *operands: Value) -> Value:
    m.release(v.Tuple(operands))
    callbacks.may_run(m, node, releasing.USE)
    return v.opaque()


def not_a_number() -> v.Opaque:
    term = t.variable(t.INT)
    term.axiom = t.le(t.IS_TEXT, t.kind(term))
    return v.Opaque(term)


def binary(m: Machine, op: ast.operator, left: Value, right: Value, node: ast.AST) -> Value:
    if isinstance(left, v.Either):
        return m.each_case(left, lambda case: binary(m, op, case, right, node))
    if isinstance(right, v.Either):
        return m.each_case(right, lambda case: binary(m, op, left, case, node))
    m.may_raise()
    name = f"__{OPERATORS[type(op)]}__"
    # A subclass on the right is asked first.
    yields = isinstance(left, v.Instance) and isinstance(right, v.Instance) and left.cls in right.cls.lineage()[1:]
    if not yields and (found := operators.special(m, left, name, node, right)):
        if _NOT_IMPLEMENTED not in v.cases(found):
            return found
        return m.each_case(found, lambda case: _unknown(m, node, left, right) if case == _NOT_IMPLEMENTED else case)
    if isinstance(op, ast.Div) and isinstance(left, v.Location) and isinstance(part := v.literal(right), str):
        return v.constant(PurePosixPath(left.text, part))
    if isinstance(op, ast.BitOr) and (isinstance(left, v.Hint | v.Library) or isinstance(right, v.Hint | v.Null)):
        return v.Hint("Union", (left, right))
    left, right = numbers.plain(left), numbers.plain(right)
    one, other = numbers.as_number(m, left), numbers.as_number(m, right)
    if not (one and other):
        return (
            _text(m, op, left, right, node) or containers.combine(m, op, left, right) or _unknown(m, node, left, right)
        )
    if isinstance(left, v.Bool) and isinstance(right, v.Bool) and isinstance(op, ast.BitAnd | ast.BitOr):
        return v.Bool((t.and_ if isinstance(op, ast.BitAnd) else t.or_)(left.term, right.term))
    numeric = m.decide(t.and_(numbers.is_number(left), numbers.is_number(right)))
    if isinstance(left, v.Opaque) or isinstance(right, v.Opaque):
        callbacks.may_run(m, node, releasing.USE)
    if (
        numeric is not True
        and not isinstance(op, ast.Mult)
        and True in (numbers.is_number(left), numbers.is_number(right))
    ):
        m.require(numeric)
        numeric = True
    result = _arithmetic(m, op, one, other, numeric)
    if numeric is True:
        return result
    rest: Any = not_a_number()
    if isinstance(op, ast.Add) and isinstance(left, v.Opaque) and isinstance(right, v.Opaque):
        joined = t.eq(rest.term, t.concat(left.term, right.term))
        rest.term.axiom = t.and_(rest.term.axiom, t.implies(t.eq(t.kind(left.term), t.IS_TEXT), joined))
    return s.choose(numeric, result, rest)


def _arithmetic(m: Machine, op: ast.operator, one: v.Int | v.Real, other: v.Int | v.Real, numeric: Term) -> Value:
    if isinstance(op, ast.Div | ast.FloorDiv | ast.Mod):
        m.require(t.implies(numeric, t.or_(numbers.any_nan(other), t.not_(t.eq(other.term, 0)))))
        if other.term == 0:
            return v.opaque()
    a, b = v.literal(one), v.literal(other)
    if v.NOT_CONSTANT not in (a, b) and not (isinstance(op, ast.Pow | ast.LShift) and abs(b) > _MAX_EXPONENT):
        try:
            return v.constant(getattr(operator, f"__{OPERATORS[type(op)]}__")(a, b))
        except (ArithmeticError, TypeError, ValueError):
            return v.opaque()
    whole = m.decide(t.and_(*(each.whole for each in (one, other) if isinstance(each, v.Real))))
    exact: Value | None = None
    if whole is not False and not isinstance(op, ast.Div):
        exact = _integers(m, op, numbers.whole_part(one), numbers.whole_part(other))
        if whole is True:
            return exact
        if not isinstance(exact, v.Int) or type(op) not in _EXACT:
            return s.choose(whole, exact, v.any_float())
    if type(op) not in _EXACT and not isinstance(op, ast.Div):
        return v.any_float()
    name, second = ("Add", t.scale(other.term, -1)) if isinstance(op, ast.Sub) else (type(op).__name__, other.term)
    rounded, nan = Node("rounded", (name, one.term, second), t.REAL), numbers.any_nan(one, other)
    if nan is not False:
        nan = t.or_(nan, Node("invalid", rounded.args, t.BOOL))
    return (
        v.Real(t.ite(whole, exact.term, rounded), whole, nan)
        if isinstance(exact, v.Int)
        else v.Real(rounded, False, nan)
    )


def _integers(m: Machine, op: ast.operator, a: Term, b: Term) -> Value:
    if type(op) in _EXACT:
        return v.Int(_EXACT[type(op)](a, b))
    if isinstance(b, int) and 0 <= b <= _MAX_EXPONENT and isinstance(op, ast.LShift | ast.RShift):
        return v.Int(t.scale(a, 2**b) if isinstance(op, ast.LShift) else t.floor_div(a, 2**b))
    if isinstance(op, ast.Pow) and b in (0, 1, 2, 3):
        return v.Int([1, a, t.mul(a, a), t.mul(t.mul(a, a), a)][int(str(b))])
    if isinstance(op, ast.BitAnd) and isinstance(b, int) and b > 0 and b & (b + 1) == 0:
        return v.Int(t.mod(a, b + 1))
    result = t.variable(t.INT)
    natural = t.and_(t.le(0, a), t.le(0, b))
    match op:
        case ast.Pow():
            grows = t.implies(t.and_(t.le(1, a), t.le(1, b)), t.le(a, result))
            result.axiom = t.and_(t.implies(t.le(0, a), t.le(t.minimum(a, 1), result)), grows)
            return s.choose(m.decide(t.le(0, b)), v.Int(result), v.any_float(may_be_nan=False))
        case ast.BitAnd():
            result.axiom = t.and_(*(t.implies(t.le(0, x), t.and_(t.le(0, result), t.le(result, x))) for x in (a, b)))
        case ast.RShift():
            result.axiom = t.implies(natural, t.and_(t.le(0, result), t.le(result, a)))
        case ast.LShift() | ast.BitOr():
            result.axiom = t.implies(natural, t.le(a, result))
        case _:
            result.axiom = t.implies(natural, t.le(0, result))
    return v.Int(result)


def _text(m: Machine, op: ast.operator, left: Value, right: Value, node: ast.AST) -> Value | None:
    match op, left, right:
        case ast.Add(), v.Str(a) | v.Opaque(a), v.Str(b) | v.Opaque(b):
            m.require(t.and_(*(t.eq(t.kind(x.term), t.IS_TEXT) for x in (left, right) if isinstance(x, v.Opaque))))
            return v.Str(t.concat(a, b))
        case (ast.Mult(), v.Str(text), v.Int(count)) | (ast.Mult(), v.Int(count), v.Str(text)):
            repeated: Any = v.any_str()
            length = t.mul(t.text_length(text), t.maximum(count, 0))
            repeated.term.axiom = t.eq(t.text_length(repeated.term), length)
            return repeated  # type: ignore[no-any-return]
        case ast.Mod(), v.Str(template), _:
            callbacks.looked_at(m, right, node)
            start, _, rest = t.known_start(template).partition("%")
            tail = rest.rpartition("%")[2] if isinstance(template, str) else ""
            padded = tail[:1].isalpha() and (len(tail) > 1 or tail in "dfirx")
            return v.Str(t.concat(start, v.any_str(int(padded)).term))
    return None
