"""`request_network`: HTTP to the hosts that a scope names and policy allows. docs/network.md has the rules."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypedDict, Unpack, cast

from tacit.capabilities.network import forecast
from tacit.capabilities.network.gate import Gate
from tacit.capabilities.network.policy import HostPolicy
from tacit.contracts.capability import Capability, classified_by, unlisted
from tacit.contracts.context import Classified, Context, Environment
from tacit.contracts.forecast import Forecast, Use
from tacit.guest.http import HTTPStatusError, Response

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from tacit.capabilities.network.client import Client


class RequestOptions(TypedDict, total=False):
    data: Any
    json: Any
    params: Any
    headers: dict[str, str] | None
    secret_headers: dict[str, Classified[str]] | None
    timeout: float | None
    follow_redirects: bool
    auth: tuple[str, str] | None
    cookies: dict[str, str] | None
    files: dict[str, Any] | None
    allow_redirects: bool
    verify: bool


def _verb(method: Callable[..., Response]) -> Callable[..., Response]:
    return unlisted("auth", "cookies", "files", "allow_redirects", "verify")(classified_by("secret_headers")(method))


class Network(Capability, request="request_network"):
    """Like httpx; timeout is 30 s in all."""

    errors = (HTTPStatusError,)

    def __init__(self, context: Context, hosts: list[str] | str) -> None:
        """Hosts match by name, and `*` is the one wildcard."""
        super().__init__(context)
        self.gate = Gate(context, hosts)
        self._opened: Client | None = None

    @classmethod
    def prepare(cls, environment: Environment) -> None:
        for pattern in HostPolicy(environment).credentials.patterns:
            if pattern.is_anything:
                environment.warn(f"credentials are set for {pattern}, so any host that agent code picks will get them")

    @classmethod
    def describe(cls, environment: Environment) -> str | None:
        policy, config = HostPolicy(environment), environment.config
        is_usable = config.ask or policy.allowed or policy.downloads or config.library_config.listen_ports
        return forecast.describe(policy, config.ask) if is_usable else None

    @classmethod
    def foresee(cls, environment: Environment, use: Use) -> Forecast:
        foresee = forecast.foresee_scope if use.operation == cls._request else forecast.foresee_request
        return foresee(HostPolicy(environment), use)

    def release(self, failed: bool) -> None:
        if self._opened:
            self._opened.close()

    @_verb
    def request(
        self, method: str, url: str, content: str | bytes | None = None, **options: Unpack[RequestOptions]
    ) -> Response:
        return self._send(method, url, content, options)

    @_verb
    def get(self, url: str, **options: Unpack[RequestOptions]) -> Response:
        return self._send("GET", url, None, options)

    @_verb
    def head(self, url: str, **options: Unpack[RequestOptions]) -> Response:
        return self._send("HEAD", url, None, options)

    @_verb
    def options(self, url: str, **options: Unpack[RequestOptions]) -> Response:
        return self._send("OPTIONS", url, None, options)

    @_verb
    def delete(self, url: str, **options: Unpack[RequestOptions]) -> Response:
        return self._send("DELETE", url, None, options)

    @_verb
    def post(self, url: str, content: str | bytes | None = None, **options: Unpack[RequestOptions]) -> Response:
        return self._send("POST", url, content, options)

    @_verb
    def put(self, url: str, content: str | bytes | None = None, **options: Unpack[RequestOptions]) -> Response:
        return self._send("PUT", url, content, options)

    @_verb
    def patch(self, url: str, content: str | bytes | None = None, **options: Unpack[RequestOptions]) -> Response:
        return self._send("PATCH", url, content, options)

    @unlisted("params", "timeout")
    def post_classified(
        self,
        url: str,
        content: Classified[str],
        *,
        headers: dict[str, str] | None = None,
        secret_headers: dict[str, Classified[str]] | None = None,
        params: Any = None,
        timeout: float | None = 30.0,
    ) -> Classified[str]:
        """To classifiedHosts only. Gives the reply's text."""
        from tacit.capabilities.network.message import compose

        options = {"headers": headers, "secret_headers": secret_headers, "params": params, "timeout": timeout}
        return self._client().send_classified(compose("POST", url, None, options), options, content, self._text_of)

    def _send(self, method: str, url: str, content: str | bytes | None, options: Mapping[str, Any]) -> Response:
        from tacit.capabilities.network.message import compose

        message = compose(method, url, content, options)
        if options.get("secret_headers") is None:
            return self._client().send(message, options)
        return cast(Response, self._client().send_classified(message, options))  # as `classified_by` declares

    def _text_of(self, response: Response) -> str:
        if not response.is_success:  # the text alone might not show it
            self.context.note(f"post_classified: {response.url} answered {response.status_code}")
        return response.text

    def _client(self) -> Client:
        from tacit.capabilities.network.client import Client

        if self._opened is None:
            self._opened = Client(self.gate)
        return self._opened
