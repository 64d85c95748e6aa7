"""What agent code gets from GitHub."""

from __future__ import annotations

from msgspec import Struct


# A lookup does not taint, so whatever is added here is something that a private repository tells the public.
class Repo(Struct, frozen=True):
    full_name: str
    private: bool
    size: int


class Issue(Struct, frozen=True):
    number: int
    title: str
    body: str
    state: str
    author: str
    labels: list[str]
    created_at: str
    url: str


class Pull(Struct, frozen=True):
    number: int
    title: str
    body: str
    state: str
    author: str
    head: str
    base: str
    draft: bool
    merged: bool
    created_at: str
    url: str


class Comment(Struct, frozen=True):
    author: str
    body: str
    created_at: str
    url: str


class Commit(Struct, frozen=True):
    sha: str
    message: str
    author: str
    date: str


class GitHubError(OSError):
    """Has status_code, and retry_after (seconds) for a rate limit."""

    def __init__(self, message: str, status_code: int, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status_code, self.retry_after = status_code, retry_after
