"""Built-ins and library functions that give a number."""

from __future__ import annotations

import ast
import functools
import math
import re
from collections.abc import Callable
from fractions import Fraction

from tacit.checker.proofs.library import aggregates
from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.terms import Term
from tacit.checker.proofs.objects import arithmetic
from tacit.checker.proofs.state import numbers
from tacit.checker.proofs.state import store as s
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import Machine
from tacit.checker.proofs.state.values import Value
from tacit.checker.proofs.unfollowed import callbacks

_ROUNDINGS: dict[str, Callable[[float], int]] = {"round": round, "math.floor": math.floor, "math.ceil": math.ceil}
_DECIMAL = re.compile(r"-?[0-9]{1,30}(\.[0-9]{1,30})?")


def call(m: Machine, name: str, args: list[Value], keywords: dict[str, Value], node: ast.AST) -> Value | None:
    match name, args:
        case "int" | "round" | "math.floor" | "math.ceil" | "math.trunc", [value] if not keywords:
            return _to_int(m, name, value, node)
        case "int", _:
            return v.any_int() if args else v.Int(0)
        case "round", [value, digits]:
            if isinstance(known := v.literal(value), float) and (places := v.literal(digits)) in range(16):
                return v.constant(round(known, int(places)))
            return v.any_float() if isinstance(value, v.Real) and value.whole is False else None
        case "float", [value]:
            return _to_float(m, value, node)
        case "decimal.Decimal", [v.Str(str() as known) | v.Int(int() as known)] if _DECIMAL.fullmatch(str(known)):
            exact = t.variable(t.INT)  # it compares exactly, and its arithmetic rounds, as a float's does
            exact.axiom = t.and_(t.eq(t.kind(exact), t.IS_FLOAT), t.eq(t.number(exact), Fraction(known)))
            return v.Opaque(exact)
        case "math.isnan" | "math.isfinite", [value] if number := numbers.as_number(m, value):
            nan = getattr(number, "nan", False)
            return v.Bool(nan if name == "math.isnan" else t.and_(t.not_(nan), t.variable(t.BOOL)))
        case "abs", [value] if number := numbers.as_number(m, value):
            term = t.maximum(t.ite(t.le(0, number.term), number.term, t.scale(number.term, -1)), 0)
            if isinstance(number, v.Int):
                return v.Int(term)
            m.require(t.not_(numbers.is_none(value)))
            return s.choose(
                m.decide(numbers.is_number(value)),
                v.Real(term, number.whole, number.nan),
                arithmetic.not_a_number(),
            )
        case "min" | "max", [_, _, *_] if not keywords:
            return functools.reduce(lambda one, other: aggregates.least_or_greatest(m, name, one, other, node), args)
        case "divmod", [left, right]:
            return v.Tuple(tuple(arithmetic.binary(m, op, left, right, node) for op in (ast.FloorDiv(), ast.Mod())))
        case "pow", [left, right]:
            return arithmetic.binary(m, ast.Pow(), left, right, node)
        case "math.gcd", [v.Int(a), v.Int(b)]:
            divisor = v.natural()
            m.assume(t.eq(t.eq(divisor, 0), t.and_(t.eq(a, 0), t.eq(b, 0))))
            return v.Int(divisor)
        case "math.sqrt", [v.Int(term)]:
            root = v.any_float(may_be_nan=False)
            m.require(t.le(0, term))
            m.assume(t.and_(t.le(t.minimum(term, 1), root.term), t.le(root.term, term)))
            return root
        case "random.random", []:
            fraction = v.any_float(may_be_nan=False)
            m.assume(t.and_(t.le(0, fraction.term), t.lt(fraction.term, 1)))
            return fraction
        case "random.randint", [v.Int(low), v.Int(high)]:
            return _within(m, low, high)
        case "random.randrange" | "secrets.randbelow", [v.Int(stop)]:
            return _within(m, 0, t.add(stop, -1))
        case "random.randrange", [start, v.Int(stop)]:
            return _within(m, start.term if isinstance(start, v.Int) else t.variable(t.INT), t.add(stop, -1))
        case "random.randint" | "random.randrange" | "random.getrandbits", _:
            return v.any_int()
    return None


def _within(m: Machine, low: Term, high: Term) -> v.Int:
    found = v.Int(v.natural(low)) if isinstance(low, int) else v.any_int()
    m.assume(t.and_(t.le(low, found.term), t.le(found.term, high)))
    return found


def _to_int(m: Machine, name: str, value: Value, node: ast.AST) -> Value:
    if (exact := v.as_int(value)) is not None:
        return v.Int(exact)
    if isinstance(known := v.literal(value), float):
        return v.constant(_ROUNDINGS.get(name, int)(known))
    if isinstance(value, v.Str):
        if isinstance(value.term, str) and value.term.strip().removeprefix("-").isdecimal() and len(value.term) < 100:
            return v.Int(int(value.term))
        return v.Int(t.integer(value.term))
    callbacks.looked_at(m, value, node)
    number = numbers.as_number(m, value)
    if number is None:
        return v.any_int()
    result, x = t.Node("whole", (name, number.term), t.INT), number.term
    floor = t.and_(t.le(result, x), t.lt(x, t.add(result, 1)))
    ceiling = t.and_(t.lt(t.add(result, -1), x), t.le(x, result))
    near = {"math.floor": floor, "math.ceil": ceiling, "round": t.or_(floor, ceiling)}
    m.assume(near.get(name) or t.ite(t.le(0, x), floor, ceiling))
    if isinstance(value, v.Opaque):
        return v.Int(t.ite(m.decide(numbers.is_number(value)), result, t.integer(value.term)))
    return v.Int(result)


def _to_float(m: Machine, value: Value, node: ast.AST) -> Value:
    if isinstance(known := v.literal(value), str | int | float):
        try:
            return v.constant(float(known))
        except (ValueError, OverflowError):
            return v.any_float()
    if isinstance(value, v.Real) and value.whole is False:
        return value
    callbacks.looked_at(m, value, node)
    number = numbers.as_number(m, value) if isinstance(value, v.NUMBERS) else None
    return arithmetic.binary(m, ast.Add(), number, v.Real(0), node) if number else v.any_float()
