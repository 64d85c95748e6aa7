"""A confined process, with its checkpoint if it serves a session."""

from __future__ import annotations

import contextlib
import os
import signal
import socket

from tacit.guest import wire
from tacit.sandbox import linux_parent
from tacit.sandbox.lifeline import Lifeline

# What an exchange with a sandbox raises when that has died, or has broken the protocol.
LOST = (EOFError, OSError, wire.ProtocolError)
_PATIENCE = 30.0
_FORK_PATIENCE = 2.0


class _Process:
    def __init__(self, connection: socket.socket) -> None:
        self.channel = wire.Channel(connection, wire.FROM_GUEST)
        self.pid = 0

    def greet(self, *, with_descriptors: bool = False) -> None:
        connection = self.channel.socket
        self.pid = linux_parent.await_sender(connection, _PATIENCE)
        connection.settimeout(_PATIENCE)
        if not isinstance(self.channel.receive(with_descriptors=with_descriptors), wire.Hello):
            raise wire.ProtocolError("a message before the greeting")
        connection.settimeout(None)


class Group:
    """At most two processes: each fork needs a permit, and none is given until the other process is dead."""

    def __init__(self, connection: socket.socket, lifeline: Lifeline) -> None:
        self._runner = _Process(connection)
        self._checkpoint: _Process | None = None
        self._lifeline = lifeline
        self._group = 0
        self._gate: int | None = None

    @property
    def channel(self) -> wire.Channel:
        return self._runner.channel

    @property
    def forks_are_gated(self) -> bool:
        return self._gate is not None

    @property
    def has_started(self) -> bool:
        return bool(self._group)

    def await_start(self) -> None:
        if not self._group:
            self._runner.greet(with_descriptors=True)  # no agent code has run yet
            self._group = self._runner.pid
            if self.channel.descriptors:
                self._gate = self.channel.descriptors.pop()
                os.set_inheritable(self._gate, False)

    def is_alive(self) -> bool:
        """For an idle group: whether the process that is next to run is still there, and silent."""
        try:
            self.channel.socket.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except BlockingIOError:
            return True
        except OSError:
            pass
        return False

    def offer(self, message: wire.Prepare) -> None:
        """Send it only if that cannot block, as it would if a hostile worker had stopped reading."""
        if not self._lifeline.is_cut and linux_parent.has_room(self.channel.socket):
            self.channel.send(message)

    def interrupt(self) -> None:
        """Kill the running process, and wake whoever waits for it."""
        self._await_fork()
        self._kill(self._runner)
        with contextlib.suppress(OSError):
            self.channel.socket.shutdown(socket.SHUT_RDWR)

    def freeze(self, frozen: bool) -> None:
        """Stop or resume every process and thread of the group. A stopped one can still be killed."""
        if frozen:
            self._await_fork()
        with contextlib.suppress(ProcessLookupError):
            if self._group and not self._lifeline.is_cut:
                os.killpg(self._group, signal.SIGSTOP if frozen else signal.SIGCONT)

    def commit(self) -> None:
        """Make the present state the one to go back to."""
        if checkpoint := self._take_checkpoint():
            self._kill(checkpoint)
            checkpoint.channel.socket.close()
        self._fork()

    def roll_back(self) -> bool:
        """Let the checkpoint take over. False if there is none."""
        self.interrupt()
        checkpoint = self._take_checkpoint()
        if checkpoint is None:
            return False
        self.channel.socket.close()
        self._runner = checkpoint
        self._fork()
        return self.is_alive()

    def close(self) -> None:
        if self._lifeline.is_cut:
            return
        self._lifeline.cut()
        if self._gate is not None:
            os.close(self._gate)
        for process in filter(None, (self._runner, self._checkpoint)):
            process.channel.socket.close()

    def _fork(self) -> None:
        """The fork itself, and its greeting, are not waited for."""
        try:
            ours, theirs = linux_parent.socket_pair()
            self._checkpoint = _Process(ours)
            with theirs:
                self.channel.send(wire.Checkpoint(), [theirs.fileno()])
            gate, runner = self._gate, self._runner
            if gate is None or linux_parent.permit_fork(gate, runner.pid, runner.channel.socket, _PATIENCE):
                return
        except OSError:
            pass
        except BaseException:  # left waiting for its permit, the worker would never run again
            self.close()
            raise
        self.close()

    def _await_fork(self) -> None:
        """In the middle of it, a kill would take the copy too, and a stop would make it ask for a second permit."""
        if checkpoint := self._checkpoint:
            linux_parent.await_data(checkpoint.channel.socket, _FORK_PATIENCE)

    def _take_checkpoint(self) -> _Process | None:
        checkpoint, self._checkpoint = self._checkpoint, None
        if checkpoint is None or self._lifeline.is_cut:
            return None
        with contextlib.suppress(*LOST):
            checkpoint.greet()
            if checkpoint.pid != self._runner.pid:
                return checkpoint
        # A copy may exist that we cannot name, so the count holds only if the group ends.
        checkpoint.channel.socket.close()
        self.close()
        return None

    def _kill(self, process: _Process) -> None:
        with contextlib.suppress(ProcessLookupError):
            if process.pid and os.getpgid(process.pid) == self._group:  # else it is dead, and its pid reused
                os.kill(process.pid, signal.SIGKILL)
