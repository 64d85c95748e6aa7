"""What a session remembers between snippets. What it holds is never changed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from tacit.checker.python.scopes import SnippetScopes
from tacit.checker.reach.state.slots import Part
from tacit.checker.reach.state.store import Delta, Key, Store
from tacit.checker.reach.state.values import (
    EMPTY,
    GLOBALS,
    PLAIN,
    SESSION,
    Cell,
    Handle,
    Lib,
    Origin,
    Value,
    constant,
    of,
    sole,
)
from tacit.contracts import language

RAISED: Key = (SESSION, Part.RAISED)
FILES: Key = (SESSION, Part.FILES)
SCRATCH: Key = (SESSION, Part.SCRATCH)
BUILT_IN: Delta = {(GLOBALS, name): of(Lib(f"builtins.{name}")) for name in language.BUILTINS} | {
    (GLOBALS, "__name__"): constant("__main__"),
    (GLOBALS, "__doc__"): PLAIN,
    (GLOBALS, "__debug__"): PLAIN,
}
_MOST_CELLS_IN_A_SLOT = 4
_State = tuple[Delta, int]  # the slots, and how many there were when garbage was last taken out
_AT_FIRST = BUILT_IN, len(BUILT_IN)


class Memory:
    """It is worked out when it is first needed, which for a snippet outside a session is never."""

    __slots__ = ("_state",)

    def __init__(self, state: _State | Callable[[], _State] = _AT_FIRST) -> None:
        self._state = state

    def settle(self) -> _State:
        """Two threads may both do the work, which changes nothing that it starts from."""
        if callable(state := self._state):
            state = self._state = state()
        return state

    def __len__(self) -> int:
        return len(self.settle()[0])

    def store(self) -> Store:
        return Store(self.settle()[0])

    def value(self, name: str) -> Value:
        return self.settle()[0].get((GLOBALS, name), EMPTY)

    def binds(self, name: str) -> bool:
        return bool(self.value(name))

    def library_path(self, name: str) -> str | None:
        atom = sole(self.value(name))
        return atom.path if type(atom) is Lib else None

    def names(self) -> Iterator[str]:
        return (str(key[1]) for key, value in self.settle()[0].items() if key[0] is GLOBALS and value)

    def after(self, store: Store, scopes: SnippetScopes) -> Memory:
        """The memory once a snippet has left `store` as it is."""
        return Memory(lambda: self._changed(store.since(0), scopes))

    def _changed(self, delta: Delta, scopes: SnippetScopes) -> _State:
        store, (slots, collected_size) = self.store(), self.settle()
        delta.pop(RAISED, None)
        delta.pop(FILES, None)
        for name in scopes.module.bound.keys() - scopes.deleted:
            if not delta.get((GLOBALS, name), self.value(name)):
                delta[GLOBALS, name] = PLAIN  # bound to an item of something empty, if at all
        delta = store.collected(delta)
        slots = slots | store.folded({key: _timeless(value) for key, value in delta.items()}, _MOST_CELLS_IN_A_SLOT)
        if len(slots) <= 1.25 * collected_size:
            return slots, collected_size
        slots = _without_garbage(slots)
        return slots, len(slots)


def _timeless(value: Value) -> Value:
    """Dead handles of one type are all alike to later snippets."""
    for atom in value:
        if type(atom) is Handle and atom.ended and atom.ended.snippet:
            value = value - {atom} | {Handle(atom.type, frozenset(), None, Origin(atom.ended.request))}
    return value


def _without_garbage(slots: Delta) -> Delta:
    owned: dict[Any, list[Key]] = {}
    for key, value in slots.items():
        if value:
            owned.setdefault(key[0], []).append(key)
    kept: Delta = {}
    work: list[Any] = [GLOBALS, SESSION]
    while work:
        for key in owned.pop(work.pop(), ()):
            kept[key] = slots[key]
            work += [atom for atom in slots[key] if type(atom) is Cell]
    return kept
