"""Statements."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from tacit.checker import vocabulary
from tacit.checker.python.scopes import NO_MODULE, imported_modules, imported_names
from tacit.checker.reach.api import blocks
from tacit.checker.reach.objects import contents, handlers, instances, iteration, operators, subscripts, variables
from tacit.checker.reach.rules import api_use
from tacit.checker.reach.state.machine import FAILED_LOOKUP, Exits, Machine
from tacit.checker.reach.state.memory import RAISED
from tacit.checker.reach.state.slots import CONTENT, ITEMS, Part
from tacit.checker.reach.state.store import CROWD, Delta
from tacit.checker.reach.state.values import (
    EMPTY,
    NONE,
    PLAIN,
    SESSION,
    Args,
    Cell,
    Lib,
    Value,
    cells,
    is_only,
    of,
    sole,
)
from tacit.checker.reach.syntax import conditions, definitions, expressions, patterns, targets

_LOOKUP_ERRORS = frozenset(Lib(f"builtins.{name}") for name in ("LookupError", "KeyError", "IndexError"))


def run(m: Machine, body: list[ast.stmt]) -> None:
    for node in body:
        if not m.store.live:
            return
        m.spend(2)
        if m.store.crowding and type(node) in (ast.Expr, ast.Assign, ast.AugAssign):
            _run_folding(m, node)
        else:
            _RULES.get(type(node), expressions.unknown_syntax)(m, node)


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


def _assign(m: Machine, node: ast.Assign) -> None:
    value = expressions.evaluate_named(m, node.value)
    if is_only(value, "request"):
        api_use.refuse_unopened(m, value, node)
    for target in node.targets:
        targets.assign(m, target, value)


def _annotated(m: Machine, node: ast.AnnAssign) -> None:
    if node.value:
        targets.assign(m, node.target, expressions.evaluate_named(m, node.value))
    if m.frame.scope.inline or m.frame.scope.parent is None:
        expressions.annotation(m, node.annotation)


def _augmented(m: Machine, node: ast.AugAssign) -> None:
    target = node.target

    def updated(old: Value) -> Value:
        return operators.in_place(m, old, node.op, m.evaluate(node.value), node)

    if isinstance(target, ast.Name):
        variables.assign(m, target.id, updated(variables.load(m, target)), target)
    elif isinstance(target, ast.Attribute):
        owner = m.evaluate(target.value)
        m.set_attribute(owner, target.attr, updated(m.get_attribute(owner, target.attr, target)), target)
    else:
        owner, key = m.evaluate(target.value), m.evaluate(target.slice)
        subscripts.set_item(m, owner, key, updated(subscripts.get_item(m, owner, key, target) or PLAIN), target)


def _if(m: Machine, node: ast.If) -> None:
    store, ends = m.store, []
    start, rest, may_be_skipped, always_goes_on = len(store.trail), [node], m.may_be_skipped, True
    # A chain of `elif` is a loop here, so that its length costs no depth.
    while store.live and len(rest) == 1 and type(rest[0]) is ast.If:
        node = rest[0]
        test = conditions.test(m, node.test)
        if not store.live:
            break
        mark = len(store.trail)
        m.may_be_skipped |= test.if_true is not None and test.if_false is not None
        conditions.assume(m, test, True)
        run(m, node.body)
        if store.live:
            ends.append(store.since(start))
        elif test.if_true is not None:
            always_goes_on = False
        store.undo(mark)
        conditions.assume(m, test, False)
        rest = node.orelse  # type: ignore[assignment]
    run(m, rest)  # type: ignore[arg-type]
    if store.live:
        ends.append(store.since(start))
        if always_goes_on:
            m.may_be_skipped = may_be_skipped
    store.undo(start)
    m.settle(ends)


def _match(m: Machine, node: ast.Match) -> None:
    store, ends = m.store, []
    subject = m.evaluate(node.subject)
    if not store.live:
        return
    start, m.may_be_skipped = len(store.trail), True
    for case in node.cases:
        if not store.live:
            break
        mark = len(store.trail)
        matched, rest = patterns.split(m, case.pattern, subject)
        refused: Delta = {}
        if matched is not None:
            if type(node.subject) is ast.Name and matched != subject:
                variables.assign(m, node.subject.id, matched, None)
            patterns.bind_pattern(m, case.pattern, matched)
            if case.guard and store.live:
                test = conditions.test(m, case.guard)
                refused = store.since(mark)
                conditions.assume(m, test, True)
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
        test = conditions.test(m, node.test)
        if m.store.live:
            mark = len(m.store.trail)
            conditions.assume(m, test, False)
            m.jump("done")
            m.store.undo(mark)
            m.may_be_skipped |= test.if_false is not None
            conditions.assume(m, test, True)
            run(m, node.body)

    exits = m.repeat(node, turn)
    exits.pop("turned", None)
    _leave_loop(m, exits, node.orelse)


def _for(m: Machine, node: ast.For) -> None:
    def turn(item: Value) -> None:
        targets.assign(m, node.target, item)
        run(m, node.body)

    exits = iteration.loop(m, m.evaluate(node.iter), turn, node)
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
    value = m.evaluate(node.value) if node.value else NONE
    for generator in m.frame.generator if node.value else ():
        m.fill(generator, {Part.RETURNED: value})
    if not m.frame.generator:
        m.store.add((m.frame.result, CONTENT), value)
    m.jump("return")


def _is_own_exception(m: Machine, value: Value) -> bool:
    """Whether it is of a class of the agent's that derives from `Exception` alone."""
    classes = [atom if atom.kind == "class" else sole(instances.type_of(m, atom)) for atom in value]
    return bool(classes) and all(
        type(each) is Cell and each.kind == "class" and each.info.foreign == {"builtins.Exception"} for each in classes
    )


