"""Truth, length and comparison, as Python has them."""

from __future__ import annotations

import ast
from collections.abc import Callable

from tacit.checker.proofs import containers, escape, heap, objects
from tacit.checker.proofs import terms as t
from tacit.checker.proofs import values as v
from tacit.checker.proofs.machine import Machine
from tacit.checker.proofs.terms import Node, Term
from tacit.checker.proofs.values import Value

_ORDERS = {ast.Lt: "__lt__", ast.LtE: "__le__", ast.Gt: "__gt__", ast.GtE: "__ge__"}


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


def any_nan(*numbers: v.Int | v.Real) -> Term:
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
    same = t.and_(t.not_(any_nan(one, other)), t.eq(one.term, other.term)) if one and other else False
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
        return t.and_(t.not_(any_nan(one, other)), (t.lt if strict else t.le)(one.term, other.term))
    if isinstance(a := v.literal(left), str) and isinstance(b := v.literal(right), str):
        return a < b if strict else a <= b
    if v.NULL in (left, right) or {type(left), type(right)} == {v.Str, v.Int}:
        m.require(False)
    escape.expose(m, v.Tuple((left, right)), node)
    return t.variable(t.BOOL)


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
