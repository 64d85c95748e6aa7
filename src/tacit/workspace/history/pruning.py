"""Makes room in the history, and never at the cost of the only copy of something from the last seven days."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator

from tacit.workspace.history.entries import BULK, BULK_SIZE, delete_entry
from tacit.workspace.history.store import Store
from tacit.workspace.history.trees import Trees
from tacit.workspace.history.versions import decode

KEPT_SECONDS = 7 * 24 * 3600
_UNLISTED_SECONDS = 600  # a classified content is copied outside any transaction, before its change is listed
_Release = tuple[int, int, list[bytes]]  # an entry and a snapshot to delete, or 0, and the digests that it holds


class Pruning:
    """In a transaction. Contents are counted by what holds them, and go when the last holder lets go.

    Holders let go in this order: entries of over seven days, from the oldest; large contents that are no work of the
    user's, or only show in a diff; snapshots that no command is using; and small contents that only show in a diff.
    """

    def __init__(self, store: Store, trees: Trees, *, classified: bool = False) -> None:
        self._store, self._trees, self._classified = store, trees, classified
        self._holders: Counter[bytes] = Counter(store.in_use)
        files = store.files(classified=classified)
        if classified:
            self._sizes = {digest: info.st_size for digest, info in files.items()}
            self._recent = {digest for digest, info in files.items() if info.st_mtime > time.time() - _UNLISTED_SECONDS}
        else:
            self._sizes = dict.fromkeys(files, 0) | dict(store.run("SELECT digest, size FROM contents"))
            self._recent = set()
        self._used = sum(self._sizes.values())

    def down_to(self, size: int, *, only_old: bool = False) -> bool:
        """What nothing holds always goes. No more goes than that, if it would not be enough."""
        releases = list(self._releases(only_old))
        for digest in [each for each in self._sizes if not self._holders[each] and each not in self._recent]:
            self._remove(digest)
        least = self._holders - Counter(digest for _, _, digests in releases for digest in digests)
        if only_old or sum(self._sizes.get(digest, 0) for digest in least) <= size:
            for entry, snapshot, digests in releases:
                if self._used <= size:
                    break
                if not any(digest in self._sizes for digest in digests) and self._classified:
                    continue
                if entry and not self._classified:
                    delete_entry(self._store, entry)
                if snapshot:
                    self._store.run("DELETE FROM snapshots WHERE id = ?", snapshot)
                self._holders.subtract(digests)
                for digest in digests:
                    if not self._holders[digest]:
                        self._remove(digest)
        if not self._classified:
            self._store.run("UPDATE usage SET after_pruning = ?", self._used)
            self._store.run("PRAGMA incremental_vacuum").fetchall()
        return self._used <= size

    def _releases(self, only_old: bool) -> Iterator[_Release]:
        """Counts every holder. Gives those that may let go, in order."""
        old: dict[int, list[bytes]] = {
            entry: []
            for (entry,) in self._store.run(
                "SELECT id FROM entries WHERE time < ? AND lease IS NULL ORDER BY id", time.time() - KEPT_SECONDS
            )
        }
        large: list[_Release] = []
        small: list[_Release] = []
        idle: list[_Release] = []
        rows = self._store.run("SELECT entry, before, after, flags FROM changes ORDER BY id")
        for entry, before, after, flags in rows:
            for encoded, is_needed in ((before, not flags & BULK), (after, False)):
                if encoded and (digest := (version := decode(encoded)).digest):
                    self._holders[digest] += 1
                    if entry in old:
                        old[entry].append(digest)
                    elif not is_needed:
                        (large if version.size >= BULK_SIZE else small).append((0, 0, [digest]))
        for snapshot, tree, lease in self._store.run("SELECT id, tree, lease FROM snapshots").fetchall():
            digests = list(self._trees.digests(tree)) if tree else []
            self._holders.update(digests)
            if lease is None:
                idle.append((0, snapshot, digests))
        yield from ((entry, 0, digests) for entry, digests in old.items())
        yield from large
        if not only_old:
            yield from idle + small

    def _remove(self, digest: bytes) -> None:
        if digest in self._sizes:
            self._used -= self._sizes.pop(digest)
            self._store.remove(digest, classified=self._classified)
