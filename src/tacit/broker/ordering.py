"""The order of classified work: which task may start, once which others have ended. It knows no time and no thread.

A task follows those that make its inputs, and earlier ones whose places overlap its own. Nothing else holds it up,
so an endless `map` stops only what needs its result.
"""

from __future__ import annotations

import heapq
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence

from tacit.broker.user import Signal


class Task:
    __slots__ = ("blockers", "followers", "is_done", "lane", "needs", "number", "places", "work")

    def __init__(
        self,
        lane: Lane,
        work: Callable[[], object],
        places: Sequence[str] = (),
        needs: Callable[[], Iterable[Task]] = tuple,
    ) -> None:
        """`needs` gives the tasks that make its inputs, and may itself make them."""
        self.lane, self.work, self.places, self.needs = lane, work, places, needs
        self.number = self.blockers = 0
        self.followers: list[Task] = []
        self.is_done = False


class Lane:
    """One snippet's tasks."""

    def __init__(self) -> None:
        self.stopped = Signal()  # its work is given up, though clean-up still runs
        self.ready: list[tuple[int, Task]] = []  # a heap
        self.unfinished = 0
        self.last: Task | None = None  # to run when all the others have


class Ordering:
    def __init__(self) -> None:
        self.lanes: dict[Lane, None] = {}  # those with unfinished tasks, oldest first
        self._numbers = itertools.count(1)
        self._latest: dict[str, Task] = {}  # at each place
        self._below: dict[str, set[Task]] = {}

    def add(self, task: Task) -> None:
        pending = deque([task])  # a chain of values can be too long for recursion
        while pending:
            task = pending.popleft()
            if task.number:
                continue
            task.number = next(self._numbers)
            needed = list(task.needs())
            pending += needed
            for earlier in {*needed, *self._overlapping(task)} - {task}:
                if not earlier.is_done:
                    earlier.followers.append(task)
                    task.blockers += 1
            self.lanes[task.lane] = None
            task.lane.unfinished += 1
            if not task.blockers:
                heapq.heappush(task.lane.ready, (task.number, task))

    def take(self, lane: Lane) -> Task:
        return heapq.heappop(lane.ready)[1]

    def finish(self, task: Task) -> None:
        lane, task.is_done = task.lane, True
        for follower in task.followers:
            follower.blockers -= 1
            if not follower.blockers:
                heapq.heappush(follower.lane.ready, (follower.number, follower))
        for place in task.places:
            if self._latest.get(place) is task:
                del self._latest[place]
            for folder in _folders_above(place):
                self._below.get(folder, set()).discard(task)
        task.work, task.needs, task.followers = tuple, tuple, []  # they hold classified values
        lane.unfinished -= 1
        if not lane.unfinished:
            del self.lanes[lane]
            self.conclude(lane)
        if not self.lanes:
            self._below.clear()

    def conclude(self, lane: Lane) -> None:
        if lane.last and not lane.unfinished:
            last, lane.last = lane.last, None
            self.add(last)

    def _overlapping(self, task: Task) -> Iterator[Task]:
        for place in task.places:
            yield from self._below.pop(place, ())
            yield from (self._latest[each] for each in (place, *_folders_above(place)) if each in self._latest)
            self._latest[place] = task
            for folder in _folders_above(place):
                self._below.setdefault(folder, set()).add(task)


def _folders_above(place: str) -> Iterator[str]:
    while place.startswith("/") and place != "/":
        place = place.rpartition("/")[0] or "/"
        yield place
