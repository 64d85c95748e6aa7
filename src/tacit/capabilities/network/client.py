"""Sends a scope's requests: hop by hop, with the operator's credentials, now or on the classified queue."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import httpx2

from tacit.capabilities.network.headers import encode_header, is_settable
from tacit.capabilities.network.message import Message, body_of
from tacit.capabilities.network.policy import Destination, denial
from tacit.capabilities.network.route import Route, Uplink
from tacit.guest.http import Response
from tacit.redaction import configured_redactor

if TYPE_CHECKING:
    from tacit.capabilities.network.gate import Gate
    from tacit.contracts.context import Classified

DEFAULT_TIMEOUT = 30.0
MAX_REDIRECTS = 20
_REDIRECTS = (301, 302, 303, 307, 308)
_KEPT_ROUTES = 8


class Client:
    def __init__(self, gate: Gate) -> None:
        self._gate, self._context = gate, gate.context
        self._uplink = gate.context.shared(Uplink)
        self._redactor = gate.context.shared(configured_redactor)
        self._idle: dict[tuple[Destination, str], Route] = {}

    def close(self) -> None:
        while self._idle:
            self._idle.popitem()[1].close()

    def send(self, message: Message, options: Mapping[str, Any]) -> Response:
        time_left = self._countdown(_timeout(options))
        at_first_host = True
        for _ in range(MAX_REDIRECTS + 1):
            origin = message.origin
            hop = functools.partial(self._hop, message, time_left=time_left, with_credentials=at_first_host)
            response = self._gate.dial(self._gate.admit(origin.host, origin.port, sends=message.sends), hop)
            if (message_after := _next(message, response, options)) is None:
                return response
            message = message_after
            at_first_host = at_first_host and message.origin.continues(origin)
        raise _too_many_redirects(message)

    def send_classified(
        self,
        message: Message,
        options: Mapping[str, Any],
        body: Classified[str] | None = None,
        result: Callable[[Response], Any] = lambda response: response,
    ) -> Classified[Any]:
        """All that can raise or taint happens here and now. What is left for the queue can only fail a value."""
        timeout, origin = _timeout(options), message.origin
        secrets = {name: value for name, value in (options.get("secret_headers") or {}).items() if is_settable(name)}
        if refusal := self._gate.policy.classified_refusal(origin.host, origin.port):
            raise denial(refusal)
        destination = self._gate.admit(origin.host, origin.port, sends=True)
        self._uplink.warm_up("https")  # a redirect can lead there
        self._redactor.warm_up()

        def work(*contents: Any) -> Any:
            headers = message.headers | dict(map(_secret_header, secrets, contents))
            whole = message._replace(headers=headers, body=message.body if body is None else _secret_body(contents[-1]))
            # A client of its own, so that no connection links classified requests with plain ones.
            with contextlib.closing(Client(self._gate)) as client:
                return result(client._send_now(whole, destination, timeout, options))

        return self._context.later(
            work, *secrets.values(), *([] if body is None else [body]), sink=True, places=["network"]
        )

    def _send_now(
        self, message: Message, destination: Destination, timeout: float, options: Mapping[str, Any]
    ) -> Response:
        """Where a redirect leads can depend on the secret. So it never leaves the host, nor meets the taint."""
        time_left = self._countdown(timeout)
        for _ in range(MAX_REDIRECTS + 1):
            response = self._hop(message, destination, time_left, with_credentials=True, classified=True)
            message_after = _next(message, response, options)
            if message_after is None or not message_after.origin.continues(message.origin):
                return response
            message = message_after
            if message.origin.port != destination.port:
                try:
                    upgraded = self._gate.admit_classified(destination.host, message.origin.port)
                except PermissionError:
                    return response
                if upgraded.private != destination.private:
                    return response
                destination = upgraded
        raise _too_many_redirects(message)

    def _hop(
        self,
        message: Message,
        destination: Destination,
        time_left: Callable[[], float],
        *,
        with_credentials: bool,
        classified: bool = False,
    ) -> Response:
        policy, (scheme, host, port) = self._gate.policy, message.origin
        target = message.url.raw_path
        credentials = self._gate.credentials(host, port, target, classified=classified) if with_credentials else {}
        request = message.request(credentials)
        if credentials:
            # A server may ignore Range, and a reply in slices could carry a credential past the blanking.
            request.headers.pop("range", None)
        destination = policy.for_secrets(destination, scheme, credentials=bool(credentials), classified=classified)
        must_decode = policy.credentials.exist_for(host, port)
        try:
            with self._route(destination, scheme) as route:
                reply = route.fetch(self._context, request, time_left, must_decode=must_decode, classified=classified)
        except (OSError, ValueError) as error:
            # A complaint about a malformed reply quotes it.
            error.args = tuple(self._redactor.text(arg) if isinstance(arg, str) else arg for arg in error.args)
            raise
        return self._blanked(reply, message)

    @contextlib.contextmanager
    def _route(self, destination: Destination, scheme: str) -> Iterator[Route]:
        route = self._idle.pop((destination, scheme), None) or Route(destination, scheme, self._uplink)
        yield route  # one that fails has closed itself
        self._idle[destination, scheme] = route
        if len(self._idle) > _KEPT_ROUTES:
            self._idle.pop(next(iter(self._idle))).close()

    def _blanked(self, reply: httpx2.Response, message: Message) -> Response:
        blank = self._redactor.binary
        raw = [(blank(name), blank(value)) for name, value in reply.headers.raw]
        headers = dict(httpx2.Headers(raw))
        reason = self._redactor.text(reply.reason_phrase)
        return Response(reply.status_code, headers, blank(reply.content), str(message.url), reason)

    def _countdown(self, timeout: float) -> Callable[[], float]:
        """By the snippet's clock, which stops while the user is asked."""
        spare = max(0.0, self._context.time_left() - timeout)
        return lambda: self._context.time_left() - spare


def _timeout(options: Mapping[str, Any]) -> float:
    timeout = options.get("timeout", DEFAULT_TIMEOUT)
    if timeout is None:
        return float("inf")
    if not timeout > 0:
        raise ValueError("timeout must be a positive number of seconds")
    return float(timeout)


def _next(message: Message, response: Response, options: Mapping[str, Any]) -> Message | None:
    """It follows the blanked Location, so that a redirect cannot hand a credential on in its URL."""
    wanted = options.get("follow_redirects") or options.get("allow_redirects")
    if wanted and response.status_code in _REDIRECTS and "location" in response.headers:
        return message.redirected(response.status_code, response.headers["location"])
    return None


def _too_many_redirects(message: Message) -> ConnectionError:
    return ConnectionError(f"gave up on {message.url} after {MAX_REDIRECTS} redirects")


def _secret_header(name: str, content: object) -> tuple[bytes, bytes]:
    if not isinstance(content, str):
        raise TypeError(f"the secret {name} header must be text, not {type(content).__name__}")
    return encode_header(name, content.strip("\ufeff \t\r\n"))  # a token read from a file ends in a line break


def _secret_body(content: object) -> bytes:
    if not isinstance(content, str | bytes):
        raise TypeError(f"a classified body must be text or bytes, not {type(content).__name__}")
    return body_of(content)
