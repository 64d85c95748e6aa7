"""Tells the conversation's running commands what happens in the tree, whoever does it."""

from __future__ import annotations

import errno
import os
import struct
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from tacit.capabilities.commands.linux import checked, file_clock, libc
from tacit.contracts.context import Environment
from tacit.workspace.defaults import is_dependency_folder
from tacit.workspace.patterns import join, within

if TYPE_CHECKING:
    from tacit.capabilities.commands.guard import Guard

WRITTEN, OPENED, MOVED_OUT, MOVED_IN, CREATED, DELETED = 0x8, 0x20, 0x40, 0x80, 0x100, 0x200
_OVERFLOW, _IGNORED, _IS_FOLDER = 0x4000, 0x8000, 0x40000000
_ONLY_A_FOLDER, _NO_LINK = 0x01000000, 0x02000000
_WANTED = WRITTEN | OPENED | MOVED_OUT | MOVED_IN | CREATED | DELETED | _ONLY_A_FOLDER | _NO_LINK
_EVENT = struct.Struct("iIII")
_LIMITS = {errno.ENOSPC: "max_user_watches=1048576", errno.EMFILE: "max_user_instances=1024"}


class Watcher:
    """`environment.shared(Watcher)`. It has no thread: whoever needs to be up to date calls `drain`."""

    def __init__(self, environment: Environment) -> None:
        self.lock = threading.RLock()  # held while listeners are called
        self.listeners: list[Guard] = []
        self._folders: dict[int, str] = {}
        self._watches: dict[str, int] = {}
        self.descriptor = _or_say_how(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))

    def close(self) -> None:
        with self.lock:
            descriptor, self.descriptor = self.descriptor, -1
        os.close(descriptor)

    def is_watched(self, folder: str) -> bool:
        return folder in self._watches

    def watch(self, folders: Iterable[str]) -> bool:
        """Whether any of them is new, and so can have changed unseen."""
        with self.lock:
            return sum(self._add(folder) for folder in folders if folder not in self._watches) > 0

    def drain(self) -> None:
        with self.lock:
            now = file_clock()
            for watch, kind, name in self._events():
                try:
                    self._dispatch(watch, kind, name)
                except OSError as error:
                    for listener in self.listeners:
                        listener.lose_track(error)
            for listener in self.listeners:
                listener.caught_up(now)

    def _events(self) -> Iterator[tuple[int, int, str]]:
        while self.descriptor >= 0:
            try:
                data = os.read(self.descriptor, 2**16)
            except BlockingIOError:
                return
            start = 0
            while start < len(data):
                watch, kind, _, length = _EVENT.unpack_from(data, start)
                start += _EVENT.size + length
                if kind != OPENED | _IS_FOLDER:
                    yield watch, kind, os.fsdecode(data[start - length : start].rstrip(b"\0"))

    def _dispatch(self, watch: int, kind: int, name: str) -> None:
        if kind & _OVERFLOW:
            tops = [folder for folder in self._watches if os.path.dirname(folder) not in self._watches]
            self._folders.clear()
            self._watches.clear()
            for listener in self.listeners:
                listener.lose_track(None)
            for top in tops if self.listeners else ():
                self._enter(top)
        elif kind & _IGNORED:
            if self._watches.get(folder := self._folders.pop(watch, "")) == watch:
                del self._watches[folder]
        elif name and watch in self._folders:
            path = join(self._folders[watch], name)
            for listener in self.listeners:
                listener.notice(path, kind & ~_IS_FOLDER, path)
            if kind == MOVED_OUT | _IS_FOLDER:
                for folder in [folder for folder in self._watches if within(folder, path)]:
                    self._folders.pop(self._watches.pop(folder), None)
            elif kind == DELETED | _IS_FOLDER:
                self._watches.pop(path, None)
            elif kind & _IS_FOLDER and self.listeners:
                self._enter(path)

    def _enter(self, top: str) -> None:
        """Watch a folder that has just come, and report what it holds already."""
        waiting = [top]
        while waiting:
            folder = waiting.pop()
            if is_dependency_folder(folder) or folder.endswith("/.git") or not self._add(folder):
                continue
            try:
                with os.scandir(folder) as listing:
                    entries = [(entry.path, entry.is_dir(follow_symlinks=False)) for entry in listing]
            except OSError:
                continue
            for path, is_folder in entries:
                for listener in self.listeners:
                    listener.notice(path, MOVED_IN, top)
                waiting += [path] * is_folder

    def _add(self, folder: str) -> bool:
        with suppress(FileNotFoundError, NotADirectoryError, _Closed):
            watch = _or_say_how(libc.inotify_add_watch(self.descriptor, os.fsencode(folder), _WANTED))
            self._folders[watch], self._watches[folder] = folder, watch
            return True
        return False


class _Closed(OSError):
    """A folder that cannot be listed, or is too deep to be named."""


def _or_say_how(result: int) -> int:
    try:
        return checked(result)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.ENAMETOOLONG):
            raise _Closed from None
        if error.errno not in _LIMITS:
            raise
        raise PermissionError(
            "the system's limit on watched folders is reached, so a secret saved during a command would go unnoticed. "
            f"The user can run `sudo sysctl fs.inotify.{_LIMITS[error.errno]}`."
        ) from None
