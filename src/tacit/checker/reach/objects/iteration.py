"""Iteration. A lazy iterator only remembers its sources, and their effects are charged where it is consumed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tacit.checker.reach.objects import contents, cursors, functions, lookup, ordered, special_methods
from tacit.checker.reach.objects.lazy import ONE_BY_ONE, RECIPES
from tacit.checker.reach.rules import classified, disk, escape, purity
from tacit.checker.reach.state.machine import Exits, Machine, Way, ends_of_turn
from tacit.checker.reach.state.memory import RAISED
from tacit.checker.reach.state.slots import CONTENT, ITEMS, Part, Source
from tacit.checker.reach.state.store import Delta
from tacit.checker.reach.state.values import (
    BLOBS,
    CONTAINERS,
    EMPTY,
    INT,
    NONE,
    ONE,
    PLAIN,
    STR,
    Args,
    Cell,
    Handle,
    Lib,
    Scalar,
    Temporary,
    Value,
    cells,
    constant,
    in_order,
    join,
    literal,
    of,
    sole,
    union,
)
from tacit.contracts.forecast import UNKNOWN

_MOST_COPIES = 8
METHODS = frozenset({"send", "throw", "close", "__next__", "__iter__"})


def items(m: Machine, value: Value, node: Any, *, consume: bool = True) -> Value:
    """All that iterating over a value may give."""
    classified.refuse(m, value, node, "iterated over")
    result = EMPTY
    for atom in in_order(value):
        if type(atom) is Scalar:
            result |= _of_scalar(atom)
        elif type(atom) is Lib:
            result |= PLAIN
        elif type(atom) is not Cell:
            continue
        elif atom.kind in CONTAINERS and not atom.custom:
            result = join(result, contents.keys(m, atom) if atom.kind == "dict" else contents.elements(m, atom))
        elif len(value) == 1:
            result = _items(m, atom, node, consume)
        else:
            result = join(result, m.maybe(lambda: _items(m, atom, node, consume)))  # noqa: B023
    return result


def _of_scalar(atom: Scalar) -> Value:
    if atom.kind == "str":
        return union(map(constant, atom.value)) if type(atom.value) is str and len(atom.value) <= 4 else STR
    return INT if atom.kind == "range" else EMPTY if atom.value is None else PLAIN


def _items(m: Machine, cell: Cell, node: Any, consume: bool) -> Value:
    if cell.custom and lookup.in_class_of(m, cell, "__iter__"):
        iterator = special_methods.call(m, of(cell), "__iter__", Args(), node)
        own = frozenset(atom for atom in iterator if type(atom) is Cell and atom.custom)
        return m.once((cell, "iter"), lambda: items(m, iterator - own, node) | _repeatedly(m, own, "__next__", node))
    if cell.custom and cell.kind == "object":
        return _repeatedly(m, of(cell), "__getitem__", node, INT) | _repeatedly(m, of(cell), "__next__", node)
    if cell.custom and cell.kind in BLOBS:
        return _inherited(m, cell, node) | native_items(m, cell, node, consume)
    return native_items(m, cell, node, consume)


def _inherited(m: Machine, cell: Cell, node: Any) -> Value:
    """What a base such as `Sequence` or `Mapping` gets from the `__getitem__` of its subclass."""
    if not lookup.in_class_of(m, cell, "__getitem__"):
        return EMPTY
    return m.once((cell, "getitem"), lambda: _repeatedly(m, of(cell), "__getitem__", node, PLAIN))


def _repeatedly(m: Machine, owners: Value, method: str, node: Any, *given: Value) -> Value:
    return m.gather(node, lambda: special_methods.call(m, owners, method, Args(*given), node)) if owners else EMPTY


def native_items(m: Machine, cell: Cell, node: Any, consume: bool = True) -> Value:
    kind = cell.kind
    if kind in BLOBS or kind == "stream":
        m.lookup_may_fail()
    if kind in CONTAINERS or kind in BLOBS:
        if cell.detail == "buffer":
            purity.changes(m, cell, node, "reads on in a buffer")
        return contents.keys(m, cell) if kind == "dict" or kind in BLOBS else contents.elements(m, cell)
    if kind == "class":
        return lookup.in_class(m, cell, Part.MEMBERS)
    if kind == "view":
        return _view(m, cell, node)
    if kind == "bound":
        return PLAIN
    if kind not in ("lazy", "generator", "stream"):
        return EMPTY
    if consume:
        purity.changes(m, cell, node, "advances an iterator")
    if kind == "stream":
        disk.keep_using(m, cell, node)
        return m.store.get(cell, ITEMS)
    if kind == "generator":
        return _generate(m, cell, node)
    m.store.set((cell, Part.POSITION), INT)
    if _is_scoped(m, of(cell)):
        found = Temporary()
        finish(m, loop(m, of(cell), lambda item: m.store.add((found, ITEMS), item), node))
        found.done = True
        return m.store.peek((found, ITEMS))
    return m.once(cell, lambda: RECIPES[cell.variety](m, cell, m.place(node, cell.site)))


def _generate(m: Machine, generator: Cell, node: Any) -> Value:
    """A suspended generator keeps the handles that it has read, although each run here starts afresh."""
    escape.use(m, m.store.get(generator, Part.HELD), node, "is held by a generator that goes on")
    first_read = len(m.store.reads)
    result = functions.advance(m, generator, node)
    if m.store.watchers and any(type(atom) is not Scalar for atom in m.store.get(generator, Part.RETURNED)):
        stop = m.make("data", node, {"value": m.store.get(generator, Part.RETURNED)}, label="stop")
        m.store.add(RAISED, stop)
    if m.open_scopes and not generator.scope.yields_in_with:
        read = EMPTY.union(*(value for _, value in m.store.reads[first_read:]))
        held = [
            atom for atom in read if type(atom) is Handle and any(each.depth < m.open_scopes for each in atom.origins)
        ]
        if held and generator.vault == len(m.vaults):
            m.fill(generator, {Part.HELD: frozenset(Handle(atom.type, atom.origins) for atom in held)})
    return result


def _view(m: Machine, view: Cell, node: Any) -> Value:
    mappings = [atom for atom in in_order(m.store.get(view, CONTENT)) if type(atom) is Cell]
    keys = union(contents.keys(m, each) for each in mappings) if view.detail != "values" else EMPTY
    values = union(contents.elements(m, each) for each in mappings) if view.detail != "keys" else EMPTY
    for own in (each for each in mappings if each.custom and each.kind in BLOBS):
        found = _items(m, own, node, True) if lookup.in_class_of(m, own, "__iter__") else EMPTY
        keys |= found if view.detail != "values" else EMPTY
        values |= _inherited(m, own, node) if view.detail != "keys" else EMPTY
    if view.detail == "items":
        return contents.sequence(m, "tuple", m.place(node, view.site), keys, values)
    return keys | values


def loop(m: Machine, value: Value, turn: Callable[[Value], None], node: Any) -> Exits:
    """Run `turn` for each item. The state becomes the loop's head, which the returned exits differ from."""
    if type(only := sole(value)) is Cell and _is_scoped(m, value):
        return _inside(m, only, turn, node)
    first_read = len(m.store.reads)
    parts = cursors.remaining(m, value, node)
    found = [parts] if parts is not None else None if m.repeating else ordered.variants_of(m, value)
    if found and _is_worth_unrolling(m, [part for each in found for part in each]):
        exits = m.region(lambda: m.each(found, lambda each: _unroll(m, value, each, turn, node)))
        return {"done" if way == "next" else way: state for way, state in exits.items()}
    known = literal(value)
    return _repeat(m, value, turn, node, first_read, may_be_empty=not (parts if known is UNKNOWN else known))


