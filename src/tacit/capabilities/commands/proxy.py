"""The HTTP proxy that is a command's only way out. It reaches the hosts of one network scope."""

from __future__ import annotations

import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import urlsplit

import h11
import httpcore2

from tacit.capabilities.network.gate import Gate
from tacit.capabilities.network.hosts import authority
from tacit.capabilities.network.route import Route, Uplink

_MAX_CONNECTIONS = 128
_MAX_DENIALS = 10
_CHUNK = 2**16
_HOP_BY_HOP = frozenset({b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"upgrade", b"te"})


class Proxy:
    """Serves one command. A connection carries one request or one tunnel, so each is admitted by itself."""

    def __init__(self, gate: Gate, deadline: float) -> None:
        self._gate, self._deadline = gate, deadline
        self.denials: set[str] = set()  # most clients hide the reason for a refused tunnel
        self._lock = threading.Lock()
        self._cuts: set[Callable[[], object]] = set()
        self._closed = False
        self._slots = threading.Semaphore(_MAX_CONNECTIONS)

    def environment(self, port: int) -> dict[str, str]:
        # Unless the scope names it, loopback is the command's own, as for a test that starts a server.
        scope = self._gate.hosts
        own = [host for host in ("localhost", "127.0.0.1") if not any(each.matches(host, each.port) for each in scope)]
        address = f"http://127.0.0.1:{port}"
        settings = {"http_proxy": address, "https_proxy": address, "no_proxy": ",".join(own)}
        return settings | {name.upper(): value for name, value in settings.items()} | {"NODE_USE_ENV_PROXY": "1"}

    def serve(self, listener: socket.socket) -> None:
        threading.Thread(target=self._accept, args=(listener,), name="tacit-proxy", daemon=True).start()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for cut in self._cuts:
                cut()

    @contextmanager
    def _until_closed(self, cut: Callable[[], object]) -> Iterator[None]:
        with self._lock:
            if self._closed:
                raise ConnectionError("the command has ended")
            self._cuts.add(cut)
        try:
            yield
        finally:
            with self._lock:
                self._cuts.remove(cut)

    def _accept(self, listener: socket.socket) -> None:
        with listener, suppress(OSError), self._until_closed(lambda: _cut(listener)):
            while self._slots.acquire():
                client, _ = listener.accept()
                threading.Thread(target=self._answer, args=(client,), name="tacit-proxy", daemon=True).start()

    def _answer(self, client: socket.socket) -> None:
        peer = _Peer(client)
        try:
            with client, suppress(OSError, h11.ProtocolError), self._until_closed(lambda: _cut(client)):
                try:
                    if isinstance(request := peer.receive(), h11.Request):
                        self._carry(peer, request)
                except PermissionError as denial:
                    self._deny(str(denial))
                    peer.refuse(403, denial)
                except (ValueError, h11.RemoteProtocolError) as error:
                    peer.refuse(400, error)
                except OSError as error:
                    peer.refuse(502, error)
        finally:
            self._slots.release()

    def _deny(self, reason: str) -> None:
        with self._lock:
            if not self._closed and len(self.denials) < _MAX_DENIALS:
                self.denials.add(reason)

    def _carry(self, peer: _Peer, request: h11.Request) -> None:
        is_tunnel = request.method == b"CONNECT"
        url = urlsplit(("https://" if is_tunnel else "") + request.target.decode("ascii"))
        if not url.hostname or not (is_tunnel or url.scheme == "http"):
            raise ValueError("this is a proxy: send it an http:// URL, or CONNECT")
        port = (443 if is_tunnel else 80) if url.port is None else url.port
        destination = self._gate.admit(url.hostname, port)
        context = self._gate.context
        uplink = context.shared(Uplink)
        with ExitStack() as stack:

            def keep(cut: Callable[[], object]) -> None:
                stack.enter_context(self._until_closed(cut))
                if not destination.private:
                    stack.enter_context(context.on_taint(cut))
                    context.require_untainted(f"a request to {destination.host}")  # it may have come meanwhile

            route = stack.enter_context(Route(destination, url.scheme, uplink))
            keep(route.close)
            if is_tunnel:
                server = stack.enter_context(route.run(route.tunnel, self._deadline))
                keep(lambda: _cut(server))
                peer.tunnel(server)
                return
            target = (url.path or "/") + (f"?{url.query}" if url.query else "")
            checked = httpcore2.URL(scheme="http", host=destination.host, port=url.port, target=target)
            # A Host header of the command's choice could name another site at the same address.
            host = f"[{destination.host}]" if ":" in destination.host else destination.host
            host = host if port == 80 else authority(destination.host, port)
            headers = [(b"Host", host.encode()), *_passed_on(request.headers.raw_items(), b"host", b"expect")]

            def forward() -> None:
                with (
                    peer.in_use,
                    httpcore2.ConnectionPool(proxy=uplink.proxy(destination, "http"), network_backend=route) as pool,
                    pool.stream(request.method, checked, headers=headers, content=peer.body(request)) as reply,
                ):
                    peer.relay(reply)

            route.run(forward, self._deadline)


class _Peer:
    """The command's end of a connection."""

    def __init__(self, client: socket.socket) -> None:
        self._socket = client
        self._http = h11.Connection(h11.SERVER)
        self.in_use = threading.Lock()  # by a route's thread, which can outlast the wait for it

    def receive(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(self._socket.recv(_CHUNK))
        return event

    def body(self, request: h11.Request) -> Iterator[bytes] | None:
        is_announced = any(name in (b"content-length", b"transfer-encoding") for name, _ in request.headers)
        return self._chunks() if is_announced else None

    def _chunks(self) -> Iterator[bytes]:
        if self._http.they_are_waiting_for_100_continue:
            self._send(h11.InformationalResponse(status_code=100, headers=[]))
        while isinstance(event := self.receive(), h11.Data):
            yield bytes(event.data)

    def relay(self, reply: httpcore2.Response) -> None:
        reason = reply.extensions.get("reason_phrase", b"")
        self._respond(reply.status, reason, _passed_on(reply.headers), reply.iter_stream())

    def refuse(self, status: int, error: Exception) -> None:
        text = f"tacit: {error}\n".encode()
        with self.in_use:
            if self._http.our_state in (h11.IDLE, h11.SEND_RESPONSE):
                self._respond(status, b"Not carried", [(b"Content-Length", b"%d" % len(text))], [text])

    def tunnel(self, server: socket.socket) -> None:
        self.receive()  # the end of the request
        self._send(h11.Response(status_code=200, reason=b"Connection established", headers=[]))
        server.sendall(self._http.trailing_data[0])
        upward = threading.Thread(target=_copy, args=(self._socket, server), name="tacit-proxy", daemon=True)
        upward.start()
        _copy(server, self._socket)
        _cut(server)
        _cut(self._socket)
        upward.join()

    def _respond(self, status: int, reason: bytes, headers: list[tuple[bytes, bytes]], body: Iterable[bytes]) -> None:
        self._send(h11.Response(status_code=status, reason=reason, headers=[*headers, (b"Connection", b"close")]))
        for chunk in body:
            self._send(h11.Data(chunk))
        self._send(h11.EndOfMessage())

    def _send(self, event: h11.Event) -> None:
        self._socket.sendall(self._http.send(event) or b"")


def _passed_on(headers: Iterable[tuple[bytes, bytes]], *dropped: bytes) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in headers if name.lower() not in _HOP_BY_HOP.union(dropped)]


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while chunk := source.recv(_CHUNK):
            sink.sendall(chunk)
        sink.shutdown(socket.SHUT_WR)


def _cut(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
