"""Runs snippets in one namespace, each with a hard time limit, and keeps or undoes all that it did there."""

from __future__ import annotations

import contextlib
import functools
import itertools
import queue
import threading
from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from tacit.broker.call import Call
from tacit.broker.classified import Store
from tacit.broker.clock import Clock
from tacit.broker.conversation import Conversation
from tacit.broker.dispatch import Dispatcher
from tacit.broker.printing import cut
from tacit.broker.schedule import Schedule
from tacit.broker.threads import Threads
from tacit.broker.user import Signal
from tacit.contracts.declare import Catalog
from tacit.contracts.questions import Answer, Question
from tacit.guest import wire
from tacit.sandbox.group import LOST, Group
from tacit.sandbox.pool import Pool, SandboxError

_GRACE = 2.0  # for an interrupted operation to clean up
_MAX_PREPARED = 2**13
CANCELLED = "The snippet was cancelled."
_RESET = " The session's saved state was lost too, so it is empty again."


class Outcome(Struct):
    status: Literal["ok", "error", "timeout"]
    output: str = ""
    value: str | None = None
    error: str | None = None
    data: bytes | None = None


class _Asking(Struct):
    question: Question
    answers: queue.SimpleQueue[Answer | None]


class Namespace:
    """A session's processes and classified values. One that is not `lasting` serves a single snippet."""

    def __init__(self, conversation: Conversation, catalog: Catalog, pool: Pool, *, lasting: bool) -> None:
        self._conversation, self._catalog, self._pool, self._lasting = conversation, catalog, pool, lasting
        self._schedule = conversation.shared(Schedule)
        self.store = Store(conversation.config.memory_limit_mb * 2**20, self._schedule.release)
        self._scope_numbers = itertools.count(1)
        self._group: Group | None = None
        self._committed: threading.Event | None = None
        self._is_frozen = False
        self.closing = Signal()
        self.is_empty = True

    def prepare(self, run: wire.Run) -> None:
        """Let a worker get ready while the snippet is being checked. Nothing of it runs, and nothing is waited for."""
        if len(run.code) > _MAX_PREPARED or not (self._group or self._pool.is_warm):
            return
        self.settle()
        with contextlib.suppress(SandboxError, OSError):  # `run` will meet it again
            self._group = self._group or self._take(run)
            self._group.offer(wire.Prepare(wire.Run(run.code, run.mirror)))

    def run(self, run: wire.Run, call: Call, seconds: float, if_kept: Callable[[], object]) -> Outcome:
        """`if_kept` is work for the next snippet's sake, which the reply does not wait for."""
        self.settle()
        had_state = not self.is_empty
        if self._group and not self._group.is_alive() and not self._roll_back() and had_state:
            return Outcome("error", error="The session's process has been killed." + _RESET)
        try:
            group = self._group = self._group or self._take(run)
        except SandboxError as error:
            return Outcome("error", error=f"Nothing ran: {error}.")
        snippet = _Snippet(call, seconds)
        dispatcher = Dispatcher(call, self._catalog, self._pool, self._scope_numbers)
        kept = self.store.begin_snippet()
        outcome = Outcome("error")

        def commit() -> None:
            group.commit()
            if_kept()

        try:
            with self.closing.watch(snippet.cancel), (call.user.cancel or Signal()).watch(snippet.cancel):
                done = snippet.supervise(group, dispatcher, run)
            outcome = snippet.outcome(done, dispatcher.printer.text())
            if outcome.status == "ok" and isinstance(done, wire.Done):
                kept = frozenset(done.live)
        except BaseException:
            snippet.cancel()
            snippet.interrupt()
            raise
        finally:
            self.store.keep(kept)
            if not self._lasting or (outcome.status != "ok" and not had_state):
                self._discard()
                self._pool.restock()
            elif outcome.status == "ok":
                self.is_empty = False
                self._committed = self._conversation.shared(Threads).start(commit)
            elif not self._roll_back():
                outcome.error = (outcome.error or "") + _RESET
        return outcome

    def rest(self) -> None:
        """Until the next snippet. Code that the checker has not seen could go on running, and time classified work."""
        self._schedule.add_idler(self._pool.await_spares)
        if self._group:
            self._schedule.add_idler(self._freeze)

    def close(self) -> None:
        self.settle()
        self._discard()
        self.store.keep(frozenset())

    def _take(self, run: wire.Run) -> Group:
        return self._pool.take(checkpoints=self._lasting, code=wire.decode_text(run.code))

    def _freeze(self) -> None:
        if self._committed:
            self._committed.wait()
        if self._group:
            self._is_frozen = True
            self._group.freeze(True)

    def settle(self) -> None:
        """The last snippet's reply did not wait for its checkpoint. All else that touches the group must."""
        self._schedule.remove_idler(self._freeze)
        if self._committed:
            self._committed.wait()
        if self._is_frozen and self._group:
            self._group.freeze(False)
        self._is_frozen = False

    def _roll_back(self) -> bool:
        if self._group and self._group.roll_back():
            return True
        self._discard()
        self.store.keep(frozenset())
        return False

    def _discard(self) -> None:
        self.is_empty = True
        if self._group:
            self._pool.discard(self._group)
            self._group = None


