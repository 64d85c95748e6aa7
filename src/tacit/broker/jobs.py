"""A session's ordered queue of classified work.

It is held while agent code runs, which could otherwise time the work through the processor that they share.
"""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Callable

from tacit.broker.clock import Clock


class Jobs:
    def __init__(self) -> None:
        self._waiting: deque[Callable[[], object]] = deque()
        self._changed = threading.Condition()
        self._held = True
        self.thread: threading.Thread | None = None

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def hold(self) -> None:
        self._held = True

    def submit(self, job: Callable[[], object]) -> None:
        with self._changed:
            self._waiting.append(job)
            self._start()

    def drain(self, seconds: float, clock: Clock | None = None) -> None:
        """Let the work run, and wait until none is left, the time is up, or the clock is stopped."""
        with self._changed:
            self._held = False
            self._start()
            self._changed.wait_for(lambda: not self._waiting or bool(clock and clock.stopped.fired), seconds)

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _start(self) -> None:
        if self._waiting and not self._held and self.thread is None:
            self.thread = threading.Thread(target=self._work, name="tacit-classified", daemon=True)
            self.thread.start()

    def _work(self) -> None:
        while True:
            with contextlib.suppress(Exception):  # jobs report their own failures, and a log could show a secret
                self._waiting[0]()
            with self._changed:
                self._waiting.popleft()
                if self._held or not self._waiting:
                    self.thread = None
                    self._changed.notify_all()
                    return
