"""Carries the requests of one connection, each admitted by itself."""

from __future__ import annotations

import math
import socket
from collections.abc import Callable
from contextlib import ExitStack
from urllib.parse import urlsplit

import h11
import httpcore2

from tacit.capabilities.commands.connections import Connections, cut
from tacit.capabilities.commands.proxy.admission import Admission
from tacit.capabilities.commands.proxy.peer import Headers, Peer
from tacit.capabilities.network.headers import is_download, is_steering
from tacit.capabilities.network.hosts import authority, is_loopback
from tacit.capabilities.network.policy import Destination, denial
from tacit.capabilities.network.route import Route, Uplink, decoded, reason_of
from tacit.redaction import configured_redactor

OwnPort = Callable[[int], socket.socket | None]

_PORTS = {"http": 80, "https": 443}
_HOP_BY_HOP = (b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"upgrade", b"te")


class Forwarder(ExitStack):
    def __init__(self, peer: Peer, admission: Admission, connections: Connections, own_port: OwnPort | None) -> None:
        super().__init__()
        self._peer, self._admission, self._own_port = peer, admission, own_port
        self._until_closed = connections.until_closed
        self._context, self._policy = admission.gate.context, admission.gate.policy
        self._intercepted: tuple[str, str, int] | None = None
        self._route: tuple[Destination, str, Route] | None = None
        self._route_stack = self.enter_context(ExitStack())

    def carry(self, request: h11.Request) -> None:
        if self._intercepted:
            if not request.target.startswith(b"/"):
                raise ValueError("inside a tunnel, a request must name a path")
            self._forward(request, *self._intercepted, request.target)
            return
        is_tunnel = request.method == b"CONNECT"
        url = urlsplit(("https://" if is_tunnel else "") + request.target.decode("ascii"))
        if not url.hostname or url.scheme not in _PORTS:
            raise ValueError("this is a proxy: send it an http:// URL, or CONNECT")
        host, port = url.hostname, _PORTS[url.scheme] if url.port is None else url.port
        target = ((url.path or "/") + (f"?{url.query}" if url.query else "")).encode()
        if self._own_port and is_loopback(host) and (own := self._own_port(port)):
            with own, self._until_closed(lambda: cut(own)):
                self._to_itself(request, own, authority(host, port), target)
        elif is_tunnel:
            self._connect(self._admission.admit(host, port))
        else:
            self._forward(request, url.scheme, host, port, target)

    def _to_itself(self, request: h11.Request, server: socket.socket, host: str, target: bytes) -> None:
        """For a server that the command has started, as a test does. Nothing leaves the sandbox."""
        if request.method == b"CONNECT":
            self._peer.tunnel(server)
            return
        headers = [(b"Host", host.encode()), *_without(request.headers.raw_items(), b"host"), (b"Connection", b"close")]
        lines = [b"%s %s HTTP/1.1" % (request.method, target), *(b": ".join(header) for header in headers), b"", b""]
        self._peer.hand_over(b"\r\n".join(lines), server)

    def _connect(self, destination: Destination) -> None:
        host, port = destination.host, destination.port
        if destination.only_downloads or self._policy.credentials.exist_for(host, port):
            from tacit.capabilities.commands.proxy.trust import Authority

            scheme = self._peer.intercept(lambda: self._context.shared(Authority).context_for(host))
            self._intercepted = scheme, host, port
            return

        def open_tunnel(destination: Destination) -> socket.socket:
            route = self._route_to(destination, "https")
            return route.run(route.tunnel, _no_limit)

        with (
            self._admission.dial(destination, open_tunnel) as server,
            self._until_closed(lambda: cut(server)),
            self._admission.while_allowed(destination, lambda: cut(server)),
        ):
            self._peer.tunnel(server)

    def _forward(self, request: h11.Request, scheme: str, host: str, port: int, target: bytes) -> None:
        destination = self._admission.admit(host, port)
        host, given = destination.host, dict(request.headers)
        has_body = b"transfer-encoding" in given or int(given.get(b"content-length", 0)) > 0
        sends = not is_download(request.method.decode(), given, has_body=has_body)
        if sends and (refusal := self._policy.request_refusal(host, port, sends=True)):
            raise denial(refusal)  # no question: installers post statistics and audits all the time, and do without
        credentials = self._admission.gate.credentials(host, port, target, classified=self._admission.is_classified)
        destination = self._policy.for_secrets(
            destination, scheme, credentials=bool(credentials), classified=self._admission.is_classified
        )
        is_blanked = self._policy.credentials.exist_for(host, port)
        # A header of the command's choice could name another site at the same address.
        passed = [each for each in request.headers.raw_items() if not is_steering(each[0].decode())]
        ours = {b"host": _host_header(scheme, host, port), **credentials}
        if is_blanked:
            ours[b"accept-encoding"] = b"identity"
        sliced = [b"range", b"if-range"] if is_blanked else []  # a reply in slices would get past the blanking
        # With two lengths, a server could take the next request, and its credentials, for this one's body.
        second_length = [b"content-length"] if b"transfer-encoding" in given else []
        passed = _without(passed, b"expect", *ours, *sliced, *second_length)
        headers = [(name.title(), value) for name, value in ours.items()] + passed
        body = self._peer.body(request)

        def exchange(route: Route) -> None:
            with self._peer.in_use, route.stream(request.method, target, headers, body) as reply:
                if is_blanked:
                    self._relay_blanked(reply, has_body=request.method != b"HEAD" and reply.status not in (204, 304))
                else:
                    self._peer.respond(reply.status, reason_of(reply), _without(reply.headers), reply.iter_stream())

        def attempt(destination: Destination) -> None:
            route = self._route_to(destination, scheme)
            route.run(lambda: exchange(route), _no_limit)

        self._admission.dial(destination, attempt)

    def _relay_blanked(self, reply: httpcore2.Response, *, has_body: bool) -> None:
        redactor = self._context.shared(configured_redactor)
        outdated = (b"content-length", b"content-encoding", b"transfer-encoding") if has_body else ()
        kept = _without(reply.headers, b"accept-ranges", *outdated)
        headers = [(name, redactor.binary(value)) for name, value in kept if redactor.binary(name) == name]
        body = redactor.stream(decoded(reply, must_decode=True)) if has_body else reply.iter_stream()
        self._peer.respond(reply.status, redactor.binary(reason_of(reply)), headers, body)

    def _route_to(self, destination: Destination, scheme: str) -> Route:
        """The last one, where it serves: an installer sends hundreds of requests over one connection."""
        if self._route is None or self._route[:2] != (destination, scheme):
            self._route_stack.close()
            route = self._route_stack.enter_context(Route(destination, scheme, self._context.shared(Uplink)))
            self._route_stack.enter_context(self._until_closed(route.close))
            self._route_stack.enter_context(self._admission.while_allowed(destination, route.close))
            self._route = destination, scheme, route
        return self._route[2]


def _no_limit() -> float:
    return math.inf  # the command has its own timeouts, and its end closes the route


def _host_header(scheme: str, host: str, port: int) -> bytes:
    return authority(host, port).removesuffix(f":{_PORTS[scheme]}").encode()


def _without(headers: Headers, *dropped: bytes) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in (*_HOP_BY_HOP, *dropped)]
