"""Recursion. The functions of a cycle share one entry state and one summary, and are run in rounds until those settle.

So the cost follows the size of the cycle, and not the number of paths through it.
"""

from __future__ import annotations

import ast
from typing import Any, TypeVar

from tacit.checker.python.scopes import LexicalScope
from tacit.checker.reach.state.machine import RESULT, Activation, Machine
from tacit.checker.reach.state.store import Delta
from tacit.checker.reach.state.values import EMPTY, Cell, Slots, Value, join

K = TypeVar("K")
_CODE = ("function", "bound", "partial")


class Member:
    """A function of a cycle, with all the arguments that it gets."""

    def __init__(self, call: Activation) -> None:
        self.call = call
        self.bound: Slots = {}
        self.result = EMPTY
        self.outcome: Delta | None = None


class Cycle:
    def __init__(self, head: Activation) -> None:
        self.head = head  # its outermost call
        self.members: dict[Any, Member] = {}
        self.entry: Delta = {}
        self.arrivals: list[Delta] = []  # the states at its calls, until they are joined into `entry`
        self.summary: Delta = {}  # what a call of a member may do
        self.is_watched = False  # a handler inside it may see a member fail halfway
        self.changed = False


def identity(function: Cell, bound: Slots) -> Any:
    """A helper that is entered again with other code to run, as in `retry(lambda: retry(f))`, is not recursing."""
    code = [atom.detail for value in bound.values() for atom in value if type(atom) is Cell and atom.kind in _CODE]
    return (function, frozenset(code)) if code else function


def cycle_of(m: Machine, function: Cell, bound: Slots) -> Cycle | None:
    cycle: Cycle | None = m.cycles.get(function.scope)
    if cycle is None and (head := m.active.get(identity(function, bound))):
        cycle = head.cycle = head.cycle or Cycle(head)
        _admit(m, cycle, function.scope)
    return cycle


def _admit(m: Machine, cycle: Cycle, scope: LexicalScope) -> None:
    if m.cycles.get(scope) is not cycle:
        m.cycles[scope], cycle.changed = cycle, True


def call_within(m: Machine, cycle: Cycle, function: Cell, bound: Slots, node: Any) -> Value:
    """A call within a cycle: a later round will cover it, and what the cycle is known to do so far happens here."""
    store, head = m.store, cycle.head
    for call in m.stack[m.stack.index(head) + 1 :]:
        call.is_provisional = True
        if call.cycle:
            for scope in [scope for scope, inner in m.cycles.items() if inner is call.cycle]:
                _admit(m, cycle, scope)
            call.cycle = None
        if type(call.function.scope.node) is ast.FunctionDef:
            _admit(m, cycle, call.function.scope)
    if store.watchers > head.watchers and not cycle.is_watched:
        cycle.is_watched = cycle.changed = True
    m.spend((len(store.trail) - head.mark) // 16 + len(cycle.summary) // 8)
    member = _member(cycle, Activation(function, node, m.frame.scope, store), bound)
    cycle.arrivals.append(store.since(head.mark) | {RESULT: EMPTY.union((function,), *bound.values())})
    for key, value in cycle.summary.items():
        store.add(key, value)
    return member.result


def _member(cycle: Cycle, call: Activation, bound: Slots) -> Member:
    key = identity(call.function, bound)
    if key not in cycle.members:
        cycle.members[key], cycle.changed = Member(call), True
    member = cycle.members[key]
    cycle.changed |= _grow(member.bound, bound)
    return member


def _grow(known: dict[K, Value], more: dict[K, Value]) -> bool:
    grown = {key: both for key, value in more.items() if (both := join(known.get(key, EMPTY), value)) != known.get(key)}
    known.update(grown)
    return bool(grown)


def settle(m: Machine, cycle: Cycle, bound: Slots) -> Delta | None:
    """The state after the head's call. It is cut short if the cycle turns out to be part of a larger one."""
    head = cycle.head
    first = _member(cycle, head, bound)
    backwards = False
    while cycle.changed or cycle.arrivals:
        cycle.changed = False
        # Arguments flow down and results flow up, so the rounds go in turn each way.
        order = list(cycle.members.values())[:: -1 if backwards else 1]
        for member in order:
            known = len(cycle.members)
            _take_arrivals(m, cycle)
            _run_member(m, cycle, member)
            if head.cycle is not cycle:
                return {}
            order += list(cycle.members.values())[known:]
        _take_arrivals(m, cycle)
        backwards = not backwards
    for scope in [scope for scope, each in m.cycles.items() if each is cycle]:
        del m.cycles[scope]
    return None if first.outcome is None else cycle.entry | first.outcome


def _take_arrivals(m: Machine, cycle: Cycle) -> None:
    for arrival in cycle.arrivals:
        m.spend(len(arrival) // 8)
        state = m.store.collected(arrival)
        del state[RESULT]
        cycle.changed |= _grow(cycle.entry, m.store.weakened(state.items()))
    cycle.arrivals.clear()


def _run_member(m: Machine, cycle: Cycle, member: Member) -> None:
    store, call, is_watched = m.store, member.call, cycle.is_watched
    store.apply(cycle.entry)
    if call is not cycle.head:
        m.stack.append(call)
    first_write = len(store.log)
    store.watchers += is_watched
    cycle.head.watchers += is_watched
    member.outcome = m.run_body(call.function, dict(member.bound), None)
    store.watchers -= is_watched
    cycle.head.watchers -= is_watched
    if call is not cycle.head:
        m.stack.pop()
    effects = (member.outcome or {}).items()
    done = store.weakened([*store.log[first_write:], *effects]) if is_watched else dict(effects)
    if not store.watchers:
        del store.log[first_write:]
    done = m.retired(done, None, many=True)
    store.undo(cycle.head.mark)
    result = join(member.result, done.pop(RESULT, EMPTY))
    cycle.changed |= _grow(cycle.summary, done) | (result != member.result)
    member.result = result
