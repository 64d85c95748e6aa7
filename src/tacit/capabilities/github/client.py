"""Requests to GitHub's API: rate limits, redirects, decoding and pages."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlsplit

import msgspec

from tacit.capabilities.github import names, replies
from tacit.capabilities.github.failures import failure
from tacit.capabilities.github.records import GitHubError
from tacit.capabilities.github.transport import JSON, Reply, Transport
from tacit.capabilities.network.route import pause
from tacit.config.model import GitHub as Settings
from tacit.contracts.context import Context

T = TypeVar("T")

MOST_ITEMS = 10_000
_PAGE_SIZE = 100
_LONGEST_WAIT_SECONDS = 60.0
_MOST_WAITS = 2
_MOST_REDIRECTS = 3


@dataclass(frozen=True)
class Request:
    path: str  # below baseUrl, and already quoted
    subject: str  # for messages: "issue 3 of acme/site"
    query: Mapping[str, str] = field(default_factory=dict)
    method: str = "GET"
    body: Any = None
    accept: str = JSON
    after_waiting: Callable[[], None] = lambda: None  # raises if what was checked before no longer holds


class Client:
    def __init__(self, settings: Settings, context: Context, *, classified: bool = False) -> None:
        self.settings, self.context = settings, context
        self.transport = Transport(settings, context, classified=classified)

    def close(self) -> None:
        self.transport.close()

    def send(self, request: Request) -> Reply:
        """The successful reply. A redirect is a failure."""
        return _successful(request, self._within_rate_limit(request))

    def fetch(self, request: Request, shape: type[T]) -> T:
        return _decoded(request, self.send(request), shape)

    def look_up(self, name: str) -> replies.Repository:
        """A repository as it is now. Only here is a redirect followed, and only to a repository on this server."""
        request = Request(f"repos/{names.full_name(name)}", f"the repository {name}")
        for _ in range(_MOST_REDIRECTS + 1):
            reply = self._within_rate_limit(request)
            moved_to = self.transport.path_of(reply.headers.get("location", "")) if 300 <= reply.status < 400 else None
            if not moved_to or not re.fullmatch(r"repositories/\d+|repos/\w[\w.-]*/(?!\.\.?\Z)[\w.-]+", moved_to):
                break
            request = replace(request, path=moved_to)
        found = _decoded(request, _successful(request, reply), replies.Repository)
        names.full_name(found.full_name)
        return found

    def items(
        self, request: Request, shape: type[T], key: Callable[[T], Hashable], *, whole: bool = False
    ) -> Iterator[T]:
        """A list, read as it is consumed. With `whole`, one that is known to be too long is refused at once."""
        request = replace(request, query={**request.query, "per_page": str(_PAGE_SIZE)})
        seen: set[Hashable] = set()  # an item that is added meanwhile pushes another onto the next page
        count = 0
        while True:
            reply = self.send(request)
            page = _decoded(request, reply, list[shape])  # type: ignore[valid-type]
            last_page = _query_of(reply, "last").get("page", "")
            if whole and last_page.isdecimal() and (int(last_page) - 1) * len(page) >= MOST_ITEMS:
                raise _too_many(request)
            for item in page:
                if key(item) not in seen:
                    seen.add(key(item))
                    yield item
            count += len(page)
            # Only the link's query is used, so that the token and the reading stay with this repository.
            following = _query_of(reply, "next")
            if not following or not page:
                return
            if count >= MOST_ITEMS:
                raise _too_many(request)
            request = replace(request, query={**request.query, **following})

    def _within_rate_limit(self, request: Request) -> Reply:
        waits = 0
        while True:
            reply = self.transport.exchange(request.method, request.path, request.query, request.body, request.accept)
            if reply.retry_after is None:
                return reply
            if waits == _MOST_WAITS or reply.retry_after > min(_LONGEST_WAIT_SECONDS, self.context.time_left()):
                raise GitHubError(
                    f"GitHub's rate limit refused the request for {request.subject}. "
                    "Try again later: this error's retry_after has the seconds to wait.",
                    reply.status,
                    reply.retry_after,
                )
            waits += 1
            pause(self.context, reply.retry_after)
            request.after_waiting()


def first(items: Iterable[T], limit: int | None) -> list[T]:
    if limit is not None and not 0 <= limit <= MOST_ITEMS:
        raise ValueError(f"limit must be between 0 and {MOST_ITEMS:,}")
    return list(islice(items, limit))


def _successful(request: Request, reply: Reply) -> Reply:
    if reply.status >= 300:
        raise failure(request.method, request.subject, reply.status, reply.headers, reply.body)
    return reply


def _decoded(request: Request, reply: Reply, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(reply.body, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise not_github(request, reply) from None


def not_github(request: Request, reply: Reply) -> GitHubError:
    return GitHubError(
        f"the reply for {request.subject} is not what GitHub's API sends. The user should check github.baseUrl, "
        "which for Enterprise Server ends in /api/v3.",
        reply.status,
    )


def _query_of(reply: Reply, relation: str) -> dict[str, str]:
    return dict(parse_qsl(urlsplit(reply.links.get(relation, {}).get("url", "")).query))


def _too_many(request: Request) -> ValueError:
    return ValueError(
        f"{request.subject} go past the limit of {MOST_ITEMS:,} entries. Where the call takes limit=, pass one."
    )
