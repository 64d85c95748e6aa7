"""Keeps the templates alive, and confined processes ready ahead of need.

With `allowedImports` there are two. One is ready at once, and its sandboxes import a package when they come to it.
The other imports them all meanwhile, so that its sandboxes start with them.
"""

from __future__ import annotations

import contextlib
import re
import threading
import time
from collections.abc import Callable

from msgspec import structs

from tacit.sandbox import linux_parent
from tacit.sandbox.group import LOST, Group
from tacit.sandbox.library import Library
from tacit.sandbox.lifeline import Lifeline
from tacit.sandbox.messages import Ready, Setup
from tacit.sandbox.source import SPARES, Source
from tacit.sandbox.source import SandboxError as SandboxError

_ATTEMPTS = SPARES + 6
_HEAD_START = 0.3  # seconds in which start-up has the processor to itself
_SEALING = 0.001  # seconds from a sandbox's greeting until it is idle
_WANTS_SCRATCH = re.compile("mailbox|sqlite3|tempfile")
_NO_GATE = (
    "seccomp notification is not available (it needs Linux 5.5, and no other listener above this process), so nothing "
    "but the checker caps the number of a session's processes"
)


class Pool:
    def __init__(self, setup: Setup, warn: Callable[[str], None]) -> None:
        self._setup, self._warn = setup, warn
        self._package_names = {name.partition(".")[0] for name in setup.packages}
        self._lock = threading.RLock()
        self._sources: dict[bool, Source] = {}  # by whether it preloads the packages
        self._taken: set[Group] = set()
        self._lifelines: list[Lifeline] = []  # each outlasts its template, as sessions do
        self._delay: threading.Timer | None = None
        self._closed = False
        self.library = Library()
        self.missing: list[str] = []

    @property
    def is_warm(self) -> bool:
        return any(source.spares[0] for source in list(self._sources.values()))

    def start(self, *, preloading: bool = False) -> Source:
        with self._lock:
            if self._closed:
                raise SandboxError("the harness is closed")
            if preloading not in self._sources:
                linux_parent.allow_many_descriptors()
                setup = structs.replace(self._setup, preload=preloading)
                self._sources[preloading] = Source(setup, self._started)
                self._lifelines.append(self._sources[preloading].lifeline)
            if self._package_names and not self._delay:
                self._delay = threading.Timer(_HEAD_START, self._start_preloading)
                self._delay.daemon = True
                self._delay.start()
            return self._sources[preloading]

    def take(self, *, checkpoints: bool = False, vault: bool = False, code: str | None = None) -> Group:
        """A process that has run nothing. Give it back to `discard`.

        A worker for `code` that names no allowed package does not wait for them to load.
        """
        scratch = code is None or bool(_WANTS_SCRATCH.search(code))
        for _ in range(_ATTEMPTS):
            source, group = self.start(), None
            try:
                if self._wants_packages(source, code, lasting=checkpoints or vault, vault=vault):
                    source = self.start(preloading=True)
                ready = source.await_ready()
                group = self._next(source, checkpoints, vault, scratch=scratch)
                group.await_start()
            except LOST as error:
                cause = f": {error}" if isinstance(error, OSError) else ""
                if group is None:
                    self._replace(source)
            else:
                if group.is_alive():
                    source.has_served = True
                    if checkpoints and ready.has_seccomp and not group.forks_are_gated:
                        self._lack_gate(group)
                    return group
                cause = ""
            if group is not None:
                self.discard(group)
        raise SandboxError(f"the sandbox did not start{cause}")

    def restock(self) -> None:
        with self._lock, contextlib.suppress(*LOST):  # `take` will meet it again
            for source in self._sources.values():
                if source.has_served:
                    source.restock()

    def await_spares(self) -> None:
        """Before classified work wakes. Agent code can read what its worker's start cost, which load raises."""
        with self._lock:
            starting = [each for source in self._sources.values() for each in source.spares[0] if not each.has_started]
            for spare in starting:
                with contextlib.suppress(*LOST):  # `take` will meet it again
                    spare.await_start()
        if starting:
            time.sleep(_SEALING)

    def discard(self, group: Group) -> None:
        with self._lock:
            self._taken.discard(group)
            group.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for group in self._taken:
                group.interrupt()
                group.close()
            sources, self._sources = self._sources, {}
        if self._delay:
            self._delay.cancel()
        for lifeline in self._lifelines:
            lifeline.cut()
        for source in sources.values():
            source.stop(gently=True)

    def _start_preloading(self) -> None:
        with contextlib.suppress(SandboxError):
            self.start(preloading=True)

    def _started(self, ready: Ready) -> None:
        if not ready.failure and not ready.sees_installation:
            self.library.offer(ready.packages)
        self.missing = list(dict.fromkeys([*self.missing, *ready.missing]))
        for message in filter(None, (*ready.missing, ready.failure)):
            self._warn(message)

    def _wants_packages(self, plain: Source, code: str | None, *, lasting: bool, vault: bool) -> bool:
        if not self._package_names:
            return False
        if not vault and (code is None or not self._package_names.isdisjoint(re.findall(r"\w+", code))):
            return True
        # What a session or a vault will import is not known yet.
        loaded = self._sources.get(True)
        return lasting and (bool(loaded and loaded.is_usable) or not plain.await_ready().sees_installation)

    def _next(self, source: Source, checkpoints: bool, vault: bool, *, scratch: bool) -> Group:
        with self._lock:
            if self._closed:
                raise SandboxError("the harness is closed")
            group = source.next(checkpoints=checkpoints, vault=vault, scratch=scratch)
            self._taken.add(group)
            return group

    def _replace(self, source: Source) -> None:
        with self._lock:
            for preloading in [key for key, each in self._sources.items() if each is source]:
                self._sources.pop(preloading).stop(gently=False)
                if not source.has_served:  # or a template that fails at each start would pile up namespaces
                    source.lifeline.cut()
                    self._lifelines.remove(source.lifeline)

    def _lack_gate(self, group: Group) -> None:
        if not self._setup.safe_mode and not self._setup.may_be_unconfined:
            self.discard(group)
            raise SandboxError(f"{_NO_GATE}. Keep safe mode on, or set unconfinedSnippets")
        self._started(Ready(missing=[f"{_NO_GATE}."], sees_installation=True))
