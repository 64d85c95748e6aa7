"""Entries and their changes, as rows of the store."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable

from msgspec import Struct

from tacit.workspace.history.store import Store
from tacit.workspace.history.versions import UNKNOWN, Version, decode, encode

# The flags of a change.
CLASSIFIED = 1
BULK = 2  # the old content is large, and no work of the user's: the agent made the file, or it only grew
IN_PLACE = 4  # a kill can leave it half written
BULK_SIZE = 2**16
_DAY = 24 * 3600
_STARTED = os.urandom(4).hex()


def this_process() -> str:
    return f"{os.getpid()} {_STARTED}"


class Change(Struct):
    path: str
    before: Version
    after: Version
    is_classified: bool = False
    is_interleaved: bool = False  # someone else changed the path between two of the entry's own changes


def add_entry(store: Store, kind: str, title: str = "", lease: str | None = None, undoes: int | None = None) -> int:
    values = (time.time(), kind, storable(title), this_process(), lease, undoes)
    return store.insert("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?)", *values)


def storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def add_change(store: Store, entry: int, path: str, before: Version, after: Version | None, flags: int = 0) -> int:
    """With no `after`, the change is under way."""
    name = os.fsencode(path)
    if before.size >= max(BULK_SIZE, store.limit // 256) and _is_the_agents(store, name, before):
        flags |= BULK
    values = (entry, name, encode(before), after and encode(after), flags)
    return store.insert("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?)", *values)


def _is_the_agents(store: Store, path: bytes, version: Version) -> bool:
    found = store.run(
        "SELECT before, after, flags FROM changes JOIN entries ON entries.id = entry "
        "WHERE path = ? AND after NOT NULL AND kind = 'agent' AND time > ? ORDER BY changes.id DESC LIMIT 1",
        path,
        time.time() - _DAY,
    ).fetchone()
    return bool(found) and decode(found[1]).same(version) and (decode(found[0]).kind == "absent" or found[2] & BULK > 0)


def set_after(store: Store, change: int, after: Version | None) -> None:
    store.run("UPDATE changes SET after = ? WHERE id = ?", after and encode(after), change)


def add_carried(store: Store, entry: int, moves: Iterable[tuple[str, str]]) -> None:
    for move in moves:
        source, target = map(os.fsencode, move)
        if not store.run(
            "UPDATE carried SET target = ? WHERE entry = ? AND target = ?", target, entry, source
        ).rowcount:
            store.run("INSERT INTO carried VALUES (?, ?, ?)", entry, source, target)
        store.run("DELETE FROM carried WHERE entry = ? AND source = target", entry)


def carried_in(store: Store, entry: int) -> list[tuple[str, str]]:
    rows = store.rows("SELECT source, target FROM carried WHERE entry = ? ORDER BY rowid", entry)
    return [(os.fsdecode(source), os.fsdecode(target)) for source, target in rows]


def add_problem(store: Store, entry: int, path: str | None, text: str | None, cause: str = "") -> int:
    values = (entry, path and os.fsencode(path), text and storable(text), storable(cause))
    return store.insert("INSERT INTO problems VALUES (NULL, ?, ?, ?, ?)", *values)


def complete(store: Store, entry: int) -> bool:
    """Give up the entry's lease. One that holds nothing is deleted, and then the result is False."""
    store.run("DELETE FROM changes WHERE entry = ? AND before = after", entry)
    tables = ("changes", "carried", "problems")
    if any(store.run(f"SELECT 1 FROM {table} WHERE entry = ?", entry).fetchone() for table in tables):
        store.run("UPDATE entries SET lease = NULL WHERE id = ?", entry)
        return True
    delete_entry(store, entry)
    return False


def delete_entry(store: Store, entry: int) -> None:
    for table in ("changes", "carried", "problems"):
        store.run(f"DELETE FROM {table} WHERE entry = ?", entry)
    store.run("DELETE FROM entries WHERE id = ?", entry)


def changes_of(store: Store, entry: int) -> list[Change]:
    """One for each path that ended other than it began, in the order of the paths."""
    net: dict[bytes, Change] = {}
    with store.transaction(writes=False):
        rows = store.run("SELECT path, before, after, flags FROM changes WHERE entry = ? ORDER BY id", entry)
        for path, before, after, flags in rows:
            old = decode(before)
            change = net.setdefault(path, Change(os.fsdecode(path), old, old))
            change.is_interleaved |= not change.after.same(old) and not (old.is_unread or change.after.is_unread)
            change.after = decode(after) if after else UNKNOWN
            change.is_classified |= bool(flags & CLASSIFIED)
    return [change for _, change in sorted(net.items()) if change.before != change.after]
