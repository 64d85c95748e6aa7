"""What the broker holds open on a command's behalf, all of which is cut when the command ends."""

from __future__ import annotations

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

Action = Callable[[], object]

_MAX_CONNECTIONS = 256
_CHUNK = 2**16


class Connections:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cuts: set[Action] = set()
        self.is_closed = False

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
            for cut_one in self._cuts:
                cut_one()

    @contextmanager
    def until_closed(self, cut_one: Action) -> Iterator[None]:
        with self._lock:
            if self.is_closed:
                raise ConnectionError("the command has ended")
            self._cuts.add(cut_one)
        try:
            yield
        finally:
            with self._lock:
                self._cuts.remove(cut_one)

    def serve(self, listener: socket.socket, answer: Callable[[socket.socket], object]) -> None:
        """Each connection is answered on a thread of its own."""
        slots = threading.Semaphore(_MAX_CONNECTIONS)

        def attend(client: socket.socket) -> None:
            try:
                with suppress(OSError), client, self.until_closed(lambda: cut(client)):
                    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                    answer(client)
            finally:
                slots.release()

        def accept() -> None:
            with listener, suppress(OSError), self.until_closed(lambda: cut(listener)):
                while slots.acquire():
                    in_background(attend, listener.accept()[0])

        in_background(accept)

    def relay(self, listener: socket.socket, connect: Callable[[], socket.socket | None], check: Action) -> None:
        """Join each connection to a new one. `check` comes between a read and its write, and may raise."""

        def join(client: socket.socket) -> None:
            if server := connect():
                with server, self.until_closed(lambda: cut(server)):
                    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                    inward = in_background(copy, client, server, check)
                    copy(server, client, check)
                    inward.join()

        self.serve(listener, join)


def read(source: socket.socket, check: Action) -> bytes:
    data = source.recv(_CHUNK)
    check()
    return data


def copy(source: socket.socket, sink: socket.socket, check: Action = lambda: None) -> None:
    try:
        while chunk := read(source, check):
            sink.sendall(chunk)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        cut(source)
        cut(sink)


def cut(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def in_background(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, name="tacit-connection", daemon=True)
    thread.start()
    return thread
