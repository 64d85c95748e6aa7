"""Knowing by one stat that a file or a folder is as it was."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Callable
from typing import Any, TypeVar

MAX_SETTINGS_BYTES = 2**20
T = TypeVar("T")
Stamp = tuple[int, int] | None  # None: it changed so lately that the next change might not show
ABSENT: Stamp = (0, 0)


def stamp_of(status: os.stat_result) -> Stamp:
    tick = 50_000_000 if status.st_ctime_ns % 1_000_000_000 else 2_500_000_000
    # Unlike mtime, no command can set ctime.
    return (status.st_ino, status.st_ctime_ns) if abs(time.time_ns() - status.st_ctime_ns) > tick else None


def stamp_at(path: str) -> Stamp:
    try:
        return stamp_of(os.stat(path))
    except (OSError, ValueError):
        return ABSENT


def are_unchanged(stamps: dict[str, Stamp]) -> bool:
    for path, stamp in stamps.items():
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            if stamp != ABSENT:
                return False
        else:
            if stamp != (status.st_ino, status.st_ctime_ns):
                return False
    return True


def read_start(path: str, size: int = MAX_SETTINGS_BYTES + 1) -> bytes:
    """Nothing, for what is no regular file or cannot be read."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return b""
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb") as file:
            return file.read(size) or b""
    except (OSError, ValueError):
        return b""


class Readings:
    """What has been worked out from files, kept for as long as they stay the same."""

    def __init__(self) -> None:
        self.consulted: dict[str, Stamp] = {}
        self._results: dict[object, tuple[Stamp, Any]] = {}

    def watch(self, path: str) -> Stamp:
        stamp = stamp_at(path)
        self.consulted.setdefault(path, stamp)
        return stamp

    def of(self, path: str, work: Callable[..., T], *more: str) -> T:
        """`work(path, *more)`."""
        stamp, known = self.watch(path), self._results.get(key := (path, work, more))
        if known is None or stamp is None or known[0] != stamp:
            known = self._results[key] = stamp, work(path, *more)
        result: T = known[1]
        return result
