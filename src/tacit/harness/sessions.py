"""Harness and Session."""

from __future__ import annotations

import itertools
import math
import os
import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from msgspec import structs

from tacit.broker.call import Call
from tacit.broker.conversation import Conversation
from tacit.broker.declassifying import Declassifying
from tacit.broker.execution import CANCELLED, Namespace, Outcome
from tacit.broker.recording import Recorder
from tacit.broker.replying import Replying
from tacit.broker.schedule import Schedule
from tacit.broker.user import Signal, User
from tacit.capabilities import built_in
from tacit.checker import Facts, Verdict
from tacit.config import Config
from tacit.contracts.declare import Catalog
from tacit.contracts.questions import Answer, Question
from tacit.guest import data, wire
from tacit.harness.admission import Gate
from tacit.harness.inputs import Inputs, packed, vet_names
from tacit.harness.results import Result, render
from tacit.sandbox.pool import Pool
from tacit.sandbox.setup import setup_for
from tacit.workspace.history import recover
from tacit.workspace.watch import Watch

if TYPE_CHECKING:
    from tacit.capabilities.tools import Tools

MAX_SESSIONS = 100


class Harness:
    """One conversation. Its methods can be called from several threads at once."""

    def __init__(
        self,
        config: Config | None = None,
        *,
        tools: Tools = (),
        ask: Callable[[Question], str | Answer] | None = None,
    ) -> None:
        if not isinstance(config, Config | None):
            raise TypeError("config must be a Config, as from Config.load(path) or Config.from_dict(keys)")
        self.config = config = config or Config()
        self._conversation = conversation = Conversation(config)
        self._user = User(ask=(lambda question: as_answer(ask(question))) if ask else None, wants_data=True)
        self._recorder = Recorder(conversation)
        self._recorder.create()
        conversation.secure_output.create()
        recover(conversation)
        self._schedule = conversation.shared(Schedule)
        self._has_tools = bool(tools)
        self._catalog = _catalog(conversation, tools)
        self._gate = Gate(conversation, self._catalog)
        self._pool = Pool(setup_for(config, self._catalog.api), conversation.warn)
        self._sessions: set[Session] = set()
        self._session_numbers = itertools.count(1)
        self._lock = threading.Lock()
        self._finalizer = weakref.finalize(self, _release, self._pool, conversation, os.getpid())
        if not config.safe_mode:
            conversation.warn("safe mode is off: nothing is checked before it runs. The sandbox and broker still hold.")

    def __enter__(self) -> Self:
        self._pool.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """An interrupt or an exit does not wait for classified work."""
        self.close(timeout=None if kind is None or issubclass(kind, Exception) else 0)

    def execute(
        self, code: str, *, inputs: Inputs = None, timeout: float | None = None, user: User | None = None
    ) -> Result:
        """Check a snippet, and run it in a fresh namespace that holds `inputs`. `timeout` is in seconds."""
        with self._open(None) as session:
            return session.execute(code, inputs=inputs, timeout=timeout, user=user)

    def check(self, code: str, *, inputs: Inputs = None) -> Result:
        """What `execute` would say before it ran anything."""
        return self._check(code, Facts(), inputs)

    def session(self) -> Session:
        """A namespace that lasts from one snippet to the next."""
        return self._open(next(self._session_numbers))

    def interface(self, topic: str | None = None) -> str:
        """The model's manual: the API, and the policy in force."""
        from tacit.harness.interface import interface

        return interface(self._catalog, self._conversation, topic)

    def wait_classified(self, timeout: float | None = None) -> bool:
        """Wait until the classified work is done, or give False. A model that can time this wait learns from it."""
        return self._schedule.wait(math.inf if timeout is None else timeout)

    def close(self, timeout: float | None = None) -> None:
        """Stop what is running, give the classified work `timeout` or else the time limit, and end every process."""
        with self._lock:
            finalizer = self._finalizer.detach()
            sessions = list(self._sessions)
        for session in sessions:
            session._namespace.closing.fire()
        try:
            for session in sessions:
                session.close()
            if finalizer:
                self._schedule.wait(self.config.execution_timeout_ms / 1000 if timeout is None else timeout)
        finally:
            if finalizer:
                _release(self._pool, self._conversation, os.getpid())

    def _check(self, code: str, facts: Facts, inputs: Inputs) -> Result:
        vet_names(inputs, self._catalog)
        self._schedule.enter()
        try:
            return _unrun(self._gate.check(code, facts, inputs))
        finally:
            self._schedule.leave()

    def _report(self, number: int, code: str, result: Result) -> None:
        self._recorder.result(number, structs.replace(result, data=None))
        if (watch := self._conversation.shared(Watch)).is_watched:
            watch.result(result.status, render(structs.replace(result, output="", data=None), code, empty=""))
            for image in result.images:
                watch.image(image.data, False)

    def _open(self, number: int | None) -> Session:
        with self._lock:
            if not self._finalizer.alive:
                raise RuntimeError("the harness is closed")
            if number and sum(1 for session in self._sessions if session._number) >= MAX_SESSIONS:
                raise RuntimeError(f"there are {MAX_SESSIONS} sessions already, which is the limit: delete one")
            session = Session(self, number)
            self._sessions.add(session)
        return session

    def _missing_layers(self) -> list[str]:
        self._pool.discard(self._pool.take(checkpoints=True))
        return self._pool.missing


