"""Daemon threads that are used again, because starting one costs as much as a small snippet."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable

_MOST_IDLE = 4
_Inbox = queue.SimpleQueue["tuple[Callable[[], object], threading.Event] | None"]


class Threads:
    """Unlike an executor's, there is always one more, and one that hangs does not keep the process from exiting."""

    def __init__(self, _: object) -> None:
        self._idle: list[_Inbox] = []
        self._lock = threading.Lock()
        self._closed = False

    def start(self, work: Callable[[], object]) -> threading.Event:
        """The event is set when `work` has ended."""
        ended = threading.Event()
        with self._lock:
            inbox = self._idle.pop() if self._idle else None
        if inbox is None:
            inbox = queue.SimpleQueue()
            threading.Thread(target=self._serve, args=(inbox,), name="tacit-broker", daemon=True).start()
        inbox.put((work, ended))
        return ended

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._idle:
                self._idle.pop().put(None)

    def _serve(self, inbox: _Inbox) -> None:
        while task := inbox.get():
            try:
                task[0]()
            finally:
                task[1].set()
            del task
            with self._lock:
                if self._closed or len(self._idle) >= _MOST_IDLE:
                    return
                self._idle.append(inbox)