class _Snippet:
    """The broker works on a thread of its own, so that the caller's can stop it whatever an operation does."""

    def __init__(self, call: Call, seconds: float) -> None:
        self._call, self._seconds = call, seconds
        call.clock = Clock(seconds)
        self._events: queue.SimpleQueue[wire.Done | str | _Asking] = queue.SimpleQueue()
        self._served: threading.Event | None = None
        self._group: Group | None = None  # while the snippet runs
        self._ended = Signal()
        self._timed_out = False

    def cancel(self) -> None:
        self._events.put(CANCELLED)
        self._call.work.lane.stopped.fire()
        self._call.clock.stopped.fire()

    def supervise(self, group: Group, dispatcher: Dispatcher, run: wire.Run) -> wire.Done | str:
        """The worker's last word, or why there is none."""
        call, self._group = self._call, group
        call.relay, call.freeze_worker = self._ask, group.freeze
        try:
            self._served = call.shared(Threads).start(functools.partial(self._serve, group.channel, dispatcher, run))
            return self._await_end()
        finally:
            call.relay = call.ask_afterwards
            self._ended.fire()

    def _await_end(self) -> wire.Done | str:
        clock = self._call.clock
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
                self.interrupt()
                return event
            answer = None
            try:
                with clock.paused():
                    answer = self._call.ask_user(event.question)
            finally:
                event.answers.put(answer)

    def outcome(self, done: wire.Done | str, output: str) -> Outcome:
        clock = self._call.clock
        if self._timed_out or (clock.time_left() <= 0 and not clock.stopped.fired):
            limit = round(self._seconds * 1000)
            return Outcome("timeout", output, error=f"The snippet was stopped at its time limit of {limit} ms.")
        if isinstance(done, str):
            return Outcome("error", output, error=done)
        if done.error is not None:
            return Outcome("error", output, error=cut(done.error)[0])
        if self._call.work.lane.stopped.fired:  # its classified writes have been given up
            return Outcome("error", output, error=CANCELLED)
        return Outcome("ok", output, None if done.value is None else cut(done.value)[0], data=done.data)

    def interrupt(self) -> None:
        """End all that the snippet has started, and give it a moment to clean up."""
        if self._group:
            self._call.clock.stopped.fire()
            self._group.interrupt()
            self._group = None
            if self._served:  # a KeyboardInterrupt can come before it starts
                self._served.wait(_GRACE)

    def _serve(self, channel: wire.Channel, dispatcher: Dispatcher, run: wire.Run) -> None:
        ending: wire.Done | str
        try:
            channel.send(run)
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

    def _ask(self, question: Question) -> Answer | None:
        asking = _Asking(question, queue.SimpleQueue())

        def give_up() -> None:
            asking.answers.put(Answer("no"))

        with self._call.clock.stopped.watch(give_up), self._ended.watch(give_up):
            self._events.put(asking)
            return asking.answers.get()