def _raise(m: Machine, node: ast.Raise) -> None:
    if node.exc is None:
        m.lookup_may_fail()
    for part in filter(None, (node.exc, node.cause)):
        value = m.evaluate(part)
        m.may_exit |= Lib("builtins.SystemExit") in value
        made = m.call(frozenset(cells(value, "class")), Args(), node) if cells(value, "class") else EMPTY
        if not _is_own_exception(m, value):
            m.lookup_may_fail()
        if m.store.watchers:
            m.store.add(RAISED, made | frozenset(cells(value, "object", "data")) | (value & PLAIN))
    m.store.live = False


def _assert(m: Machine, node: ast.Assert) -> None:
    test = conditions.test(m, node.test)
    if node.msg and m.store.live:
        mark = len(m.store.trail)
        conditions.assume(m, test, False)
        m.evaluate(node.msg)
        m.store.undo(mark)
    conditions.assume(m, test, True)


def _try(m: Machine, node: ast.Try) -> None:
    if node.finalbody:
        handlers.run_with_cleanup(m, node, lambda: _handle(m, node), lambda: run(m, node.finalbody))
    else:
        _handle(m, node)


def _handle(m: Machine, node: ast.Try) -> None:
    if not node.handlers:
        run(m, node.body)
        return
    m.store.set(FAILED_LOOKUP, EMPTY)
    catching = {name for handler in node.handlers for name in _caught_names(m, handler.type)}
    exits, raised = handlers.run_guarded(m, node.handlers[0], lambda: run(m, node.body), catching)
    alternatives = [exits]
    if node.orelse and "next" in exits:
        alternatives.append(handlers.starting_from(m, exits.pop("next"), lambda: run(m, node.orelse)))
    may_be_skipped, m.may_be_skipped = m.may_be_skipped, True
    for handler in node.handlers:
        alternatives.append(handlers.starting_from(m, raised, lambda: _handler(m, handler, node)))  # noqa: B023
        if isinstance(node, ast.TryStar):  # several of its handlers may run
            raised = m.store.merge([raised, alternatives[-1].get("next", raised)])
    m.may_be_skipped = may_be_skipped
    m.resume(handlers.merged(m, alternatives))


def _caught_names(m: Machine, written: ast.expr | None) -> list[str]:
    """The library's exception classes that a handler names, under whatever alias."""
    if written is None:
        return ["BaseException"]
    if type(written) is ast.Tuple:
        return [name for each in written.elts for name in _caught_names(m, each)]
    if path := variables.library_path(m, written):
        return [path.rpartition(".")[2]]
    caught = contents.everything_in(m, variables.peek(m, written))
    return [atom.path.rpartition(".")[2] for atom in caught if type(atom) is Lib]


def _may_be_raised(m: Machine, classes: Value) -> bool:
    """Any call may raise any exception, but the analysis sees what raises the agent's own classes, and lookups."""
    if not classes or m.shallow or m.store.get(SESSION, Part.SKIPPED_CALLS):
        return True
    if classes <= _LOOKUP_ERRORS:
        return bool(m.store.get(*FAILED_LOOKUP))
    raised = m.store.get(*RAISED)
    return not is_only(classes, "class") or any(
        conditions.is_instance(m, atom, classes) is not False for atom in raised
    )


def _handler(m: Machine, node: ast.ExceptHandler, statement: Any) -> None:
    wanted = m.evaluate(node.type) if node.type else EMPTY
    if type(statement) is ast.Try and not _may_be_raised(m, wanted):
        m.store.live = False
        return
    if node.name:
        raised = m.store.get(*RAISED)
        if type(statement) is ast.TryStar:
            caught = m.make("data", node, {ITEMS: frozenset(contents.everything_in(m, raised))})
        else:
            own = frozenset(atom for atom in raised if conditions.is_instance(m, atom, wanted) is not False)
            caught = own | m.make("data", node, {"__cause__": raised, "__context__": raised} if raised else {})
        variables.assign(m, node.name, caught, node)
    run(m, node.body)
    if node.name and m.store.live:
        variables.delete(m, node.name, None)


def _import(m: Machine, node: ast.Import | ast.ImportFrom) -> None:
    is_optional = m.is_caught(*NO_MODULE) or not m.findings  # or safe mode would have refused it
    if is_optional and any(vocabulary.import_problem(each, m.world) for each in imported_modules(node)):
        m.store.live = False  # it raises here, whatever is installed
    for name, path in imported_names(node):
        variables.assign(m, name, of(Lib(path)), node)


def _with(m: Machine, node: ast.With, index: int = 0) -> None:
    if index == len(node.items):
        run(m, node.body)
        return
    item = node.items[index]

    def body(value: Value) -> None:
        if item.optional_vars:
            targets.assign(m, item.optional_vars, value)
        _with(m, node, index + 1)

    blocks.enter(m, m.evaluate(item.context_expr), body, item.context_expr)


def _unsupported(m: Machine, node: Any) -> None:
    variables.assign(m, node.name, PLAIN, node)  # safe mode has refused it


_RULES: dict[Any, Callable[[Machine, Any], object]] = {
    ast.Expr: lambda m, node: m.evaluate(node.value),
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.Delete: targets.delete,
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
    ast.FunctionDef: definitions.define_function,
    ast.AsyncFunctionDef: _unsupported,
    ast.ClassDef: definitions.define_class,
    ast.Import: _import,
    ast.ImportFrom: _import,
    getattr(ast, "TypeAlias", None): lambda m, node: targets.assign(m, node.name, PLAIN),
    **dict.fromkeys((ast.Pass, ast.Global, ast.Nonlocal), lambda *_: None),
}
