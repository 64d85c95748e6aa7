"""The agent's own functions and generators. Their effects are charged where they run."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from typing import Any

from tacit.checker.python import arguments, library
from tacit.checker.reach.objects import contents, recursion
from tacit.checker.reach.rules import mistakes
from tacit.checker.reach.state.machine import RESULT, Activation, Machine
from tacit.checker.reach.state.slots import CONTENT, FUNCTION, ITEMS, KEYS, Default, Item, Part, Slot, Source
from tacit.checker.reach.state.store import Delta, Key
from tacit.checker.reach.state.values import (
    EMPTY,
    STR,
    Args,
    Atom,
    Cell,
    Lib,
    Slots,
    Temporary,
    Value,
    cells,
    constant,
    of,
    union,
)

Bound = Slots  # by parameter, and for a generator also its source and itself
Consumer = Callable[[Value], None]
_WORTH_REMEMBERING = 40  # steps


def invoke(m: Machine, function: Cell, args: Args, node: Any) -> Value:
    scope = function.scope
    if m.shallow:
        return m.call_unknown(args, node)
    m.note(node, scope.node, args)
    if m.vaults:
        mistakes.check_call(m, getattr(scope.node, "name", "the lambda"), [scope.signature], args, node)
    bound = _bind(m, function, args, node)
    if bound is None:
        return EMPTY
    if scope.is_generator:
        return start_generator(m, of(function), bound, node)
    return run(m, function, bound, node)


def cannot_take(m: Machine, atom: Atom, args: Args, node: Any) -> bool:
    if type(atom) is Lib and (signature := library.signature(atom.path)):
        return bool(arguments.bind(signature, args.positional, args.keywords).problem)
    return type(atom) is Cell and atom.kind == "function" and _bind(m, atom, args, node) is None


def _bind(m: Machine, function: Cell, args: Args, node: Any) -> Bound | None:
    """The parameters' values, or None if the call can only raise TypeError."""
    signature = function.scope.signature
    binding = arguments.bind(signature, args.positional, args.keywords)
    if (binding.rest and not signature.rest) or (binding.surplus and not args.loose):
        return None
    bound: Bound = {**binding.named}  # type: ignore[dict-item]
    perhaps_absent = [name for name in args.keywords if name in bound] if args.loose else ()
    for name in (*binding.unfilled, *perhaps_absent):
        sources = [bound.get(name), args.starred if name in signature.positional else None, args.star_keywords]
        if name in binding.missing and all(source is None for source in sources):
            return None
        bound[name] = union([m.store.get(function, Default(name)), *filter(None, sources)])
    if signature.rest:
        rest = binding.rest
        slots: Slots = contents.sequence_slots(rest) if args.starred is None else {ITEMS: union([*rest, args.starred])}
        bound[signature.rest] = m.make("tuple", node, slots, label=function.scope)
    if signature.rest_keywords:
        slots = {Item(name): value for name, value in binding.rest_keywords.items()}
        slots[KEYS] = union(map(constant, binding.rest_keywords))
        if args.star_keywords is not None:
            slots |= {ITEMS: args.star_keywords, KEYS: STR}
        bound[signature.rest_keywords] = m.make("dict", node, slots, label=function.scope)
    return bound


def start_generator(m: Machine, function: Value, bound: Bound, node: Any) -> Value:
    (cell,) = cells(function, "function")
    return m.make("generator", node, {FUNCTION: function, **bound}, cell.detail)


def advance(m: Machine, generator: Cell, node: Any, consumer: Consumer | None = None) -> Value:
    """What a generator yields. Its body is run from the start, and may stop at any `yield`."""
    scope = generator.scope
    m.note(node, scope.node)
    names: Iterable[Slot] = [Source(0)] if type(scope.node) is ast.GeneratorExp else scope.bound
    bound: Bound = {name: value for name in names if (value := m.store.get(generator, name))}
    bound[Part.GENERATOR] = of(generator)
    return m.each(
        cells(m.store.get(generator, FUNCTION), "function"), lambda function: run(m, function, bound, node, consumer)
    )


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
        return recursion.call_within(m, cycle, function, bound, node)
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
    key = (function, *bound.items(), len(m.vaults), store.watchers > 0, m.caught, m.busy, m.guessing, m.open_scopes)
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
    outcome = m.run_body(call.function, bound, consumer)
    if call.cycle:
        outcome = recursion.settle(m, call.cycle, bound)
    m.stack.pop()
    del m.active[key]
    return outcome
