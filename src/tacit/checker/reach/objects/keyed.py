"""Dicts whose keys are all known, and in order. So `row.get("name", default)` is not the default.

The order is noted when a dict is made. It is only believed while the dict has just those keys, so a rule that adds one
need not know of it. A rule that removes or moves one calls `forget`.
"""

from __future__ import annotations

from typing import Any

from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import COUNT, ITEMS, KEYS, Item, Part
from tacit.checker.reach.state.values import (
    ONE,
    PLAIN,
    SESSION,
    Cell,
    Scalar,
    Value,
    constant,
    literal,
    of,
    sole,
    union,
)

Keys = tuple[Any, ...]
_MOST_KEYS = 8


def keys(m: Machine, value: Value) -> Keys | None:
    cell = sole(value)
    if type(cell) is not Cell or cell.kind != "dict" or cell.custom or cell.detail:
        return None
    order = literal(m.store.get(cell, Part.ORDER))
    if type(order) is not tuple or m.store.get(cell, ITEMS) or m.store.get(cell, COUNT) != ONE:
        return None
    present = {slot.key for slot in m.store.shape(cell) if type(slot) is Item}
    is_whole = m.store.get(cell, KEYS) <= union(map(constant, order)) and present == set(order)
    return order if is_whole and not m.store.get(SESSION, Part.SKIPPED_CALLS) else None


def constants(parts: list[Value] | None) -> Keys | None:
    atoms = [sole(part) for part in parts or ()]
    found = tuple(atom.value for atom in atoms if type(atom) is Scalar and atom.is_constant)
    return found if parts is not None and len(found) == len(parts) else None


def order(*sources: Keys | None) -> Value:
    """For the ORDER of a dict that is made from these, in turn."""
    merged = tuple(dict.fromkeys(key for source in sources for key in source or ()))
    return PLAIN if None in sources or len(merged) > _MOST_KEYS else constant(merged)


def has(m: Machine, cell: Cell, key: Value) -> bool:
    """Whether the dict is certain to have the key."""
    return (known := constants([key])) is not None and known[0] in (keys(m, of(cell)) or ())


def forget(m: Machine, cell: Cell) -> None:
    if cell.kind == "dict":
        m.store.set((cell, Part.ORDER), PLAIN)
