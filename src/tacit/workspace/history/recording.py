"""One snippet's entry, which file operations add to as they go."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

from msgspec import Struct

from tacit.contracts.context import Environment
from tacit.workspace.history import entries
from tacit.workspace.history.entries import BULK_SIZE, CLASSIFIED, IN_PLACE
from tacit.workspace.history.errors import NotKept, may_lose
from tacit.workspace.history.shared import History
from tacit.workspace.history.store import digest_of, pieces_of
from tacit.workspace.history.versions import (
    ABSENT,
    UNKNOWN,
    Version,
    ancestors,
    no_content,
    paths_below,
    stamp,
    version_at,
)
from tacit.workspace.watch import Watch

_NOTED = itertools.count(1)
_SHOWN_SIZE = 2**23  # the largest new content that is kept for a diff
_TITLE_LENGTH = 200


class _Step(Struct):
    """A change to one path, which further operations extend for as long as nothing else touches that path."""

    row: int  # below 0 while it is only a note in the lease
    is_classified: bool
    stamp: int | None = None  # as the last operation left it. None during one
    is_settled: bool = False  # whether the store has what it left


class Recording:
    """`context.for_snippet(Recording)`. Paths are real, and plain changes are made under `Locks.changing`."""

    def __init__(self, context: Environment) -> None:
        self._context = context
        self._history = history = context.shared(History)
        self._store = history.store
        self.entry: int | None = None
        self._title = ""
        self._steps: dict[str, _Step] = {}
        self._unsettled: dict[str, _Step] = {}
        self._expected: dict[str, list[int]] = {}  # rows of the classified writes to come
        self._is_leased = self._has_news = False
        self._watch = context.shared(Watch)

    @contextmanager
    def changing(self, path: str, *, below: bool = False) -> Iterator[None]:
        """Around a change to a path, to the folders that are made for it, and with `below` to all that is in it."""
        paths = [*_missing_parents(path), path, *(paths_below(path) if below else ())]
        self._begin(paths)
        try:
            yield
        finally:
            if below and (made := set(paths_below(path)).difference(paths)):
                self._begin(sorted(made), were_absent=True)
                paths += made
            self._end(paths)

    @contextmanager
    def moving(self, source: str, target: str) -> Iterator[None]:
        """Around a rename. What is too large to keep goes along unread, since a rename loses nothing.

        So does what is classified: the time to copy it would give away its size.
        """
        history = self._history
        moves = {path: target + path[len(source) :] for path in (source, *paths_below(source, self._is_plain))}
        carried = {
            old: new
            for old, new in moves.items()
            if not self._is_plain(old) or (os.lstat(old).st_size > history.limit and not os.path.lexists(new))
        }
        paths = [
            *_missing_parents(target),
            *(path for move in moves.items() if move[0] not in carried for path in move),
        ]
        if carried:
            self.settle()
        self._begin(paths)
        self._carry(carried.items())
        try:
            yield
        except BaseException:
            self._carry((new, old) for old, new in carried.items())
            raise
        finally:
            self._end(paths)

    def moving_refs(self, git_folder: str, moves: Mapping[str, tuple[str | None, str | None]]) -> None:
        """Call it before they move. A value is an object's id, "ref: refs/heads/x", or None."""

        def add(entry: int) -> None:
            for name, values in moves.items():
                old, new = (Version("ref", os.fsencode(f"{name} {value or ''}")) for value in values)
                if old != new:
                    entries.add_change(self._store, entry, f"{git_folder}/{name}", old, new)

        self._try(add)

    def ran(self, command: str) -> None:
        """Name a command in the entry's title, if the snippet turns out to have an entry."""
        if f"; {entries.storable(command)}; " not in f"; {self._title}; ":
            self._title = entries.storable(f"{self._title}; {command}".removeprefix("; ")[:_TITLE_LENGTH])

    def expect_write(self, path: str) -> None:
        """A classified write has joined the queue. If the server is killed first, it is listed as cut off."""
        rows = self._expected.setdefault(path, [])
        self._try(lambda entry: rows.append(entries.add_problem(self._store, entry, path, None)))

    @contextmanager
    def rewriting(self, path: str) -> Iterator[None]:
        """Around a classified write in place. If the block fails or is killed, the old bytes come back."""
        from tacit.workspace.history.restoring import write_in_place

        history, store = self._history, self._store
        history.settle()
        try:
            history.lease  # noqa: B018
            before = version_at(path, history.reader(classified=True, tick=self._pace))
            if before.digest is None:
                raise PermissionError("it is not a file that can be read")
            with self.adding() as entry:
                row = entries.add_change(store, entry, path, before, None, CLASSIFIED | IN_PLACE)
        except OSError as error:
            if not may_lose(self._context, path):
                raise OSError(f"its old content cannot be kept for `tacit undo`: {error.strerror or error}") from None
            yield
            return
        try:
            with history.lease.beating():
                yield
        except BaseException:
            try:
                write_in_place(store, path, before)
                with store.transaction():
                    entries.set_after(store, row, before)
            except OSError as error:
                history.complain(error)
            raise
        history.lease.note("left", row, stamp(path))
        after = version_at(path, no_content)
        with suppress(Exception):  # the write has landed, even if the work is cut off now
            after = self._read_after(path, is_classified=True, tick=self._pace)
        try:
            with store.transaction():
                entries.set_after(store, row, after)
                self._no_longer_expect(path)
        except OSError as error:
            history.complain(error)

    def problem(self, path: str | None, text: str, cause: str = "") -> None:
        """`text` may go to a pipe, and `cause`, which may quote a secret, only to a terminal."""

        def add(entry: int) -> None:
            entries.add_problem(self._store, entry, path, text, cause)
            self._no_longer_expect(path or "")

        with self._store.lock:
            was_leased = self._is_leased
            self._try(add)
            if not was_leased:
                self._has_news = False
                self.ended()
        self._watch.problem(text, cause)

    def ended(self) -> None:
        with self._store.lock:
            if any(self._expected.values()):
                self.settle()
            else:
                self.close()

    def close(self) -> None:
        with self._store.lock:
            if not self._is_leased:
                return
            assert self.entry is not None
            history, entry = self._history, self.entry
            try:
                with self._store.transaction():
                    self._write_afters()
                    if self._title:
                        self._store.run("UPDATE entries SET title = ? WHERE id = ?", self._title, entry)
                    for rows in self._expected.values():
                        for row in rows:  # whatever stopped it has been reported
                            self._store.run("DELETE FROM problems WHERE id = ?", row)
                    is_kept = self._has_open_changes() or entries.complete(self._store, entry)
                self.entry = entry if is_kept else None
                if is_kept and self._has_news:
                    self._watch.changed(entry)
            except OSError as error:
                history.complain(error)
            self._is_leased = self._has_news = False
            self._steps, self._unsettled, self._expected = {}, {}, {}
            history.recordings.discard(self)
            if not (history.recordings or history.snapshots or history.is_unfinished):
                history.lease.forget_notes()

    @contextmanager
    def adding(self) -> Iterator[int]:
        """A transaction that adds to the entry, whose id it gives."""
        store, lease = self._store, self._history.lease
        with store.lock:
            with store.transaction():
                entry = self.entry
                if entry is None or not store.run("SELECT 1 FROM entries WHERE id = ?", entry).fetchone():
                    entry = entries.add_entry(store, "agent", self._title, lease.name)
                elif not self._is_leased:
                    store.run("UPDATE entries SET lease = ? WHERE id = ?", lease.name, entry)
                yield entry
            self.entry, self._is_leased, self._has_news = entry, True, True
            self._history.recordings.add(self)

    def settle(self) -> None:
        """Store what the operations so far have left, before something else can change it."""
        with self._store.lock:
            if self._unsettled:
                try:
                    with self._store.transaction():
                        rows = self._write_afters()
                except OSError as error:
                    self._history.complain(error)
                    return
                for path, step in self._unsettled.items():
                    step.row, step.is_settled = rows[path], True
                self._unsettled = {}

    def _is_plain(self, path: str) -> bool:
        return not self._history.is_classified(path)

    def _try(self, add: Callable[[int], object]) -> None:
        """For what destroys nothing, and so goes ahead even if the history cannot take it."""
        try:
            with self.adding() as entry:
                add(entry)
        except OSError as error:
            self._history.complain(error)

    def _no_longer_expect(self, path: str) -> None:
        if waiting := self._expected.get(path):
            self._store.run("DELETE FROM problems WHERE id = ?", waiting.pop())

    def _has_open_changes(self) -> bool:
        return bool(self._store.run("SELECT 1 FROM changes WHERE entry = ? AND after IS NULL", self.entry).fetchone())

    def _carry(self, moves: Iterable[tuple[str, str]]) -> None:
        if moves := list(moves):
            self._try(lambda entry: entries.add_carried(self._store, entry, moves))

    def _begin(self, paths: list[str], *, were_absent: bool = False) -> None:
        history = self._history
        with self._store.lock:
            for snapshot in history.snapshots:
                snapshot.hand_over(paths, self)
            for other in history.recordings:
                if other is not self and not other._unsettled.keys().isdisjoint(paths):
                    other.settle()
            stamps = {path: stamp(path) for path in paths}
            known = {path: step for path in paths if (step := self._steps.get(path))}
            going_on = {path: step for path, step in known.items() if step.stamp in (None, stamps[path])}
            if len(known) > len(going_on):
                self.settle()
            new = [path for path in stamps if path not in going_on]
            settled = [step for step in going_on.values() if step.is_settled]
            if self._is_leased and not settled and (were_absent or not any(stamps[path] for path in new)):
                for path in new:  # nothing can be lost, so a note will do until the snippet ends
                    self._steps[path] = step = _Step(-next(_NOTED), history.is_classified(path))
                    history.lease.note("new", step.row, self.entry, path, step.is_classified)
            else:
                self._add_steps(new, settled, were_absent=were_absent)
            for path, step in going_on.items():
                step.stamp, step.is_settled = None, False
                self._unsettled.pop(path, None)
                history.lease.note("left", step.row, None)

    def _add_steps(self, paths: list[str], reopened: list[_Step], *, were_absent: bool) -> None:
        history, steps = self._history, {}
        try:
            with self.adding() as entry:
                for step in reopened:
                    entries.set_after(self._store, step.row, None)
                for path in paths:
                    is_classified = history.is_classified(path)
                    before = ABSENT if were_absent else self._keep(path, is_classified)
                    row = entries.add_change(self._store, entry, path, before, None, CLASSIFIED * is_classified)
                    steps[path] = _Step(row, is_classified)
        except (NotKept, TimeoutError):
            raise
        except OSError as error:
            for path in paths:
                if not were_absent and version_at(path, no_content).size and not may_lose(self._context, path):
                    raise NotKept(path, history.project.relative(path), error) from None
                self._steps.pop(path, None)
            history.complain(error)
        else:
            self._steps |= steps

    def _keep(self, path: str, is_classified: bool) -> Version:
        try:
            version = version_at(path, self._history.reader(classified=is_classified, tick=self._keep_time))
            if version.is_unread and version.size:
                raise PermissionError("it cannot be read")
        except TimeoutError:
            raise
        except OSError as error:
            if not may_lose(self._context, path):
                raise NotKept(path, self._history.project.relative(path), error) from None
            return version_at(path, no_content)
        return version

    def _keep_time(self) -> None:
        if (time_left := getattr(self._context, "time_left", None)) and time_left() <= 0:
            raise TimeoutError("time ran out while the old content was being kept")

    def _pace(self) -> None:
        if pace := getattr(self._context, "pace", None):
            pace(2**20)

    def _end(self, paths: list[str]) -> None:
        """The new version is read later, and once, so that appending in a loop stays linear."""
        with self._store.lock:
            for path in paths:
                if step := self._steps.get(path):
                    step.stamp = stamp(path)
                    self._unsettled[path] = step
                    self._history.lease.note("left", step.row, step.stamp)

    def _write_afters(self) -> dict[str, int]:
        """In a transaction. Gives each path's row."""
        rows = {}
        for path, step in self._unsettled.items():
            after = UNKNOWN
            if stamp(path) == step.stamp:
                after = self._read_after(path, is_classified=step.is_classified)
            if step.row > 0:
                entries.set_after(self._store, step.row, after)
                rows[path] = step.row
            else:
                flags = CLASSIFIED * step.is_classified
                rows[path] = entries.add_change(self._store, self.entry or 0, path, ABSENT, after, flags)
        return rows

    def _read_after(self, path: str, *, is_classified: bool, tick: Callable[[], object] = lambda: None) -> Version:
        """The content is only for a diff, so its digest will do."""
        keep = self._history.reader(classified=is_classified, tick=tick)

        def read(descriptor: int, size: int) -> bytes | None:
            if size <= _SHOWN_SIZE and (
                is_classified or self._history.has_room(size, 0.9 if size < BULK_SIZE else 0.5)
            ):
                with suppress(OSError):
                    return keep(descriptor, size)
            return digest_of(pieces_of(descriptor, size, tick))

        return version_at(path, read)


def _missing_parents(path: str) -> list[str]:
    missing = []
    for folder in ancestors(path):
        if os.path.lexists(folder):
            break
        missing.append(folder)
    return missing[::-1]
