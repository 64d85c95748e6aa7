"""Truth, length, comparison and arithmetic, as Python has them."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import Any

from tacit.checker.proofs import containers, escape, heap, objects
from tacit.checker.proofs import state as s
from tacit.checker.proofs import terms as t
from tacit.checker.proofs import values as v
from tacit.checker.proofs.machine import Machine
from tacit.checker.proofs.terms import Node, Term
from tacit.checker.proofs.values import Value

_ARITHMETIC: dict[type, tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Add: ("add", operator.add),
    ast.Sub: ("sub", operator.sub),
    ast.Mult: ("mul", operator.mul),
    ast.Div: ("truediv", operator.truediv),
    ast.FloorDiv: ("floordiv", operator.floordiv),
    ast.Mod: ("mod", operator.mod),
    ast.Pow: ("pow", operator.pow),
    ast.LShift: ("lshift", operator.lshift),
    ast.RShift: ("rshift", operator.rshift),
    ast.BitAnd: ("and", operator.and_),
    ast.BitOr: ("or", operator.or_),
    ast.BitXor: ("xor", operator.xor),
    ast.MatMult: ("matmul", operator.matmul),
}
_EXACT: dict[type, Callable[[Any, Any], Term]] = {
    ast.Add: t.add,
    ast.Sub: t.sub,
    ast.Mult: t.mul,
    ast.FloorDiv: t.floor_div,
    ast.Mod: t.mod,
}
_ORDERS = {ast.Lt: "__lt__", ast.LtE: "__le__", ast.Gt: "__gt__", ast.GtE: "__ge__"}
_MAX_EXPONENT = 512


def plain(value: Value) -> Value:
    """A library's constant is some value, and the same one each time."""
    return v.Opaque(t.field(t.NONE, value.name)) if isinstance(value, v.Library) else value


def condition(m: Machine, value: Value, test: Callable[[Value], Term]) -> Term:
    found = m.each_case(value, lambda case: v.Bool(test(case)))
    return found.term if isinstance(found, v.Bool) else False


def truth(m: Machine, value: Value, node: ast.AST) -> Term:
    match plain(value):
        case v.Bool(term):
            return term
        case v.Int(term):
            return t.not_(t.eq(term, 0))
        case v.Real(term, _, nan):
            return t.or_(nan, t.not_(t.eq(term, 0)))
        case v.Null():
            return False
        case v.Either(test, yes, no):
            if not any(isinstance(case, v.Instance) for case in v.cases(value)):
                return t.ite(test, truth(m, yes, node), truth(m, no, node))
            return condition(m, value, lambda case: truth(m, case, node))
        case v.Instance() as instance:
            found = objects.special(m, instance, "__bool__", node) or objects.special(m, instance, "__len__", node)
            return truth(m, found, node) if found else not objects.is_foreign(instance.cls) or t.variable(t.BOOL)
        case v.Str() | v.Tuple() | v.Range() | v.Box() | v.Opaque() | v.Lazy(_, "view") as sized:
            return t.lt(0, size(m, sized, node))
    return True


def size(m: Machine, value: Value, node: ast.AST) -> Term:
    match plain(value):
        case v.Str(term):
            return t.text_length(term)
        case v.Tuple(items):
            return len(items)
        case v.Box(term) | v.Lazy(_, "view", (v.Box(term), *_)):
            return heap.stored_length(m, term)
        case v.Range(start, stop, int() as step) if step:
            span = t.sub(stop, start) if step > 0 else t.sub(start, stop)
            return t.maximum(span if abs(step) == 1 else t.floor_div(t.add(span, abs(step) - 1), abs(step)), 0)
        case v.Opaque(term):
            escape.stir(m, node, escape.USE)
            return t.ite(t.eq(t.kind(term), t.IS_OTHER), heap.stored_length(m, term), t.text_length(term))
        case v.Either():
            return v.as_int(m.each_case(value, lambda case: v.Int(size(m, case, node)))) or 0
        case v.Instance() as instance:
            found = v.as_int(objects.special(m, instance, "__len__", node) or v.NULL)
            if found is not None:
                return found
        case v.Null() | v.Int() | v.Bool() | v.Real():
            m.require(False)
    return v.natural()


