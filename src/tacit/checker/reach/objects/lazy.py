"""Lazy iterators, such as `map` and `zip`. Each has a recipe that makes its items from those of its sources."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tacit.checker.reach.objects import contents, cursors, ordered, special_methods
from tacit.checker.reach.rules import classified
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import CONTENT, COUNT, FUNCTION, ITEMS, Part, Source
from tacit.checker.reach.state.values import (
    EMPTY,
    INT,
    MANY,
    NONE,
    PLAIN,
    Args,
    Cell,
    Lib,
    Slots,
    Temporary,
    Value,
    constant,
    of,
    union,
)


def make(
    m: Machine,
    recipe: str,
    sources: list[Value],
    node: Any,
    function: Value = EMPTY,
    extra: Value = EMPTY,
    pick: Value = PLAIN,
) -> Value:
    for source in sources:
        classified.refuse(m, source, node, "iterated over")
    slots: Slots = {Source(index): source for index, source in enumerate(sources)}
    slots |= {FUNCTION: function - NONE, CONTENT: extra, Part.SOURCE_COUNT: constant(len(sources))}
    slots |= {Part.POSITION: constant(0), Part.PICK: pick}
    if recipe == "parsed":
        slots[Part.STARTED] = constant(False)
    return m.make("lazy", node, slots, recipe)


def _sources(m: Machine, cell: Cell, node: Any) -> list[Value]:
    return [m.items(source, node) for source in cursors.sources(m, cell)]


def _apply(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    function = m.store.get(cell, FUNCTION)
    return m.gather(node, lambda: m.call(function, args, node)) if function else args.at(0)


def _same(m: Machine, cell: Cell, node: Any) -> Value:
    return union([*_sources(m, cell, node), m.store.get(cell, CONTENT)])


def _filter(m: Machine, cell: Cell, found: Value, node: Any) -> Value:
    special_methods.truth(m, _apply(m, cell, Args(found), node), node)
    return found


def _zip(m: Machine, cell: Cell, node: Any) -> Value:
    return contents.sequence(m, "tuple", node, *(each | m.store.get(cell, CONTENT) for each in _sources(m, cell, node)))


def _transpose(m: Machine, cell: Cell, node: Any) -> Value:
    """`zip(*rows)`: each result is a column."""
    return m.make("tuple", node, {ITEMS: _same(m, cell, node)})


def _starmap(m: Machine, cell: Cell, node: Any) -> Value:
    rows = _same(m, cell, node)
    exact = ordered.positions(m, rows)
    return _apply(m, cell, Args(starred=m.items(rows, node)) if exact is None else Args(*exact), node)


def _groupby(m: Machine, cell: Cell, node: Any) -> Value:
    found = _same(m, cell, node)
    return contents.sequence(
        m, "tuple", node, _apply(m, cell, Args(found), node), make(m, "same", [], node, extra=found)
    )


def _accumulate(m: Machine, cell: Cell, node: Any) -> Value:
    return fold(m, m.store.get(cell, FUNCTION) or of(Lib("operator.add")), _same(m, cell, node), EMPTY, node)


def fold(m: Machine, function: Value, found: Value, initial: Value, node: Any) -> Value:
    total = Temporary()
    m.store.set((total, CONTENT), initial or found)

    def step() -> None:
        m.store.set((total, CONTENT), m.call(function, Args(m.store.get(total, CONTENT), found), node))

    m.repeat(node, step)
    total.done = True
    return m.store.peek((total, CONTENT))


def _parsed(m: Machine, cell: Cell, node: Any) -> Value:
    """Rows of new plain data, as from `csv.reader`."""
    _sources(m, cell, node)
    m.write(cell, Part.STARTED, constant(True))
    row = m.allocate("data", node)
    m.store.set((row, COUNT), MANY)
    m.store.add((row, ITEMS), contents.more_than_data(m, m.store.get(cell, CONTENT)))
    return of(row)


ONE_BY_ONE: dict[str, Callable[[Machine, Cell, Value, Any], Value]] = {
    "same": lambda _m, _cell, item, _node: item,
    "filter": _filter,
    "map": lambda m, cell, item, node: _apply(m, cell, Args(item), m.place(node, cell.site)),
    "enumerate": lambda m, cell, item, node: contents.sequence(m, "tuple", m.place(node, cell.site), INT, item),
}
RECIPES: dict[str, Callable[[Machine, Cell, Any], Value]] = {
    "same": _same,
    "filter": lambda m, cell, node: _filter(m, cell, _same(m, cell, node), node),
    "map": lambda m, cell, node: _apply(m, cell, Args(*_sources(m, cell, node)), node),
    "call": lambda m, cell, node: _apply(m, cell, Args(), node),
    "starmap": _starmap,
    "enumerate": lambda m, cell, node: contents.sequence(m, "tuple", node, INT, _same(m, cell, node)),
    "zip": _zip,
    "tuples": _transpose,
    "flatten": lambda m, cell, node: m.items(_same(m, cell, node), node),
    "groupby": _groupby,
    "accumulate": _accumulate,
    "parsed": _parsed,
}
