"""One running snippet, as capabilities see it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

from tacit.broker.asking import Asker, Declined
from tacit.broker.classified import Cell, Content, Store, content_of
from tacit.broker.clock import Clock
from tacit.broker.conversation import Approved, Conversation
from tacit.broker.schedule import Schedule
from tacit.broker.user import Image, Signal, User
from tacit.broker.work import Work
from tacit.contracts.api import TAINTED, UNTRUSTED
from tacit.contracts.context import Classified, Context
from tacit.contracts.forecast import Refusal
from tacit.contracts.questions import Answer, Question
from tacit.workspace.project import Project
from tacit.workspace.watch import Watch

T = TypeVar("T")


class Call(Approved):
    def __init__(self, conversation: Conversation, store: Store, user: User) -> None:
        super().__init__(conversation)
        self.store, self.user = store, user
        self.clock = Clock(self.config.execution_timeout_ms / 1000)
        self.watch = conversation.shared(Watch)
        self.is_watched = self.watch.is_watched
        # Whether anyone reads the unmasked output.
        self.mirrors = bool(conversation.secure_output.path or user.show or self.is_watched)
        self.notes: dict[str, None] = {}
        self.images: list[Image] = []
        # While the code runs, a question goes by way of the thread that keeps its clock.
        self.relay: Callable[[Question], Answer | None] = self._ask_beforehand
        self.freeze_worker: Callable[[bool], object] = bool
        self.asker = Asker(self, lambda question: self.relay(question))
        self.schedule = conversation.shared(Schedule)
        self.work = Work(self)
        self._parts: dict[Callable[[Context], Any], Any] = {}
        self._making = threading.RLock()

    def time_left(self) -> float:
        turn = self.schedule.turn()
        return self.schedule.time_left(turn) if turn else self.clock.time_left()

    def on_stop(self, interrupt: Callable[[], object]) -> AbstractContextManager[None]:
        return self._waiting(interrupt) if self.schedule.turn() else self.clock.stopped.watch(interrupt)

    @contextmanager
    def _waiting(self, interrupt: Callable[[], object]) -> Iterator[None]:
        turn = self.schedule.turn()
        assert turn
        with turn.stopped.watch(interrupt), self.schedule.waiting(turn):
            yield

    def on_freeze(self, freeze: Callable[[bool], object]) -> AbstractContextManager[None]:
        turn = self.schedule.turn()
        return self.schedule.waiting(turn, freeze) if turn else nullcontext()

    def pace(self, size: int) -> None:
        if turn := self.schedule.turn():
            self.schedule.pace(turn, size)

    def for_snippet(self, make: Callable[[Context], T]) -> T:
        with self._making:
            if make not in self._parts:
                self._parts[make] = make(self)
        part: T = self._parts[make]
        return part

    def end(self) -> None:
        """The code has ended, whatever its status."""
        try:
            self._notify_parts("ended")
        finally:
            self.work.end(lambda: self._notify_parts("close"))

    def _notify_parts(self, event: str) -> None:
        for part in list(self._parts.values()):
            if hasattr(part, event):
                getattr(part, event)()

    # The user.

    @property
    def can_ask(self) -> bool:
        return self.config.ask and (bool(self.user.ask) or self.watch.can_ask())

    def ask_user(self, question: Question) -> Answer | None:
        if self.user.ask:
            return self.user.ask(question)
        cancel = self.user.cancel or Signal()
        return self.watch.ask(question, lambda: cancel.fired or self.work.lane.stopped.fired)

    def _ask_beforehand(self, question: Question) -> Answer | None:
        """No code runs yet, so earlier classified work need not wait for a user who is away."""
        self.schedule.leave()
        try:
            return self.ask_user(question)
        finally:
            self.schedule.enter()

    def ask_afterwards(self, question: Question) -> Answer | None:
        """For a job, which outlives the request that a client could ask in."""
        return self.watch.ask(question, lambda: False)

    def require(self, refusal: Refusal | None) -> None:
        if refusal is None:
            return
        try:
            if refusal.grant is None or self.schedule.turn():  # a question would show how far classified work is
                raise Declined("")
            self.asker.obtain([refusal.grant])
        except Declined as declined:
            raise PermissionError(f"{refusal.message}. {refusal.help} {declined.advice}".strip()) from None

    def confirm(self, question: Question, denial: str) -> None:
        try:
            if self.schedule.turn():
                raise Declined("")
            self.asker.confirm(question)
        except Declined as declined:
            raise PermissionError(f"{denial} {declined.advice}".strip()) from None

    def tell(self, sentence: str) -> None:
        if not self.schedule.turn():
            self.notes[sentence] = None

    def progress(self, line: str) -> None:
        if not self.schedule.turn():
            for show in filter(None, (self.user.progress, self.watch.progress if self.is_watched else None)):
                show(self.conversation.redact(line))

    def report(self, problem: str, path: str | None = None, cause: str = "") -> None:
        import logging

        from tacit.workspace.history import Recording

        text = f"{self.shared(Project).relative(path)}: {problem}" if path else problem
        cause = self.conversation.redact(cause)
        self.conversation.secure_output.write(line := f"[tacit] {text}{cause and ': '}{cause}\n")
        if self.user.show:  # a watcher has it from the history
            self.user.show(line, True)
        logging.getLogger("tacit").warning("%s", text, extra={"classified_cause": cause})
        self.for_snippet(Recording).problem(path, text, cause)

    def note(self, message: str) -> None:
        self.mirror(f"[tacit] {self.conversation.redact(message)}\n", classified=True)

    def mirror(self, text: str, *, classified: bool) -> None:
        self.conversation.secure_output.write(text)
        self.on_screens(text, classified=classified)

    def on_screens(self, text: str, *, classified: bool) -> None:
        if self.user.show:
            self.user.show(text, classified)
        if self.is_watched:
            self.watch.output(text, classified)

    # The taint.

    def taint(self, cause: str) -> None:
        self.conversation.raise_flag(TAINTED, cause)

    def distrust(self, cause: str) -> None:
        self.conversation.raise_flag(UNTRUSTED, cause)

    def on_taint(self, interrupt: Callable[[], object]) -> AbstractContextManager[None]:
        return self.conversation.on_taint(interrupt)

    def require_untainted(self, action: str) -> None:
        if self.is_tainted():
            self.require(Refusal(f"{action} is denied", self.explain(TAINTED), self.liftable_taint()))
        if self.is_tainted():  # by another session, while the user thought
            raise PermissionError(f"{action} is denied. {self.explain(TAINTED)}")

    # Classified values.

    def classify(self, value: T) -> Classified[T]:
        return self.seal(content_of(value))

    def seal(self, content: Content) -> Cell:
        cell = Cell(self.store)
        self.store.fill(cell, content)
        return cell

    def later(
        self,
        work: Callable[..., T],
        *values: Classified[Any],
        sink: bool = False,
        places: Sequence[str] = ("/",),
        raw: bool = False,
    ) -> Classified[T]:
        cells = [value for value in values if isinstance(value, Cell)]
        if len(cells) != len(values):
            raise TypeError("`later` takes classified values only")
        return self.work.later(work, cells, places, sink=sink, raw=raw)

    def finally_later(self, work: Callable[[], object], *, places: Sequence[str] | None = None) -> None:
        self.work.finally_later(work, places)

    def run_classified_work(self, seconds: float, *, until: Callable[[], bool] | None = None) -> None:
        self.work.submit()
        self.freeze_worker(True)
        try:
            self.schedule.slot(seconds, self.clock.stopped, self.clock.time_left(), until)
        finally:
            self.freeze_worker(False)
