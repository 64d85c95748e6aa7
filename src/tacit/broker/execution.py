"""Runs snippets in one namespace, each with a hard time limit, and keeps or undoes all that it did there."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import queue
import threading
import time
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from tacit.broker.call import Call, mirrors
from tacit.broker.classified import Store
from tacit.broker.clock import Clock
from tacit.broker.conversation import Conversation
from tacit.broker.dispatch import Dispatcher
from tacit.broker.printing import cut
from tacit.broker.threads import Threads
from tacit.broker.user import Signal, User
from tacit.contracts.declare import Catalog
from tacit.contracts.forecast import Grant
from tacit.contracts.questions import Answer, Question
from tacit.guest import wire
from tacit.sandbox.group import LOST, Group
from tacit.sandbox.pool import Pool, SandboxError

_GRACE = 2.0  # for an interrupted operation to clean up
_QUANTUM = 0.05
_LAST_CHANCE = _QUANTUM * 2**4
_MAX_PREPARED = 2**13
_CANCELLED = "The snippet was cancelled."
_RESET = " The session's saved state was lost too, so it is empty again."


class Outcome(Struct):
    status: Literal["ok", "error", "timeout"]
    output: str = ""
    value: str | None = None
    error: str | None = None
    notes: tuple[str, ...] = ()


class _Asking(Struct):
    question: Question
    answers: queue.SimpleQueue[Answer]


class Namespace:
    """A session's processes and classified values. One that is not `lasting` serves a single snippet."""

    def __init__(self, conversation: Conversation, catalog: Catalog, pool: Pool, *, lasting: bool) -> None:
        self._conversation, self._catalog, self._pool, self._lasting = conversation, catalog, pool, lasting
        self._store = Store(conversation.config.memory_limit_mb * 2**20)
        self._scope_numbers = itertools.count(1)
        self._group: Group | None = None
        self._committed: threading.Event | None = None
        self.closing = Signal()
        self.is_empty = True

    def prepare(self, code: str, user: User) -> None:
        """Let a worker compile the snippet while it is being checked. Nothing runs, and nothing is waited for."""
        if len(code) > _MAX_PREPARED or not (self._group or self._pool.is_warm):
            return
        self.settle()
        with contextlib.suppress(SandboxError, OSError):  # `run` will meet it again
            self._group = self._group or self._pool.take(checkpoints=self._lasting)
            self._group.offer(wire.Prepare(wire.Run(wire.encode_text(code), mirrors(self._conversation, user))))

    def run(self, code: str, once: Iterable[Grant], user: User) -> Outcome:
        self.settle()
        had_state = not self.is_empty
        if self._group and not self._group.is_alive() and not self._roll_back() and had_state:
            return Outcome("error", error="The session's process has been killed." + _RESET)
        try:
            group = self._group = self._group or self._pool.take(checkpoints=self._lasting)
        except SandboxError as error:
            return Outcome("error", error=f"Nothing ran: {error}.")
        snippet = _Snippet(self._conversation, once, self._store, user)
        dispatcher = Dispatcher(snippet.call, self._catalog, self._pool, self._scope_numbers)
        kept = self._store.begin_snippet()
        outcome = Outcome("error")
        try:
            with self.closing.watch(snippet.cancel), (user.cancel or Signal()).watch(snippet.cancel):
                done = snippet.supervise(group, dispatcher, code)
                outcome = snippet.outcome(done, dispatcher.printer.text())
                snippet.call.notify_parts("ended")
                snippet.drain()
            if snippet.cancelled and outcome.status == "ok":  # its classified writes may have been given up
                outcome = Outcome("error", outcome.output, error=_CANCELLED)
            if outcome.status == "ok" and isinstance(done, wire.Done):
                kept = frozenset(done.live)
        except BaseException:
            outcome = Outcome("error")
            snippet.stop()
            raise
        finally:
            self._store.keep(kept)
            if outcome.status != "ok":
                snippet.stop()
            snippet.call.notify_parts("close")
            outcome.notes = tuple(snippet.call.notes)
            if not self._lasting or (outcome.status != "ok" and not had_state):
                self._discard()
            elif outcome.status == "ok":
                self.is_empty = False
                self._committed = self._conversation.shared(Threads).start(group.commit)
            elif not self._roll_back():
                outcome.error = (outcome.error or "") + _RESET
        return outcome

    def settle(self) -> None:
        """The last snippet's reply did not wait for its checkpoint. All else that touches the group must."""
        if self._committed:
            self._committed.wait()

    def close(self) -> None:
        self.settle()
        self._discard()

    def _roll_back(self) -> bool:
        if self._group and self._group.roll_back():
            return True
        self._discard()
        self._store.keep(frozenset())
        return False

    def _discard(self) -> None:
        self.is_empty = True
        if self._group:
            self._pool.discard(self._group)
            self._group = None


