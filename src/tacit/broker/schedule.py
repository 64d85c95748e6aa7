"""When classified work runs. Nothing that the model can time may depend on it.

The work is either *awake* or frozen, and only what the model already knows decides which:

    a call runs     | its slot | reply ... a quiet moment | between calls | the next call runs
    frozen          | awake    | frozen                   | awake         | frozen

A slot has a length that is fixed before any secret is read, and all else in the conversation stands still in it.
Rounding the wait up, or taking the clock away, would not do: files, commands and hosts all have a clock.
So no code here may take another path, outside the awake time, because work is left or is done.
"""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tacit.broker.ordering import Lane, Ordering, Task
from tacit.broker.user import Signal
from tacit.contracts.context import Environment

Freeze = Callable[[bool], object]

# A task gets this share of the time limit, so that what waits for an endless one is done within that limit.
_SHARE = 0.75
_QUIET = 0.1  # before work resumes between calls, so that calls in a row see none of it
_SETTLING = 0.01  # the end of a slot, in which the work comes to rest
_FREEZING = 0.003  # that a call waits when the work is awake, whether or not any is left to freeze
_LONGEST_STEP = 2.0  # that a call waits for, if the broker is in the middle of one
_BYTES_A_SECOND = 100e6  # slower than any step of the broker's
_SMALL_STEP = 2**20  # bytes, as clean-up takes them after its time is over
_QUIET_PER_STEP = 10  # so a step makes a call late by a tenth of the model's own latency at most
_OVERTAKE = 0.025  # doubled for each task of the lane that is running already, which bounds their number
_POLL = 0.01
_CLEAN_UP = 2.0


class Turn:
    """A task that is running."""

    def __init__(self, task: Task, started: float) -> None:
        self.task, self.started = task, started
        self.stopped = Signal()
        self.waits = 0  # blocks that it is in, in which it only waits
        self.held_since: float | None = None  # by `pace`, which is not its own time


