"""The broker's side of a template: it starts one, and asks it for processes."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import threading
from collections import deque
from collections.abc import Callable

from msgspec import msgpack

from tacit.guest import wire
from tacit.sandbox import launch, linux_parent
from tacit.sandbox.group import LOST, Group
from tacit.sandbox.lifeline import Lifeline
from tacit.sandbox.messages import Fork, Importing, Ready, Setup

SPARES = 2
IMPORT_PATIENCE = 30.0  # seconds, for each package
_FROM_TEMPLATE = msgpack.Decoder(Importing | Ready)


class SandboxError(RuntimeError):
    """No confined process can be had."""


class Source:
    def __init__(self, setup: Setup, started: Callable[[Ready], None]) -> None:
        self.lifeline = Lifeline()  # of its pid namespaces, and so of all that it has forked
        self.has_served = False
        self.pid, connection = launch.template()
        ours, theirs = socket.socketpair()
        # Each of these has one for workers, and then one for vaults.
        self._channels = [wire.Channel(each, _FROM_TEMPLATE) for each in (connection, ours)]
        self.spares: tuple[deque[Group], deque[Group]] = deque(), deque()
        self.ready: Ready | None = None
        self._preloads, self._stopping = setup.preload, False
        self._starting = threading.Thread(target=self._start, args=(setup, theirs, started), daemon=True)
        self._starting.start()

    @property
    def is_usable(self) -> bool:
        return self.ready is not None and not self.ready.failure

    def _start(self, setup: Setup, for_vaults: socket.socket, started: Callable[[Ready], None]) -> None:
        channel, package = self._channels[0], ""
        try:
            with for_vaults:
                channel.send(setup, [self.lifeline.end, for_vaults.fileno()])
            while isinstance(message := channel.receive(), Importing):
                package = message.package
                channel.socket.settimeout(IMPORT_PATIENCE)
            channel.socket.settimeout(None)
        except LOST as error:
            if not package or self._stopping:
                return
            os.kill(self.pid, signal.SIGKILL)
            what = f"took over {IMPORT_PATIENCE:g} seconds" if isinstance(error, TimeoutError) else "ended the process"
            message = Ready(failure=f"allowedImports: {package} cannot work in the sandbox: importing it {what}")
        self.ready = message
        started(message)

    def await_ready(self) -> Ready:
        self._starting.join()
        if self.ready is None:
            raise EOFError
        if self.ready.failure:
            raise SandboxError(self.ready.failure)
        return self.ready

    def next(self, *, checkpoints: bool, vault: bool, scratch: bool) -> Group:
        """A temporary folder adds a sixth to the cost of a sandbox, so the spares for plain snippets have none."""
        special = checkpoints or (scratch and not (vault or self._preloads))
        # A worker's place is filled after its snippet, since a fork now would take a processor from the check.
        self.restock(vault, (SPARES if vault else 1) + (not special))
        return self._fork(Fork(checkpoints, scratch=True), vault) if special else self.spares[vault].popleft()

    def restock(self, vault: bool = False, count: int = SPARES) -> None:
        while len(self.spares[vault]) < count:
            self.spares[vault].append(self._fork(Fork(checkpoints=False, scratch=vault or self._preloads), vault))

    def _fork(self, request: Fork, vault: bool) -> Group:
        ours, theirs = linux_parent.socket_pair()
        lifeline = Lifeline()
        group = Group(ours, lifeline)
        try:
            with theirs:
                self._channels[vault].send(request, [theirs.fileno(), lifeline.end])
        except BaseException:
            group.close()
            raise
        lifeline.hand_over()
        return group

    def stop(self, *, gently: bool) -> None:
        """A gentle stop returns once all its descendants are gone, so their lifelines must have been cut."""
        self._stopping = True
        for spare in (*self.spares[0], *self.spares[1]):
            spare.close()
        if not gently or self.ready is None:
            os.kill(self.pid, signal.SIGKILL)
        for channel in self._channels:
            channel.socket.shutdown(socket.SHUT_RDWR)
        self._starting.join()
        with contextlib.suppress(ChildProcessError):
            os.waitpid(self.pid, 0)
        for channel in self._channels:
            channel.socket.close()
