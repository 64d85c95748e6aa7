"""Joins ports of the user's loopback and of a sandbox's, which has a network of its own."""

from __future__ import annotations

import errno
import socket
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing

from tacit.capabilities.commands.confined import Confined
from tacit.capabilities.commands.connections import Action, Connections
from tacit.capabilities.network.gate import Gate
from tacit.capabilities.network.policy import Destination
from tacit.capabilities.network.ports import ADDRESS, NAMES, HeldPorts
from tacit.contracts.context import Environment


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

    def serve(self, connect: Callable[[int], socket.socket | None], before_passing: Action) -> None:
        with self._lock:
            connections = self._held.enter_context(closing(Connections()))
            connections.relay(self._listener, lambda: connect(self._number), before_passing)
            self._held.enter_context(self._holding)

    def close(self) -> None:
        with self._lock:
            self._held.close()


def lead_to_local_ports(
    gate: Gate, process: Confined, own: Collection[int], connections: Connections, before_passing: Action
) -> Iterator[int]:
    """Go, browsers and databases' clients take no proxy for loopback, so the scope's ports there are led in."""

    def lead_in(destination: Destination) -> None:
        def check() -> None:
            before_passing()
            gate.settle_taint(destination)

        def connect() -> socket.socket:
            check()
            return socket.create_connection((ADDRESS, destination.port))

        connections.relay(process.listen(destination.port), connect, check)

    for port, host in {each.port: each.name for each in gate.hosts if each.name in NAMES and each.port}.items():
        if port and port >= 1024 and port not in own and not gate.refusal(host, port, sends=True) and _is_taken(port):
            lead_in(gate.policy.destination(host, port))
            yield port


def _is_taken(port: int) -> bool:
    """If not, the command may be about to start that server itself."""
    try:
        with socket.socket() as trial:
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
            trial.bind((ADDRESS, port))
    except OSError:
        return True
    return False
