"""Library objects that stand for the agent's functions: partials, caches, properties and their like."""

from __future__ import annotations

from typing import Any

from tacit.checker.reach.library import by_name
from tacit.checker.reach.objects import contents, subscripts
from tacit.checker.reach.rules import purity
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import CONTENT, FUNCTION, ITEMS, KEYS, LENGTH, SELF, Item, Part
from tacit.checker.reach.state.values import (
    BLOBS,
    EMPTY,
    NONE,
    PLAIN,
    STR,
    Args,
    Cell,
    Detail,
    Handle,
    Kind,
    Slots,
    Value,
    cells,
    constant,
    literal,
    of,
    union,
    whole_numbers,
)

METHODS = frozenset({"register", "cache_clear", "getter", "setter", "deleter", "__call__"})


def wrap(m: Machine, how: str, function: Value, node: Any, **named: Value) -> Value:
    slots: Slots = {FUNCTION: function}
    slots.update(named.items())
    return m.make("wrapper", node, slots, how)


def remember(m: Machine, kind: Kind, detail: Detail, function: Value, args: Args, node: Any) -> Value:
    """A cell that holds arguments for later."""
    slots = contents.sequence_slots(args.positional) | {Item(name): value for name, value in args.keywords.items()}
    if args.starred is not None:
        slots[ITEMS] = args.starred | slots.get(ITEMS, EMPTY)
    if args.star_keywords is not None:
        slots[KEYS] = args.star_keywords
    return m.make(kind, node, slots | {FUNCTION: function}, detail)


def _recalled(m: Machine, cell: Cell, later: Args) -> Args:
    slots = m.slots(cell)
    args = Args(
        *(slots.get(Item(index), EMPTY) for index in range(max(whole_numbers(slots.get(LENGTH, EMPTY)), default=0))),
        *later.positional,
    )
    args.starred, args.star_keywords, args.loose = later.starred, later.star_keywords, later.loose
    if slots[ITEMS] or len(slots.get(LENGTH, EMPTY)) != 1:
        args.positional, args.starred = [], union([slots[ITEMS], *args.positional, later.starred or EMPTY])
    if slots[KEYS]:
        args.star_keywords = slots[KEYS] | (later.star_keywords or EMPTY)
    args.keywords = {slot.key: value for slot, value in slots.items() if type(slot) is Item and type(slot.key) is str}
    args.keywords |= later.keywords
    return args


def call(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    m.note_open(node, args)
    if cell.kind in BLOBS:
        return m.call_unknown(args, node, receiver=cell, absorbs=True)
    if cell.kind not in ("partial", "getter", "wrapper"):
        return EMPTY
    return m.once((cell, node), lambda: _call(m, cell, args, node)) if cell.tags else _call(m, cell, args, node)


def _call(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    function, how = m.store.get(cell, FUNCTION), cell.detail
    if cell.kind == "partial":
        return m.call(function, _recalled(m, cell, args), node)
    if cell.kind == "getter":
        return _get(m, cell, args.at(0), node)
    if how == "partialmethod":
        return m.call(function, _recalled(m, cell, args.rest()).after(args.at(0)), node)
    if how == "registering":
        for dispatcher in cells(m.store.get(cell, SELF), "wrapper"):
            purity.changes(m, dispatcher, node)
            m.fill(dispatcher, {FUNCTION: args.at(0)})
        return args.at(0)
    if how == "dataclass":
        for cls in cells(args.at(0), "class"):
            m.fill(cls, {Part.DATACLASS: m.store.get(cell, "kw_only") or constant(False)})
        return args.at(0)
    if how == "identity":
        return args.at(0)
    if how == "dispatch":
        return m.guess(lambda: m.call(function, args.indirect(), node))
    if how == "comparator":
        return m.call(function, Args(args.at(0), args.at(0)), node) and PLAIN
    result = m.call(function, args.indirect(), node)
    if how == "contextmanager":
        return m.make("manager", node, {CONTENT: result})
    # With a handle among its arguments, a cache cannot answer with what an earlier scope gave.
    if how == "cache" and not any(type(atom) is Handle for value in args.given() for atom in value):
        if cell.vault == len(m.vaults):
            m.fill(cell, {CONTENT: result})
        return result | m.store.get(cell, CONTENT)
    return result


def _get(m: Machine, getter: Cell, subject: Value, node: Any) -> Value:
    given = _recalled(m, getter, Args())
    if getter.detail == "methodcaller":
        if type(name := literal(given.at(0))) is str:
            return m.call_method(subject, name, given.rest(), node)
        return m.call(by_name.read(m, subject, given.at(0), "methodcaller", node), given.rest(), node)
    parts = []
    for key in given.spread():
        if getter.detail == "itemgetter":
            parts.append(subscripts.get_item(m, subject, key, node))
        elif type(path := literal(key)) is str:
            parts.append(subject)
            for name in path.split("."):
                parts[-1] = m.get_attribute(parts[-1], name, node)
        else:  # it may have dots in it
            near = by_name.read(m, subject, STR, "attrgetter", node)
            parts.append(near | by_name.read(m, frozenset(cells(near, "object")), STR, "attrgetter", node))
    return parts[0] if len(parts) == 1 and given.starred is None else contents.sequence(m, "tuple", node, *parts)


def attribute(m: Machine, cell: Cell, name: str, node: Any) -> Value:
    if name in ("func", "fget", "__wrapped__"):
        return m.store.get(cell, FUNCTION) or of(cell)
    if cell.kind == "partial" and name in ("args", "keywords"):
        return m.make("data", node, {ITEMS: contents.elements(m, cell)})
    return PLAIN


def method(m: Machine, cell: Cell, name: str, args: Args, node: Any) -> Value:
    if name == "__call__":
        return m.call(of(cell), args, node)
    if name == "cache_clear":
        m.write(cell, CONTENT, EMPTY)
        return NONE
    if name in ("getter", "setter", "deleter"):
        slots = m.slots(cell) | {FUNCTION if name == "getter" else name: args.at(0)}
        return m.make("wrapper", node, slots, cell.detail)
    if name == "register":
        registering = m.make("wrapper", node, {SELF: of(cell)}, "registering")
        given = frozenset(cells(union(args.given()), "function", "wrapper", "partial"))
        return m.call(registering, Args(given), node) if given else registering
    return m.call(attribute(m, cell, name, node), args, node)
