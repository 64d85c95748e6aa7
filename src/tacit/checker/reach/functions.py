"""Calls, and the agent's own functions and generators. Their effects are charged where they run."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from tacit.checker.reach import (
    attributes,
    classes,
    classified,
    containers,
    expressions,
    library,
    recursion,
    statements,
    variables,
    wrappers,
)
from tacit.checker.reach.machine import RESULT, Activation, Frame, Machine
from tacit.checker.reach.store import Delta, Key
from tacit.checker.reach.values import (
    CONTENT,
    EMPTY,
    FUNCTION,
    ITEMS,
    KEYS,
    NONE,
    SELF,
    STR,
    Args,
    Cell,
    Lib,
    Temporary,
    Value,
    constant,
    of,
    union,
)

Bound = dict[str, Value]
Consumer = Callable[[Value], None]
_WORTH_REMEMBERING = 40  # steps


def call(m: Machine, callee: Value, args: Args, node: Any) -> Value:
    if not callee:  # an item of something empty, or the result of a recursion that has none yet
        library.default(m, args, node)
        return EMPTY
    classified.refuse(m, callee, node, "called")
    return m.each(callee, lambda atom: _call(m, atom, args, node))


def _call(m: Machine, atom: Any, args: Args, node: Any) -> Value:
    if type(atom) is Lib:
        return library.call(m, atom.path, args, node)
    if type(atom) is not Cell:
        return library.default(m, args, node) if getattr(atom, "kind", "") == "any" else EMPTY
    if atom.kind == "function":
        return invoke(m, atom, args, node)
    if atom.kind == "class":
        return classes.construct(m, atom, args, node)
    if atom.kind == "bound":
        receiver = m.store.get(atom, SELF)
        if atom.detail:
            return attributes.call(m, receiver, atom.detail, args, node, native=True)
        return call(m, m.store.get(atom, FUNCTION), args.after(receiver), node)
    if atom.custom:
        return attributes.call(m, of(atom), "__call__", args, node)
    return wrappers.call(m, atom, args, node)


def define(m: Machine, node: Any) -> Value:
    scope = m.frame.scope.children[node]
    slots = variables.closure(m, scope.free)
    if type(node) is not ast.GeneratorExp:
        given = node.args
        positional = [*given.posonlyargs, *given.args]
        pairs = [*zip(positional[len(positional) - len(given.defaults) :], given.defaults, strict=True)]
        for parameter, default in (*pairs, *zip(given.kwonlyargs, given.kw_defaults, strict=True)):
            if default:
                slots["=" + parameter.arg] = expressions.evaluate_named(m, default)
        for annotation in (
            *(each.annotation for each in (*positional, *given.kwonlyargs)),
            getattr(node, "returns", None),
        ):
            expressions.annotation(m, annotation)
    return m.make("function", node, slots, scope)


def invoke(m: Machine, function: Cell, args: Args, node: Any) -> Value:
    scope = function.detail
    if m.shallow:
        return library.default(m, args, node)
    m.note(node, scope.node, args)
    bound = _bind(m, function, args, node)
    if bound is None:
        return EMPTY
    if scope.is_generator:
        return start_generator(m, of(function), bound, node)
    return run(m, function, bound, node)


def cannot_take(m: Machine, atom: Any, args: Args, node: Any) -> bool:
    return type(atom) is Cell and atom.kind == "function" and _bind(m, atom, args, node) is None


def _bind(m: Machine, function: Cell, args: Args, node: Any) -> Bound | None:
    """The parameters' values, or None if the call can only raise TypeError."""
    given = function.detail.node.args
    names = [each.arg for each in (*given.posonlyargs, *given.args)]
    bound = dict(zip(names, args.positional, strict=False))
    extra, keywords = args.positional[len(names) :], dict(args.keywords)
    if extra and not given.vararg:
        return None
    for index, name in enumerate((*names, *(each.arg for each in given.kwonlyargs))):
        if name in bound:
            continue
        named = index >= len(given.posonlyargs) and name in keywords
        if named and not args.loose:
            bound[name] = keywords.pop(name)
            continue
        sources = [keywords.pop(name) if named else None, args.more if index < len(names) else None, args.more_keywords]
        default = m.store.get(function, "=" + name)
        if not default and all(source is None for source in sources) and not _has_default(given, index, len(names)):
            return None
        bound[name] = union([default, *filter(None, sources)])
    if given.vararg:
        slots = containers.sequence_slots(extra) if args.more is None else {ITEMS: union([*extra, args.more])}
        bound[given.vararg.arg] = m.make("tuple", node, slots, label=function.detail)
    if given.kwarg:
        slots = {(name,): value for name, value in keywords.items()} | {KEYS: union(map(constant, keywords))}
        if args.more_keywords is not None:
            slots |= {ITEMS: args.more_keywords, KEYS: STR}
        bound[given.kwarg.arg] = m.make("dict", node, slots, label=function.detail)
    elif keywords and not args.loose:
        return None
    return bound


def _has_default(given: ast.arguments, index: int, positional: int) -> bool:
    if index < positional:
        return index >= positional - len(given.defaults)
    return given.kw_defaults[index - positional] is not None


def start_generator(m: Machine, function: Value, bound: Bound, node: Any) -> Value:
    (cell,) = function
    return m.make("generator", node, {FUNCTION: function, **bound}, cell.detail)