def _is_worth_unrolling(m: Machine, parts: list[Value]) -> bool:
    """Two turns cost no more than finding that a loop has settled. Beyond that, plain data gains nothing from it."""
    if m.repeating or m.cycles or m.copies * len(parts) > _MOST_COPIES:
        return False
    return len(parts) <= 2 or bool(contents.more_than_data(m, union(parts)))


def _behind(m: Machine, value: Value) -> list[Cell]:
    """The cells of an iterable, and those that it takes its items from."""
    found = [atom for atom in in_order(value) if type(atom) is Cell]
    for cell in found:
        inner = cursors.sources(m, cell) if cell.kind == "lazy" else [m.store.get(cell, CONTENT)]
        found += [atom for each in inner for atom in in_order(each) if type(atom) is Cell and atom not in found]
    return found


def _unroll(m: Machine, value: Value, parts: list[Value], turn: Callable[[Value], None], node: Any) -> None:
    behind = _behind(m, value)
    m.items(value, node)  # an iterator is no longer at its start
    before = [m.slots(cell) for cell in behind]
    iterators = {(cell, Part.POSITION) for cell in behind if cell.kind == "lazy"}
    copies, m.copies = m.copies, m.copies * len(parts)
    for index, part in enumerate(parts):
        exits = m.region(lambda: turn(part))  # noqa: B023
        is_disturbed = any(not iterators.isdisjoint(state) for state in exits.values())
        if ends := ends_of_turn(exits):
            exits["next"] = m.retired(m.store.merge(ends), m.place(node, index))
        m.resume(exits)
        if m.store.live and (is_disturbed or [m.slots(cell) for cell in behind] != before):  # by the body itself
            finish(m, _repeat(m, value, turn, node, len(m.store.reads), may_be_empty=True))
            break
        if not m.store.live:
            break
    m.copies = copies


