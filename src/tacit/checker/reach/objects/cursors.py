"""The items that an iterable has left, in order, where that can be told.

`remaining` does not take them. Its caller still iterates in the usual way, for the effects.
"""

from __future__ import annotations

from typing import Any

from tacit.checker.reach.objects import contents, keyed, ordered
from tacit.checker.reach.objects.ordered import Parts
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import CONTENT, COUNT, LENGTH, Item, Part, Source
from tacit.checker.reach.state.values import (
    INT,
    ONE,
    Cell,
    Scalar,
    Value,
    cells,
    constant,
    literal,
    sole,
    union,
    whole_numbers,
)

ALL, BACKWARDS = constant((None, None, None)), constant((None, None, -1))
_LONGEST = 4


def remaining(m: Machine, value: Value, node: Any, depth: int = 0) -> Parts | None:
    only = sole(value)
    if type(only) is Scalar:
        is_short = type(only.value) in (str, range) and not only.value[_LONGEST:]
        return [constant(each) for each in only.value] if is_short else None
    if type(only) is not Cell or only.kind not in ("dict", "view", "lazy"):
        return ordered.positions(m, value)
    if m.repeating or m.cycles or depth > 3:
        return None
    if only.kind == "lazy":
        return _of_lazy(m, only, node, depth)
    mapping = value if only.kind == "dict" else m.store.get(only, CONTENT)
    if (keys := keyed.keys(m, mapping)) is None:
        return None
    (cell,) = cells(mapping, "dict")
    pairs = [(constant(key), m.store.get(cell, Item(key))) for key in keys]
    return _tuples(m, pairs, node) if only.variety == "items" else [pair[only.variety == "values"] for pair in pairs]


def position(m: Machine, lazy: Cell) -> int | None:
    found = literal(m.store.get(lazy, Part.POSITION))
    return found if type(found) is int and m.store.get(lazy, COUNT) == ONE else None


def sources(m: Machine, lazy: Cell) -> list[Value]:
    count = max(whole_numbers(m.store.get(lazy, Part.SOURCE_COUNT)), default=0)
    return [m.store.get(lazy, Source(index)) for index in range(count)]


def _of_lazy(m: Machine, lazy: Cell, node: Any, depth: int) -> Parts | None:
    pick = m.store.get(lazy, Part.PICK)
    if type(bounds := literal(pick)) is not tuple or (taken := position(m, lazy)) is None:
        return None
    given, inner = sources(m, lazy), m.place(node, lazy.site)
    iterators = [cell for source in given for cell in cells(source, "lazy")]
    rows = [row for source in given if (row := remaining(m, source, inner, depth + 1)) is not None]
    if len(rows) < len(given) or (iterators and len(given) > 1):  # one iterator may be behind several sources
        return None
    if pick == BACKWARDS and m.store.get(lazy, LENGTH) != constant(len(rows[0])):  # its source has changed since
        return None
    if lazy.variety == "same":
        return [part for row in rows for part in row][slice(*bounds)][taken:]
    columns = rows if lazy.variety == "zip" else [[INT] * len(rows[0]), rows[0]]
    return _tuples(m, list(zip(*columns, strict=False))[taken:], inner)


def _tuples(m: Machine, rows: list[Any], node: Any) -> Parts:
    return [contents.sequence(m, "tuple", m.place(node, (node, index)), *row) for index, row in enumerate(rows)]


def take(m: Machine, value: Value, node: Any) -> tuple[Parts | None, Value]:
    """Iterate to the end. It gives the items in order, if that is known, and all that they may be."""
    parts = remaining(m, value, node)
    anything = m.items(value, node)
    return parts, anything if parts is None else union(parts)
