"""A session's classified values.

Nothing here may raise, or block a reply, because of what a value holds.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from tacit.contracts.context import Classified
from tacit.guest import wire

if TYPE_CHECKING:
    from tacit.broker.call import Call
    from tacit.broker.ordering import Task

_MAX_OPERATIONS = 100_000


class Plain(Struct):
    """Data that a capability made, such as a response."""

    value: Any


Content = wire.Content | Plain


class Recipe(Struct):
    """A pure computation. It waits until a task needs its result, which may be in a later snippet, or never."""

    compute: Callable[[Call], Content]
    inputs: Sequence[Cell]


class Cell(Classified[Any]):
    """`content` is final once its task has run, so only later tasks read it."""

    __slots__ = ("_store", "content", "recipe", "size", "task")

    def __init__(self, store: Store) -> None:
        self._store, self.size = store, 0
        self.recipe: Recipe | None = None
        self.task: Task | None = None
        self.content: Content = wire.Failed("it was not computed, because its snippet was stopped or out of time")

    def __del__(self) -> None:
        self._store.held -= self.size


def content_of(value: Any) -> Content:
    if isinstance(value, wire.Text | wire.Binary):  # ready already, which spares a large value a copy
        return value
    if type(value) is str:
        return wire.Text(wire.encode_text(value))
    return wire.Binary(value) if type(value) is bytes else Plain(value)


def value_of(content: Content, *, raw: bool = False) -> Any:
    """What a capability gets. The broker never unpickles."""
    match content:
        case wire.Text(data):
            return content if raw else wire.decode_text(data)
        case wire.Binary(value) | Plain(value):
            return value
    raise TypeError(
        "the classified value must be text or bytes here: convert it first, as with .map(str) or .map(json.dumps)"
    )


def _size(content: Content) -> int:
    if isinstance(content, Plain):
        value = content.value
        if isinstance(value, dict) and all(type(each) is bytes for each in value.values()):  # a folder, uncopied
            return sum(map(len, value)) + sum(map(len, value.values()))
        return len(wire.dump(value))
    if isinstance(content, wire.Failed):
        return len(content.reason)
    return len(content.data) + len(getattr(content, "shown", ""))


class Store:
    def __init__(self, budget: int, release: Callable[[object], object] = id) -> None:
        self.held = 0
        self._budget, self._release = budget, release
        self._cells: dict[int, Cell] = {}
        self._numbers = itertools.count(1)
        self._sent = self._operations = 0

    def number(self, cell: Cell) -> int:
        if len(self._cells) >= wire.MAX_CLASSIFIED_VALUES:
            raise MemoryError(f"a session can hold {wire.MAX_CLASSIFIED_VALUES} classified values")
        number = next(self._numbers)
        self._cells[number] = cell
        return number

    def cell(self, number: int) -> Cell:
        if number not in self._cells:
            raise PermissionError("that is not a classified value of this session")
        return self._cells[number]

    def fill(self, cell: Cell, content: Content) -> None:
        if self._make_room(cell, _size(content)):
            cell.content = content

    def postpone(self, cell: Cell, recipe: Recipe, size: int) -> None:
        if self._make_room(cell, size):
            cell.recipe = recipe

    def _make_room(self, cell: Cell, size: int) -> bool:
        self.held -= cell.size
        cell.recipe, cell.size = None, 0
        if self.held + size > self._budget:
            cell.content = wire.Failed("the session's classified values are past memoryLimitMb")
            return False
        cell.size = size
        self.held += size
        return True

    def begin_snippet(self) -> frozenset[int]:
        """The values to keep if the snippet fails."""
        self._sent = self._operations = 0
        return frozenset(self._cells)

    def keep(self, numbers: frozenset[int]) -> None:
        if dropped := [self._cells.pop(number) for number in self._cells.keys() - numbers]:
            self._release(dropped)

    def charge(self, size: int) -> None:
        """Count what a worker sends. A limit on what is held would tell it the size of a secret."""
        self._sent += size
        self._operations += 1
        if self._sent > self._budget or self._operations > _MAX_OPERATIONS:
            raise MemoryError(f"one snippet can queue {_MAX_OPERATIONS} classified operations, within memoryLimitMb")
