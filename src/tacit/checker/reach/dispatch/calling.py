"""Calling a value, for every kind of value."""

from __future__ import annotations

from typing import Any, assert_never

from tacit.checker.reach.dispatch import classes
from tacit.checker.reach.library import calls, wrappers
from tacit.checker.reach.objects import functions
from tacit.checker.reach.rules import classified, mistakes
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import FUNCTION, SELF
from tacit.checker.reach.state.values import EMPTY, Args, Atom, Cell, Handle, Lib, Record, Scalar, Value, of


def call(m: Machine, callee: Value, args: Args, node: Any) -> Value:
    if not callee:  # an item of something empty, or the result of a recursion that has none yet
        m.call_unknown(args, node)
        return EMPTY
    classified.refuse(m, callee, node, "called")
    if m.vaults:
        mistakes.check_callee(m, callee, args, node)
    return m.each(callee, lambda atom: _call(m, atom, args, node))


def _call(m: Machine, atom: Atom, args: Args, node: Any) -> Value:
    match atom:
        case Lib():
            return calls.call(m, atom.path, args, node)
        case Cell():
            return _call_cell(m, atom, args, node)
        case Scalar("any"):
            return m.call_unknown(args, node)
        case Scalar() | Handle() | Record():
            return EMPTY
        case _:
            assert_never(atom)


def _call_cell(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    if cell.kind == "function":
        return functions.invoke(m, cell, args, node)
    if cell.kind == "class":
        return classes.construct(m, cell, args, node)
    if cell.kind == "bound":
        receiver = m.store.get(cell, SELF)
        if cell.variety:
            return m.call_method(receiver, cell.variety, args, node, native=True)
        return call(m, m.store.get(cell, FUNCTION), args.after(receiver), node)
    if cell.custom:
        return m.call_method(of(cell), "__call__", args, node)
    return wrappers.call(m, cell, args, node)
