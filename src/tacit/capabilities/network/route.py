"""The connections to one destination: looked up once, checked, dialled, and cut when time is up."""

from __future__ import annotations

import base64
import contextlib
import functools
import ipaddress
import socket
import ssl
import threading
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Self, TypeVar

import httpcore2
import httpx2

from tacit.capabilities.network.gate import LocalAddress
from tacit.capabilities.network.hosts import Pattern, address_of, authority, is_loopback, is_public
from tacit.capabilities.network.policy import Destination, denial, local_refusal

if TYPE_CHECKING:
    from tacit.contracts.context import Context, Environment

T = TypeVar("T")
Body = bytes | Iterator[bytes] | None

MAX_BODY = 64 * 2**20
_DECODABLE = frozenset({"gzip", "deflate", "identity", ""})
_IDLE_SECONDS = 4.0  # under the 5 s after which many servers close a connection
_LONGEST_WAIT = 3600.0  # the system's timers take no infinity
_SECONDS_PER_ADDRESS = 3.0  # while there are others to try


class Uplink:
    """The operator's proxies and certificate authorities, from the server's environment."""

    def __init__(self, environment: Environment) -> None:
        self._proxies = urllib.request.getproxies_environment()

    @functools.cached_property
    def tls(self) -> ssl.SSLContext:
        return httpx2.create_ssl_context()

    def warm_up(self, scheme: str) -> None:
        """Before classified work: were that the first to load the certificates, a plain request would be quicker."""
        if scheme == "https":
            self.tls  # noqa: B018

    def proxy(self, destination: Destination, scheme: str) -> httpcore2.Proxy | None:
        setting = self._proxies.get(scheme) or self._proxies.get("all")
        if not setting or self._is_direct(destination):
            return None
        with contextlib.suppress(httpx2.InvalidURL):
            url = httpx2.URL(setting if "://" in setting else f"http://{setting}")
            if url.scheme in ("http", "https") and url.host:
                login = base64.b64encode(f"{url.username}:{url.password}".encode())
                return httpcore2.Proxy(
                    httpcore2.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=b"/"),
                    headers=[(b"Proxy-Authorization", b"Basic " + login)] if url.userinfo else [],
                    ssl_context=self.tls if url.scheme == "https" else None,
                )
        raise ConnectionError("the proxy that the server's environment names is not an http:// or https:// one")

    def _is_direct(self, destination: Destination) -> bool:
        if address := address_of(destination.host):
            for entry in self._proxies.get("no", "").split(","):
                with contextlib.suppress(ValueError):
                    if address in ipaddress.ip_network(entry.strip(), strict=False):
                        return True
        listed = urllib.request.proxy_bypass_environment(  # type: ignore[attr-defined]
            authority(destination.host, destination.port), self._proxies
        )
        return bool(listed) or is_loopback(destination.host)


