"""One exchange with GitHub, over the network capability's routes. Only this module sends the token."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx2

from tacit.capabilities.github.failures import explanation
from tacit.capabilities.network.message import USER_AGENT, origin_of, parse_url
from tacit.capabilities.network.policy import Destination
from tacit.capabilities.network.route import Route, Uplink
from tacit.config.model import GitHub as Settings
from tacit.contracts.context import Context
from tacit.redaction import Redactor

JSON = "application/vnd.github+json"
_SHORTEST_TOKEN = 8  # blanking a shorter one would garble files
_SILENCE_SECONDS = 30.0  # GitHub itself gives up on a request after 10
_SECONDARY_LIMIT_SECONDS = 60.0  # what GitHub asks for when it names no time


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    body: bytes
    links: Mapping[str | None, Mapping[str, str]] = field(default_factory=dict)
    retry_after: float | None = None  # set exactly when a rate limit refused the request


class Transport:
    """It keeps its connection until it is closed. `classified` is for work on the classified queue."""

    def __init__(self, settings: Settings, context: Context, *, classified: bool = False) -> None:
        self._token, self._context, self._classified = settings.token, context, classified
        self._base = parse_url(settings.base_url.rstrip("/") + "/")
        self._idle: Route | None = None
        self.blanked = Redactor([self._token] if len(self._token) >= _SHORTEST_TOKEN else []).binary

    def close(self) -> None:
        if self._idle:
            self._idle.close()
        self._idle = None

    def path_of(self, location: str) -> str | None:
        """The path below `baseUrl` that a redirect names, or None if it leads elsewhere."""
        base = self._base
        try:
            target = base.join(location)
        except httpx2.InvalidURL:
            return None
        same_server = (target.scheme, target.host, target.port) == (base.scheme, base.host, base.port)
        return target.path.removeprefix(base.path) if same_server and target.path.startswith(base.path) else None

    def exchange(self, method: str, path: str, query: Mapping[str, str], body: Any, accept: str) -> Reply:
        headers = {"Accept": accept, "Accept-Encoding": "gzip", "User-Agent": USER_AGENT.decode()}
        headers["Authorization"] = f"token {self._token}"
        request = httpx2.Request(method, f"{self._base}{path}", params=dict(query) or None, json=body, headers=headers)
        route, self._idle, context = self._idle or self._route(), None, self._context
        try:
            response = route.fetch(context, request, context.time_left, must_decode=True, classified=self._classified)
        except (ConnectionError, TimeoutError) as error:
            doubt = " The write may have happened: look before repeating it." * (method != "GET" and route.has_dialled)
            if isinstance(error, TimeoutError):
                raise TimeoutError(f"GitHub did not answer in time.{doubt}") from None
            raise ConnectionError(f"the connection to GitHub failed ({error}).{doubt}") from None
        self._idle = route
        # A file comes in base64, which blanking would spoil. Whoever decodes it blanks it.
        is_file = method == "GET" and response.is_success and re.match(r"repos/[^/]+/[^/]+/(contents|git/blobs)/", path)
        content = response.content if is_file else self.blanked(response.content)
        return Reply(response.status_code, response.headers, content, response.links, _retry_after(response))

    def _route(self) -> Route:
        scheme, host, port = origin_of(self._base)
        destination = Destination(host, port, may_be_local=True)
        return Route(destination, scheme, self._context.shared(Uplink), silence=_SILENCE_SECONDS)


def _retry_after(response: httpx2.Response) -> float | None:
    if response.status_code not in (403, 429):
        return None
    asked, reset = (response.headers.get(name, "") for name in ("retry-after", "x-ratelimit-reset"))
    if asked.isdecimal():
        return float(asked)
    if reset.isdecimal() and response.headers.get("x-ratelimit-remaining") == "0":
        return max(0.0, int(reset) - time.time())
    is_limited = response.status_code == 429 or "rate limit" in explanation(response.content).lower()
    return _SECONDARY_LIMIT_SECONDS if is_limited else None
