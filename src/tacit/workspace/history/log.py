"""The history as the user meets it: entries to list, to show and to undo. Every failure is a StateError."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from msgspec import Struct

from tacit.storage import StateError
from tacit.terminal import one_line
from tacit.workspace.history import entries, leases
from tacit.workspace.history.diffs import diff_of
from tacit.workspace.history.entries import Change
from tacit.workspace.history.recovery import finish_abandoned
from tacit.workspace.history.shared import History
from tacit.workspace.history.undoing import undo
from tacit.workspace.history.versions import ancestors
from tacit.workspace.project import Project


class Problem(Struct, frozen=True):
    text: str
    cause: str  # which may quote a secret


class Entry(Struct):
    id: int
    time: float
    kind: str  # "agent", "undo", or "meanwhile" for what changed during a command and seemed not to be its work
    title: str  # the commands that ran
    is_running: bool
    undoes: int | None
    undone_by: int | None
    changes: list[Change]
    carried: list[tuple[str, str]]
    failures: list[Problem]
    paths: list[str]  # relative to the project, less the folders that came or went with a file in them

    @property
    def problems(self) -> list[str]:
        return [failure.text for failure in self.failures]


class Undone(Struct):
    entry: Entry  # that was taken back
    id: int | None  # of the undo's own entry
    paths: list[str]
    stayed: list[str]  # what could not go back, such as a new folder that now holds other files


class Log:
    """`is_classified` tells of a real path whether it is classified now, which it may not have been when it changed."""

    def __init__(self, project: Project | None = None, is_classified: Callable[[str], bool] | None = None) -> None:
        self._history = History(project=project)
        self._store, self.project = self._history.store, self._history.project
        self._is_classified = is_classified

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._history.close()

    def latest_id(self) -> int:
        with self._reading():
            return int(self._store.rows("SELECT coalesce(max(id), 0) FROM entries")[0][0]) if self._exists() else 0

    def entries(
        self,
        *,
        after: int = 0,
        last: int = 2**62,
        this_process: bool = False,
        with_meanwhile: bool = False,
        limit: int | None = None,
    ) -> list[Entry]:
        """Newest first."""
        found: list[Entry] = []
        with self._reading():
            for entry in self._newest_first(after, last, this_process=this_process, with_meanwhile=with_meanwhile):
                if len(found) == limit:
                    break
                found.append(entry)
        return found

    def entry(self, wanted: int | str | None = None) -> Entry:
        """By its id, which may be as the user typed it. With none, the latest."""
        number = _number(wanted)
        with self._reading():
            if number is None:
                found = next(self._newest_first(), None)
            else:
                found = next(self._newest_first(number - 1, number, with_meanwhile=True), None)
        if found is None:
            missing = "is empty" if number is None else f"has no entry {number}: `tacit history` lists them"
            raise StateError(f"the history of {self.project.folder} {missing}")
        return found

    def diff(self, entry: Entry, *, classified: bool = False) -> Iterator[str]:
        """Lines with no line ends. Pass `classified` only for a terminal."""
        relative, implied = self.project.relative, _implied_folders(entry.changes)
        with self._reading():
            for change in entry.changes:
                if change.path not in implied:
                    if self._is_classified and not classified and self._is_classified(change.path):
                        change.is_classified = True
                    yield from diff_of(self._store, change, relative(change.path), classified=classified)
        for source, target in entry.carried:
            yield one_line(f"{relative(source)} moved to {relative(target)}")

    def undo(self, wanted: int | str | None = None, *, force: bool = False) -> Undone:
        """With no id, the latest of the agent's entries that is not undone yet."""
        number = _number(wanted)
        with self._reading():
            entry = self._to_undo(number)
            paths = [change.path for change in entry.changes]
            with self._history.tree_locked(paths):
                entry = self._to_undo(number)  # another undo may have come first
                try:
                    own, stayed = undo(self._history, entry.id, force=force)
                finally:
                    self._history.close()
        return Undone(entry, own, entry.paths, sorted(map(self.project.relative, stayed)))

    def clear(self) -> None:
        """Delete the whole history, damaged or not."""
        folder = self._store.folder
        with self._reading():
            if any(leases.is_held(folder, name) for name in leases.lease_names(folder)):
                raise StateError("a server is using the history: end its conversation first")
            self._store.close()
            if folder.exists():
                shutil.rmtree(folder)

    def _to_undo(self, number: int | None) -> Entry:
        if number is None:
            undoable = (each for each in self._newest_first() if each.kind == "agent" and each.paths)
            if (entry := next((each for each in undoable if each.undone_by is None), None)) is None:
                raise StateError(f"there is nothing to undo in {self.project.folder}")
        else:
            entry = self.entry(number)
        if entry.is_running:
            raise StateError(f"nothing was undone: the snippet of entry {entry.id} is still at work")
        if entry.undone_by:
            raise StateError(f"entry {entry.id} is undone already: `tacit undo {entry.undone_by}` would redo it")
        if not entry.paths and not entry.undoes:
            raise StateError(f"entry {entry.id} changed nothing, so there is nothing to undo")
        return entry

    def _exists(self) -> bool:
        if self._store.exists():
            finish_abandoned(self._history)
        return self._store.exists()

    def _newest_first(
        self, after: int = 0, last: int = 2**62, *, this_process: bool = False, with_meanwhile: bool = False
    ) -> Iterator[Entry]:
        if not self._exists() or not 0 <= after < 2**62:
            return
        store, undone_by = self._store, {}
        for undo_id, target in store.rows("SELECT id, undoes FROM entries WHERE undoes NOT NULL ORDER BY id DESC"):
            if undo_id not in undone_by:
                undone_by[target] = undo_id
        query = "SELECT * FROM entries WHERE id > ? AND id <= ? ORDER BY id DESC"
        for number, time, kind, title, process, lease, undoes in store.rows(query, after, last):
            if (kind == "meanwhile" and not with_meanwhile) or (this_process and process != entries.this_process()):
                continue
            changes, carried = entries.changes_of(store, number), entries.carried_in(store, number)
            told = store.rows("SELECT text, cause FROM problems WHERE entry = ? AND text NOT NULL ORDER BY id", number)
            named = {change.path for change in changes}.difference(_implied_folders(changes)).union(*carried)
            if named or told or undoes:
                paths, failures = sorted(map(self.project.relative, named)), [Problem(*row) for row in told]
                state = (lease is not None, undoes, undone_by.get(number))
                yield Entry(number, time, kind, title, *state, changes, carried, failures, paths)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (StateError, BrokenPipeError):
            raise
        except (ValueError, TypeError, IndexError) as error:  # from a row that SQLite itself finds nothing wrong with
            raise self._store.damaged(type(error).__name__) from error
        except OSError as error:
            name = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
            raise StateError(f"{name}{error.strerror or error}") from None


def _number(word: int | str | None) -> int | None:
    if word and isinstance(word, str) and not (word.isascii() and word.isdecimal() and len(word) < 18):
        raise StateError(f"the history has no entry {word[:40]!r}: an id is a number that `tacit history` lists")
    return None if word is None or word == "" else int(word)


def _implied_folders(changes: list[Change]) -> set[str]:
    came_or_went = {each.path for each in changes if {each.before.kind, each.after.kind} == {"folder", "absent"}}
    return came_or_went and came_or_went & {folder for each in changes for folder in ancestors(each.path)}
