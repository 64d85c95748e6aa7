"""`try` and `with`: the statements that catch the ways out of a block."""

from __future__ import annotations

import ast
from collections.abc import Callable

from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.objects import functions, operators
from tacit.checker.proofs.state import linear, names, unwinding
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import RAISE, RESULT, Machine
from tacit.checker.proofs.state.store import State
from tacit.checker.proofs.state.values import Value
from tacit.checker.proofs.syntax import targets
from tacit.checker.proofs.unfollowed import callbacks


def _catching(m: Machine, run: Callable[[], None]) -> State:
    """Run some code, and give the state in which an exception leaves it."""
    start, entry = t.serial(), m.state.copy()
    with m.collecting() as raised, m.using(exits={**m.exits, RAISE: raised}, try_entry=entry):
        m.may_raise()
        run()
    for state in raised:
        state.store.pop(RESULT, None)
        linear.unwind(state, start)
    return m.join(raised)


def run_try(m: Machine, node: ast.Try | ast.TryStar) -> None:
    def handled() -> None:
        if not node.handlers:
            return m.run_block(node.body)
        raised = _catching(m, lambda: m.run_block(node.body))
        m.run_block(node.orelse)
        ends = [m.state]
        for handler in node.handlers:
            # Several handlers of an `except*` may run, one after another.
            m.state = (
                m.join([raised.copy(), *map(State.copy, ends[1:])]) if isinstance(node, ast.TryStar) else raised.copy()
            )
            if handler.name:
                targets.bind(m, handler.name, v.opaque(), handler)
            m.run_block(handler.body)
            ends.append(m.state)
        m.state = raised
        if all(handler.type and names.library_name(m, handler.type) != "BaseException" for handler in node.handlers):
            m.leave(RAISE)
        m.state = m.join(ends)
        return None

    def clean_up(way: str) -> None:
        m.run_block(node.finalbody)
        if way == RAISE:
            m.leave(RAISE)

    if node.finalbody:
        unwinding.finally_(m, handled, clean_up)
    else:
        handled()


def run_with(m: Machine, node: ast.With) -> None:
    item, *others = node.items
    body: list[ast.stmt] = [ast.copy_location(ast.With(others, node.body), node)] if others else node.body
    expression = item.context_expr

    def inside(value: Value) -> None:
        if item.optional_vars:
            m.assign(item.optional_vars, value)
        m.run_block(body)

    def manage(manager: Value) -> None:
        if isinstance(manager, v.Handle):
            linear.manage(m, manager, lambda: inside(manager), expression)
        elif isinstance(manager, v.Instance) and manager.cls.find("__enter__") and manager.cls.find("__exit__"):
            entered = operators.special(m, manager, "__enter__", expression) or v.NULL
            unwinding.finally_(m, lambda: inside(entered), lambda way: _exit(m, manager, way, expression))
        elif isinstance(manager, v.Lazy) and manager.maker == "manager" and not functions.jumps_out(body):
            _generated(m, manager, inside, expression)
        else:
            m.release(manager)
            callbacks.may_run(m, expression)
            unwinding.finally_(m, lambda: inside(v.opaque()), lambda way: _exit(m, manager, way, expression))

    m.each_case(m.evaluate(expression), manage)


def _generated(m: Machine, manager: v.Lazy, inside: Callable[[Value], None], node: ast.AST) -> None:
    """A `@contextmanager`: the block runs at its `yield`, and raises there."""
    here = m.here()

    def at_yield(value: Value) -> None:
        with m.using(**{**here, "exits": {way: found for way, found in m.exits.items() if way == RAISE}}):
            inside(value)

    with m.using(on_yield=at_yield):
        functions.enter(m, manager.parts[0], manager.parts[1], node)


def _exit(m: Machine, manager: Value, way: str, node: ast.expr) -> None:
    if isinstance(manager, v.Instance) and manager.cls.find("__exit__"):
        details = [v.opaque() if way == RAISE else v.NULL for _ in range(3)]
        swallows = operators.truth(m, operators.special(m, manager, "__exit__", node, *details) or v.NULL, node)
    else:
        callbacks.may_run(m, node)
        maker = names.library_name(m, node.func) if isinstance(node, ast.Call) else ""
        swallows = (not maker or maker.startswith("contextlib.")) and t.variable(t.BOOL)
    if way == RAISE:
        m.branch(swallows, lambda: None, lambda: m.leave(RAISE))