def as_number(m: Machine, value: Value) -> v.Int | v.Real | None:
    """An unknown value is read as a number. The caller says when it is one."""
    match plain(value):
        case v.Int() | v.Real() as found:
            return found
        case v.Bool(term):
            return v.Int(t.ite(term, 1, 0))
        case v.Opaque(term):
            if m.assume_integers:
                m.assume(t.not_(t.eq(t.kind(term), t.IS_FLOAT)))
            return v.Real(t.number(term), t.eq(t.kind(term), t.IS_INT))
    return None


def is_number(value: Value) -> Term:
    value = plain(value)
    return t.is_number(value.term) if isinstance(value, v.Opaque) else isinstance(value, v.NUMBERS)


def _nan(*numbers: v.Int | v.Real) -> Term:
    return t.or_(*(each.nan for each in numbers if isinstance(each, v.Real)))


def whole_part(number: v.Int | v.Real) -> Term:
    """The number as an integer, if it is one."""
    if isinstance(number, v.Int):
        return number.term
    if isinstance(number.term, Node) and number.term.op == "number":
        return t.integer(number.term.args[0])
    found = t.variable(t.INT)
    found.axiom = t.implies(number.whole, t.eq(found, number.term))
    return found


def is_none(value: Value) -> Term:
    match plain(value):
        case v.Either(test, yes, no):
            return t.ite(test, is_none(yes), is_none(no))
        case v.Opaque(term):
            return t.eq(t.kind(term), t.IS_NONE)
    return isinstance(value, v.Null)


def compare(m: Machine, op: ast.cmpop, left: Value, right: Value, node: ast.AST) -> Term:
    if isinstance(op, ast.Is | ast.IsNot) and v.NULL in (left, right):
        found = t.and_(is_none(left), is_none(right))
    elif isinstance(left, v.Either):
        return condition(m, left, lambda case: compare(m, op, case, right, node))
    elif isinstance(right, v.Either):
        return condition(m, right, lambda case: compare(m, op, left, case, node))
    elif isinstance(op, ast.Is | ast.IsNot):
        found = _identical(m, left, right, node)
    elif isinstance(op, ast.In | ast.NotIn):
        found = containers.contains(m, right, left, node)
    elif isinstance(op, ast.Eq | ast.NotEq):
        found = equal(m, left, right, node)
    else:
        return _ordered(m, op, plain(left), plain(right), node)
    return t.not_(found) if isinstance(op, ast.IsNot | ast.NotIn | ast.NotEq) else found


def _identical(m: Machine, left: Value, right: Value, node: ast.AST) -> Term:
    if isinstance(left, v.Bool) and isinstance(right, v.Bool):
        return t.eq(left.term, right.term)
    if isinstance(left, v.Box | v.Instance | v.Handle) and isinstance(right, v.Box | v.Instance | v.Handle):
        return t.eq(left.term, right.term)
    scalar = isinstance(right, v.Int | v.Bool | v.Str) and not isinstance(left, v.Instance)
    return t.and_(t.variable(t.BOOL), equal(m, left, right, node) if scalar else True)