def _repeat(
    m: Machine, value: Value, turn: Callable[[Value], None], node: Any, first_read: int, *, may_be_empty: bool
) -> Exits:
    pending = [items(m, value, node)]
    if relay := _relay(m, value, pending[0], node):
        return _inside(m, relay, turn, node)
    may_be_skipped = m.may_be_skipped
    m.may_be_skipped |= may_be_empty
    exits = m.repeat(node, lambda: turn(pending.pop() if pending else items(m, value, node)), first_read)
    m.may_be_skipped = may_be_skipped
    turned = exits.pop("turned", None)
    done = {} if may_be_empty else turned
    return exits if done is None or not m.store.live else exits | {"done": done}


def finish(m: Machine, exits: Exits) -> None:
    """Go on after a loop that has no `break` of its own."""
    if "done" in exits:
        exits["next"] = exits.pop("done")
    if m.store.live:
        m.resume(exits)


def _producer(m: Machine, value: Value, depth: int = 0) -> Cell | None:
    """The generator that the items come from, one by one."""
    only = sole(value)
    if type(only) is not Cell or depth > 4:
        return None
    if only.kind == "lazy" and only.detail in ONE_BY_ONE and m.store.get(only, Part.SOURCE_COUNT) == ONE:
        return _producer(m, m.store.get(only, Source(0)), depth + 1)
    return only if only.kind == "generator" and not is_running(m, only) else None


def _is_scoped(m: Machine, value: Value) -> bool:
    generator = _producer(m, value)
    return generator is not None and generator.scope.yields_in_with


def _relay(m: Machine, value: Value, found: Value, node: Any) -> Cell | None:
    """The iterator, if its handles may only look dead because it passes them on from a generator with a `with`."""
    only = sole(value)
    if type(only) is not Cell or not (only.custom or _producer(m, value)):
        return None
    if not any(type(atom) is Handle and atom.ended for atom in contents.everything_in(m, found)):
        return None
    iterator = special_methods.call(m, value, "__iter__", Args(), node) if only.custom else value
    return only if type(only := sole(iterator)) is Cell and _producer(m, iterator) else None


def is_running(m: Machine, generator: Cell) -> bool:
    return m.shallow or any(call.function.scope is generator.scope for call in m.stack)


def _inside(m: Machine, generator: Cell, turn: Callable[[Value], None], node: Any) -> Exits:
    """A generator that yields inside `with` keeps its scope open for the loop's body, so that runs at each `yield`."""
    purity.changes(m, generator, node, "advances an iterator")
    if generator.kind == "lazy":
        m.store.set((generator, Part.POSITION), INT)
        one = ONE_BY_ONE[generator.variety]
        return loop(m, m.store.get(generator, Source(0)), lambda item: turn(one(m, generator, item, node)), node)
    ways = at_each_yield(m, generator, turn, node, stops=("break", "return"))
    return {"done" if way in ("next", "continue") else way: {} for way in ways}


