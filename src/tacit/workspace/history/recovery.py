"""Finishes what a killed process left. The user may have worked on since, and none of that is taken for the agent's."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

from tacit.workspace.history import entries, leases
from tacit.workspace.history.entries import CLASSIFIED, IN_PLACE, Change
from tacit.workspace.history.restoring import remove_temporaries, write_in_place
from tacit.workspace.history.shared import History
from tacit.workspace.history.snapshots import Snapshot, written
from tacit.workspace.history.undoing import roll_back
from tacit.workspace.history.versions import ABSENT, UNKNOWN, ancestors, decode, stamp, status_of, version_at
from tacit.workspace.taint import TaintedFiles

_SLACK_SECONDS = 5 * leases.BEAT_SECONDS
# A write that was known to have begun can go on for this long after the last sign of life.
_WRITE_SECONDS = 1
_LEASES = "SELECT lease FROM entries WHERE lease NOT NULL UNION SELECT lease FROM snapshots WHERE lease NOT NULL"


def finish_abandoned(history: History) -> None:
    store = history.store
    names = {*leases.lease_names(store.folder), *(row[0] for row in (store.rows(_LEASES) if store.exists() else ()))}
    for name in names:
        if not leases.is_held(store.folder, name):
            with history.tree_locked(), store.lock:
                if store.exists():
                    _Abandoned(history, name).finish()
                (store.folder / "leases" / name).unlink(missing_ok=True)


class _Abandoned:
    def __init__(self, history: History, lease: str) -> None:
        self._history, self._store, self._lease = history, history.store, lease
        self._last_alive, notes = leases.last_words(self._store.folder, lease)
        self._stamps: dict[int, int | None] = {}  # as each change left its path. None while it was being made
        self._touched: dict[int, dict[str, bool]] = {}
        self._new: dict[int, list[Any]] = {}  # paths that were made, by the number in their notes
        self._linked: set[object] = set()  # the inodes of touched files that have other names
        for kind, row, *rest in notes:
            if kind == "left":
                self._stamps[row] = rest[0]
            elif kind == "new":
                self._new[row] = rest
            elif kind == "touched":
                self._touched.setdefault(row, {})[rest[0]] = rest[1]
                self._linked.add(rest[2])
            else:
                self._touched[row] = {}

    def finish(self) -> None:
        store = self._store
        unfinished = store.rows("SELECT id, kind FROM entries WHERE lease = ? ORDER BY id", self._lease)
        for entry, kind in unfinished:
            self._add_noted(entry)
            paths = [os.fsdecode(row[0]) for row in store.rows("SELECT path FROM changes WHERE entry = ?", entry)]
            remove_temporaries({folder for path in paths for folder in ancestors(path) if self._is_ours(folder, path)})
            if kind == "undo":
                roll_back(store, entry)
            else:
                with store.transaction():
                    self._finish_changes(entry)
        own = [entry for entry, kind in unfinished if kind == "agent"]
        with store.transaction():
            query = "SELECT id, root, tree, title, since, is_tainted FROM snapshots WHERE lease = ?"
            for row in store.run(query, self._lease).fetchall():
                with suppress(FileNotFoundError, NotADirectoryError):
                    self._finish_command(own, *row)
            store.run("DELETE FROM snapshots WHERE lease = ?", self._lease)
            for entry in own:
                entries.complete(store, entry)

    def _add_noted(self, entry: int) -> None:
        store = self._store
        with store.transaction():
            for number, (own, path, is_classified) in self._new.items():
                query = "SELECT 1 FROM changes WHERE path = ? AND entry = ?"
                if own == entry and not store.run(query, os.fsencode(path), entry).fetchone():
                    row = entries.add_change(store, entry, path, ABSENT, None, CLASSIFIED * is_classified)
                    self._stamps[row] = self._stamps.get(number)

    def _is_ours(self, folder: str, path: str) -> bool:
        return folder == os.path.dirname(path) or (folder + "/").startswith(f"{self._history.project.folder}/")

    def _finish_changes(self, entry: int) -> None:
        store, history = self._store, self._history
        query = "SELECT id, path, before, flags FROM changes WHERE entry = ? AND after IS NULL"
        for row, name, before, flags in store.run(query, entry).fetchall():
            path, left = os.fsdecode(name), self._stamps.get(row)
            read = history.reader(classified=bool(flags & CLASSIFIED), past_limit=True)
            if flags & IN_PLACE and left is None:
                # A torn write cannot be told from an edit for certain, so what is there is kept before it is replaced.
                if (now := version_at(path, read)).digest and not now.same(old := decode(before)):
                    if self._is_late(path, _WRITE_SECONDS):
                        entries.set_after(store, row, UNKNOWN)
                        continue
                    write_in_place(store, path, old)
                    aside = entries.add_entry(store, "meanwhile", "half written when the server was killed")
                    entries.add_change(store, aside, path, now, old, CLASSIFIED)
                entries.set_after(store, row, decode(before))
                continue
            is_the_agents = stamp(path) == left if left is not None else not self._is_late(path, _WRITE_SECONDS)
            entries.set_after(store, row, version_at(path, read) if is_the_agents else UNKNOWN)
        for row, name in store.run("SELECT id, path FROM problems WHERE entry = ? AND text IS NULL", entry).fetchall():
            text = f"{history.project.relative(os.fsdecode(name))} was not written: the server was killed first"
            store.run("UPDATE problems SET text = ? WHERE id = ?", entries.storable(text), row)
        for source, target in entries.carried_in(store, entry):
            if os.path.lexists(source) and not os.path.lexists(target):
                entries.add_carried(store, entry, [(target, source)])

    def _finish_command(self, own: list[int], row: int, *columns: Any) -> None:
        root, tree, title, since, is_tainted = columns
        history, touched = self._history, self._touched.get(row)
        snapshot = Snapshot(history, os.fsdecode(root), title, ())
        snapshot.tree, snapshot.since = tree, since
        found = snapshot.compare(snapshot.scan())
        commands: list[Change] = []
        others: list[Change] = []
        for change in found:
            path = change.path
            # With no policy at hand, a new file could be classified.
            change.is_classified |= history.environment is None and change.before.kind == "absent"
            slack = _SLACK_SECONDS if touched is None else _WRITE_SECONDS
            is_late = change.after.kind != "folder" and self._is_late(path, slack)
            if touched is None:
                (others if is_late else commands).append(change)
            elif path in touched or any(map(touched.get, ancestors(path))) or self._is_other_name(change):
                commands.append(Change(path, change.before, UNKNOWN, change.is_classified) if is_late else change)
            else:
                others.append(change)
        if is_tainted:
            early = [change for change in others if not self._is_late(change.path, _WRITE_SECONDS)]
            TaintedFiles(history.environment).add(written(commands + early))
        if commands:
            if not own:
                own.append(entries.add_entry(self._store, "agent", title, self._lease))
                self._store.run("UPDATE entries SET time = ? WHERE id = ?", self._last_alive, own[0])
            snapshot.add_to(own[-1], commands)
        snapshot.set_aside(others)

    def _is_other_name(self, change: Change) -> bool:
        return change.after.kind == "file" and os.lstat(change.path).st_ino in self._linked

    def _is_late(self, path: str, slack: float) -> bool:
        return (info := status_of(path)) is not None and info.st_ctime > self._last_alive + slack
