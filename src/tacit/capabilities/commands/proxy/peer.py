"""The command's end of a connection to the proxy."""

from __future__ import annotations

import socket
import ssl
import threading
from collections.abc import Callable, Iterable, Iterator

import h11

from tacit.capabilities.commands.connections import copy, cut, in_background, read

Headers = list[tuple[bytes, bytes]]

_TLS_HANDSHAKE = b"\x16"


class Peer:
    """`before_passing` comes between reading anything from the command and acting on it."""

    def __init__(self, client: socket.socket, before_passing: Callable[[], object]) -> None:
        self._socket, self._before_passing = client, before_passing
        self._http = h11.Connection(h11.SERVER)
        self.in_use = threading.Lock()  # by a route's thread, which can outlast the wait for it

    def close(self) -> None:
        with self.in_use:
            self._socket.close()

    def next_request(self) -> h11.Request | None:
        if self._http.our_state is h11.DONE:
            if self._http.their_state is not h11.DONE:
                return None
            self._http.start_next_cycle()
        elif self._http.our_state is not h11.IDLE:
            return None
        event = self._receive()
        return event if isinstance(event, h11.Request) else None

    def body(self, request: h11.Request) -> Iterator[bytes] | None:
        if any(name in (b"content-length", b"transfer-encoding") for name, _ in request.headers):
            return self._chunks()
        self._receive()  # the end of the request
        return None

    def respond(self, status: int, reason: bytes, headers: Headers, body: Iterable[bytes]) -> None:
        self._send(h11.Response(status_code=status, reason=reason, headers=headers))
        for chunk in body:
            self._send(h11.Data(chunk))
        self._send(h11.EndOfMessage())

    def refuse(self, status: int, cause: str) -> None:
        text = f"tacit: {cause}\n".encode(errors="replace")
        with self.in_use:
            if self._http.our_state in (h11.IDLE, h11.SEND_RESPONSE):
                headers = [(b"Content-Length", b"%d" % len(text)), (b"Connection", b"close")]
                self.respond(status, b"Not carried", headers, [text])

    def tunnel(self, server: socket.socket) -> None:
        self._join(self._accept_tunnel(), server)

    def hand_over(self, head: bytes, server: socket.socket) -> None:
        """Send a request's head, and let the two ends settle the rest."""
        self._join(head + self._http.trailing_data[0], server)

    def _join(self, first: bytes, server: socket.socket) -> None:
        server.sendall(first)
        upward = in_background(copy, self._socket, server, self._before_passing)
        copy(server, self._socket)
        cut(server)
        cut(self._socket)
        upward.join()

    def intercept(self, answering: Callable[[], ssl.SSLContext]) -> str:
        """Accept a tunnel, and read requests from inside it from here on. Gives their scheme."""
        early = self._accept_tunnel()
        self._http = h11.Connection(h11.SERVER)
        if early:
            self._http.receive_data(early)
        elif self._socket.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE:
            self._socket = answering().wrap_socket(self._socket, server_side=True)
            return "https"
        return "http"  # Node tunnels that too

    def _accept_tunnel(self) -> bytes:
        self._receive()  # the end of the request
        self._send(h11.Response(status_code=200, reason=b"Connection established", headers=[]))
        return self._http.trailing_data[0]

    def _chunks(self) -> Iterator[bytes]:
        if self._http.they_are_waiting_for_100_continue:
            self._send(h11.InformationalResponse(status_code=100, headers=[]))
        while isinstance(event := self._receive(), h11.Data):
            yield bytes(event.data)

    def _receive(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(read(self._socket, self._before_passing))
        return event

    def _send(self, event: h11.Event) -> None:
        self._socket.sendall(self._http.send(event) or b"")