def at_each_yield(
    m: Machine, generator: Cell, body: Callable[[Value], None], node: Any, stops: tuple[Way, ...]
) -> list[Way]:
    """Run a generator with `body` in place of its yields, and return the ways in which `body` was last left."""
    frame, stack, active, flag = m.frame, list(m.stack), dict(m.active), Temporary()
    m.store.set((flag, CONTENT), constant("next"))

    def consumer(value: Value) -> None:
        inner = m.frame, m.stack, m.active
        m.frame, m.stack, m.active = frame, stack, active
        exits = m.region(lambda: body(value))
        m.frame, m.stack, m.active = inner
        states = {way: delta | {(flag, CONTENT): constant(way)} for way, delta in exits.items()}
        stopped = [states.pop(way) for way in stops if way in states]
        ways: dict[Way, list[Delta]] = {"return": stopped, "next": list(states.values())}
        m.resume({way: m.store.merge(deltas) for way, deltas in ways.items() if deltas})

    functions.advance(m, generator, node, consumer)
    flag.done = True
    return sorted(literal(of(way)) for way in m.store.peek((flag, CONTENT))) if m.store.live else []


def delegate(m: Machine, value: Value, node: Any) -> Value:
    """`yield from`."""
    generators = cells(value, "generator")
    for generator in generators:
        if sent := union(m.store.get(outer, Part.SENT) for outer in m.frame.generator):
            m.fill(generator, {Part.SENT: sent})
    exits = loop(m, value, lambda item: functions.emit(m, item), node)
    finish(m, exits)
    return union([NONE, *(m.store.get(generator, Part.RETURNED) for generator in generators)])


def unpack(m: Machine, value: Value, starred: list[bool], node: Any) -> list[Value]:
    classified.refuse(m, value, node, "unpacked")
    count, star = len(starred), starred.index(True) if True in starred else None
    parts, rest, middles, is_open = [EMPTY] * count, [], [], False
    for atom in value:
        found = ordered.variants(m, atom)
        if (
            found is None
            and star == count - 1
            and type(atom) is Cell
            and len(start := ordered.known_start(m, atom)) >= star > 0
        ):
            parts = [join(*pair) for pair in zip(parts, [*start[:star], contents.elements(m, atom)], strict=True)]
            is_open = True
        elif found is None:
            rest.append(atom)
        for exact in found or ():
            if star is not None and len(exact) >= count - 1:
                end = len(exact) - (count - star - 1)
                middles.append(exact[star:end])
                exact[star:end] = [union(exact[star:end])]
            if len(exact) == count:
                parts = [join(*pair) for pair in zip(parts, exact, strict=True)]
    if rest:
        anything = m.guess(lambda: items(m, frozenset(rest), node)) if len(rest) < len(value) else items(m, value, node)
        parts = [join(part, anything) for part in parts]
    if star is not None:
        parts[star] = ordered.make(m, "list", node, None if rest or is_open else middles) or m.make(
            "list", node, {ITEMS: parts[star]}
        )
    return parts


def step(m: Machine, iterator: Value, default: Value, node: Any) -> Value:
    """`next`, of an iterator that is no instance of the agent's."""
    only = sole(iterator)
    taken = cursors.position(m, only) if type(only) is Cell and only.kind == "lazy" and not m.repeating else None
    if type(only) is not Cell or taken is None:
        return items(m, iterator, node) | default
    source = union(cursors.sources(m, only))
    if m.store.get(only, Part.PICK) == cursors.ALL and _is_indexed(m, source) and only.variety == "same":
        purity.changes(m, only, node, "advances an iterator")
        m.store.set((only, Part.POSITION), INT)
        return m.maybe(lambda: special_methods.call(m, source, "__getitem__", Args(constant(taken)), node)) | default
    parts = cursors.remaining(m, iterator, node)
    anything = items(m, iterator, node)
    if parts and all(atom.kind in ("list", "tuple") for atom in source) and m.store.get(only, Part.PICK) == cursors.ALL:
        m.store.set((only, Part.POSITION), constant(taken + 1))
    return anything | default if parts is None else parts[0] if parts else default


def _is_indexed(m: Machine, value: Value) -> bool:
    """Whether Python goes through it by calling its `__getitem__` with 0, 1 and so on."""
    only = sole(value)
    if type(only) is not Cell or not only.custom or only.kind in CONTAINERS:
        return False
    bases = {path.rpartition(".")[2] for cls in lookup.classes_of(m, only) for path in cls.info.foreign}
    own = [lookup.in_class_of(m, only, name) for name in ("__getitem__", "__iter__")]
    return bases <= {"Sequence"} and bool(own[0]) and not own[1]
