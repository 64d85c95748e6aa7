"""A snippet's time limit."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

from tacit.broker.user import Signal


class Clock:
    def __init__(self, seconds: float) -> None:
        self.stopped = Signal()  # by a timeout or a cancellation
        self._deadline = time.monotonic() + seconds
        self._left_when_paused: float | None = None

    def time_left(self) -> float:
        if self.stopped.fired:
            return 0.0
        paused = self._left_when_paused
        return max(0.0, self._deadline - time.monotonic()) if paused is None else paused

    @contextmanager
    def paused(self) -> Iterator[None]:
        left = self._left_when_paused = self.time_left()
        try:
            yield
        finally:
            self._deadline, self._left_when_paused = time.monotonic() + left, None
