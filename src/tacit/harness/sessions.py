"""Harness and Session."""

from __future__ import annotations

import importlib.util
import itertools
import os
import threading
import weakref
from typing import Self

from tacit.broker.conversation import Conversation
from tacit.broker.execution import Namespace
from tacit.broker.recording import Recorder
from tacit.broker.user import User
from tacit.capabilities import built_in
from tacit.checker import Facts, Verdict
from tacit.config import Config, ConfigError
from tacit.contracts.declare import Catalog
from tacit.guest import wire
from tacit.harness.admission import Gate
from tacit.harness.results import Result
from tacit.sandbox.pool import Pool

MAX_SESSIONS = 100


class Harness:
    """One conversation. Its methods can be called from several threads at once."""

    def __init__(self, config: Config | None = None) -> None:
        self.config = config = config or Config()
        self._conversation = conversation = Conversation(config)
        self._recorder = Recorder(conversation)
        self._recorder.create()
        conversation.secure_output.create()
        self._catalog = _catalog(conversation)
        self._gate = Gate(conversation, self._catalog)
        self._pool = Pool(_setup(config, self._catalog), conversation.warn)
        self._sessions: set[Session] = set()
        self._session_numbers = itertools.count(1)
        self._lock = threading.Lock()
        self._finalizer = weakref.finalize(self, _release, self._pool, conversation, os.getpid())
        if not config.safe_mode:
            conversation.warn("safe mode is off: nothing is checked before it runs. The sandbox and broker still hold.")

    def __enter__(self) -> Self:
        self._pool.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def execute(self, code: str, *, user: User | None = None) -> Result:
        """Check a snippet, and run it in a fresh namespace."""
        with self._open(None) as session:
            return session.execute(code, user=user)

    def check(self, code: str) -> Result:
        """What `execute` would say before it ran anything."""
        return _unrun(self._gate.check(code, Facts()))

    def session(self) -> Session:
        """A namespace that lasts from one snippet to the next."""
        return self._open(next(self._session_numbers))

    def interface(self, topic: str | None = None) -> str:
        """The model's manual: the API, and the policy in force."""
        from tacit.harness.interface import interface

        return interface(self._catalog, self._conversation, topic)

    def close(self) -> None:
        """Stop what is running, and end every process."""
        with self._lock:
            finalizer = self._finalizer.detach()
            sessions = list(self._sessions)
        for session in sessions:
            session._namespace.closing.fire()
        for session in sessions:
            session.close()
        if finalizer:
            _release(self._pool, self._conversation, os.getpid())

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

    def execute(self, code: str, *, user: User | None = None) -> Result:
        """Snippets run one at a time, so a second caller waits."""
        with self._turn:
            self._require_open()
            recorder = self._harness._recorder
            number = recorder.snippet(code, self._number)
            result = Result("error", error="The snippet was cancelled.")
            try:
                if not (user and user.cancel and user.cancel.fired):
                    result = self._execute(code, user or User())
            finally:
                recorder.result(number, result)
            return result

    def check(self, code: str) -> Result:
        self._require_open()
        return _unrun(self._harness._gate.check(code, self._facts))

    def close(self) -> None:
        self._namespace.closing.fire()
        with self._turn:
            self._namespace.close()
        with self._harness._lock:
            self._harness._sessions.discard(self)

    def _execute(self, code: str, user: User) -> Result:
        source = code.removeprefix("\ufeff")
        self._namespace.prepare(source, user)
        admission = self._harness._gate.admit(code, self._facts, user)
        verdict = admission.verdict
        if verdict.diagnostics:
            return _unrun(verdict)
        try:
            outcome = self._namespace.run(source, admission.once, user)
        finally:
            if self._namespace.is_empty:
                self._facts = Facts()
        if outcome.status == "ok":
            self._facts = verdict.facts
        return Result(
            outcome.status, outcome.output, outcome.value, outcome.error, effects=verdict.effects, notes=outcome.notes
        )

    def _require_open(self) -> None:
        if self._namespace.closing.fired:
            raise RuntimeError("the session is closed")


def _unrun(verdict: Verdict) -> Result:
    return Result("rejected" if verdict.diagnostics else "ok", diagnostics=verdict.diagnostics, effects=verdict.effects)


def _catalog(conversation: Conversation) -> Catalog:
    try:
        catalog = Catalog(built_in(conversation))
        if conversation.config.plugins:
            from tacit.harness.plugins import load_plugins

            load_plugins(conversation.config.plugins, catalog)
        for declared in catalog.declared:
            declared.prepare(conversation)
    except BaseException:
        conversation.close()
        raise
    return catalog


def _setup(config: Config, catalog: Catalog) -> wire.Setup:
    library = config.library_config
    for name in library.allowed_imports:
        if importlib.util.find_spec(name.partition(".")[0]) is None:
            where = f"{config.source}: " if config.source else ""
            raise ConfigError(f"{where}libraryConfig.allowedImports: {name} is not installed beside tacit")
    directory = os.path.realpath(library.allowed_roots[0] if library.allowed_roots else ".")
    return wire.Setup(
        catalog.api, config.safe_mode, library.allowed_imports, config.memory_limit_mb, wire.transportable(directory)
    )


def _release(pool: Pool, conversation: Conversation, owner: int) -> None:
    if os.getpid() == owner:  # a fork of the host must not end its parent's sandboxes as it exits
        pool.close()
        conversation.close()
