"""Keeps changes to a tree apart from each other, and from commands, in this process and in all the user's others.

A lock is on a folder and all below it. It is the folder's own lock file, with a shared hold on that of each folder
above. So two servers exclude each other exactly when their roots overlap, wherever each was started. The kernel lets go
of a process's locks when it dies.
"""

from __future__ import annotations

import fcntl
import os
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from io import FileIO

from tacit.contracts.context import Environment
from tacit.storage import StateError, open_lock, state_folder
from tacit.workspace.trails import outermost, upwards

_SHARED, _EXCLUSIVE = fcntl.LOCK_SH, fcntl.LOCK_EX
_LONGEST_PAUSE = 0.005
_PATIENCE = 120

# Which lock, how it is held, and whether of the folders above or of the folder itself.
_Claims = tuple[tuple[str, int, bool], ...]
_TO_CHANGE: _Claims = (("changes", _SHARED, True), ("changes", _EXCLUSIVE, False))
_TO_RUN: _Claims = (("commands", _SHARED, False), ("commands below", _SHARED, True))
_TO_HOLD = (("commands", _EXCLUSIVE, False), ("commands below", _EXCLUSIVE, False), ("commands", _EXCLUSIVE, True))


class Locks:
    """`environment.shared(Locks)`."""

    def __init__(self, environment: Environment | None, folders: Collection[str] = (), patience: float = _PATIENCE):
        self._environment = environment
        if environment:
            roots = environment.config.library_config.allowed_roots
            folders = [os.getcwd()] if roots is None else [os.path.realpath(os.path.expanduser(each)) for each in roots]
        self._folders = frozenset(folders)
        self._files = _LockFiles(environment.warn if environment else None)
        # Held from the check of a change to its end, so that no rename comes between them. A thread may nest it.
        self.changing: AbstractContextManager[None] = _Changing(self._files, self._roots, patience)
        self._freed, self._holders, self._claims = threading.Condition(), 0, _TO_RUN
        self._taken: list[FileIO] = []
        self.claimed: list[str] = []  # files that plugins have open by name

    def commands_running(self, seconds: float = 0) -> AbstractContextManager[None]:
        """Around a command, from before the search for what to mask."""
        return self._holding(_TO_RUN, seconds, "a plugin was still using a file, and no command starts meanwhile")

    def commands_held(self, seconds: float) -> AbstractContextManager[None]:
        """No command runs during the block, which holds up nothing else."""
        busy = "a command was still running, and no secret moves and no plugin opens a file during one"
        return self._holding(_TO_HOLD, seconds, busy)

    @contextmanager
    def between_commands(self, seconds: float) -> Iterator[None]:
        """Hold `changing`, at a time when no command runs."""
        with self.commands_held(seconds), self.changing:
            yield

    def close(self) -> None:
        self._files.close()

    def _roots(self) -> frozenset[str]:
        return self._folders | self._environment.granted("root") if self._environment else self._folders

    @contextmanager
    def _holding(self, claims: _Claims, seconds: float, busy: str) -> Iterator[None]:
        """Any number of threads may hold the same claims, and none the others meanwhile."""
        deadline = time.monotonic() + seconds
        with self._freed:
            while not (self._holders and self._claims is claims):
                if not self._holders and (taken := self._files.take(self._roots(), claims)) is not None:
                    self._claims, self._taken = claims, taken
                    break
                if time.monotonic() >= deadline:
                    raise TimeoutError(busy)
                self._freed.wait(2 * _LONGEST_PAUSE)
            self._holders += 1
        try:
            yield
        finally:
            with self._freed:
                self._holders -= 1
                if not self._holders:
                    _let_go(self._taken)
                self._freed.notify_all()


class _Changing:
    def __init__(self, files: _LockFiles, roots: Callable[[], frozenset[str]], patience: float) -> None:
        self._files, self._roots, self._patience = files, roots, patience
        self._threads = threading.RLock()
        self._depth = 0
        self._taken: list[FileIO] = []

    def __enter__(self) -> None:
        self._threads.acquire()
        try:
            if not self._depth:
                self._taken = self._wait()
            self._depth += 1
        except BaseException:
            self._threads.release()
            raise

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            _let_go(self._taken)
        self._threads.release()

    def _wait(self) -> list[FileIO]:
        deadline, pause = time.monotonic() + self._patience, 0.0001
        while (taken := self._files.take(self._roots(), _TO_CHANGE)) is None:
            if time.monotonic() > deadline:
                raise StateError("another Tacit process holds the project's lock: try again when it is done")
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
        return taken


class _LockFiles:
    def __init__(self, warn: Callable[[str], None] | None) -> None:
        self._warn = warn
        self._open: dict[tuple[str, str], FileIO] = {}
        self._plans: dict[object, list[tuple[FileIO, int]]] = {}

    def take(self, folders: frozenset[str], claims: _Claims) -> list[FileIO] | None:
        """All or none, so that no two processes wait for each other."""
        key = folders, claims
        if key not in self._plans:
            self._plans[key] = self._plan(folders, claims)
        taken: list[FileIO] = []
        for file, mode in self._plans[key]:
            try:
                fcntl.flock(file, mode | fcntl.LOCK_NB)
            except BlockingIOError:
                _let_go(taken)
                return None
            taken.append(file)
        return taken

    def close(self) -> None:
        self._plans = {}
        while self._open:
            self._open.popitem()[1].close()

    def _plan(self, folders: frozenset[str], claims: _Claims) -> list[tuple[FileIO, int]]:
        from hashlib import sha256

        modes: dict[tuple[str, str], int] = {}
        for top, *above in map(upwards, outermost(folders)):
            modes |= {(kind, each): mode for kind, mode, is_above in claims for each in (above if is_above else [top])}
        place = os.path.join(state_folder(), "locks")
        try:
            os.makedirs(state_folder(), 0o700, exist_ok=True)
            os.makedirs(place, 0o700, exist_ok=True)
            for key in modes.keys() - self._open.keys():
                self._open[key] = open_lock(os.path.join(place, sha256(os.fsencode(" ".join(key))).hexdigest()[:16]))
        except OSError as error:
            if self._warn is None:
                raise
            self._warn(f"other servers cannot be kept from changing the same files: {place}: {error.strerror}")
            return []
        return [(self._open[key], mode) for key, mode in modes.items()]


def _let_go(files: Iterable[FileIO]) -> None:
    for file in files:
        if not file.closed:
            fcntl.flock(file, fcntl.LOCK_UN)
