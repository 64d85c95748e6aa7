"""The methods of lists, sets, dicts and queues, by name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tacit.checker.python import mutation
from tacit.checker.reach.library import unknown
from tacit.checker.reach.library.table import by_word, words
from tacit.checker.reach.objects import (
    contents,
    iteration,
    keyed,
    lazy,
    operators,
    ordered,
    special_methods,
    subscripts,
)
from tacit.checker.reach.rules import purity
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import CONTENT, ITEMS, KEYS, Item
from tacit.checker.reach.state.values import (
    BLOBS,
    EMPTY,
    INT,
    NONE,
    STR,
    Args,
    Cell,
    Value,
    cells,
    constant,
    literal,
    of,
    union,
)


def call(m: Machine, cell: Cell, name: str, args: Args, node: Any) -> Value:
    rule, changes = RULES[name]
    if name in _MAY_MISS:
        m.lookup_may_fail()
    if changes:
        purity.changes(m, cell, node, f"calls `{name}` on an object")
    return rule(m, cell, args, node)


def _append(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    if cell.kind == "set":
        special_methods.hashed(m, args.at(0), node)
    contents.append(m, cell, contents.as_part_of(m, cell, union(args.given())))
    return NONE


def _insert(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    at = literal(args.at(0)) if len(args.positional) == 2 else 0 if args.starred is None else None
    if type(at) is int and ordered.change(m, cell, lambda parts: [[*parts[:at], *args.positional[-1:], *parts[at:]]]):
        return NONE
    contents.forget_order(m, cell)
    contents.add(m, cell, contents.as_part_of(m, cell, union(args.spread()[-1:])))
    return NONE


def update(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    """Also what the constructors do."""
    for source in args.spread():
        if args.starred is None and ordered.extend(m, cell, source):
            continue
        if cell.kind != "dict" and not (cell.kind in BLOBS and cells(source, "dict")):
            found = m.items(source, node)
            if cell.kind == "set":
                special_methods.hashed(m, found, node)
            contents.add_later(m, cell, contents.as_part_of(m, cell, found))
        elif cell.detail == "counter" and not cells(source, "dict"):
            m.fill(cell, {KEYS: m.items(source, node), ITEMS: INT})
        else:
            slots = (
                subscripts.update(m, cell, source, node)
                if args.starred is None
                else subscripts.mapping_slots(m, source, node)
            )
            if len(slots.keys() | m.store.shape(cell)) > 2 * contents.MOST_SLOTS:
                slots = {KEYS: slots.pop(KEYS, EMPTY), ITEMS: union(slots.values())}
            contents.put(m, cell, slots)
    if cell.kind not in ("list", "set", "tuple"):
        contents.drop_replaced(m, cell, () if args.loose else args.keywords)
        contents.put(m, cell, {Item(name): value for name, value in args.keywords.items()})
        m.fill(cell, {KEYS: union(map(constant, args.keywords)) | (STR if args.star_keywords else EMPTY)})
        m.fill(cell, {ITEMS: args.star_keywords or EMPTY})
    return NONE


def _extend_left(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    contents.forget_order(m, cell)
    return update(m, cell, args, node)


def _get(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    special_methods.hashed(m, args.at(0), node)
    default = EMPTY if keyed.has(m, cell, args.at(0)) else args.at(1, "default") or NONE
    return contents.item(m, cell, args.at(0)) | default


def _setdefault(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    special_methods.hashed(m, args.at(0), node)
    if keyed.has(m, cell, args.at(0)):
        return contents.item(m, cell, args.at(0))
    is_full = len(m.store.shape(cell)) >= contents.MOST_SLOTS
    slot = ITEMS if is_full else contents.slot_for(args.at(0))
    contents.put(m, cell, {KEYS: args.at(0), slot: args.at(1) or NONE})
    return contents.item(m, cell, args.at(0))


def _pop(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    if cell.kind != "dict":
        at, taken = literal(args.at(0)) if args.spread() else -1, []

        def without(parts: list[Value]) -> list[list[Value]] | None:
            if not ordered.is_index(at, parts):
                return [] if type(at) is int else None
            rest = parts.copy()
            taken.append(rest.pop(at))
            return [rest]

        if ordered.change(m, cell, without):
            return union(taken)
        contents.forget_order(m, cell)
        return contents.elements(m, cell) | args.at(1)
    found = contents.item(m, cell, args.at(0)) | (EMPTY if keyed.has(m, cell, args.at(0)) else args.at(1, "default"))
    subscripts.native_set(m, cell, args.at(0), None, node)
    return found


def _pair(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    return contents.sequence(m, "tuple", node, contents.keys(m, cell), contents.elements(m, cell))


def _pop_item(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    known = None if args.given() else keyed.keys(m, of(cell))
    keyed.forget(m, cell)
    if not known:
        return _pair(m, cell, args, node)
    return contents.sequence(m, "tuple", node, constant(known[-1]), m.store.get(cell, Item(known[-1])))


def _search(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    special_methods.ordered(m, args.at(0), node)
    m.guess(lambda: special_methods.ordered(m, contents.elements(m, cell), node))
    return INT


def _remove(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    _search(m, cell, args, node)
    contents.forget_order(m, cell)
    return NONE


def _rearrange(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    contents.forget_order(m, cell)
    return NONE


def _reverse(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    return NONE if ordered.change(m, cell, lambda parts: [parts[::-1]]) else _rearrange(m, cell, args, node)


def _refill(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    if cell.kind == "list" and (len(args.given()) > 1 or ordered.variants(m, cell) != [[]]):
        contents.forget_order(m, cell)
    return update(m, cell, args, node)


def _clear(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    contents.clear(m, cell)
    return NONE


def _sort(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    unknown.sort_by_key(m, contents.elements(m, cell), args, node)
    contents.forget_order(m, cell)
    return NONE


def _combine(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    others = [m.items(other, node) for other in args.spread()]
    return m.make("set", node, {ITEMS: union([contents.elements(m, cell), *others])})


def _view(part: str) -> Callable[[Machine, Cell, Args, Any], Value]:
    return lambda m, cell, _, node: m.make("view", node, {CONTENT: of(cell)}, part)


def _set_item(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    subscripts.native_set(m, cell, args.at(0), args.at(1) if len(args.positional) > 1 else None, node)
    return NONE


Rule = Callable[[Machine, Cell, Args, Any], Value]
_CHANGERS: dict[str, Rule] = {
    "append add": _append,
    "insert appendleft": _insert,
    "extend update subtract symmetric_difference_update __iadd__ __ior__ __ixor__": update,
    "intersection_update difference_update": _combine,
    "pop": _pop,
    "popleft": lambda m, cell, _, node: _pop(m, cell, Args(constant(0)), node),
    "reverse": _reverse,
    "__init__": _refill,
    "remove discard": _remove,
    "rotate move_to_end __iand__ __imul__ __isub__": _rearrange,
    "__setitem__ __delitem__": _set_item,
    "extendleft": _extend_left,
    "setdefault": _setdefault,
    "popitem": _pop_item,
    "sort": _sort,
    "clear": _clear,
}
_READERS: dict[str, Rule] = {
    "count index __contains__": _search,
    "union intersection difference symmetric_difference": _combine,
    **{part: _view(part) for part in ("keys", "values", "items")},
    "get": _get,
    "copy": lambda m, cell, _, node: contents.copy(m, cell, node),
    "most_common": lambda m, cell, args, node: m.make("list", node, {ITEMS: _pair(m, cell, args, node)}),
    "elements": lambda m, cell, _, node: lazy.make(m, "same", [], node, extra=contents.keys(m, cell)),
    "__getitem__": lambda m, cell, args, node: subscripts.native_item(m, cell, args.at(0), node),
    "__iter__": lambda m, cell, _, node: lazy.make(m, "same", [], node, extra=iteration.native_items(m, cell, node)),
    "__add__": lambda m, cell, args, node: operators.binary(m, contents.copy(m, cell, node), "plus", args.at(0), node),
}
_MAY_MISS = words("pop popleft popitem remove move_to_end __getitem__")
OF_A_QUEUE = {"put": "appendleft", "put_nowait": "appendleft", "get": "pop", "get_nowait": "pop"}
RULES = {name: (rule, name in mutation.CONTAINER_METHODS) for name, rule in by_word(_CHANGERS | _READERS).items()}
