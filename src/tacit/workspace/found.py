"""The labels that no spelling shows: a scan of the tree finds them."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from tacit.workspace.patterns import PRIVATE, PRIVATE_NAME, fold, within
from tacit.workspace.trails import upwards

_MAX_REMEMBERED = 4096


class FoundLabels:
    """`given` labels a real path and all below it. `aliases` are folders, with links that a pattern leads by."""

    def __init__(
        self,
        by_spelling: Callable[[str], int],
        given: Iterable[tuple[str, int]] = (),
        aliases: Iterable[tuple[str, str]] = (),
        waypoints: Iterable[str] = (),
    ) -> None:
        self._by_spelling = by_spelling
        self._given: dict[str, int] = {}
        self._aliases: dict[str, list[str]] = {}
        for real, labels in given:
            self._given[fold(real)] = self._given.get(fold(real), 0) | labels
        for real, link in aliases:
            self._aliases.setdefault(fold(real), []).append(link)
        self.waypoints = frozenset(waypoints)  # the links by which something labelled is reached
        self._folders: dict[str, tuple[int, list[str]]] = {}

    def labels(self, path: str) -> int:
        if not self._given and not self._aliases:
            return 0
        folder, _, name = (path := fold(path)).rpartition("/")
        labels, spellings = self._folders.get(folder) or self._folder(folder)
        for spelling in spellings:
            labels |= self._by_spelling(f"{spelling}/{name}")
        return labels | self._given.get(path, 0)

    def labels_below(self, path: str) -> int:
        """What a link in this place would lead elsewhere."""
        path, labels = fold(path), 0
        for real, given in self._given.items():
            labels |= given if within(real, path) else 0
        return labels

    def has_alias_below(self, path: str) -> bool:
        return any(within(real, fold(path)) for real in self._aliases)

    def spellings(self, path: str) -> list[str]:
        folder, _, name = fold(path).rpartition("/")
        return [f"{spelling}/{name}" for spelling in self._folder(folder)[1]]

    def _folder(self, folder: str) -> tuple[int, list[str]]:
        labels, spellings = 0, []
        for each in upwards(folder or "/"):
            labels |= self._given.get(each, 0)
            spellings += [link + folder[len(each.rstrip("/")) :] for link in self._aliases.get(each, ())]
        if len(self._folders) >= _MAX_REMEMBERED:
            self._folders.clear()
        found = self._folders[folder] = labels | (PRIVATE_NAME if labels & PRIVATE else 0), spellings
        return found
