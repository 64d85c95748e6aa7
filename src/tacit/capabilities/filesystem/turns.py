"""Keeps one server's read, map and write of a classified file apart from another's.

Within a conversation the queue's order does that. Only queued work takes these locks, so nothing plain waits for them.
"""

from __future__ import annotations

import fcntl
import os
import struct
import threading
import time
import zlib
from collections import Counter
from collections.abc import Callable, Collection

from tacit.contracts.context import Context, Environment
from tacit.storage import state_folder


def wait_for(context: Context, lock: Callable[[], object]) -> None:
    """Call `lock` until it no longer raises BlockingIOError."""
    while True:
        try:
            lock()
            return
        except BlockingIOError:
            if context.time_left() <= 0:
                raise TimeoutError("another conversation was still at work on the file") from None
            time.sleep(0.005)
            context.pace(0)


class _Held:
    """The conversation's locks: each a byte of one file, so that any number of them takes one descriptor."""

    def __init__(self, environment: Environment) -> None:
        os.makedirs(state_folder(), 0o700, exist_ok=True)
        self._descriptor = os.open(os.path.join(state_folder(), "classified.lock"), os.O_RDWR | os.O_CREAT, 0o600)
        self._counts: Counter[int] = Counter()
        self._lock = threading.Lock()

    def take(self, paths: Collection[str]) -> None:
        """All or none, so that no two servers wait for each other."""
        taken = []
        try:
            for path in paths:
                with self._lock:
                    self._set(offset := zlib.crc32(os.fsencode(path)), fcntl.F_WRLCK)
                    self._counts[offset] += 1
                taken.append(path)
        except OSError:
            for path in taken:
                self.release(path)
            raise

    def release(self, path: str) -> None:
        with self._lock:
            self._counts[offset := zlib.crc32(os.fsencode(path))] -= 1
            if not self._counts[offset]:
                del self._counts[offset]
                self._set(offset, fcntl.F_UNLCK)

    def close(self) -> None:
        with self._lock:
            descriptor, self._descriptor = self._descriptor, -1
        os.close(descriptor)

    def _set(self, offset: int, kind: int) -> None:
        if self._descriptor >= 0:
            fcntl.fcntl(self._descriptor, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", kind, os.SEEK_SET, offset, 1, 0))


class Turn:
    """`context.for_snippet(Turn)`. A file that a snippet writes is its own, from its first read to its last write."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.settled: set[str] = set()  # the targets that have been kept out of commits, or approved
        self._writes: Counter[str] = Counter()
        self._taken: set[str] = set()
        self._seen: dict[str, tuple[int, int, int]] = {}
        self._lock = threading.Lock()
        self._held: _Held | None = None

    def will_write(self, real: str) -> None:
        self._held = self._context.shared(_Held)
        with self._lock:
            self.settled.add(real)
            self._writes[real] += 1

    def before_read(self, real: str) -> None:
        if real in self._writes:
            self.before_write()

    def before_write(self) -> None:
        wait_for(self._context, self._take)

    def has_written(self, real: str) -> None:
        with self._lock:
            self._writes[real] -= 1
            if not self._writes[real]:
                del self._writes[real]
                if real in self._taken and self._held:
                    self._taken.remove(real)
                    self._held.release(real)

    def saw(self, real: str, info: os.stat_result, *, if_seen: bool = False) -> None:
        if real in self._seen or not if_seen:
            self._seen[real] = info.st_ino, info.st_size, info.st_mtime_ns

    def require_as_seen(self, real: str, info: os.stat_result) -> None:
        """The user's editor takes no lock."""
        if self._seen.get(real) not in (None, (info.st_ino, info.st_size, info.st_mtime_ns)):
            raise OSError("it was changed after the snippet had read it, and that change would have been lost")

    def _take(self) -> None:
        with self._lock:
            if self._held and len(self._taken) < len(self._writes):
                self._held.take(wanted := self._writes.keys() - self._taken)
                self._taken |= wanted
