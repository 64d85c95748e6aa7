"""Truth, length and text, and the special methods that give them."""

from __future__ import annotations

import ast
from collections.abc import Callable

from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.terms import Term
from tacit.checker.proofs.state import classes, heap, numbers
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import Machine
from tacit.checker.proofs.state.values import Arguments, Value
from tacit.checker.proofs.unfollowed import callbacks, releasing


def condition(m: Machine, value: Value, test: Callable[[Value], Term]) -> Term:
    found = m.each_case(value, lambda case: v.Bool(test(case)))
    return found.term if isinstance(found, v.Bool) else False


def truth(m: Machine, value: Value, node: ast.AST) -> Term:
    match numbers.plain(value):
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
            found = special(m, instance, "__bool__", node) or special(m, instance, "__len__", node)
            return truth(m, found, node) if found else not classes.is_foreign(instance.cls) or t.variable(t.BOOL)
        case v.Str() | v.Tuple() | v.Range() | v.Container() | v.Opaque() | v.Lazy(_, "view") as sized:
            return t.lt(0, size(m, sized, node))
        case other if isinstance(other, v.Callee | v.Location | v.Record | v.Handle | v.Lazy):
            return True
    return t.variable(t.BOOL)


def size(m: Machine, value: Value, node: ast.AST) -> Term:
    match numbers.plain(value):
        case v.Str(term):
            return t.text_length(term)
        case v.Tuple(items):
            return len(items)
        case v.Container(term) | v.Lazy(_, "view", (v.Container(term), *_)):
            return heap.stored_length(m, term)
        case v.Range(start, stop, int() as step) if step:
            span = t.sub(stop, start) if step > 0 else t.sub(start, stop)
            return t.maximum(span if abs(step) == 1 else t.floor_div(t.add(span, abs(step) - 1), abs(step)), 0)
        case v.Opaque(term):
            callbacks.may_run(m, node, releasing.USE)
            return t.ite(t.eq(t.kind(term), t.IS_OTHER), heap.stored_length(m, term), t.text_length(term))
        case v.Either():
            return v.as_int(m.each_case(value, lambda case: v.Int(size(m, case, node)))) or 0
        case v.Instance() as instance:
            found = v.as_int(special(m, instance, "__len__", node) or v.NULL)
            if found is not None:
                return found
        case v.Null() | v.Int() | v.Bool() | v.Real():
            m.require(False)
    return v.natural()


def as_text(m: Machine, value: Value, node: ast.AST) -> Term:
    """What `str` gives."""
    known = v.literal(value)
    if isinstance(value, v.Str):
        return value.term
    if isinstance(value, v.Location):
        return value.text
    if isinstance(value, v.Either):
        found = m.each_case(value, lambda case: v.Str(as_text(m, case, node)))
        return found.term if isinstance(found, v.Str) else v.any_str().term
    if known is not v.NOT_CONSTANT and not isinstance(known, tuple | float):
        return str(known)
    callbacks.looked_at(m, value, node)
    if isinstance(value, v.Opaque):
        other = t.ite(t.eq(t.kind(value.term), t.IS_OTHER), v.any_str().term, v.any_str(1).term)
        return t.ite(t.eq(t.kind(value.term), t.IS_TEXT), value.term, other)
    return v.any_str(int(isinstance(value, v.Int | v.Bool | v.Real | v.Tuple | v.Container | v.Record))).term


def special(m: Machine, target: Value, name: str, node: ast.AST, *args: Value, open: bool = False) -> Value | None:
    """Call a special method, if the prover knows the one that would run."""
    if isinstance(target, v.Handle):
        operation = m.world.api.handles[target.type].operations.get(name)
        return m.perform(operation, target, Arguments(list(args)), node) if operation else None
    if isinstance(target, v.Instance) and (method := target.cls.find(name)):
        return m.call(method, Arguments([target, *args], {}, open), node)
    return None
