"""`with`. When a scope ends, every handle of it is replaced by a dead one, wherever it has got to."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tacit.checker.reach.api import handles
from tacit.checker.reach.objects import contents, handlers, iteration, lookup, ordered, special_methods
from tacit.checker.reach.rules import classified, disk, escape, purity
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.memory import FILES, RAISED
from tacit.checker.reach.state.slots import CONTENT, COUNT, FUNCTION, Part
from tacit.checker.reach.state.store import Key
from tacit.checker.reach.state.values import (
    NONE,
    ONE,
    PLAIN,
    Args,
    Atom,
    Cell,
    Handle,
    Lib,
    Origin,
    Scalar,
    Value,
    cells,
    constant,
    literal,
    of,
    union,
)

Body = Callable[[Value], None]


def enter(m: Machine, value: Value, body: Body, node: Any) -> None:
    classified.refuse(m, value, node, "used in `with`")
    if not m.store.live:
        return
    choices = [atom for atom in value if type(atom) is Cell and (atom.custom or atom.kind in _KINDS)]
    plain = value.difference(choices)
    escape.use(m, plain, node, "is entered")

    def one(cell: Cell | None) -> None:
        if cell is None:
            body(plain)
        else:
            (_enter_instance if cell.custom else _KINDS[cell.kind])(m, cell, body, node)

    m.each([*choices, None] if plain or not choices else choices, one)


def _scoped(m: Machine, body: Callable[[], object], ending: Callable[[], frozenset[Origin]]) -> None:
    """Run `body`, and end the scopes that `ending` then names. Only what `body` wrote can hold their handles."""
    store = m.store
    first_write, outer_files = len(store.log), store.peek(FILES)
    m.open_scopes += 1
    exits = m.region(body)
    m.open_scopes -= 1
    origins = ending()

    def ended(key: Key, value: Value) -> Value:
        if key == FILES:
            return (
                frozenset(atom for atom in value if type(atom) is Handle and origins.isdisjoint(atom.origins))
                or outer_files
            )
        for atom in value:
            if type(atom) is Handle and not origins.isdisjoint(atom.origins):
                cause = max(origins & atom.origins, key=lambda origin: (origin.line, origin.column))
                value = value - {atom} | {Handle(atom.type, frozenset(), None, cause)}
        return value

    m.spend(sum(map(len, exits.values())) // 8)
    store.log[first_write:] = [(key, ended(key, value)) for key, value in store.log[first_write:]]
    m.resume({way: {key: ended(key, value) for key, value in delta.items()} for way, delta in exits.items()})


def _enter_request(m: Machine, request: Cell, body: Body, node: Any) -> None:
    origin, opened = handles.open_scope(m, request, node, m.open_scopes)
    _scoped(m, lambda: body(_in_use(m, origin, opened)), lambda: frozenset([origin]))


def _in_use(m: Machine, origin: Origin, opened: Value) -> Value:
    if origin.request == disk.REQUEST:
        m.store.set(FILES, opened)
    return opened


def _enter_instance(m: Machine, instance: Cell, body: Body, node: Any) -> None:
    value = special_methods.call(m, of(instance), "__enter__", Args(), node)
    if not lookup.in_class_of(m, instance, "__enter__"):
        value = of(instance)
    if not m.store.live:
        return
    results: list[Value] = []

    def leave() -> None:
        raised = m.store.get(*RAISED) | PLAIN
        results.append(special_methods.call(m, of(instance), "__exit__", Args(PLAIN, raised, PLAIN), node))

    exits, raised = handlers.run_guarded(m, node, lambda: body(value), set())
    alternatives = []
    for way, state in (*exits.items(), (None, raised)):
        end = handlers.starting_from(m, state, leave).get("next")
        swallows = any(type(atom) is not Scalar or not atom.is_constant or atom.value for atom in results[-1])
        if end is not None and (way or swallows):
            alternatives.append({way or "next": end})
    m.resume(handlers.merged(m, alternatives))


def _enter_generator(m: Machine, manager: Cell, body: Body, node: Any) -> None:
    """`@contextmanager`: the block runs at the generator's `yield`."""

    def one(generator: Cell) -> None:
        if iteration.is_running(m, generator):
            body(m.items(of(generator), node))
            return
        ways = iteration.at_each_yield(m, generator, body, node, stops=())
        if m.store.live:
            m.resume({way: {} for way in ways})

    generators = cells(m.store.get(manager, CONTENT), "generator")
    if generators:
        m.each(generators, one)
    else:
        body(m.make("data", node, {}))


