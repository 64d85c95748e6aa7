"""Equality, order and membership."""

from __future__ import annotations

import ast

from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.terms import Node, Term
from tacit.checker.proofs.objects import operators
from tacit.checker.proofs.state import heap, names, numbers
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import Machine
from tacit.checker.proofs.state.values import Value
from tacit.checker.proofs.unfollowed import callbacks, releasing
from tacit.checker.python.special_methods import OPERATORS

_PRESENT = v.Str("in")


def compare(m: Machine, op: ast.cmpop, left: Value, right: Value, node: ast.AST) -> Term:
    if isinstance(op, ast.Is | ast.IsNot) and v.NULL in (left, right):
        found = t.and_(numbers.is_none(left), numbers.is_none(right))
    elif isinstance(left, v.Either):
        return operators.condition(m, left, lambda case: compare(m, op, case, right, node))
    elif isinstance(right, v.Either):
        return operators.condition(m, right, lambda case: compare(m, op, left, case, node))
    elif isinstance(op, ast.Is | ast.IsNot):
        found = _identical(m, left, right, node)
    elif isinstance(op, ast.In | ast.NotIn):
        found = contains(m, right, left, node)
    elif isinstance(op, ast.Eq | ast.NotEq):
        found = equal(m, left, right, node)
    else:
        return _ordered(m, op, numbers.plain(left), numbers.plain(right), node)
    return t.not_(found) if isinstance(op, ast.IsNot | ast.NotIn | ast.NotEq) else found


def _identical(m: Machine, left: Value, right: Value, node: ast.AST) -> Term:
    if isinstance(left, v.Bool) and isinstance(right, v.Bool):
        return t.eq(left.term, right.term)
    if isinstance(left, v.Container | v.Instance | v.Handle) and isinstance(right, v.Container | v.Instance | v.Handle):
        return t.eq(left.term, right.term)
    right = names.member_value(m, right)
    scalar = isinstance(right, v.Int | v.Bool | v.Str) and not isinstance(left, v.Instance)
    return t.and_(t.variable(t.BOOL), equal(m, left, right, node) if scalar else True)


def equal(m: Machine, left: Value, right: Value, node: ast.AST) -> Term:
    left, right = (numbers.plain(names.member_value(m, each)) for each in (left, right))
    if isinstance(left, v.Either) or isinstance(right, v.Either):
        return compare(m, ast.Eq(), left, right, node)
    if isinstance(right, v.Opaque) or isinstance(left, v.Null):
        left, right = right, left
    if isinstance(left, v.Instance) or isinstance(right, v.Instance):
        callbacks.looked_at(m, v.Tuple((left, right)), node)
        return t.variable(t.BOOL)
    if isinstance(left, v.Opaque):
        callbacks.may_run(m, node, releasing.USE)
    one, other = numbers.as_number(m, left), numbers.as_number(m, right)
    numeric = t.and_(numbers.is_number(left), numbers.is_number(right))
    same = t.and_(t.not_(numbers.any_nan(one, other)), t.eq(one.term, other.term)) if one and other else False
    match left, right:
        case _, v.Null():
            return numbers.is_none(left)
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
        case v.Container() | v.Opaque() | v.Tuple(), v.Container() | v.Tuple():
            callbacks.looked_at(m, v.Tuple((left, right)), node)
            sizes = operators.size(m, left, node), operators.size(m, right, node)
            alike = (
                isinstance(left, v.Container) and isinstance(right, v.Container) and left.kind == right.kind == "list"
            )
            return t.and_(t.eq(*sizes), t.or_(alike and t.eq(sizes[0], 0), t.variable(t.BOOL)))
        case (v.Str(), _) | (_, v.Str()):
            return False
    return t.variable(t.BOOL)


def _ordered(m: Machine, op: ast.cmpop, left: Value, right: Value, node: ast.AST) -> Term:
    if isinstance(left, v.Instance) and (
        found := operators.special(m, left, f"__{OPERATORS[type(op)]}__", node, right)
    ):
        return operators.truth(m, found, node)
    if isinstance(op, ast.Gt | ast.GtE):
        left, right = right, left
    strict = isinstance(op, ast.Lt | ast.Gt)
    one, other = numbers.as_number(m, left), numbers.as_number(m, right)
    if isinstance(left, v.Opaque) or isinstance(right, v.Opaque):
        callbacks.may_run(m, node, releasing.USE)
    if one and other:
        # Two unknown values may be text or dates, whose order `number` then stands for.
        alike = t.eq(numbers.is_number(left), numbers.is_number(right))
        m.require(t.and_(alike, t.not_(t.or_(numbers.is_none(left), numbers.is_none(right)))))
        return t.and_(t.not_(numbers.any_nan(one, other)), (t.lt if strict else t.le)(one.term, other.term))
    if isinstance(a := v.literal(left), str) and isinstance(b := v.literal(right), str):
        return a < b if strict else a <= b
    if v.NULL in (left, right) or {type(left), type(right)} == {v.Str, v.Int}:
        m.require(False)
    callbacks.looked_at(m, v.Tuple((left, right)), node)
    return t.variable(t.BOOL)


def member(m: Machine, box: v.Container, key: Value) -> Value:
    """Note that a dict or a set has this key, until it changes."""
    heap.remembered(m, box.term, v.Tuple((_PRESENT, key)), lambda: v.TRUE)
    return key


def contains(m: Machine, container: Value, item: Value, node: ast.AST) -> Term:
    if isinstance(container, v.Lazy):
        container = m.collect(container, node)
    if isinstance(container, v.Container):
        callbacks.looked_at(m, item, node)
    items = heap.contents(m, container).exact if isinstance(container, v.Container) else heap.exact_items(m, container)
    if items is not None:
        return t.or_(*(equal(m, item, each, node) for each in items))
    match container, item:
        case v.Range(start, stop, int() as step), v.Int(term) if step:
            inside = (
                t.and_(t.le(start, term), t.lt(term, stop)) if step > 0 else t.and_(t.lt(stop, term), t.le(term, start))
            )
            return t.and_(inside, abs(step) == 1 or t.eq(t.mod(t.sub(term, start), abs(step)), 0))
        case (v.Str(text), v.Str(part) | v.Opaque(part)):
            return (
                part in text
                if isinstance(text, str) and isinstance(part, str)
                else Node("contains", (text, part), t.BOOL)
            )
        case v.Instance(), _ if found := operators.special(m, container, "__contains__", node, item):
            return operators.truth(m, found, node)
        case v.Container(term) | v.Opaque(term), _:
            callbacks.looked_at(m, v.Tuple((container, item)), node)
            if isinstance(container, v.Opaque):
                callbacks.may_run(m, node)
            found = heap.remembered(m, term, v.Tuple((_PRESENT, item)), v.any_bool)
            filled = t.or_(
                t.lt(0, operators.size(m, container, node)), isinstance(container, v.Opaque) and item != v.Str("")
            )
            present = t.and_(operators.truth(m, found, node), filled)
            if isinstance(container, v.Opaque) and isinstance(item, v.Str):
                return t.ite(t.eq(t.kind(term), t.IS_TEXT), Node("contains", (term, item.term), t.BOOL), present)
            return present
    callbacks.looked_at(m, v.Tuple((container, item)), node)
    return t.variable(t.BOOL)
