"""One running snippet, as capabilities see it."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

from msgspec import structs

from tacit.broker.classified import Cell, Content, Recipe, Store, content_of, value_of
from tacit.broker.clock import Clock
from tacit.broker.conversation import Approved, Conversation
from tacit.broker.user import User
from tacit.contracts.api import TAINTED
from tacit.contracts.context import Classified, Context
from tacit.contracts.forecast import Grant, Refusal
from tacit.contracts.questions import Answer, Question
from tacit.guest import wire

T = TypeVar("T")

# A computation gets this share of the time that its snippet has left, so that an endless one fails only its own value.
_SHARE = 0.75


def mirrors(conversation: Conversation, user: User) -> bool:
    """Whether anyone reads the unmasked output."""
    return bool(conversation.secure_output.path or user.show)


class Call(Approved):
    def __init__(
        self,
        conversation: Conversation,
        once: Iterable[Grant],
        store: Store,
        user: User,
        ask: Callable[[Question], Answer],
    ) -> None:
        super().__init__(conversation, once)
        self.store, self.ask = store, ask
        self.clock = Clock(self.config.execution_timeout_ms / 1000)
        self.mirrors = mirrors(conversation, user)
        self._job_deadline = 0.0
        self._show, self._progress = user.show, user.progress
        self.notes: dict[str, None] = {}
        self._parts: dict[Callable[[Context], Any], Any] = {}

    def time_left(self) -> float:
        left = self.clock.time_left()
        if threading.current_thread() is not self.store.jobs.thread:
            return left
        return min(left, max(0.0, self._job_deadline - time.monotonic()))

    def on_stop(self, interrupt: Callable[[], object]) -> AbstractContextManager[None]:
        return self.clock.stopped.watch(interrupt)

    def for_snippet(self, make: Callable[[Context], T]) -> T:
        if make not in self._parts:
            self._parts[make] = make(self)
        part: T = self._parts[make]
        return part

    def notify_parts(self, event: str) -> None:
        for part in list(self._parts.values()):
            if hasattr(part, event):
                getattr(part, event)()

    def require(self, refusal: Refusal | None) -> None:
        if refusal is None:
            return
        grant = refusal.grant
        if grant and self.config.ask and self.clock.time_left() > 0:
            choice = self.ask(Question("The agent wants to:", (grant.description,))).choice
            if choice == "conversation":
                self.conversation.grants.add(grant)
            if choice != "no":
                self._once.append(grant)
                return
        raise PermissionError(f"{refusal.message}. {refusal.help}")

    def confirm(self, question: Question, denial: str) -> None:
        if not self.config.ask or self.ask(structs.replace(question, choices=("once", "no"))).choice != "once":
            raise PermissionError(f"{denial} The user has not approved it.")

    def tell(self, sentence: str) -> None:
        self.notes[sentence] = None

    def progress(self, line: str) -> None:
        if self._progress and threading.current_thread() is not self.store.jobs.thread:
            self._progress(line)

    def report(self, problem: str, path: str | None = None, cause: str = "") -> None:
        self.note(f"{problem}: {cause}")

    def on_freeze(self, freeze: Callable[[bool], object]) -> AbstractContextManager[None]:
        return nullcontext()

    def taint(self, cause: str) -> None:
        self.conversation.raise_flag(TAINTED, cause)

    def on_taint(self, interrupt: Callable[[], object]) -> AbstractContextManager[None]:
        return self.conversation.on_taint(interrupt)

    def require_untainted(self, action: str) -> None:
        if self.is_tainted():
            raise PermissionError(f"{action} is denied. {self.conversation.explain(TAINTED)}")

    def note(self, message: str) -> None:
        self.mirror(f"[tacit] {self.conversation.redact(message)}\n", classified=True)

    def mirror(self, text: str, *, classified: bool) -> None:
        self.conversation.secure_output.write(text)
        if self._show:
            self._show(text, classified)

    def classify(self, value: T) -> Classified[T]:
        return self.seal(content_of(value))

    def seal(self, content: Content) -> Cell:
        cell = Cell(self.store)
        self.store.fill(cell, content)
        return cell

    def pace(self, size: int) -> None:
        return

    def later(
        self, work: Callable[..., T], *values: Classified[Any], sink: bool = False, places: Sequence[str] = ("/",)
    ) -> Classified[T]:
        cells = [value for value in values if isinstance(value, Cell)]
        if len(cells) != len(values):
            raise TypeError("`later` takes classified values only")

        def compute() -> Content:
            for cell in cells:
                if isinstance(cell.content, wire.Failed):
                    if sink:
                        self.note(f"nothing was written or sent for a failed value: {cell.content.reason}")
                    return wire.Failed(cell.content.reason, inherited=True)
            return content_of(work(*(value_of(cell.content) for cell in cells)))

        def job() -> None:
            self.compute_now(cells)
            self._fill(result, compute)

        self.store.charge(0)
        result = Cell(self.store)
        self.finally_later(job)
        return result

    def derive(self, recipe: Recipe, size: int) -> Cell:
        """`size` is what the worker sent for it."""
        self.store.charge(size)
        cell = Cell(self.store)
        self.store.postpone(cell, recipe, size)
        if self.mirrors:  # so that the user reads the cause of any failure
            self.finally_later(lambda: self.compute_now([cell]))
        return cell

    def finally_later(self, work: Callable[[], object], *, places: Sequence[str] | None = None) -> None:
        def job() -> None:
            self._share_time()
            work()

        self.store.jobs.submit(job)

    def compute_now(self, cells: Iterable[Cell]) -> None:
        """On the queue's thread, run the recipes behind these values. A chain can be too long for recursion."""
        pending = list(cells)[::-1]
        while pending and self.clock.time_left() > 0:
            recipe = pending[-1].recipe
            if recipe is None:
                pending.pop()
            elif inputs := [cell for cell in recipe.inputs if cell.recipe]:
                pending += reversed(inputs)
            else:
                self._fill(pending.pop(), functools.partial(recipe.compute, self))

    def _fill(self, cell: Cell, compute: Callable[[], Content]) -> None:
        if self._share_time() <= 0:
            return
        try:
            content = compute()
        except Exception as error:
            content = wire.Failed(f"{type(error).__name__}: {error}")
        if cell.recipe and self.clock.stopped.fired:  # a cancelled snippet must not spoil an earlier one's value
            return
        self.store.fill(cell, content)
        if isinstance(cell.content, wire.Failed) and not cell.content.inherited:
            self.note(f"a classified value failed: {cell.content.reason}")

    def _share_time(self) -> float:
        share = self.clock.time_left() * _SHARE
        self._job_deadline = time.monotonic() + share
        return share
