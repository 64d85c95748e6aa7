"""Keeps the template alive, and confined processes ready ahead of need."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections import deque
from collections.abc import Callable

from tacit.guest import wire
from tacit.sandbox import launch, linux_parent
from tacit.sandbox.group import LOST, Group
from tacit.sandbox.library import Library

_SPARES = 2
_ATTEMPTS = _SPARES + 6


class SandboxError(RuntimeError):
    """No confined process can be had."""


class _Template:
    def __init__(self, setup: wire.Setup, lifeline: int, warn: Callable[[str], None]) -> None:
        self.pid, connection = launch.template()
        self.channel = wire.Channel(connection, wire.FROM_TEMPLATE)
        self.ready: wire.Ready | None = None
        self._started = threading.Thread(target=self._start, args=(setup, lifeline, warn), daemon=True)
        self._started.start()

    def _start(self, setup: wire.Setup, lifeline: int, warn: Callable[[str], None]) -> None:
        with contextlib.suppress(*LOST):
            self.channel.send(setup, [lifeline])
            self.ready = ready = self.channel.receive()
            for message in filter(None, (*ready.missing, ready.failure)):
                warn(message)

    def await_ready(self) -> wire.Ready:
        self._started.join()
        if self.ready is None:
            raise EOFError
        if self.ready.failure:
            raise SandboxError(self.ready.failure)
        return self.ready

    def fork(self, *, checkpoints: bool) -> Group:
        ours, theirs = linux_parent.socket_pair()
        held, lifeline = os.pipe()
        group = Group(ours, lifeline)
        try:
            self.channel.send(wire.Fork(checkpoints), [theirs.fileno(), held])
        except BaseException:
            group.close()
            raise
        finally:
            theirs.close()
            os.close(held)
        return group

    def stop(self, *, gently: bool) -> None:
        """A gentle stop returns once all its descendants are gone, so their lifelines must have been cut."""
        if gently and self.ready is not None:
            self.channel.socket.shutdown(2)
        else:
            os.kill(self.pid, signal.SIGKILL)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(self.pid, 0)
        self._started.join()
        self.channel.socket.close()


class Pool:
    def __init__(self, setup: wire.Setup, warn: Callable[[str], None]) -> None:
        self._setup, self._warn = setup, warn
        self._lock = threading.RLock()
        self._template: _Template | None = None
        self._spares: deque[Group] = deque()
        self._taken: set[Group] = set()
        self._lifeline: tuple[int, int] | None = None  # it outlasts a template, as sessions do
        self._closed = False
        self.library = Library({})
        self.missing: list[str] = []

    @property
    def is_warm(self) -> bool:
        return bool(self._spares)

    def start(self) -> _Template:
        with self._lock:
            if self._closed:
                raise SandboxError("the harness is closed")
            if self._template is None:
                self._lifeline = self._lifeline or os.pipe()
                self._template = _Template(self._setup, self._lifeline[0], self._warn)
                linux_parent.allow_many_descriptors()
            return self._template

    def take(self, *, checkpoints: bool = False) -> Group:
        """A process that has run nothing. Give it back to `discard`."""
        for _ in range(_ATTEMPTS):
            template, group = self.start(), None
            try:
                group = self._next(template, checkpoints)
                group.await_start()
            except LOST as error:
                cause = f": {error}" if isinstance(error, OSError) else ""
                if group is None:
                    self._replace(template)
            else:
                if group.is_alive():
                    self._check_gate(group, checkpoints)
                    return group
                cause = ""
            if group is not None:
                self.discard(group)
        raise SandboxError(f"the sandbox did not start{cause}")

    def discard(self, group: Group) -> None:
        with self._lock:
            self._taken.discard(group)
            group.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for group in self._taken:
                group.interrupt()
            for group in (*self._spares, *self._taken):
                group.close()
            template, self._template = self._template, None
            lifeline, self._lifeline = self._lifeline, None
        if lifeline:
            os.write(lifeline[1], b"\0")
        if template:
            template.stop(gently=True)
        for end in lifeline or ():
            os.close(end)

    def _next(self, template: _Template, checkpoints: bool) -> Group:
        ready = template.await_ready()
        with self._lock:
            if self._closed:
                raise SandboxError("the harness is closed")
            if not self._spares:
                self.library, self.missing = Library(ready.packages), ready.missing
            while len(self._spares) < (_SPARES if checkpoints else _SPARES + 1):
                self._spares.append(template.fork(checkpoints=False))
            group = template.fork(checkpoints=True) if checkpoints else self._spares.popleft()
            self._taken.add(group)
            return group

    def _replace(self, template: _Template) -> None:
        with self._lock:
            if self._template is template:
                self._template = None
                template.stop(gently=False)

    def _check_gate(self, group: Group, checkpoints: bool) -> None:
        if checkpoints and not group.forks_are_gated and not self.missing:
            self.missing = [
                "seccomp notification is not available (it needs Linux 5.5, and no other listener above this "
                "process), so the number of a session's processes is not capped."
            ]
            self._warn(self.missing[0])
