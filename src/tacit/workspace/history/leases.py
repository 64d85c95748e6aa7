"""A file that says a process is alive, by its lock, and when it last was, by its time.

It also holds notes that are too frequent for the database. After a kill they tell the agent's changes from the user's.
"""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tacit.storage import open_lock, take_lock

BEAT_SECONDS = 0.05


class Lease:
    def __init__(self, history: Path) -> None:
        self.name = os.urandom(8).hex()
        self._path = history / "leases" / self.name
        history.mkdir(0o700, exist_ok=True)
        self._path.parent.mkdir(0o700, exist_ok=True)
        draft = history / f"draft-{self.name}"  # so that it is never seen without its lock
        self._file = open_lock(draft)
        take_lock(self._file, 0)
        draft.rename(self._path)
        self._lock = threading.Lock()
        self._works = 0
        self._is_beating = False

    def is_gone(self) -> bool:
        return not os.fstat(self._file.fileno()).st_nlink

    def note(self, *fields: object) -> None:
        with suppress(OSError, ValueError):  # without it, recovery only asks for --force more often
            self._file.write(json.dumps(fields).encode() + b"\n")

    def forget_notes(self) -> None:
        with suppress(OSError, ValueError):
            if self._file.tell() > 2**16:
                self._file.truncate(0)
                self._file.seek(0)

    @contextmanager
    def beating(self) -> Iterator[None]:
        """Around long work, during which the file's time follows the clock."""
        self._count(1)
        try:
            yield
        finally:
            self._count(-1)

    def _count(self, more: int) -> None:
        with self._lock:
            self._works += more
            if self._works and not self._is_beating:
                self._is_beating = True
                threading.Thread(target=self._beat, name="tacit-history", daemon=True).start()

    def _beat(self) -> None:
        while True:
            with self._lock:
                if not self._works or self._file.closed:
                    self._is_beating = False
                    return
                with suppress(OSError):
                    os.utime(self._file.fileno())
            time.sleep(BEAT_SECONDS)

    def close(self, *, is_finished: bool) -> None:
        with self._lock:
            if is_finished:
                self._path.unlink(missing_ok=True)
            self._file.close()


def is_held(history: Path, name: str) -> bool:
    try:
        with open(history / "leases" / name, "rb", buffering=0) as file:
            return not take_lock(file, 0, shared=True)
    except FileNotFoundError:
        return False


def lease_names(history: Path) -> list[str]:
    try:
        return os.listdir(history / "leases")
    except OSError:
        return []


def any_abandoned(history: Path) -> bool:
    return not all(is_held(history, name) for name in lease_names(history))


def last_words(history: Path, name: str) -> tuple[float, list[Any]]:
    """When its process was last alive, and its notes."""
    path, notes = history / "leases" / name, []
    try:
        for line in path.read_bytes().splitlines():
            with suppress(ValueError):
                if isinstance(note := json.loads(line), list) and len(note) > 1:
                    notes.append(note)
        return path.stat().st_mtime, notes
    except FileNotFoundError:
        return 0, []
