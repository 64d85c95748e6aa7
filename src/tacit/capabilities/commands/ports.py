"""Joins ports of the user's loopback and of a sandbox's, which has a network of its own."""

from __future__ import annotations

import errno
import socket
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, suppress

from tacit.capabilities.commands.confined import Confined
from tacit.capabilities.network.gate import Gate
from tacit.capabilities.network.policy import Destination
from tacit.capabilities.network.ports import ADDRESS, NAMES, HeldPorts
from tacit.contracts.context import Environment

_MAX_CONNECTIONS = 256
_CHUNK = 2**16


class Port:
    """Bound when it is made, so that a job does not start for a port that it cannot have."""

    def __init__(self, environment: Environment, number: int) -> None:
        self._number, self._lock, self._held = number, threading.Lock(), ExitStack()
        try:
            self._listener = self._held.enter_context(socket.create_server((ADDRESS, number)))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            cause = f"port {number} is in use on the user's machine. Stop the job that has it, or take another port"
            raise OSError(error.errno, cause) from None
        self._holding = environment.shared(HeldPorts).holding(number)

    def serve(self, connect: Callable[[int], socket.socket | None], before_passing: Callable[[], object]) -> None:
        with self._lock:
            self._held.callback(Relay(self._listener, lambda: connect(self._number), before_passing).close)
            self._held.enter_context(self._holding)

    def close(self) -> None:
        with self._lock:
            self._held.close()


def lead_to_local_ports(
    gate: Gate, process: Confined, own: Collection[int], before_passing: Callable[[], object]
) -> Iterator[tuple[int, Relay]]:
    """Go, browsers and databases' clients take no proxy for loopback, so the scope's ports there are led in."""
    for port, host in {each.port: each.name for each in gate.hosts if each.name in NAMES and each.port}.items():
        if port and port >= 1024 and port not in own and not gate.refusal(host, port, sends=True) and _is_taken(port):
            destination = gate.policy.destination(host, port)

            def check(destination: Destination = destination) -> None:
                before_passing()
                gate.settle_taint(destination)

            def connect(check: Callable[[], None] = check, port: int = port) -> socket.socket:
                check()
                return socket.create_connection((ADDRESS, port))

            yield port, Relay(process.listen(port), connect, check)


def _is_taken(port: int) -> bool:
    """If not, the command may be about to start that server itself."""
    try:
        with socket.socket() as trial:
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
            trial.bind((ADDRESS, port))
    except OSError:
        return True
    return False


class Relay:
    """Joins each connection to a new one. `before_passing` is called between a read and its write, and may raise."""

    def __init__(
        self, listener: socket.socket, connect: Callable[[], socket.socket | None], before_passing: Callable[[], object]
    ) -> None:
        self._listener, self._connect, self._before_passing = listener, connect, before_passing
        self._lock, self._slots = threading.Lock(), threading.Semaphore(_MAX_CONNECTIONS)
        self._connections: set[socket.socket] = set()
        self._is_closed = False
        in_background(self._accept)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for connection in (self._listener, *self._connections):
                cut(connection)
            self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while self._slots.acquire():
                in_background(self._carry, self._listener.accept()[0])

    def _carry(self, client: socket.socket) -> None:
        with ExitStack() as stack, suppress(OSError):
            stack.callback(self._slots.release)
            stack.enter_context(client)
            if not (server := self._connect()):
                return
            stack.enter_context(server)
            with self._lock:
                if self._is_closed:
                    return
                self._connections |= {client, server}
            stack.callback(self._forget, client, server)
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            inward = in_background(copy, client, server, self._before_passing)
            copy(server, client, self._before_passing)
            inward.join()

    def _forget(self, *ends: socket.socket) -> None:
        with self._lock:
            self._connections.difference_update(ends)


def read(source: socket.socket, before_passing: Callable[[], object]) -> bytes:
    data = source.recv(_CHUNK)
    before_passing()
    return data


def copy(source: socket.socket, sink: socket.socket, before_passing: Callable[[], object] = lambda: None) -> None:
    try:
        while chunk := read(source, before_passing):
            sink.sendall(chunk)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        cut(source)
        cut(sink)


def cut(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def in_background(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, name="tacit-port", daemon=True)
    thread.start()
    return thread
