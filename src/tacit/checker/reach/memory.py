"""What a session remembers between snippets. It is never changed, and a new one shares most of the old."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tacit.checker.reach.store import Delta, Key, Store
from tacit.checker.reach.values import (
    EMPTY,
    GLOBALS,
    PLAIN,
    SESSION,
    STR,
    Cell,
    Handle,
    Lib,
    Origin,
    Value,
    of,
    sole,
)
from tacit.checker.scopes import Survey
from tacit.contracts import language

RAISED = (SESSION, "raised")
BUILT_IN: Delta = {(GLOBALS, name): of(Lib(f"builtins.{name}")) for name in language.BUILTINS} | {
    (GLOBALS, "__name__"): STR,
    (GLOBALS, "__doc__"): PLAIN,
    (GLOBALS, "__debug__"): PLAIN,
}
_MOST_RECENT = 32
_MOST_CELLS_IN_A_SLOT = 4


class Memory:
    """`recent` overrides `settled`, which is copied now and then, and swept once it has grown by a quarter."""

    __slots__ = ("_recent", "_settled", "_swept_size")

    def __init__(self, settled: Delta = BUILT_IN, recent: Delta | None = None, swept_size: int = len(BUILT_IN)) -> None:
        self._settled, self._recent, self._swept_size = settled, recent or {}, swept_size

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
        return (key[1] for key, value in (self._settled | self._recent).items() if key[0] is GLOBALS and value)

    def after(self, store: Store, survey: Survey) -> Memory:
        """The memory once a snippet has left `store` as it is."""
        delta = store.since(0)
        store.undo(0)
        delta.pop(RAISED, None)
        for name in survey.module.bound.keys() - survey.deleted:
            if not delta.get((GLOBALS, name), self.value(name)):
                delta[GLOBALS, name] = PLAIN  # bound to an item of something empty, if at all
        delta = store.collected(delta)
        delta = store.folded({key: _timeless(value) for key, value in delta.items()}, _MOST_CELLS_IN_A_SLOT)
        recent = self._recent | delta
        if len(recent) <= _MOST_RECENT:
            return Memory(self._settled, recent, self._swept_size)
        settled = self._settled | recent
        if len(settled) <= 1.25 * self._swept_size:
            return Memory(settled, None, self._swept_size)
        settled = _swept(settled)
        return Memory(settled, None, len(settled))


def _timeless(value: Value) -> Value:
    """Dead handles of one type are all alike to later snippets."""
    for atom in value:
        if type(atom) is Handle and atom.ended and atom.ended.snippet:
            value = value - {atom} | {Handle(atom.type, EMPTY, None, Origin(atom.ended.request))}
    return value


def _swept(slots: Delta) -> Delta:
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
