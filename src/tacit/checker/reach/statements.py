"""Statements."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from tacit.checker.reach import (
    attributes,
    classes,
    containers,
    contexts,
    expressions,
    functions,
    handles,
    iteration,
    narrowing,
    operators,
    variables,
)
from tacit.checker.reach.machine import Exits, Machine
from tacit.checker.reach.memory import RAISED
from tacit.checker.reach.store import CROWD, Delta
from tacit.checker.reach.values import CONTENT, EMPTY, ITEMS, NONE, PLAIN, Args, Lib, Value, cells, is_only, of
from tacit.checker.scopes import caught_names, imported_names


def run(m: Machine, body: list[ast.stmt]) -> None:
    for node in body:
        if not m.store.live:
            return
        m.spend(2)
        if m.store.crowding and type(node) in (ast.Expr, ast.Assign, ast.AugAssign):
            _run_folding(m, node)
        else:
            _RULES[type(node)](m, node)


def _run_folding(m: Machine, node: ast.stmt) -> None:
    """Line after line that adds an object to one container would otherwise take quadratic time."""
    store = m.store
    mark, crowding = len(store.trail), store.crowding
    _RULES[type(node)](m, node)
    if store.live and store.crowding > crowding:
        m.spend((store.crowding - crowding) // 8)
        delta = store.since(mark)
        store.undo(mark)
        store.apply(store.folded(delta, CROWD))


def assign(m: Machine, target: Any, value: Value) -> None:
    kind = type(target)
    if kind is ast.Name:
        variables.assign(m, target.id, value, target)
    elif kind is ast.Attribute:
        attributes.put(m, expressions.evaluate(m, target.value), target.attr, value, target)
    elif kind is ast.Subscript:
        owner = expressions.evaluate(m, target.value)
        containers.set_item(m, owner, expressions.evaluate(m, target.slice), value, target)
    else:
        starred = [type(each) is ast.Starred for each in target.elts]
        for each, part in zip(target.elts, iteration.unpack(m, value, starred, target), strict=True):
            assign(m, each.value if type(each) is ast.Starred else each, part)


def _assign(m: Machine, node: ast.Assign) -> None:
    value = expressions.evaluate_named(m, node.value)
    if is_only(value, "request"):
        handles.refuse_unopened(m, value, node)
    for target in node.targets:
        assign(m, target, value)


def _annotated(m: Machine, node: ast.AnnAssign) -> None:
    if node.value:
        assign(m, node.target, expressions.evaluate_named(m, node.value))
    if m.frame.scope.inline or m.frame.scope.parent is None:
        expressions.annotation(m, node.annotation)


def _augmented(m: Machine, node: ast.AugAssign) -> None:
    target = node.target

    def updated(old: Value) -> Value:
        return operators.in_place(m, old, node.op, expressions.evaluate(m, node.value), node)

    if isinstance(target, ast.Name):
        variables.assign(m, target.id, updated(variables.load(m, target)), target)
    elif isinstance(target, ast.Attribute):
        owner = expressions.evaluate(m, target.value)
        attributes.put(m, owner, target.attr, updated(attributes.get(m, owner, target.attr, target)), target)
    else:
        owner, key = expressions.evaluate(m, target.value), expressions.evaluate(m, target.slice)
        containers.set_item(m, owner, key, updated(containers.get_item(m, owner, key, target) or PLAIN), target)


def _delete(m: Machine, node: Any) -> None:
    for target in node.targets if type(node) is ast.Delete else node.elts:
        if type(target) is ast.Name:
            variables.delete(m, target.id, target)
        elif type(target) is ast.Attribute:
            attributes.put(m, expressions.evaluate(m, target.value), target.attr, None, target)
        elif type(target) is ast.Subscript:
            owner = expressions.evaluate(m, target.value)
            containers.set_item(m, owner, expressions.evaluate(m, target.slice), None, target)
        else:
            _delete(m, target)


def _if(m: Machine, node: ast.If) -> None:
    store, ends = m.store, []
    start, rest = len(store.trail), [node]
    # A chain of `elif` is a loop here, so that its length costs no depth.
    while store.live and len(rest) == 1 and type(rest[0]) is ast.If:
        node = rest[0]
        test = narrowing.test(m, node.test)
        if not store.live:
            break
        mark = len(store.trail)
        narrowing.assume(m, test, True)
        run(m, node.body)
        if store.live:
            ends.append(store.since(start))
        store.undo(mark)
        narrowing.assume(m, test, False)
        rest = node.orelse  # type: ignore[assignment]
    run(m, rest)  # type: ignore[arg-type]
    if store.live:
        ends.append(store.since(start))
    store.undo(start)
    m.settle(ends)


def _match(m: Machine, node: ast.Match) -> None:
    store, ends = m.store, []
    subject = expressions.evaluate(m, node.subject)
    if not store.live:
        return
    start = len(store.trail)
    for case in node.cases:
        if not store.live:
            break
        mark = len(store.trail)
        matched, rest = narrowing.split(m, case.pattern, subject)
        refused: Delta = {}
        if matched is not None:
            if type(node.subject) is ast.Name and matched != subject:
                variables.assign(m, node.subject.id, matched, None)
            narrowing.bind_pattern(m, case.pattern, matched)
            if case.guard and store.live:
                test = narrowing.test(m, case.guard)
                refused = store.since(mark)
                narrowing.assume(m, test, True)
            run(m, case.body)
            if store.live:
                ends.append(store.since(start))
        store.undo(mark)
        if case.guard:
            store.apply(store.weakened(refused.items()))
        elif rest is None:
            store.live = False
        elif rest != subject:
            subject = rest
            if type(node.subject) is ast.Name:
                variables.assign(m, node.subject.id, rest, None)
    if store.live:
        ends.append(store.since(start))
    store.undo(start)
    m.settle(ends)


def _while(m: Machine, node: ast.While) -> None:
    def turn() -> None:
        test = narrowing.test(m, node.test)
        if m.store.live:
            mark = len(m.store.trail)
            narrowing.assume(m, test, False)
            m.jump("done")
            m.store.undo(mark)
            narrowing.assume(m, test, True)
            run(m, node.body)

    exits = m.repeat(node, turn)
    exits.pop("turned", None)
    _leave_loop(m, exits, node.orelse)


def _for(m: Machine, node: ast.For) -> None:
    def turn(item: Value) -> None:
        assign(m, node.target, item)
        run(m, node.body)

    exits = iteration.loop(m, expressions.evaluate(m, node.iter), turn, node)
    if m.store.live:
        _leave_loop(m, exits, node.orelse)


def _leave_loop(m: Machine, exits: Exits, orelse: list[ast.stmt]) -> None:
    store = m.store
    ends = [exits.pop("break")] if "break" in exits else []
    done = exits.pop("done", None)
    if exits:
        m.resume({**exits, "next": {}})
    if done is not None and (orelse or done or ends):
        mark = len(store.trail)
        store.apply(done)
        run(m, orelse)
        if store.live:
            ends.append(store.since(mark))
        store.undo(mark)
    elif done is not None:
        return
    m.settle(ends)


def _return(m: Machine, node: ast.Return) -> None:
    value = expressions.evaluate(m, node.value) if node.value else NONE
    for generator in m.frame.generator if node.value else ():
        m.fill(generator, {"$returned": value})
    if not m.frame.generator:
        m.store.add((m.frame.result, CONTENT), value)
    m.jump("return")


def _raise(m: Machine, node: ast.Raise) -> None:
    for part in filter(None, (node.exc, node.cause)):
        value = expressions.evaluate(m, part)
        made = functions.call(m, frozenset(cells(value, "class")), Args(), node) if cells(value, "class") else EMPTY
        if m.store.watchers:
            m.store.add(RAISED, made | frozenset(cells(value, "object", "data")))
    m.store.live = False


def _assert(m: Machine, node: ast.Assert) -> None:
    test = narrowing.test(m, node.test)
    if node.msg and m.store.live:
        mark = len(m.store.trail)
        narrowing.assume(m, test, False)
        expressions.evaluate(m, node.msg)
        m.store.undo(mark)
    narrowing.assume(m, test, True)


def watch(m: Machine, node: Any, body: Callable[[], object], catching: set[str]) -> tuple[Exits, Delta]:
    """The ways out of `body`, and the state when it raises: every call may, so that is the join of all prefixes."""
    store, outer = m.store, m.catching
    mark = len(store.log)
    store.watchers += 1
    m.catching = outer | catching
    exits = m.region(body)
    store.watchers -= 1
    m.catching = outer
    m.spend((len(store.log) - mark) // 8)
    raised = m.retired(store.weakened(store.log[mark:]), node)
    if not store.watchers:
        del store.log[mark:]
    return exits, raised


def starting_from(m: Machine, state: Delta, body: Callable[[], object]) -> Exits:
    def enter() -> None:
        m.store.apply(state)
        body()

    return m.region(enter)


def merged(m: Machine, alternatives: list[Exits]) -> Exits:
    ways = {way: None for exits in alternatives for way in exits}
    return {way: m.store.merge([exits[way] for exits in alternatives if way in exits]) for way in ways}


def protect(m: Machine, node: Any, body: Callable[[], object], cleanup: Callable[[], object]) -> None:
    """`try: body` and `finally: cleanup`."""
    exits, raised = watch(m, node, body, set())

    def leave(way: str | None) -> None:
        cleanup()
        if way:
            m.jump(way)
        m.store.live = False

    ways: list[tuple[str | None, Delta]] = [*exits.items(), (None, raised)]
    m.resume(merged(m, [starting_from(m, state, lambda: leave(way)) for way, state in ways]))  # noqa: B023


def _try(m: Machine, node: ast.Try) -> None:
    if node.finalbody:
        protect(m, node, lambda: _handle(m, node), lambda: run(m, node.finalbody))
    else:
        _handle(m, node)


def _handle(m: Machine, node: ast.Try) -> None:
    if not node.handlers:
        run(m, node.body)
        return
    catching = {name for handler in node.handlers for name in caught_names(handler)}
    exits, raised = watch(m, node.handlers[0], lambda: run(m, node.body), catching)
    alternatives = [exits]
    if node.orelse and "next" in exits:
        alternatives.append(starting_from(m, exits.pop("next"), lambda: run(m, node.orelse)))
    for handler in node.handlers:
        alternatives.append(starting_from(m, raised, lambda: _handler(m, handler, node)))  # noqa: B023
        if isinstance(node, ast.TryStar):  # several of its handlers may run
            raised = m.store.merge([raised, alternatives[-1].get("next", raised)])
    m.resume(merged(m, alternatives))


def _handler(m: Machine, node: ast.ExceptHandler, statement: Any) -> None:
    wanted = expressions.evaluate(m, node.type) if node.type else EMPTY
    if node.name:
        raised = m.store.get(*RAISED)
        if type(statement) is ast.TryStar:
            caught = m.make("data", node, {ITEMS: frozenset(containers.reach(m, raised))})
        else:
            own = frozenset(atom for atom in raised if narrowing.is_instance(m, atom, wanted) is not False)
            caught = own | m.make("data", node, {"__cause__": raised, "__context__": raised} if raised else {})
        variables.assign(m, node.name, caught, node)
    run(m, node.body)
    if node.name and m.store.live:
        variables.delete(m, node.name, None)


def _function(m: Machine, node: ast.FunctionDef) -> None:
    _decorated(m, node, lambda: functions.define(m, node))


def _class(m: Machine, node: ast.ClassDef) -> None:
    _decorated(m, node, lambda: classes.define(m, node))


def _decorated(m: Machine, node: ast.FunctionDef | ast.ClassDef, define: Callable[[], Value]) -> None:
    decorators = [expressions.evaluate(m, each) for each in node.decorator_list]
    value = define()
    for decorator, where in zip(reversed(decorators), reversed(node.decorator_list), strict=True):
        value = functions.call(m, decorator, Args(value), where)
    variables.assign(m, node.name, value, node)


def _import(m: Machine, node: ast.Import | ast.ImportFrom) -> None:
    for name, path in imported_names(node):
        variables.assign(m, name, of(Lib(path)), node)


def _with(m: Machine, node: ast.With, index: int = 0) -> None:
    if index == len(node.items):
        run(m, node.body)
        return
    item = node.items[index]

    def body(value: Value) -> None:
        if item.optional_vars:
            assign(m, item.optional_vars, value)
        _with(m, node, index + 1)

    contexts.enter(m, expressions.evaluate(m, item.context_expr), body, item.context_expr)


def _unsupported(m: Machine, node: Any) -> None:
    variables.assign(m, node.name, PLAIN, node)  # safe mode has refused it


_RULES: dict[Any, Callable[[Machine, Any], object]] = {
    ast.Expr: lambda m, node: expressions.evaluate(m, node.value),
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.Delete: _delete,
    ast.If: _if,
    ast.Match: _match,
    ast.While: _while,
    ast.For: _for,
    ast.Break: lambda m, _: m.jump("break"),
    ast.Continue: lambda m, _: m.jump("continue"),
    ast.Return: _return,
    ast.Raise: _raise,
    ast.Assert: _assert,
    ast.Try: _try,
    ast.TryStar: _try,
    ast.With: _with,
    ast.FunctionDef: _function,
    ast.AsyncFunctionDef: _unsupported,
    ast.ClassDef: _class,
    ast.Import: _import,
    ast.ImportFrom: _import,
    getattr(ast, "TypeAlias", None): lambda m, node: assign(m, node.name, PLAIN),
    **dict.fromkeys((ast.Pass, ast.Global, ast.Nonlocal), lambda *_: None),
}