def equal(m: Machine, left: Value, right: Value, node: ast.AST) -> Term:
    left, right = plain(left), plain(right)
    if isinstance(left, v.Either) or isinstance(right, v.Either):
        return compare(m, ast.Eq(), left, right, node)
    if isinstance(right, v.Opaque) or isinstance(left, v.Null):
        left, right = right, left
    if isinstance(left, v.Instance) or isinstance(right, v.Instance):
        escape.expose(m, v.Tuple((left, right)), node)
        return t.variable(t.BOOL)
    if isinstance(left, v.Opaque):
        escape.stir(m, node, escape.USE)
    one, other = as_number(m, left), as_number(m, right)
    numeric = t.and_(is_number(left), is_number(right))
    same = t.and_(t.not_(_nan(one, other)), t.eq(one.term, other.term)) if one and other else False
    match left, right:
        case _, v.Null():
            return is_none(left)
        case (_, v.Int() | v.Bool() | v.Real()) | (v.Int() | v.Bool() | v.Real(), _):
            return t.and_(numeric, same)
        case v.Str(a) | v.Opaque(a), v.Str(b):
            a, b = (b, a) if a == "" else (a, b)
            is_text = t.eq(t.kind(left.term), t.IS_TEXT) if isinstance(left, v.Opaque) else True
            return t.and_(is_text, t.le(t.text_length(a), 0) if b == "" else t.eq(a, b))
        case v.Opaque(a), v.Opaque(b):
            others = t.and_(t.eq(t.kind(a), t.IS_OTHER), t.eq(t.kind(b), t.IS_OTHER))
            return t.ite(numeric, same, t.ite(others, t.variable(t.BOOL), t.eq(a, b)))
        case v.Record(a), v.Record(b):
            return t.eq(a, b)
        case v.Tuple(ours), v.Tuple(theirs):
            pairs = zip(ours, theirs, strict=False)
            return len(ours) == len(theirs) and t.and_(*(equal(m, a, b, node) for a, b in pairs))
        case v.Box() | v.Opaque() | v.Tuple(), v.Box() | v.Tuple():
            escape.expose(m, v.Tuple((left, right)), node)
            sizes = size(m, left, node), size(m, right, node)
            alike = isinstance(left, v.Box) and isinstance(right, v.Box) and left.kind == right.kind == "list"
            return t.and_(t.eq(*sizes), t.or_(alike and t.eq(sizes[0], 0), t.variable(t.BOOL)))
        case (v.Str(), _) | (_, v.Str()):
            return False
    return t.variable(t.BOOL)


def _ordered(m: Machine, op: ast.cmpop, left: Value, right: Value, node: ast.AST) -> Term:
    if isinstance(left, v.Instance) and (found := objects.special(m, left, _ORDERS[type(op)], node, right)):
        return truth(m, found, node)
    if isinstance(op, ast.Gt | ast.GtE):
        left, right = right, left
    strict = isinstance(op, ast.Lt | ast.Gt)
    one, other = as_number(m, left), as_number(m, right)
    if isinstance(left, v.Opaque) or isinstance(right, v.Opaque):
        escape.stir(m, node, escape.USE)
    if one and other:
        # Two unknown values may be text or dates, whose order `number` then stands for.
        m.require(t.and_(t.eq(is_number(left), is_number(right)), t.not_(t.or_(is_none(left), is_none(right)))))
        return t.and_(t.not_(_nan(one, other)), (t.lt if strict else t.le)(one.term, other.term))
    if isinstance(a := v.literal(left), str) and isinstance(b := v.literal(right), str):
        return a < b if strict else a <= b
    if v.NULL in (left, right) or {type(left), type(right)} == {v.Str, v.Int}:
        m.require(False)
    escape.expose(m, v.Tuple((left, right)), node)
    return t.variable(t.BOOL)


def unary(m: Machine, op: ast.unaryop, value: Value, node: ast.AST) -> Value:
    if isinstance(op, ast.Not):
        return v.Bool(t.not_(truth(m, value, node)))
    if isinstance(value, v.Either):
        return m.each_case(value, lambda case: unary(m, op, case, node))
    number = as_number(m, value)
    if number is None or (isinstance(op, ast.Invert) and not isinstance(number, v.Int)):
        return _unknown(m, node, value)
    term = number.term if isinstance(op, ast.UAdd) else t.scale(number.term, -1)
    if isinstance(number, v.Int):
        return v.Int(t.add(term, -1) if isinstance(op, ast.Invert) else term)
    return s.choose(m.decide(is_number(value)), v.Real(term, number.whole, number.nan), not_a_number())


