"""Linear handles: one owner, lent to helpers, ended exactly once on every normal path, and dead afterwards."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable

from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.terms import Node, Term
from tacit.checker.proofs.state import unwinding
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import CAPABILITIES, RAISE, Machine
from tacit.checker.proofs.state.store import ENDED, OWED, Key, State
from tacit.checker.proofs.state.values import Value


def _slot(state: State, handle: Term, slot: str) -> Term:
    found = state.store.get((handle, slot))
    return found.term if isinstance(found, v.Bool) else slot == ENDED


def _endings(m: Machine, handle: v.Handle) -> str:
    enders = [f"{name}()" for name, each in m.world.api.handles[handle.type].operations.items() if each.ends]
    return " or ".join(["a `with` block", *enders])


def _born(m: Machine, handle: v.Handle) -> str:
    line = getattr(m.linear_handles.get(handle.term, (None, None))[1], "lineno", None)
    return f"the {handle.type} handle" + (f" from line {line}" if line else "")


def begin(m: Machine, handle: v.Handle, node: ast.AST) -> None:
    m.linear_handles[handle.term] = handle, m.site(node)
    m.state.store[handle.term, OWED], m.state.store[handle.term, ENDED] = v.TRUE, v.FALSE


def use(m: Machine, handle: v.Handle, node: ast.AST, ending: bool = False) -> None:
    if handle.linear and CAPABILITIES in m.owing:
        ended = m.decide(_slot(m.state, handle.term, ENDED))
        state = "has already ended" if ended is True else "may have ended already"
        message = f"{_born(m, handle)} {state}, and is {'ended again' if ending else 'used'} here{m.route()}"
        fix = (
            f"End it once, by {_endings(m, handle)}, and not by both."
            if ending
            else "Move this before its end, or request a new handle."
        )
        m.owe("linear", node, t.not_(ended), message, fix)


def end(m: Machine, handle: v.Handle) -> None:
    if handle.linear:
        # If the ending fails, a handler may end it another way or leave it.
        m.state.store[handle.term, OWED] = v.FALSE
        m.may_raise()
        m.state.store[handle.term, ENDED] = v.TRUE


def may_raise_harmlessly(m: Machine) -> None:
    """A `print` after the end of a handle does not make a handler's own ending a second one."""
    entry = m.try_entry
    if RAISE in m.exits:
        with m.using(state=m.state.copy()):
            for handle in m.linear_handles:
                if entry and (handle, ENDED) in m.state.store:
                    m.state.store[handle, ENDED] = entry.store.get((handle, ENDED), v.FALSE)
            m.may_raise()


def manage(m: Machine, handle: v.Handle, block: Callable[[], None], node: ast.AST) -> None:
    if not handle.linear:
        return block()

    def clean_up(way: str) -> None:
        if way != RAISE:
            use(m, handle, node, ending=True)
        m.state.store[handle.term, OWED], m.state.store[handle.term, ENDED] = v.FALSE, v.TRUE
        m.leave(RAISE) if way == RAISE else m.may_raise()

    use(m, handle, node)
    # An exception that nothing catches ends the snippet, so the many states in which one may arise are not kept.
    return unwinding.finally_(m, block, clean_up, on_raise=RAISE in m.exits)


def unwind(state: State, start: int) -> None:
    """An exception ends the open handles that were made in the code that it leaves."""
    for key in [key for key in state.store if key[1] == OWED and isinstance(key[0], Node) and key[0].newest > start]:
        state.store[key] = v.FALSE


def settle(m: Machine, since: int = 0, only: Iterable[Node] | None = None) -> None:
    """The handles made since then can no longer be ended after this point."""
    for term in m.linear_handles if only is None else only:
        handle, site = m.linear_handles[term]
        if term.newest > since and CAPABILITIES in m.owing:
            owed = m.decide(_slot(m.state, term, OWED))
            message = f"this {handle.type} handle is {'never ended' if owed is True else 'not ended on every path'}"
            fix = f"End it exactly once on every path, in this snippet, by {_endings(m, handle)}."
            with m.using(foreign=False):
                m.owe("linear", site, t.not_(owed), message, fix)


def _handles(value: Value) -> list[v.Handle]:
    if isinstance(value, v.Tuple | v.Either):
        parts = value.items if isinstance(value, v.Tuple) else (value.yes, value.no)
        return [handle for part in parts for handle in _handles(part)]
    if isinstance(value, v.Method):
        return _handles(value.receiver)
    return [value] if isinstance(value, v.Handle) and value.linear else []


def forbid(m: Machine, value: Value, node: ast.AST, how: str) -> None:
    if m.linear_handles and CAPABILITIES in m.owing:
        for handle in _handles(value):
            if _slot(m.state, handle.term, ENDED) is not True:
                message = f"{_born(m, handle)} is linear, so it cannot be {how}{m.route()}"
                m.refuse("linear", node, message, "Keep it in one variable, and pass it to the helpers that need it.")


def check_binding(m: Machine, key: Key, value: Value, node: ast.AST) -> None:
    for case in v.cases(value):
        if isinstance(case, v.Tuple):
            forbid(m, case, node, "stored in a tuple")
        elif isinstance(case, v.Handle) and case.linear:
            frames = {key[0], 0, *_frames(m)}
            holders = [other for other, held in m.state.store.items() if other[0] in frames and case in v.cases(held)]
            if any(other != key for other in holders):
                forbid(m, case, node, "copied to a second variable")


def _frames(m: Machine) -> Iterable[int]:
    frame = m.frame
    while frame.parent:
        yield frame.number
        frame = frame.parent
