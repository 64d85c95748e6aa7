"""How a front end takes part in a running snippet: it answers questions, shows unmasked output, and cancels."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec import Struct

from tacit.contracts.questions import Answer, Question


class Signal:
    """Something that happens once, and calls those who are watching at that moment, or who start to later."""

    def __init__(self) -> None:
        self.fired = False
        self._watchers: dict[object, Callable[[], object]] = {}
        self._lock = threading.RLock()

    def fire(self) -> None:
        # Under the lock, so that no watcher is called after its block, and a second caller waits for the first.
        with self._lock:
            if not self.fired:
                self.fired = True
                for watcher in list(self._watchers.values()):
                    _call(watcher)

    @contextmanager
    def watch(self, watcher: Callable[[], object]) -> Iterator[None]:
        key = object()
        with self._lock:
            self._watchers[key] = watcher
            if self.fired:
                _call(watcher)
        try:
            yield
        finally:
            with self._lock:
                del self._watchers[key]


def _call(watcher: Callable[[], object]) -> None:
    try:
        watcher()
    except Exception:
        import logging

        logging.getLogger("tacit").exception("an interrupt failed")


class Image(Struct, frozen=True):
    mime_type: str
    data: bytes


class User(Struct, frozen=True):
    # Called on the thread that called `execute`, with the snippet's clock stopped. Without it, the answer is no.
    ask: Callable[[Question], Answer] | None = None
    # Gets all printing in order, with values unmasked, as (text, whether it is classified). From any thread.
    show: Callable[[str, bool], None] | None = None
    # Gets a line on what long work is doing, such as a command's latest output. From any thread.
    progress: Callable[[str], None] | None = None
    # Firing it stops the snippet, as KeyboardInterrupt in `execute` does.
    cancel: Signal | None = None
    wants_data: bool = False  # whether `Result.data` is filled in
