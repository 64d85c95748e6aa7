"""What a session remembers between snippets. It is never changed, and a new one shares most of the old."""

from __future__ import annotations

from collections.abc import Iterator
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
_MOST_RECENT = 32
_MOST_CELLS_IN_A_SLOT = 4


class Memory:
    """`recent` overrides `settled`, which is copied now and then, and rid of garbage once it has grown by a quarter."""

    __slots__ = ("_collected_size", "_recent", "_settled")

    def __init__(
        self, settled: Delta = BUILT_IN, recent: Delta | None = None, collected_size: int = len(BUILT_IN)
    ) -> None:
        self._settled, self._recent, self._collected_size = settled, recent or {}, collected_size

    def __len__(self) -> int:
        return len(self._settled) + len(self._recent)

    def store(self) -> Store:
        return Store(self._settled, self._recent)

    def value(self, name: str) -> Value:
        value = self._recent.get((GLOBALS, name))
        return self._settled.get((GLOBALS, name), EMPTY) if value is None else value

    def binds(self, name: str) -> bool:
        return bool(self.value(name))

    def library_path(self, name: str) -> str | None:
        atom = sole(self.value(name))
        return atom.path if type(atom) is Lib else None

    def names(self) -> Iterator[str]:
        return (str(key[1]) for key, value in (self._settled | self._recent).items() if key[0] is GLOBALS and value)

    def after(self, store: Store, scopes: SnippetScopes) -> Memory:
        """The memory once a snippet has left `store` as it is."""
        delta = store.since(0)
        store.undo(0)
        delta.pop(RAISED, None)
        delta.pop(FILES, None)
        for name in scopes.module.bound.keys() - scopes.deleted:
            if not delta.get((GLOBALS, name), self.value(name)):
                delta[GLOBALS, name] = PLAIN  # bound to an item of something empty, if at all
        delta = store.collected(delta)
        delta = store.folded({key: _timeless(value) for key, value in delta.items()}, _MOST_CELLS_IN_A_SLOT)
        recent = self._recent | delta
        if len(recent) <= _MOST_RECENT:
            return Memory(self._settled, recent, self._collected_size)
        settled = self._settled | recent
        if len(settled) <= 1.25 * self._collected_size:
            return Memory(settled, None, self._collected_size)
        settled = _without_garbage(settled)
        return Memory(settled, None, len(settled))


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