def _enter_suppress(m: Machine, manager: Cell, body: Body, node: Any) -> None:
    exits, raised = handlers.run_guarded(m, node, lambda: body(NONE), set(manager.variety.split()))
    m.resume(handlers.merged(m, [exits, {"next": raised}]))


def _enter_passing(m: Machine, manager: Cell, body: Body, node: Any) -> None:
    body(m.store.get(manager, CONTENT))


def _enter_stack(m: Machine, stack: Cell, body: Body, node: Any) -> None:
    depth = m.open_scopes

    def inside() -> None:
        m.write(stack, Part.OPEN_AT, constant(depth))
        handlers.run_with_cleanup(m, node, lambda: body(of(stack)), lambda: _unwind(m, stack, node))

    _scoped(m, inside, lambda: frozenset(origin for origin in m.entered if origin.depth == depth))


def _unwind(m: Machine, stack: Cell, node: Any) -> None:
    def in_turn(callbacks: list[Value]) -> None:
        for index, callback in reversed(list(enumerate(callbacks))):
            m.call(callback, Args(), m.place(node, index))

    for pending in cells(m.store.get(stack, FUNCTION), "list"):
        if (known := ordered.variants(m, pending)) is not None and m.store.get(pending, COUNT) == ONE:
            m.each(known, in_turn)
            contents.clear(m, pending)
        elif callbacks := contents.elements(m, pending):
            m.gather(node, lambda: m.call(callbacks, Args(), node))
    special_methods.call(m, m.store.get(stack, Part.MANAGERS), "__exit__", Args(PLAIN, PLAIN, PLAIN), node, sure=False)
    m.write(stack, Part.OPEN_AT, NONE)


def stack_method(m: Machine, stack: Cell, name: str, args: Args, node: Any) -> Value:
    purity.changes(m, stack, node)
    if name == "enter_context":
        return m.each(args.at(0, "cm"), lambda atom: _enter_on(m, stack, atom, node))
    if name in ("callback", "push"):
        given = args if name == "callback" else Args(args.at(0), starred=PLAIN)
        callback = m.call(of(Lib("functools.partial")), given.indirect(), node)
        m.each(cells(m.store.get(stack, FUNCTION), "list"), lambda pending: contents.append(m, pending, callback))
        return args.at(0)
    if m.store.get(stack, Part.HAS_SCOPES):
        _refuse_stack(m, node, f"`{name}` would end, or move, a capability's scope where the checker cannot follow it")
    if name == "pop_all":  # its callbacks run later, or never
        for pending in cells(m.store.get(stack, FUNCTION), "list"):
            contents.forget_order(m, pending)
    elif name != "__enter__":
        _unwind(m, stack, node)
    return of(stack)


def _enter_on(m: Machine, stack: Cell, atom: Atom, node: Any) -> Value:
    if type(atom) is not Cell or not (atom.custom or atom.kind in _KINDS) or atom.kind == "stack":
        return of(atom)
    if atom.custom:
        m.fill(stack, {Part.MANAGERS: of(atom)})
        return special_methods.call(m, of(atom), "__enter__", Args(), node)
    if atom.kind == "manager":
        value = m.items(m.store.get(atom, CONTENT), node)
        if any(type(each) is Handle and each.ended for each in contents.everything_in(m, value)):
            help = "enter the helper in a `with` statement, or pass the request itself to `enter_context`"
            m.report("bad-call", node, "a `@contextmanager` that yields a capability cannot go on an ExitStack", help)
            return PLAIN
        return value
    if atom.kind != "request":
        return m.store.get(atom, CONTENT)
    depths = [literal(of(each)) for each in m.store.get(stack, Part.OPEN_AT)]
    if not depths or None in depths:
        _refuse_stack(
            m, node, "this ExitStack is not the subject of a `with` block here, so the scope has no clear end"
        )
    opened: list[tuple[Origin, Value]] = [handles.open_scope(m, atom, node, depth or 0) for depth in depths or [0]]
    m.entered.update(origin for origin, _ in opened)
    m.fill(stack, {Part.HAS_SCOPES: PLAIN})
    return _in_use(m, opened[0][0], union(value for _, value in opened))


def _refuse_stack(m: Machine, node: Any, message: str) -> None:
    m.report("bad-call", node, message, "write `with ExitStack() as stack:`, and let that block end the scopes")


_KINDS: dict[str, Callable[[Machine, Cell, Body, Any], None]] = {
    "request": _enter_request,
    "manager": _enter_generator,
    "suppress": _enter_suppress,
    "passing": _enter_passing,
    "stack": _enter_stack,
}