class Schedule:
    """`conversation.shared(Schedule)`."""

    def __init__(self, environment: Environment) -> None:
        self._task_seconds = environment.config.execution_timeout_ms / 1000 * _SHARE
        self._changed = threading.Condition(lock := threading.RLock())
        # For the work's own threads. How many wait depends on secrets, so nothing that a call does may wake them.
        self._woke_or_froze = threading.Condition(lock)
        self._ordering = Ordering()
        self._submitted: deque[tuple[Lane, Sequence[Task], Task | None]] = deque()
        self._garbage: list[object] = []
        self._turns: dict[threading.Thread, Turn] = {}
        self._freezers: dict[object, Freeze] = {}  # of the work's own processes
        self._outlasting: dict[object, Freeze] = {}
        self._can_rest: dict[object, Freeze] = {}
        self._resting: dict[object, Freeze] = {}
        self._idlers: dict[Callable[[], object], None] = {}
        self._calls = 0
        self._last_call = -math.inf
        self._slot_end: float | None = None
        self._awake_since: float | None = None
        self._awake_before = 0.0
        self._thread: threading.Thread | None = None
        self._closed = False

    # For calls.

    def enter(self) -> None:
        """A call starts, and the work is frozen until each has left."""
        with self._changed:
            while self._slot_end is not None:
                self._changed.wait()
            self._calls += 1
            if self._thread:
                ready = time.monotonic() + (0 if self._awake_since is None else _FREEZING)
                self._freeze()
                self._wait(bool, ready - time.monotonic())
                self._end_rest()

    def leave(self) -> None:
        with self._changed:
            self._calls -= 1
            self._last_call = time.monotonic()
            self._changed.notify_all()

    def submit(self, lane: Lane, tasks: Sequence[Task], last: Task | None = None) -> None:
        """They are put in order only when awake, since the time for that depends on what is left of earlier work."""
        with self._changed:
            self._submitted.append((lane, tasks, last))
            self._start()

    def release(self, values: object) -> None:
        """Free classified values when awake, since the time for that depends on their size."""
        with self._changed:
            self._garbage.append(values)
            self._start()

    def add_idler(self, stop: Callable[[], object]) -> None:
        """`stop` is called before the work next wakes. Agent code can go on running after its snippet."""
        with self._changed:
            self._idlers[stop] = None

    def remove_idler(self, stop: Callable[[], object]) -> None:
        with self._changed:
            self._idlers.pop(stop, None)

    def slot(self, seconds: float, stopped: Signal, patience: float, until: Callable[[], bool] | None = None) -> None:
        """In a call: let the work run for this long, if the other calls end within `patience`.

        `until` ends it early, and so gives the time away: it is for a wait that the user has chosen.
        """
        with stopped.watch(self._notify), self._changed:
            self._calls -= 1
            self._changed.notify_all()
            try:
                self._wait(lambda: stopped.fired or (not self._calls and self._slot_end is None), patience)
                if not self._calls and self._slot_end is None and not stopped.fired:
                    self._hold_slot(seconds, stopped, until)
                self._wait(lambda: self._slot_end is None, math.inf)
            finally:
                self._calls += 1

    @property
    def has_outlasting(self) -> bool:
        return bool(self._outlasting)

    @contextmanager
    def outlasting(self, freeze: Freeze, *, can_rest: bool) -> Iterator[None]:
        key, table = object(), self._can_rest if can_rest else self._outlasting
        with self._changed:
            table[key] = freeze
        try:
            yield
        finally:
            with self._changed:
                del table[key]
                self._resting.pop(key, None)
                self._changed.notify_all()

    def wait(self, seconds: float) -> bool:
        """For the host: until the work is done, or else False. Jobs, which would hold it up, are frozen meanwhile."""
        if self._outlasting and not self.is_done():
            self.enter()
            try:
                self.slot(seconds, Signal(), seconds, self.is_done)
            finally:
                self.leave()
            return self.is_done()
        with self._changed:
            self._last_call = -math.inf
            self._changed.notify_all()
            self._wait(self.is_done, seconds)
            return self.is_done()

    def is_done(self) -> bool:
        with self._changed:
            return not self._submitted and not self._ordering.lanes

    def cut_off(self) -> None:
        """Give up what is left, and let it report that and clean up."""
        with self._changed:
            lanes = [*self._ordering.lanes, *(lane for lane, _, _ in self._submitted)]
        for lane in lanes:
            lane.stopped.fire()
        self.wait(_CLEAN_UP)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._woke_or_froze.notify_all()
            self._changed.notify_all()

    # For the work, on its own threads.

    def turn(self) -> Turn | None:
        """The task of this thread, if it has one."""
        return self._turns.get(threading.current_thread())

    def time_left(self, turn: Turn) -> float:
        now = turn.held_since or self._awake_time()
        return 0.0 if turn.stopped.fired else max(0.0, turn.started + self._task_seconds - now)

    def pace(self, turn: Turn, size: int) -> None:
        """A step in the broker cannot be frozen. None starts that could outlast the slot, or make a call late."""

        def has_room() -> bool:
            now, seconds = time.monotonic(), size / _BYTES_A_SECOND
            if self._slot_end is None:
                return now >= self._last_call + seconds * _QUIET_PER_STEP
            return now + seconds < self._slot_end - _SETTLING

        def may_go_on() -> bool:
            return self._closed or (self._awake_since is not None and (has_room() or turn.stopped.fired))

        with self._changed:
            if not may_go_on():
                turn.waits += 1
                turn.held_since = held_since = self._awake_time()
                self._changed.notify_all()
                while not may_go_on():
                    self._woke_or_froze.wait(None if self._awake_since is None else _POLL)
                turn.started += self._awake_time() - held_since
                turn.held_since = None
                turn.waits -= 1
            if size > _SMALL_STEP and turn.stopped.fired:
                raise TimeoutError("time ran out")

    @contextmanager
    def waiting(self, turn: Turn, freeze: Freeze | None = None) -> Iterator[None]:
        """Around a wait for a process or a host, in which a call need not wait for this thread."""
        key = object()
        with self._changed:
            turn.waits += 1
            self._changed.notify_all()
            if freeze:
                self._freezers[key] = freeze
                if self._awake_since is None:
                    freeze(True)
        try:
            yield
        finally:
            with self._changed:
                self._freezers.pop(key, None)
                turn.waits -= 1

    # All below holds the lock, but for `_notify`, `_supervise` and `_work`, which take it.

    def _notify(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _wait(self, condition: Callable[[], object], seconds: float) -> None:
        self._changed.wait_for(condition, min(seconds, threading.TIMEOUT_MAX))

    def _awake_time(self) -> float:
        before, since = self._awake_before, self._awake_since
        return before + (0 if since is None else time.monotonic() - since)

    def _start(self) -> None:
        if self._thread is None:
            self._thread = threading.Thread(target=self._supervise, name="tacit-schedule", daemon=True)
            self._thread.start()
        self._changed.notify_all()

    def _hold_slot(self, seconds: float, stopped: Signal, until: Callable[[], bool] | None) -> None:
        self._slot_end = math.inf
        frozen = list(self._outlasting.values())
        try:
            _call_each(frozen, True)
            self._stop_idlers()
            end = time.monotonic() + seconds
            self._slot_end = math.inf if until else end
            self._wake()
            self._wait(lambda: stopped.fired or (until and until()), end - _SETTLING - time.monotonic())
            self._freeze(0 if until else end - time.monotonic())
            if not until:
                self._wait(lambda: stopped.fired, end - time.monotonic())
        finally:
            self._freeze(0)
            _call_each(frozen, False)
            self._end_rest()
            self._slot_end = None
            self._changed.notify_all()

    def _stop_idlers(self) -> None:
        while self._idlers:
            self._idlers.popitem()[0]()
        self._resting = dict(self._can_rest)
        _call_each(list(self._resting.values()), True)

    def _end_rest(self) -> None:
        resting, self._resting = self._resting, {}
        _call_each(list(resting.values()), False)

    def _wake(self) -> None:
        if self._awake_since is None:
            self._awake_since = time.monotonic()
            _call_each(list(self._freezers.values()), False)
            self._woke_or_froze.notify_all()
            self._changed.notify_all()

    def _freeze(self, patience: float = _LONGEST_STEP) -> None:
        if self._awake_since is not None:
            self._awake_before, self._awake_since = self._awake_time(), None
            _call_each(list(self._freezers.values()), True)
            self._woke_or_froze.notify_all()  # so that no poll is left to end in the middle of a call
            self._changed.notify_all()
        self._wait(lambda: all(turn.waits for turn in self._turns.values()), patience)

    def _supervise(self) -> None:
        while not self._closed:
            with self._changed:
                overdue, garbage = self._await_something_to_do()
            for turn in overdue:  # without the lock, since watchers kill processes and wait for them
                turn.stopped.fire()
            garbage.clear()

    def _await_something_to_do(self) -> tuple[list[Turn], list[object]]:
        while not self._closed:
            pause = None
            if self._awake_since is None and not self._calls and self._slot_end is None and not self._outlasting:
                pause = self._last_call + _QUIET - time.monotonic()
                if pause <= 0:
                    self._stop_idlers()
                    self._wake()
            if self._awake_since is not None:
                self._put_in_order()
                while task := self._next():
                    thread = threading.Thread(target=self._work, name="tacit-classified", daemon=True)
                    self._turns[thread] = Turn(task, self._awake_time())
                    thread.start()
                turns = self._turns.values()
                overdue = [turn for turn in turns if not turn.stopped.fired and not self.time_left(turn)]
                if overdue or self._garbage:
                    garbage, self._garbage = self._garbage, []
                    return overdue, garbage
                pause = _POLL if self._ordering.lanes else None
            self._changed.wait(pause)
        return [], []

    def _put_in_order(self) -> None:
        while self._submitted:
            lane, tasks, last = self._submitted.popleft()
            for task in tasks:
                self._ordering.add(task)
            lane.last = last or lane.last
            self._ordering.conclude(lane)
            self._changed.notify_all()

    def _next(self) -> Task | None:
        now = self._awake_time()
        for lane in self._ordering.lanes:
            if lane.ready:
                starts = [turn.started for turn in self._turns.values() if turn.task.lane is lane]
                if not starts or now - max(starts) > _OVERTAKE * 2 ** len(starts):
                    return self._ordering.take(lane)
        return None

    def _work(self) -> None:
        thread = threading.current_thread()
        while turn := self._turns.get(thread):
            # Tasks report their own failures, and a log could show a secret.
            with contextlib.suppress(Exception), turn.task.lane.stopped.watch(turn.stopped.fire):
                self.pace(turn, 0)
                turn.task.work()
            with self._changed:
                del self._turns[thread]
                self._ordering.finish(turn.task)
                if self._awake_since is not None and (task := self._next()):
                    self._turns[thread] = Turn(task, self._awake_time())
                if thread not in self._turns or self._slot_end == math.inf:
                    self._changed.notify_all()


def _call_each(freezers: list[Freeze], frozen: bool) -> None:
    for freeze in freezers:
        with contextlib.suppress(ProcessLookupError):
            freeze(frozen)