def advance(m: Machine, generator: Cell, node: Any, consumer: Consumer | None = None) -> Value:
    """What a generator yields. Its body is run from the start, and may stop at any `yield`."""
    scope = generator.detail
    m.note(node, scope.node)
    names = ["$source"] if type(scope.node) is ast.GeneratorExp else scope.bound
    bound = {name: value for name in names if (value := m.store.get(generator, name))}
    bound["$generator"] = of(generator)
    return m.each(m.store.get(generator, FUNCTION), lambda function: run(m, function, bound, node, consumer))


def emit(m: Machine, value: Value) -> None:
    frame = m.frame
    while frame.parent:
        frame = frame.parent
    m.store.add((frame.result, CONTENT), value)
    if frame.consumer is None:
        m.may_jump("return")
    elif m.store.live:
        frame.consumer(value)


def run(m: Machine, function: Cell, bound: Bound, node: Any, consumer: Consumer | None = None) -> Value:
    store = m.store
    if not store.live:
        return EMPTY
    if not consumer and (cycle := recursion.cycle_of(m, function, bound)):
        return recursion.cut(m, cycle, function, bound, node)
    call = Activation(function, node, m.frame.scope, store)
    outcome = _run(m, call, bound, consumer) if consumer else _remembered(m, call, bound)
    if outcome is None:
        store.live = False
        return EMPTY
    outcome = m.retired(outcome, node)
    result = outcome.pop(RESULT, EMPTY)
    store.apply(outcome)
    return result


class _Memo:
    """A finished call. It holds for as long as all that the call touched is as it was."""

    __slots__ = ("before", "log", "outcome", "reads")
    before: Delta
    outcome: Delta | None
    reads: list[tuple[Key, Value]]
    log: list[tuple[Key, Value]]


def _remembered(m: Machine, call: Activation, bound: Bound) -> Delta | None:
    store, function = m.store, call.function
    if function not in m.memos:  # most functions are called once
        m.memos[function] = None
        return _run(m, call, bound, None)
    key = (function, *bound.items(), len(m.vaults), store.watchers > 0, m.catching, m.busy, m.guessing, m.open_scopes)
    memo: _Memo | None = m.memos.get(key)
    if memo and all(store.peek(at) == value for at, value in memo.before.items()):
        m.spend(1 + len(memo.reads) // 16)
        store.reads += memo.reads
        store.log += memo.log
        return memo.outcome
    steps, reads, log = m.steps, len(store.reads), len(store.log)
    outcome = _run(m, call, bound, None)
    if steps - m.steps >= _WORTH_REMEMBERING and not call.is_provisional:
        m.spend((len(store.reads) - reads) // 16)
        memo = m.memos[key] = _Memo()
        memo.outcome = outcome
        memo.reads = store.reads[reads:] = _lasting(store.reads[reads:])
        memo.log = store.log[log:] = _lasting(store.log[log:])
        touched = (*(at for at, _ in memo.reads), *(at for at, _ in memo.log), *(outcome or ()))
        memo.before = {at: store.peek(at) for at in touched}
    return outcome


def _lasting(entries: list[tuple[Key, Value]]) -> list[tuple[Key, Value]]:
    return [entry for entry in set(entries) if not isinstance(entry[0][0], Temporary)]


def _run(m: Machine, call: Activation, bound: Bound, consumer: Consumer | None) -> Delta | None:
    """The state after a call, with its result under RESULT, or None if it cannot return."""
    key = call if consumer else recursion.identity(call.function, bound)
    m.active[key] = call
    m.stack.append(call)
    outcome = run_body(m, call.function, bound, consumer)
    if call.cycle:
        outcome = recursion.settle(m, call.cycle, bound)
    m.stack.pop()
    del m.active[key]
    return outcome


def run_body(m: Machine, function: Cell, bound: Bound, consumer: Consumer | None) -> Delta | None:
    scope, caller = function.detail, m.frame
    m.frame = frame = Frame(scope)
    frame.result, frame.consumer = Temporary(), consumer
    m.spend(4)

    def body() -> None:
        for name in scope.free:
            frame.cells[name] = m.store.get(function, "^" + name)
        variables.share(m, frame)
        for name, value in bound.items():
            if name == "$generator":
                frame.generator = value
            elif name != "$source":
                variables.assign(m, name, value, None)
        node = scope.node
        if type(node) is ast.GeneratorExp:
            source = bound.get("$source", EMPTY)
            expressions.clauses(m, node.generators, source, lambda: _produce(m, node))
        elif type(node) is ast.Lambda:
            m.store.add((frame.result, CONTENT), expressions.evaluate(m, node.body))
        else:
            statements.run(m, node.body)
            if m.store.live and not scope.is_generator:
                m.store.add((frame.result, CONTENT), NONE)

    exits = m.region(body)
    m.frame, frame.done, frame.result.done = caller, True, True
    if not exits:
        return None
    outcome = m.store.merge(list(exits.values()))
    outcome[RESULT] = outcome.pop((frame.result, CONTENT), EMPTY)
    return outcome


def _produce(m: Machine, node: ast.GeneratorExp) -> None:
    value = expressions.evaluate(m, node.elt)
    if m.frame.consumer:
        emit(m, value)
    else:
        m.store.add((m.frame.result, CONTENT), value)
