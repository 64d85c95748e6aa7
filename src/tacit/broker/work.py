"""One snippet's classified work: it turns what capabilities and `map` ask for into tasks for the schedule."""

from __future__ import annotations

import builtins
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tacit.broker.classified import Cell, Content, Recipe, content_of, value_of
from tacit.broker.ordering import Lane, Task
from tacit.broker.schedule import Schedule
from tacit.broker.user import Signal
from tacit.guest import wire

if TYPE_CHECKING:
    from tacit.broker.call import Call

SLOT_SECONDS = 0.2
UNKNOWABLE = (
    "You cannot learn whether classified work succeeds, so do not say that it did. "
    "The user sees any failure in `tacit history` and `tacit watch`."
)
HELD_BY_JOB = "While a job runs, slow classified work stands still: stop the job, or call wait_classified(seconds)."
_CUT_OFF = "it was cut off, as its snippet was cancelled or the conversation ended"


class Work:
    def __init__(self, call: Call) -> None:
        self._call, self._schedule = call, call.shared(Schedule)
        self.lane = Lane()
        self.exists = False  # whether any has been asked for
        self.named_wait: float | None = None
        self._unsubmitted: list[Task] = []
        self._places: Sequence[str] = ()
        self._is_over = False

    def later(
        self, work: Callable[..., Any], cells: Sequence[Cell], places: Sequence[str], *, sink: bool, raw: bool
    ) -> Cell:
        call = self._call

        def compute() -> Content:
            for cell in cells:
                if isinstance(cell.content, wire.Failed):
                    return wire.Failed(cell.content.reason, inherited=True)
            call.pace(0 if raw else sum(cell.size for cell in cells if isinstance(cell.content, wire.Text)))
            return content_of(work(*(value_of(cell.content, raw=raw) for cell in cells)))

        def run() -> None:
            content = self._attempt(compute)
            self._fill(result, content, quietly=sink)
            if sink and isinstance(content, wire.Failed):
                self._report(places[0] if places else "", content.reason)

        call.store.charge(0)
        if sink:
            call.tell(UNKNOWABLE)
        result = Cell(call.store)
        result.task = self.add(run, places, cells)
        self._places = places
        return result

    def finally_later(self, work: Callable[[], object], places: Sequence[str] | None) -> None:
        self.add(work, self._places if places is None else places)

    def derive(self, recipe: Recipe, size: int) -> Cell:
        """`size` is what the worker sent for it."""
        store = self._call.store
        store.charge(size)
        cell = Cell(store)
        store.postpone(cell, recipe, size)
        if self._call.mirrors:  # so that the user reads the cause of any failure
            self.add(tuple, (), [cell])
        return cell

    def add(self, work: Callable[[], object], places: Sequence[str], cells: Sequence[Cell] = ()) -> Task:
        """`work` runs when `cells` have their content, whatever has failed."""
        task = Task(self.lane, work, tuple(places), functools.partial(self._makers, cells))
        self.exists = True
        self._unsubmitted.append(task)
        if self._is_over:  # from an operation that outlived its snippet's time
            self.submit()
        return task

    def submit(self) -> None:
        tasks, self._unsubmitted = self._unsubmitted, []
        self._schedule.submit(self.lane, tasks)

    def end(self, finished: Callable[[], object]) -> None:
        """The snippet's code has ended. `finished` is called when its work has."""
        self._is_over = True
        if self.exists:
            tasks, self._unsubmitted = self._unsubmitted, []
            self._schedule.submit(self.lane, tasks, Task(self.lane, finished))
        else:
            finished()

    def hold_reply(self, ended: Signal, cancel: Signal | None) -> None:
        """Give the work its slot. Only a wait that the snippet has named holds out for other calls to end."""
        seconds, patience = SLOT_SECONDS, SLOT_SECONDS
        if self.named_wait is not None:
            seconds, patience = self.named_wait, self._call.config.execution_timeout_ms / 1000
        try:
            with (cancel or Signal()).watch(self.lane.stopped.fire):
                self._schedule.slot(seconds, ended, patience)
        except KeyboardInterrupt:
            self.lane.stopped.fire()
            raise
        if self.exists and self._schedule.has_outlasting:
            self._call.tell(HELD_BY_JOB)

    def _makers(self, cells: Sequence[Cell]) -> Iterator[Task]:
        for cell in cells:
            is_unclaimed = cell.task is None or cell.task.lane.stopped.fired
            if cell.recipe and is_unclaimed and not self.lane.stopped.fired:
                needs = functools.partial(self._makers, cell.recipe.inputs)
                cell.task = Task(self.lane, functools.partial(self._follow_recipe, cell), (), needs)
            if cell.task:
                yield cell.task

    def _follow_recipe(self, cell: Cell) -> None:
        if recipe := cell.recipe:
            content = self._attempt(functools.partial(recipe.compute, self._call))
            if not self.lane.stopped.fired:  # a cancelled snippet must not spoil an earlier one's value
                self._fill(cell, content, quietly=False)

    def _attempt(self, compute: Callable[[], Content]) -> Content:
        try:
            content = wire.Failed(_CUT_OFF) if self.lane.stopped.fired else compute()
        except Exception as error:
            content = wire.Failed(f"{type(error).__name__}: {error}")
        is_cut_off = self.lane.stopped.fired and isinstance(content, wire.Failed)
        return wire.Failed(_CUT_OFF, inherited=True) if is_cut_off else content

    def _fill(self, cell: Cell, content: Content, *, quietly: bool) -> None:
        self._call.store.fill(cell, content)
        if isinstance(cell.content, wire.Failed) and not cell.content.inherited and not quietly:
            self._call.note(f"a classified value failed: {cell.content.reason}")

    def _report(self, place: str, reason: str) -> None:
        path = place if place.startswith("/") and place != "/" else None
        # Agent code chooses the rest of a reason, and even the name of an exception, so either may hold a secret.
        kind = reason.partition(":")[0]
        why = "was cut off" if reason == _CUT_OFF else "failed"
        why += f" with {kind}" if kind.endswith("Error") and hasattr(builtins, kind) else ""
        self._call.report(f"nothing was {'written' if path else 'sent'}, as the classified work {why}", path, reason)