class Route(httpcore2.NetworkBackend):
    """Serves one request at a time, and keeps the connection for the next. Once closed it dials no more."""

    def __init__(self, destination: Destination, scheme: str, uplink: Uplink, *, silence: float | None = None) -> None:
        """`silence` is the longest wait for one read or write."""
        self.destination, self._scheme = destination, scheme
        self.has_dialled = False
        self._timeouts = {"timeout": {"read": silence, "write": silence}}
        self._proxy = uplink.proxy(destination, scheme)
        self._pool = httpcore2.ConnectionPool(
            ssl_context=uplink.tls if scheme == "https" else None,
            proxy=self._proxy,
            keepalive_expiry=_IDLE_SECONDS,
            network_backend=self,
        )
        self._changed = threading.Condition()
        self._closed = self._busy = self._frozen = False
        self._patience = 0.0  # for dialling
        self._wire: socket.socket | None = None  # a duplicate, since TLS takes the original over

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop whatever is under way. Any thread may call it."""
        with self._changed:
            self._closed = True
            if self._wire:
                with self._wire, contextlib.suppress(OSError):
                    self._wire.shutdown(socket.SHUT_RDWR)
            self._wire = None
            if not self._busy:  # else its thread does it: a descriptor closed under a read could be given out again
                self._pool.close()
            self._changed.notify_all()

    def freeze(self, frozen: bool) -> None:
        """While frozen it neither dials nor reads, so its load on the machine tells nothing."""
        with self._changed:
            self._frozen = frozen
            self._changed.notify_all()

    def run(self, work: Callable[[], T], time_left: Callable[[], float]) -> T:
        """Wait for `work` until no time is left, or until the route is closed. That clock may stop meanwhile.

        It has a thread of its own, because a lookup cannot be interrupted, and a socket's timeout starts
        afresh with every byte.
        """
        results: list[T] = []
        errors: list[Exception] = []

        def attempt() -> None:
            try:
                with self._plain_errors():
                    results.append(work())
            except Exception as error:
                errors.append(error)
            with self._changed:
                self._busy = False
                if self._closed:
                    self._pool.close()
                self._changed.notify_all()

        self._patience = min(time_left(), _LONGEST_WAIT)
        with self._changed:
            if not self._closed and self._patience > 0:
                threading.Thread(target=attempt, name="tacit-network", daemon=True).start()
                self._busy = True
                while self._busy and not self._closed and (left := time_left()) > 0:
                    self._changed.wait(min(left, _LONGEST_WAIT))
            finished = not self._closed
        if finished and results:
            return results[0]
        failure = errors[0] if finished and errors else self._timed_out()
        self.close()
        raise failure

    def fetch(
        self,
        context: Context,
        request: httpx2.Request,
        time_left: Callable[[], float],
        *,
        must_decode: bool,
        classified: bool,
    ) -> httpx2.Response:
        """`exchange`, which ends with the snippet, and as classified work is frozen and paced like the rest."""
        with context.on_stop(self.close), context.on_freeze(self.freeze) if classified else contextlib.nullcontext():
            reply = self.run(lambda: self.exchange(request, must_decode=must_decode), time_left)
        if classified:
            context.pace(len(reply.content))
        return reply

    def stream(
        self, method: str | bytes, target: bytes, headers: list[tuple[bytes, bytes]], content: Body
    ) -> AbstractContextManager[httpcore2.Response]:
        """Send a request, and give the reply as it comes. Call it inside `run`."""
        host, port = self.destination.host.encode(), self.destination.port
        shown_port = None if (self._scheme, port) == ("http", 80) else port  # a proxy gets the whole URL
        url = httpcore2.URL(scheme=self._scheme, host=host, port=shown_port, target=target)
        return self._pool.stream(method, url, headers=headers, content=content, extensions=self._timeouts)

    def exchange(self, request: httpx2.Request, *, must_decode: bool = False) -> httpx2.Response:
        """The whole reply, decompressed. As in httpx, an unknown encoding is left on it, unless `must_decode`."""
        content = request.read() or None  # so that a GET announces no length
        with self.stream(request.method, request.url.raw_path, request.headers.raw, content) as reply:
            has_body = request.method != "HEAD" and reply.status not in (204, 304)
            body = self._body(reply, must_decode) if has_body else b"".join(reply.iter_stream())
        whole = httpx2.Response(reply.status, content=body, extensions={"reason_phrase": reason_of(reply)})
        whole.headers = httpx2.Headers(reply.headers)
        return whole

    def tunnel(self) -> socket.socket:
        """A socket that is the caller's to close. Call it inside `run`."""
        host, port = self.destination.host, self.destination.port
        if self._proxy is None:
            stream = self.connect_tcp(host, port)
        else:
            proxy, target = self._proxy, authority(host, port).encode()
            url = httpcore2.URL(scheme=proxy.url.scheme, host=proxy.url.host, port=proxy.url.port, target=target)
            connection = httpcore2.HTTPConnection(url.origin, ssl_context=proxy.ssl_context, network_backend=self)
            reply = connection.handle_request(
                httpcore2.Request("CONNECT", url, headers=[(b"Host", target), *proxy.headers])
            )
            if reply.status // 100 != 2:
                connection.close()
                raise httpcore2.ProxyError(f"{reply.status} {reason_of(reply).decode('ascii', 'replace')}")
            stream = reply.extensions["network_stream"]
        self._hold(None)
        found: socket.socket = stream.get_extra_info("socket")
        found.settimeout(None)
        return found

    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore2.NetworkStream:
        self._await_thaw()
        addresses = self.checked_addresses()
        if self._proxy:
            addresses = _look_up(host, port)
        for address in addresses[:-1]:
            with contextlib.suppress(httpcore2.ConnectError, httpcore2.ConnectTimeout):
                return self._dial(address, port, min(self._patience, _SECONDS_PER_ADDRESS))
        return self._dial(addresses[-1], port, self._patience)

    def checked_addresses(self) -> list[str]:
        destination = self.destination
        addresses: list[str] = []
        if self._proxy is None:
            addresses = _look_up(destination.address or destination.host, destination.port)
        elif not destination.may_be_local or destination.must_be_local:
            with contextlib.suppress(httpcore2.ConnectError):  # often only the proxy can look up a public name
                addresses = _look_up(destination.host, destination.port)
        public = [is_public(ipaddress.ip_address(address)) for address in addresses]
        if not all(public) and not destination.may_be_local:
            raise LocalAddress(*denial(local_refusal(Pattern(destination.host))).args)
        if destination.must_be_local and (any(public) or not addresses):
            raise PermissionError(
                f"credentials and classified values do not cross the internet to {destination} unencrypted. "
                "Use https://."
            )
        return addresses

    def _dial(self, address: str, port: int, timeout: float) -> httpcore2.NetworkStream:
        if self._closed or timeout <= 0:
            raise self._timed_out()
        stream = httpcore2.SyncBackend().connect_tcp(address, port, timeout)
        try:
            self._hold(stream.get_extra_info("socket"))
        except OSError:
            stream.close()
            raise
        self.has_dialled = True
        return stream

    def _hold(self, wire: socket.socket | None) -> None:
        with self._changed:
            if self._closed:
                raise self._timed_out()
            if self._wire:
                self._wire.close()
            self._wire = wire and wire.dup()

    def _body(self, reply: httpcore2.Response, must_decode: bool) -> bytes:
        too_large = ValueError(f"the reply of {self.destination} is over the limit of {MAX_BODY >> 20} MiB")
        announced = httpx2.Headers(reply.headers).get("content-length", "")
        if announced.isdecimal() and int(announced) > MAX_BODY:
            raise too_large
        body = bytearray()
        for chunk in decoded(reply, must_decode=must_decode):
            self._await_thaw()
            body += chunk
            if len(body) > MAX_BODY:
                raise too_large
        return bytes(body)

    def _await_thaw(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or not self._frozen)

    def _timed_out(self) -> TimeoutError:
        return TimeoutError(f"the request to {self.destination} timed out")

    @contextlib.contextmanager
    def _plain_errors(self) -> Iterator[None]:
        """Turn the libraries' exceptions into the built-in ones, which agent code can name."""
        place = f"{self.destination} through the operator's proxy" if self._proxy else self.destination
        try:
            yield
        except httpcore2.TimeoutException:
            raise self._timed_out() from None
        except httpcore2.LocalProtocolError as error:
            raise ValueError(f"the request is not valid HTTP: {error}") from None
        except (httpcore2.NetworkError, httpcore2.ProtocolError, httpcore2.ProxyError, httpx2.DecodingError) as error:
            cause = error.args[0] if error.args else None
            kind = type(cause) if isinstance(cause, ConnectionError) else ConnectionError
            raise kind(f"the request to {place} failed: {error}") from None


def decoded(reply: httpcore2.Response, *, must_decode: bool) -> Iterator[bytes]:
    """`must_decode` is for a reply that may repeat a credential, which could not be blanked in an unknown encoding."""
    response = httpx2.Response(reply.status, headers=reply.headers, content=reply.iter_stream())
    encodings = response.headers.get_list("content-encoding", split_commas=True)
    if must_decode and not _DECODABLE.issuperset(encoding.lower() for encoding in encodings):
        raise httpx2.DecodingError("its Content-Encoding is neither gzip nor deflate, and it could hold a credential")
    return response.iter_bytes()


def pause(context: Context, seconds: float) -> None:
    """Before another try."""
    stopped = threading.Event()
    with context.on_stop(stopped.set):
        if stopped.wait(seconds):
            raise TimeoutError("it was stopped while it waited to try again")


def _look_up(host: str, port: int) -> list[str]:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except OSError as error:
        raise httpcore2.ConnectError(f"the name cannot be looked up ({error.strerror})") from None
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


def reason_of(reply: httpcore2.Response) -> bytes:
    return reply.extensions.get("reason_phrase") or httpx2.codes.get_reason_phrase(reply.status).encode()
