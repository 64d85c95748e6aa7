"""A session's classified values, and the ordered queue that computes them.

Nothing here may raise, or block a reply, because of what a value holds.
"""

from __future__ import annotations

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from tacit.broker.clock import Clock
from tacit.contracts.context import Classified
from tacit.guest import wire

# A job gets this share of the time that its snippet has left, so that an endless one fails only its own value.
_SHARE = 0.75
_MAX_JOBS = 100_000


class Plain(Struct):
    """Data that a capability made, such as a response."""

    value: Any


Content = wire.Content | Plain


class Cell(Classified[Any]):
    """`content` is final once the job that makes it has run, so only later jobs read it."""

    __slots__ = ("_store", "content", "size")

    def __init__(self, store: Store) -> None:
        self._store, self.size = store, 0
        self.content: Content = wire.Failed("it was not computed, because its snippet was stopped or out of time")

    def __del__(self) -> None:
        self._store.held -= self.size


class Job(Struct):
    work: Callable[[], object]
    clock: Clock
    always: bool = False  # it runs even when its snippet has been stopped


def content_of(value: Any) -> Content:
    if type(value) is str:
        return wire.Text(wire.encode_text(value))
    return wire.Binary(value) if type(value) is bytes else Plain(value)


def value_of(content: Content) -> Any:
    """What a capability gets. The broker never unpickles."""
    match content:
        case wire.Text(data):
            return wire.decode_text(data)
        case wire.Binary(value) | Plain(value):
            return value
    raise TypeError("the classified value must be text here: convert it first, as with .map(str) or .map(json.dumps)")


def _size(content: Content) -> int:
    if isinstance(content, Plain):
        return len(wire.dump(content.value))
    if isinstance(content, wire.Failed):
        return len(content.reason)
    return len(content.data) + len(getattr(content, "shown", ""))


class Store:
    def __init__(self, budget: int) -> None:
        self.held = 0
        self._budget = budget
        self._cells: dict[int, Cell] = {}
        self._numbers = itertools.count(1)
        self._jobs: deque[Job] = deque()
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._deadline = 0.0
        self._sent = self._sent_jobs = 0

    def number(self, cell: Cell) -> int:
        if len(self._cells) >= wire.MAX_CLASSIFIED_VALUES:
            raise MemoryError(f"a session can hold {wire.MAX_CLASSIFIED_VALUES} classified values")
        number = next(self._numbers)
        self._cells[number] = cell
        return number

    def cell(self, number: int) -> Cell:
        if number not in self._cells:
            raise PermissionError("that is not a classified value of this session")
        return self._cells[number]

    def fill(self, cell: Cell, content: Content) -> None:
        size = _size(content)
        if self.held + size > self._budget:
            content, size = wire.Failed("the session's classified values are past memoryLimitMb"), 0
        cell.content, cell.size = content, size
        self.held += size

    def begin_snippet(self) -> frozenset[int]:
        """The values to keep if the snippet fails."""
        self._sent = self._sent_jobs = 0
        return frozenset(self._cells)

    def keep(self, numbers: frozenset[int]) -> None:
        self._cells = {number: cell for number, cell in self._cells.items() if number in numbers}

    def charge(self, size: int) -> None:
        """Count what a worker sends. The queue's own length would tell it how far the vaults have got."""
        self._sent += size
        self._sent_jobs += 1
        if self._sent > self._budget or self._sent_jobs > _MAX_JOBS:
            raise MemoryError(f"one snippet can queue {_MAX_JOBS} classified operations, within memoryLimitMb")

    def submit(self, job: Job) -> None:
        with self._changed:
            self._jobs.append(job)
            if self._thread is None:
                self._thread = threading.Thread(target=self._drain, name="tacit-classified", daemon=True)
                self._thread.start()

    def job_time_left(self) -> float | None:
        """On the queue's own thread, the time that the running job has."""
        if threading.current_thread() is not self._thread:
            return None
        return max(0.0, self._deadline - time.monotonic())

    def wait(self, seconds: float, clock: Clock | None = None) -> None:
        """Until the queue is empty, the time is up, or the clock is stopped."""
        with self._changed:
            self._changed.wait_for(lambda: not self._jobs or bool(clock and clock.stopped.fired), seconds)

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def abandon(self) -> None:
        with self._changed:
            clocks = {job.clock for job in self._jobs}
        for clock in clocks:
            clock.stopped.fire()

    def _drain(self) -> None:
        while True:
            job = self._jobs[0]
            left = job.clock.time_left()
            self._deadline = time.monotonic() + left * _SHARE
            try:
                if job.always or left > 0:
                    job.work()
            except Exception:
                pass  # jobs report their own failures, and a log could show a secret
            del job
            with self._changed:
                self._jobs.popleft()
                if not self._jobs:
                    self._thread = None
                    self._changed.notify_all()
                    return
