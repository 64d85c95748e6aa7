"""One exchange with GitHub, bounded in time and size. Only this module knows githubkit, and sends the token."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import httpx
from githubkit import GitHubCore, TokenAuthStrategy
from githubkit.exception import RateLimitExceeded, RequestError, RequestFailed

from tacit.capabilities.github.failures import explanation
from tacit.capabilities.github.settings import Settings
from tacit.contracts.context import Context, Environment

JSON = "application/vnd.github+json"
LARGEST_REPLY = 64 * 2**20
_SILENCE_SECONDS = 30.0  # GitHub itself gives up on a request after 10
_SECONDARY_LIMIT_SECONDS = 60.0  # what GitHub asks for when it names no time
_SHORTEST_SECRET = 8  # blanking a shorter token would garble ordinary text


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    body: bytes
    links: Mapping[str | None, Mapping[str, str]] = field(default_factory=dict)
    retry_after: float | None = None  # set exactly when a rate limit refused the request


class _Kit(GitHubCore[TokenAuthStrategy]):
    """githubkit keeps its connections for one thread only. This keeps them for the whole conversation."""

    def __init__(self, environment: Environment) -> None:
        settings = Settings.required(environment.config)
        super().__init__(
            TokenAuthStrategy(settings.token),
            base_url=settings.base_url,
            user_agent="tacit",
            timeout=_SILENCE_SECONDS,
            follow_redirects=False,
            http_cache=False,  # its cache is shared by the whole process
            auto_retry=False,  # it would repeat writes, and sleep past the snippet's end
            trust_env=not settings.is_local,
        )
        closing = ExitStack()
        self._client = closing.enter_context(super().get_sync_client())
        self.close = closing.close

    @contextmanager
    def get_sync_client(self) -> Iterator[httpx.Client]:
        yield self._client


class Transport:
    def __init__(self, settings: Settings, context: Context) -> None:
        self._token, self._context = settings.token.encode(), context
        self._kit = context.shared(_Kit)

    def blanked(self, data: bytes) -> bytes:
        return data.replace(self._token, b"***") if len(self._token) >= _SHORTEST_SECRET else data

    def path_of(self, location: str) -> str | None:
        """The path below `baseUrl` that a redirect names, or None if it leads elsewhere."""
        base = self._kit.config.base_url
        try:
            target = base.join(location)
        except httpx.InvalidURL:
            return None
        same_server = (target.scheme, target.host, target.port) == (base.scheme, base.host, base.port)
        return target.path.removeprefix(base.path) if same_server and target.path.startswith(base.path) else None

    def pause(self, seconds: float) -> None:
        stopped = threading.Event()
        with self._context.on_stop(stopped.set):
            if stopped.wait(seconds):
                raise TimeoutError("stopped while waiting for GitHub's rate limit")

    def exchange(self, method: str, path: str, query: Mapping[str, str], body: Any, accept: str) -> Reply:
        outcome: list[Reply | Exception] = []
        over = threading.Event()

        def work() -> None:
            try:
                outcome.append(self._exchange(method, path, query, body, accept, over))
            except Exception as error:
                outcome.append(_translated(error, method))
            over.set()

        # On a thread, because neither a name lookup nor a blocked read can be interrupted.
        with self._context.on_stop(over.set):
            if self._context.time_left() > 0 and not over.is_set():
                threading.Thread(target=work, name="tacit-github", daemon=True).start()
                over.wait(self._context.time_left())
        over.set()
        result = outcome[0] if outcome else _translated(TimeoutError(), method)
        if isinstance(result, Exception):
            raise result
        return result

    def _exchange(
        self, method: str, path: str, query: Mapping[str, str], body: Any, accept: str, abandoned: threading.Event
    ) -> Reply:
        try:
            response = self._kit.request(
                method, "/" + path, params=dict(query) or None, json=body, headers={"Accept": accept}, stream=True
            ).raw_response
        except RequestFailed as error:
            failed = error.response.raw_response
            return Reply(failed.status_code, failed.headers, self.blanked(failed.content), {}, _retry_after(error))
        received = bytearray()
        try:
            for chunk in response.iter_bytes():
                received += chunk
                if abandoned.is_set():
                    raise TimeoutError
                if len(received) > LARGEST_REPLY:
                    raise ValueError(f"GitHub's reply is past the limit of {LARGEST_REPLY // 2**20} MiB")
        finally:
            response.close()
        return Reply(response.status_code, response.headers, self.blanked(bytes(received)), response.links)


def _retry_after(error: RequestFailed) -> float | None:
    if isinstance(error, RateLimitExceeded):
        return error.retry_after.total_seconds()
    status = error.response.status_code
    if status == 429 or (status == 403 and "rate limit" in explanation(error.response.content).lower()):
        return _SECONDARY_LIMIT_SECONDS
    return None


def _translated(error: Exception, method: str) -> Exception:
    """A new exception where the library's own would hold the request, and so the token."""
    cause = error.exc if isinstance(error, RequestError) else error
    never_sent = isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout)
    doubt = "" if method == "GET" or never_sent else " The write may have happened: look before repeating it."
    if isinstance(cause, TimeoutError | httpx.TimeoutException):
        return TimeoutError(f"GitHub did not answer in time.{doubt}")
    if isinstance(cause, httpx.HTTPError):
        return ConnectionError(f"the connection to GitHub failed ({cause or type(cause).__name__}).{doubt}")
    return cause if isinstance(cause, Exception) else error
