"""Offers a job's port on the user's loopback. The job has a network of its own, so the broker carries the bytes."""

from __future__ import annotations

import errno
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress

from tacit.capabilities.network.ports import ADDRESS, HeldPorts
from tacit.contracts.context import Environment

_MAX_CONNECTIONS = 256
_CHUNK = 2**16


class Port:
    def __init__(self, environment: Environment, number: int) -> None:
        self.number = number
        self._lock, self._slots = threading.Lock(), threading.Semaphore(_MAX_CONNECTIONS)
        self._connections: set[socket.socket] = set()
        self._held: ExitStack | None = ExitStack()
        try:
            self._listener = socket.create_server((ADDRESS, number))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            cause = f"port {number} is in use on the user's machine. Stop the job that has it, or take another port"
            raise OSError(error.errno, cause) from None
        self._held.enter_context(self._listener)
        self._held.callback(_cut, self._listener)
        self._held.enter_context(environment.shared(HeldPorts).holding(number))

    def serve(self, connect: Callable[[int], socket.socket | None], before_passing: Callable[[], object]) -> None:
        """`before_passing` is called between reading from the job and writing to the user. OSError cuts that off."""
        self._connect, self._before_passing = connect, before_passing
        _in_background(self._accept)

    def close(self) -> None:
        with self._lock:
            held, self._held = self._held, None
            for connection in self._connections:
                _cut(connection)
            if held:
                held.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while self._slots.acquire():
                _in_background(self._carry, self._listener.accept()[0])

    def _carry(self, user: socket.socket) -> None:
        with ExitStack() as stack, suppress(OSError):
            stack.callback(self._slots.release)
            stack.enter_context(user)
            if not (job := self._connect(self.number)):
                return
            stack.enter_context(job)
            with self._lock:
                if not self._held:
                    return
                self._connections |= {user, job}
            stack.callback(self._forget, user, job)
            for end in (user, job):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            inward = _in_background(_copy, user, job, lambda: None)
            _copy(job, user, self._before_passing)
            inward.join()

    def _forget(self, *ends: socket.socket) -> None:
        with self._lock:
            self._connections.difference_update(ends)


def _copy(source: socket.socket, sink: socket.socket, before_passing: Callable[[], object]) -> None:
    try:
        while chunk := source.recv(_CHUNK):
            before_passing()
            sink.sendall(chunk)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        _cut(source)
        _cut(sink)


def _cut(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def _in_background(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, name="tacit-port", daemon=True)
    thread.start()
    return thread
