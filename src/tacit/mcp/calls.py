"""Blocking work on a thread of its own, which can stop to ask the user a question."""

from __future__ import annotations

import asyncio
import queue
import threading
from collections.abc import Callable
from contextlib import suppress

from mcp_types import CallToolResult

from tacit.broker.user import Signal, User
from tacit.contracts.questions import Answer, Question

Work = Callable[[User], CallToolResult]


class Refusal(Exception):
    """A tool call that cannot be served. The model reads the message."""


class Call:
    """One tool call. It has a thread to itself, since a pool that slow snippets had filled would hold up the rest."""

    def __init__(self, work: Work, *, can_ask: bool = False, after: tuple[Call, ...] = ()) -> None:
        self.finished = threading.Event()
        self.paused = False  # its question went out with a reply, so no request is waiting for it
        self._loop = asyncio.get_running_loop()
        self._events: asyncio.Queue[Question | CallToolResult | Exception] = asyncio.Queue()
        self._answers: queue.SimpleQueue[Answer] = queue.SimpleQueue()
        self._cancel = Signal()
        self._cancelled = False
        self.progress = ""  # the latest line on what it is doing
        user = User(ask=self._ask if can_ask else None, progress=self._note_progress, cancel=self._cancel)
        threading.Thread(target=self._run, args=(work, user, after), name="tacit-call", daemon=True).start()

    @property
    def cancelled(self) -> bool:
        return self._cancelled

    async def next(self) -> Question | CallToolResult:
        """The next question, which needs an `answer`, or else the result."""
        event = await self._events.get()
        if isinstance(event, Exception):
            raise event
        return event

    def answer(self, answer: Answer) -> None:
        self._answers.put(answer)

    def cancel(self) -> None:
        if not self._cancelled and not self.finished.is_set():
            self._cancelled = True
            # Those who watch the signal kill processes, which the event loop must not wait for.
            threading.Thread(target=self._cancel.fire, name="tacit-cancel", daemon=True).start()

    def _run(self, work: Work, user: User, after: tuple[Call, ...]) -> None:
        for earlier in after:
            earlier.finished.wait()
        outcome: CallToolResult | Exception = Refusal("The call was cancelled.")
        try:
            if not self._cancelled:
                outcome = work(user)
        except Exception as error:
            outcome = outcome if self._cancelled else error
        finally:
            self.finished.set()
            self._emit(outcome)

    def _note_progress(self, line: str) -> None:
        self.progress = line

    def _ask(self, question: Question) -> Answer:
        with self._cancel.watch(lambda: self.answer(Answer("no"))):
            if not self._cancelled:
                self._emit(question)
            answer = self._answers.get()
        return Answer("no") if self._cancelled else answer

    def _emit(self, event: Question | CallToolResult | Exception) -> None:
        with suppress(RuntimeError):  # the loop has closed, and the server is on its way out
            self._loop.call_soon_threadsafe(self._events.put_nowait, event)
