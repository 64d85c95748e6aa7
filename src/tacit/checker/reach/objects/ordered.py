"""Lists and tuples whose items are known in order. So `entries[0]` is not what was appended after it.

Where branches have given a sequence different lengths, each length is a *variant*. A change keeps the order only for
a single short list outside loops. Otherwise its caller says "somewhere later", or "anywhere".
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import COUNT, ITEMS, LENGTH, Item
from tacit.checker.reach.state.values import (
    EMPTY,
    ONE,
    Atom,
    Cell,
    Kind,
    Slots,
    Value,
    constant,
    in_order,
    join,
    union,
    whole_numbers,
)

Parts = list[Value]
LATER = Item(object())  # any number of items, after those that LENGTH counts
_LONGEST, _MOST_VARIANTS = 8, 4


def variants(m: Machine, cell: Atom) -> list[Parts] | None:
    found = _starts(m, cell)
    return None if found is None or (type(cell) is Cell and m.store.get(cell, LATER)) else found


def known_start(m: Machine, cell: Atom) -> Parts:
    """The first items, which it is sure to have, and in this order."""
    return (_starts(m, cell) or [[]])[0]


def _starts(m: Machine, cell: Atom) -> list[Parts] | None:
    if type(cell) is not Cell or cell.kind not in ("list", "tuple") or m.store.get(cell, ITEMS):
        return None
    known = m.store.get(cell, LENGTH)
    lengths = sorted(whole_numbers(known))
    if not lengths or len(lengths) < len(known):
        return None
    parts = [m.store.get(cell, Item(index)) for index in range(lengths[-1])]
    return [parts[:length] for length in lengths]


def variants_of(m: Machine, value: Value) -> list[Parts] | None:
    found: list[Parts] = []
    for atom in in_order(value):
        if (own := variants(m, atom)) is None:
            return None
        found += own
    return found or None


def positions(m: Machine, value: Value) -> Parts | None:
    """The items of a sequence that has only one length."""
    found = variants_of(m, value)
    if found is None or any(len(parts) != len(found[0]) for parts in found):
        return None
    return found[0] if len(found) == 1 else [union(column) for column in zip(*found, strict=True)]


def _slots(found: list[Parts]) -> Slots | None:
    lengths = {len(parts) for parts in found}
    if max(lengths) > _LONGEST or len(lengths) > _MOST_VARIANTS:
        return None
    slots: Slots = {LENGTH: union(map(constant, lengths))}
    for parts in found:
        for index, part in enumerate(parts):
            slots[Item(index)] = join(slots.get(Item(index), EMPTY), part)
    return slots


def make(m: Machine, kind: Kind, node: Any, found: list[Parts] | None) -> Value:
    """A new sequence, or nothing if its order cannot be kept."""
    slots = _slots(found) if found else None
    return m.make(kind, node, slots, label="exact") if slots else EMPTY


def change(m: Machine, cell: Cell, changed: Callable[[Parts], list[Parts] | None]) -> bool:
    """Whether the order could be kept. `changed` gives what a variant may become, or None if it cannot tell."""
    if m.repeating or m.cycles or cell.kind != "list" or m.store.get(cell, COUNT) != ONE:
        return False
    before, after = variants(m, cell), list[Parts]()
    for parts in before or ():
        if (found := changed(parts)) is None:
            return False
        after += found
    if not before or not after or (slots := _slots(after)) is None:
        return False
    for index in range(len(before[-1])):
        slots.setdefault(Item(index), EMPTY)
    for slot, value in slots.items():
        m.store.set((cell, slot), value)
    m.store.extend_shape(cell, slots.keys())
    return True


def extend(m: Machine, cell: Cell, source: Value) -> bool:
    return not m.repeating and change(m, cell, lambda parts: combined([parts], variants_of(m, source)))


def combined(first: list[Parts] | None, second: list[Parts] | None) -> list[Parts] | None:
    return [one + other for one in first for other in second] if first and second else None


def is_index(key: Any, parts: Parts) -> bool:
    return type(key) is int and -len(parts) <= key < len(parts)
