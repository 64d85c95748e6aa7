"""`try` and `with`: the statements that catch the ways out of a block."""

from __future__ import annotations

import ast
from collections.abc import Callable

from tacit.checker.proofs import (
    escape,
    expressions,
    functions,
    linear,
    objects,
    operators,
    statements,
)
from tacit.checker.proofs import terms as t
from tacit.checker.proofs import values as v
from tacit.checker.proofs.machine import BREAK, CONTINUE, RAISE, RESULT, RETURN, Machine
from tacit.checker.proofs.state import State
from tacit.checker.proofs.values import Value

_WAYS_OUT = (RAISE, RETURN, BREAK, CONTINUE)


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


def finally_(m: Machine, run: Callable[[], None], clean_up: Callable[[str], None], on_raise: bool = True) -> None:
    """`clean_up` runs on each way out of `run`, and is told which, or "". After an exception it must raise again."""
    outer = m.exits
    with m.collecting() as raises, m.collecting() as returns, m.collecting() as breaks, m.collecting() as continues:
        ways = dict(zip(_WAYS_OUT, (raises, returns, breaks, continues), strict=True))
        with m.using(exits={way: states for way, states in ways.items() if on_raise or way != RAISE}):
            m.may_raise()
            run()
    ends = [m.state]
    for way, states in ways.items():
        if states:
            m.state = m.join(states)
            result = m.state.store.pop(RESULT, None)
            with m.using(exits=outer):
                if way == RAISE:
                    clean_up(way)
                    ends.append(m.state)
                    continue
                clean_up(way)
                if result:
                    m.state.store[RESULT] = result
                m.leave(way)
    m.state = ends[0]
    clean_up("")
    m.state = m.join([*ends[1:], m.state])


def run_try(m: Machine, node: ast.Try | ast.TryStar) -> None:
    def handled() -> None:
        if not node.handlers:
            return statements.run_block(m, node.body)
        raised = _catching(m, lambda: statements.run_block(m, node.body))
        statements.run_block(m, node.orelse)
        ends = [m.state]
        for handler in node.handlers:
            # Several handlers of an `except*` may run, one after another.
            m.state = (
                m.join([raised.copy(), *map(State.copy, ends[1:])]) if isinstance(node, ast.TryStar) else raised.copy()
            )
            if handler.name:
                statements.bind(m, handler.name, v.opaque(), handler)
            statements.run_block(m, handler.body)
            ends.append(m.state)
        m.state = raised
        if all(handler.type and ast.unparse(handler.type) != "BaseException" for handler in node.handlers):
            m.leave(RAISE)
        m.state = m.join(ends)
        return None

    def clean_up(way: str) -> None:
        statements.run_block(m, node.finalbody)
        if way == RAISE:
            m.leave(RAISE)

    if node.finalbody:
        finally_(m, handled, clean_up)
    else:
        handled()


def run_with(m: Machine, items: list[ast.withitem], body: list[ast.stmt], node: ast.With) -> None:
    if not items:
        return statements.run_block(m, body)
    item = items[0]
    expression = item.context_expr

    def inside(value: Value) -> None:
        for key in (node, item, expression):
            escape.fall_back(m, key)
        if item.optional_vars:
            statements.assign(m, item.optional_vars, value)
        run_with(m, items[1:], body, node)

    def manage(manager: Value) -> None:
        if isinstance(manager, v.Handle):
            linear.manage(m, manager, lambda: inside(manager), expression)
        elif isinstance(manager, v.Instance) and manager.cls.find("__enter__") and manager.cls.find("__exit__"):
            entered = objects.special(m, manager, "__enter__", expression) or v.NULL
            finally_(m, lambda: inside(entered), lambda way: _exit(m, manager, way, expression))
        elif isinstance(manager, v.Lazy) and manager.maker == "manager" and not functions.jumps_out(body):
            _generated(m, manager, inside, expression)
        else:
            escape.release(m, manager)
            escape.stir(m, expression)
            finally_(m, lambda: inside(v.opaque()), lambda way: _exit(m, manager, way, expression))

    m.each_case(expressions.evaluate(m, expression), manage)
    return None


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
        swallows = operators.truth(m, objects.special(m, manager, "__exit__", node, *details) or v.NULL, node)
    else:
        escape.stir(m, node)
        maker = expressions.library_name(m, node.func) if isinstance(node, ast.Call) else ""
        swallows = (not maker or maker.startswith("contextlib.")) and t.variable(t.BOOL)
    if way == RAISE:
        m.branch(swallows, lambda: None, lambda: m.leave(RAISE))