class _Snippet:
    """The broker works on a thread of its own, so that the caller's can stop it whatever an operation does."""

    def __init__(self, conversation: Conversation, once: Iterable[Grant], store: Store, user: User) -> None:
        self.call = Call(conversation, once, store, user, self._ask)
        self._user = user
        self._events: queue.SimpleQueue[wire.Done | str | _Asking] = queue.SimpleQueue()
        self._served: threading.Event | None = None
        self._group: Group | None = None  # while the snippet runs
        self._timed_out = self.cancelled = False

    def cancel(self) -> None:
        self.cancelled = True
        self._events.put(_CANCELLED)
        self.call.clock.stopped.fire()

    def supervise(self, group: Group, dispatcher: Dispatcher, code: str) -> wire.Done | str:
        """The worker's last word, or why there is none."""
        clock, self._group = self.call.clock, group
        threads = self.call.shared(Threads)
        self._served = threads.start(functools.partial(self._serve, group.channel, dispatcher, code))
        while True:
            try:
                event = self._events.get(timeout=min(clock.time_left(), threading.TIMEOUT_MAX))
            except queue.Empty:
                event = ""
            if isinstance(event, wire.Done):
                self._group = None
                return event
            if isinstance(event, str):
                self._timed_out = not clock.stopped.fired and clock.time_left() <= 0
                self._interrupt()
                return event
            answer = Answer("no")
            try:
                with clock.paused():
                    answer = self._user.ask(event.question) if self._user.ask else answer
            finally:
                event.answers.put(answer)

    def outcome(self, done: wire.Done | str, output: str) -> Outcome:
        limit = self.call.config.execution_timeout_ms
        if self._timed_out or (self.call.clock.time_left() <= 0 and not self.call.clock.stopped.fired):
            return Outcome("timeout", output, error=f"The snippet was stopped at its time limit of {limit} ms.")
        if isinstance(done, str):
            return Outcome("error", output, error=done)
        if done.error is not None:
            return Outcome("error", output, error=cut(done.error)[0])
        return Outcome("ok", output, None if done.value is None else cut(done.value)[0])

    def drain(self) -> None:
        """Run the classified work. How long that took shows only as a power of two, and the result not at all."""
        jobs = self.call.store.jobs
        if not jobs:
            return
        if self.call.clock.time_left() < _LAST_CHANCE and self._served and self._served.wait(_GRACE):
            self.call.clock = Clock(_LAST_CHANCE)  # what a snippet wrote before its timeout or crash is an effect too
        clock, start, woken = self.call.clock, time.monotonic(), threading.Event()
        if self.cancelled:
            clock.stopped.fire()
        with clock.stopped.watch(jobs.wake), clock.stopped.watch(woken.set):
            jobs.drain(min(clock.time_left(), threading.TIMEOUT_MAX), clock)
            taken = max(time.monotonic() - start, _QUANTUM)
            rounded = _QUANTUM * 2 ** math.ceil(math.log2(taken / _QUANTUM))
            woken.wait(min(start + rounded - time.monotonic(), clock.time_left()))
        if clock.time_left() <= 0:
            self.stop()

    def stop(self) -> None:
        """End all that the snippet has started, and give it a moment to clean up."""
        self.call.clock.stopped.fire()
        self._interrupt()
        self.call.store.jobs.drain(_GRACE)

    def _interrupt(self) -> None:
        if self._group:
            self.call.clock.stopped.fire()
            self._group.interrupt()
            self._group = None
            if self._served:  # a KeyboardInterrupt can come before it starts
                self._served.wait(_GRACE)

    def _serve(self, channel: wire.Channel, dispatcher: Dispatcher, code: str) -> None:
        ending: wire.Done | str
        try:
            channel.send(wire.Run(wire.encode_text(code), self.call.mirrors))
            ending = dispatcher.serve(channel)
        except wire.ProtocolError as error:
            ending = f"The sandbox was stopped, because it sent {error}."
        except LOST:
            ending = "The sandbox's process ended before the snippet did: it crashed, ran out of memory or was killed."
        except Exception as error:
            ending = f"The snippet was stopped by an error in the harness: {type(error).__name__}."
        with contextlib.suppress(Exception):  # the scopes that it left open have failed anyway
            dispatcher.scopes.close_all()
        self._events.put(ending)

    def _ask(self, question: Question) -> Answer:
        asking = _Asking(question, queue.SimpleQueue())
        with self.call.clock.stopped.watch(lambda: asking.answers.put(Answer("no"))):
            self._events.put(asking)
            return asking.answers.get()
