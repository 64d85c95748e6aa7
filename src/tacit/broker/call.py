"""One running snippet, as capabilities see it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from tacit.broker.classified import Cell, Content, Job, Store, content_of, value_of
from tacit.broker.clock import Clock
from tacit.broker.conversation import Approved, Conversation
from tacit.broker.user import Answer, Question, User
from tacit.contracts.api import TAINTED
from tacit.contracts.context import Classified
from tacit.contracts.forecast import Grant
from tacit.guest import wire

T = TypeVar("T")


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
        self.must_drain = False  # whether the reply waits for the classified queue
        self._show = user.show

    def time_left(self) -> float:
        left, job = self.clock.time_left(), self.store.job_time_left()
        return left if job is None else min(left, job)

    def on_stop(self, interrupt: Callable[[], object]) -> AbstractContextManager[None]:
        return self.clock.stopped.watch(interrupt)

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

    def later(self, work: Callable[..., T], *values: Classified[Any], sink: bool = False) -> Classified[T]:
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

        self.must_drain |= sink
        return self.derive(compute, 0)

    def derive(self, compute: Callable[[], Content], size: int) -> Cell:
        """A value that the queue will compute. `size` is what the worker sent for it."""
        self.store.charge(size)
        cell = Cell(self.store)

        def work() -> None:
            try:
                content = compute()
            except Exception as error:
                content = wire.Failed(f"{type(error).__name__}: {error}")
            self.store.fill(cell, content)
            if isinstance(cell.content, wire.Failed) and not cell.content.inherited:
                self.note(f"a classified value failed: {cell.content.reason}")

        self.must_drain |= self.mirrors  # so that the user reads the cause of any failure
        self.store.submit(Job(work, self.clock))
        return cell

    def finally_later(self, work: Callable[[], object]) -> None:
        self.store.submit(Job(work, self.clock, always=True))
