"""What one command changes in the tree: into the history, private under taint, or taken back."""

from __future__ import annotations

import errno
import math
import os
import threading
import time
from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING

from tacit.capabilities.commands.guard import Guard
from tacit.capabilities.commands.linux import file_clock
from tacit.capabilities.commands.paths import has_changed, identity_of, read_settings, remove_changed, status_of
from tacit.capabilities.commands.supervisor import Call
from tacit.contracts.context import Context, Environment
from tacit.workspace.history import History, NotKept
from tacit.workspace.patterns import within
from tacit.workspace.taint import TaintedFiles
from tacit.workspace.trails import inside, upwards

if TYPE_CHECKING:
    from tacit.workspace.history.snapshots import Snapshot

_REMEMBERED_FOLDERS = 16
_STEPS_BETWEEN_LOOKS = 16


class Changes:
    """The snapshot is taken at the command's first writing call, so one that only reads costs the history nothing."""

    def __init__(self, environment: Environment, root: str, guard: Guard, title: str, hidden: Collection[str]) -> None:
        self._environment, self._root, self._guard = environment, root, guard
        self._title, self._hidden = title, hidden
        self._lock = threading.RLock()
        self._snapshot: Snapshot | None = None
        self._began_at, self._took, self._steps = 0.0, 0.0, 0
        self._named: dict[str, int] = {}  # by its calls, with the time of the last
        self._moved: set[str] = set()  # either end of a rename, which covers all below it
        self._left_out: set[str] = set()  # the dependency and build folders that it has changed
        self._skipped: tuple[str, ...] = ()  # the latest of those: an install makes most of all calls
        self._unmarked: set[str] = set()
        self.ignore_files: dict[str, bytes] = {}  # those that it has named, as they were
        self.refusals: set[str] = set()

    def seconds_held(self) -> float:
        return min(self._began_at + self._took, time.monotonic()) - self._began_at

    def begin(self, *, with_classified: bool = False) -> Snapshot:
        with self._lock:
            if self._snapshot is None:
                self._began_at, self._took = time.monotonic(), math.inf
                self._snapshot = self._environment.shared(History).snapshot(
                    self._root,
                    title=self._title,
                    hidden=self._hidden,
                    keep_time=self._keep_up,
                    with_classified=with_classified,
                )
                self._took = time.monotonic() - self._began_at
                self._snapshot.may_be_commands = self._guard.may_have_changed
            return self._snapshot

    def _keep_up(self) -> None:
        """The snapshot opens every file, which would flood the watcher."""
        self._steps += 1
        if not self._steps % _STEPS_BETWEEN_LOOKS:
            self._guard.catch_up()
            if self._guard.process and self._guard.process.has_ended():
                raise TimeoutError("the command was stopped while the history took its snapshot")

    def before(self, call: Call, context: Context | None) -> int | None:
        """The error that the call gets, if what it would destroy cannot be kept."""
        snapshot, moves = self.begin(), call.name.startswith("rename")
        for path in call.paths:
            if path.startswith(self._skipped) or not within(path, self._root) or "/.git/" in path:
                continue
            try:
                self._keep(snapshot, path, moves, context)
            except PermissionError as error:
                self.refusals.add(str(error))
                return errno.EROFS
        return None

    def _keep(self, snapshot: Snapshot, path: str, moves: bool, context: Context | None) -> None:
        try:
            self._note(snapshot, path, moves, context)
        except NotKept as error:
            if context is None or self.refusals:  # one no is enough
                raise
            context.require(error.refusal)
            self._note(snapshot, path, moves, context)

    def _note(self, snapshot: Snapshot, path: str, moves: bool, context: Context | None) -> None:
        with self._lock:
            snapshot.refresh(path, context or self._environment, below=moves)
            if (folder := snapshot.left_out(path)) and not folder.endswith("/.git"):  # git has its own record
                self._left_out.add(folder)
                self._skipped = (f"{folder}/", *self._skipped[:_REMEMBERED_FOLDERS])
            if path.endswith("/.gitignore") and not folder:
                self.ignore_files.setdefault(path, read_settings(path).encode())
            self._named[path] = file_clock()
            self._unmarked.add(folder or path)
            if moves:
                self._moved.add(path)

    def mark_private(self) -> None:
        """So that another conversation need not wait for the command's end to learn of it."""
        with self._lock:
            paths, self._unmarked = self._unmarked, set()
        if paths and self._environment.is_tainted():
            self._environment.shared(TaintedFiles).add(path for path in paths if self._holds_its_data(path))

    def _holds_its_data(self, path: str) -> bool:
        status = status_of(path)
        if status is None or path == self._root or path.endswith("/.git"):
            return False
        return path in self._left_out or (status.st_ctime_ns >= self._guard.started_ns and not os.path.isdir(path))

    def take_back(self, paths: Collection[str], context: Context | None) -> None:
        if own := [path for path in paths if within(path, self._root)]:
            self.begin().take_back(own, context, may_hold_secrets=False)

    def take_back_since(self, since_ns: int, is_users: Callable[[str], bool], context: Context | None) -> None:
        def is_late(path: str) -> bool:
            if (status := status_of(path)) and status.st_ctime_ns >= since_ns and not os.path.isdir(path):
                return True
            return any(
                self._named.get(each, 0) >= since_ns for each in (path, *self._moved.intersection(upwards(path)))
            )

        with self._lock:
            if not self._snapshot:
                return
            own = (
                path
                for path in self._snapshot.changes()
                if path != self._guard.exposed
                and (self._is_named(path) or (self._guard.may_have_changed(path) and not is_users(path)))
            )
            self._snapshot.take_back(list(filter(is_late, own)), context)
            for folder in self._left_out:
                if os.path.isdir(folder):
                    remove_changed(folder, since_ns, [(folder, identity_of(folder))])

    def record(self, context: Context, dependency_folders: Collection[str], still_open: Collection[str] = ()) -> None:
        """A job goes on from here, and can go on writing the files that it has open."""
        with self._lock:
            if not self._snapshot:
                return
            try:
                if self._environment.is_tainted():  # the history marks all that it covers
                    self._left_out.update(self._changed_unnamed(self._snapshot, dependency_folders))
                    self._unmarked |= self._left_out
                    self.mark_private()
            finally:
                if self._named or self._guard.is_blind or self._guard.saw_changes:
                    self._snapshot.record(context, None if self._guard.sees_no_calls else self._is_named)
            self._skipped = ()
            self._moved.clear()
            self._left_out = {folder for folder in self._left_out if any(within(path, folder) for path in still_open)}
            self._named = {path: at for path, at in self._named.items() if path in still_open}

    def _changed_unnamed(self, snapshot: Snapshot, dependency_folders: Collection[str]) -> Iterator[str]:
        """The left-out folders that it may have changed without naming them, as a hostile command can."""
        since = self._guard.started_ns
        for path in self._guard.suspects():
            if within(path, self._root) and (status := status_of(path)) and status.st_ctime_ns >= since:
                yield from filter(None, [snapshot.left_out(path)])
        unnamed = (folder for folder in dependency_folders if not inside(folder, self._left_out))
        yield from [folder for folder in unnamed if within(folder, self._root) and has_changed(folder, since)]

    def close(self) -> None:
        with self._lock:
            if self._snapshot:
                self._snapshot.close()

    def _is_named(self, path: str) -> bool:
        return path in self._named or (bool(self._moved) and not self._moved.isdisjoint(upwards(path)))
