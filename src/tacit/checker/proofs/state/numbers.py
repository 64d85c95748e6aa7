"""A value read as a number, or as None."""

from __future__ import annotations

from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.terms import Node, Term
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import Machine
from tacit.checker.proofs.state.values import Value


def plain(value: Value) -> Value:
    """A library's constant is some value, and the same one each time."""
    return v.Opaque(t.field(t.NONE, value.name)) if isinstance(value, v.Library) else value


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