def _unknown(m: Machine, node: ast.AST, *operands: Value) -> Value:
    escape.release(m, v.Tuple(operands))
    escape.stir(m, node, escape.USE)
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
    name = f"__{_ARITHMETIC[type(op)][0]}__"
    if isinstance(left, v.Handle | v.Instance) and (found := objects.special(m, left, name, node, right)):
        return found
    if isinstance(op, ast.BitOr) and (isinstance(left, v.Hint | v.Library) or isinstance(right, v.Hint | v.Null)):
        return v.Hint("Union", (left, right))
    left, right = plain(left), plain(right)
    one, other = as_number(m, left), as_number(m, right)
    if not (one and other):
        return (
            _text(m, op, left, right, node) or containers.combine(m, op, left, right) or _unknown(m, node, left, right)
        )
    if isinstance(left, v.Bool) and isinstance(right, v.Bool) and isinstance(op, ast.BitAnd | ast.BitOr):
        return v.Bool((t.and_ if isinstance(op, ast.BitAnd) else t.or_)(left.term, right.term))
    numeric = m.decide(t.and_(is_number(left), is_number(right)))
    if isinstance(left, v.Opaque) or isinstance(right, v.Opaque):
        escape.stir(m, node, escape.USE)
    if numeric is not True and not isinstance(op, ast.Mult) and True in (is_number(left), is_number(right)):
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
        m.require(t.implies(numeric, t.or_(_nan(other), t.not_(t.eq(other.term, 0)))))
        if other.term == 0:
            return v.opaque()
    a, b = v.literal(one), v.literal(other)
    if v.NOT_CONSTANT not in (a, b) and not (isinstance(op, ast.Pow | ast.LShift) and abs(b) > _MAX_EXPONENT):
        try:
            return v.constant(_ARITHMETIC[type(op)][1](a, b))
        except (ArithmeticError, TypeError, ValueError):
            return v.opaque()
    whole = m.decide(t.and_(*(each.whole for each in (one, other) if isinstance(each, v.Real))))
    exact: Value | None = None
    if whole is not False and not isinstance(op, ast.Div):
        exact = _integers(m, op, whole_part(one), whole_part(other))
        if whole is True:
            return exact
        if not isinstance(exact, v.Int) or type(op) not in _EXACT:
            return s.choose(whole, exact, v.any_float())
    if type(op) not in _EXACT and not isinstance(op, ast.Div):
        return v.any_float()
    name, second = ("Add", t.scale(other.term, -1)) if isinstance(op, ast.Sub) else (type(op).__name__, other.term)
    rounded, nan = Node("rounded", (name, one.term, second), t.REAL), _nan(one, other)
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
            escape.expose(m, right, node)
            start, percent, rest = t.known_start(template).partition("%")
            tail = rest.rpartition("%")[2] if isinstance(template, str) else ""
            padded = tail[:1].isalpha() and (len(tail) > 1 or tail in "dfirx")
            return v.Str(t.concat(start, v.any_str(int(padded)).term))
    return None


def as_text(m: Machine, value: Value, node: ast.AST) -> Term:
    """What `str` gives."""
    known = v.literal(value)
    if isinstance(value, v.Str):
        return value.term
    if isinstance(value, v.Either):
        found = m.each_case(value, lambda case: v.Str(as_text(m, case, node)))
        return found.term if isinstance(found, v.Str) else v.any_str().term
    if known is not v.NOT_CONSTANT and not isinstance(known, tuple | float):
        return str(known)
    escape.expose(m, value, node)
    if isinstance(value, v.Opaque):
        other = t.ite(t.eq(t.kind(value.term), t.IS_OTHER), v.any_str().term, v.any_str(1).term)
        return t.ite(t.eq(t.kind(value.term), t.IS_TEXT), value.term, other)
    return v.any_str(int(isinstance(value, v.Int | v.Bool | v.Real | v.Tuple | v.Box | v.Record))).term