class Session:
    """Made by `Harness.session`. A snippet that does not end `ok` leaves it exactly as it was."""

    def __init__(self, harness: Harness, number: int | None) -> None:
        self._harness, self._number = harness, number
        self._namespace = Namespace(harness._conversation, harness._catalog, harness._pool, lasting=bool(number))
        self._facts = Facts()
        self._turn = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def execute(
        self, code: str, *, inputs: Inputs = None, timeout: float | None = None, user: User | None = None
    ) -> Result:
        """Snippets run one at a time, so a second caller waits."""
        harness, user = self._harness, user or self._harness._user
        if timeout is not None and not timeout > 0:
            raise ValueError("timeout must be a positive number of seconds")
        with self._turn:
            self._require_open()
            defined = packed(inputs, harness._catalog) if inputs else b""
            number = harness._recorder.snippet(code, self._number)
            result = Result("error", error=CANCELLED)
            harness._schedule.enter()
            try:
                if not (user.cancel and user.cancel.fired):
                    result = self._execute(code, inputs, defined, timeout, user)
            finally:
                harness._schedule.leave()
                harness._report(number, code, result)
            return result

    def check(self, code: str, *, inputs: Inputs = None) -> Result:
        self._require_open()
        return self._harness._check(code, self._facts, inputs)

    def close(self) -> None:
        self._namespace.closing.fire()
        with self._turn:
            self._namespace.close()
        with self._harness._lock:
            self._harness._sessions.discard(self)

    def _execute(self, code: str, inputs: Inputs, defined: bytes, timeout: float | None, user: User) -> Result:
        harness, namespace = self._harness, self._namespace
        call = Call(harness._conversation, namespace.store, user)
        if harness._has_tools:
            from tacit.capabilities.tools import Caller

            call.for_snippet(Caller)
        run = wire.Run(wire.encode_text(code.removeprefix("\ufeff")), call.mirrors, defined, user.wants_data)
        try:
            namespace.prepare(run)
            namespace.rest()
            verdict = harness._gate.admit(code, self._facts, inputs, call)
            if verdict.diagnostics:
                return _unrun(verdict)
            run.compiled, seconds = verdict.compiled, timeout or harness.config.execution_timeout_ms / 1000
            outcome = namespace.run(run, call, seconds, verdict.facts.settle)
            if outcome.status == "ok":
                self._facts = verdict.facts
        finally:
            if namespace.is_empty:
                self._facts = Facts()
            namespace.rest()
            call.end()
        self._hold_reply(call)
        plain = _data_of(outcome, call)
        return Result(
            *(outcome.status, outcome.output, outcome.value, outcome.error),
            effects=verdict.effects,
            notes=tuple(call.notes),
            images=tuple(call.images),
            data=plain,
        )

    def _hold_reply(self, call: Call) -> None:
        if call.work.exists or call.work.named_wait is not None:
            ended = Signal()
            with self._namespace.closing.watch(ended.fire), call.work.lane.stopped.watch(ended.fire):
                call.work.hold_reply(ended, call.user.cancel)

    def _require_open(self) -> None:
        if self._namespace.closing.fired:
            raise RuntimeError("the session is closed")


def as_answer(given: Any) -> Answer:
    """What a host's `ask` has returned. Anything but one of the question's choices counts as a no."""
    return given if isinstance(given, Answer) else Answer(given)


def _data_of(outcome: Outcome, call: Call) -> Any:
    if outcome.data == data.TOO_LARGE:
        call.tell(f"The last expression is past {data.MAX_BYTES >> 20} MiB, so the host does not get it as data.")
    try:
        return data.decode(outcome.data) if outcome.data else None
    except ValueError:
        return None


def _unrun(verdict: Verdict) -> Result:
    return Result("rejected" if verdict.diagnostics else "ok", diagnostics=verdict.diagnostics, effects=verdict.effects)


def _catalog(conversation: Conversation, tools: Tools) -> Catalog:
    try:
        catalog = Catalog([*built_in(conversation), Declassifying, Replying])
        if conversation.config.plugins:
            from tacit.harness.plugins import load_plugins

            load_plugins(conversation.config.plugins, catalog)
        if tools:
            from tacit.capabilities.tools import tools_class

            catalog.add(tools_class(tools))
        for declared in catalog.declared:
            declared.prepare(conversation)
    except BaseException:
        conversation.close()
        raise
    return catalog


def _release(pool: Pool, conversation: Conversation, owner: int) -> None:
    if os.getpid() == owner:  # a fork of the host must not end its parent's sandboxes as it exits
        conversation.shared(Schedule).cut_off()
        pool.close()
        conversation.close()
