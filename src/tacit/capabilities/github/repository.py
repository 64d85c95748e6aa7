"""One repository, as GitHub has just described it. Every request about it goes below its present name."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, TypeVar

from tacit.capabilities.github import names, records, replies
from tacit.capabilities.github.account import Account
from tacit.capabilities.github.client import Request, first
from tacit.capabilities.github.transport import JSON

T = TypeVar("T")


class Repository:
    def __init__(self, account: Account, facts: replies.Repository) -> None:
        self.account, self.client, self.facts = account, account.client, facts
        self.name, self.private = facts.full_name, facts.is_private()

    def is_watched(self) -> bool:
        """Whether the conversation holds private data, and a stranger may see the requests for this repository."""
        return self.client.context.is_tainted() and not (self.private and self.account.distrust(self.facts) is None)

    def require_writable(self) -> None:
        """The contract keeps a tainted conversation to private repositories. Policy says which of those."""
        context = self.client.context
        if not self.private:
            context.require_untainted(f"a write to {self.name}")
        elif context.is_tainted() and (reason := self.account.distrust(self.facts)):
            context.require_untainted(
                f"a write to {self.name} (private, but {reason}; the user can name it in github.repos)"
            )

    def request(
        self,
        path: str,
        subject: str,
        query: Mapping[str, str] | None = None,
        method: str = "GET",
        body: Any = None,
        accept: str = JSON,
    ) -> Request:
        address, subject = f"repos/{self.name}/{path}", f"{subject} of {self.name}"
        return Request(address, subject, query or {}, method, body, accept, self.confirm_unchanged)

    def get(self, path: str, subject: str, shape: type[T], **query: str) -> T:
        return self.client.fetch(self.request(path, subject, query), shape)

    def write(self, method: str, path: str, subject: str, body: Mapping[str, str], shape: type[T]) -> T:
        return self.client.fetch(self.request(path, subject, method=method, body=body), shape)

    def items(
        self, path: str, shape: type[T], key: Callable[[T], Hashable], *, whole: bool = False, **query: str
    ) -> Iterator[T]:
        return self.client.items(self.request(path, f"the {path}", query), shape, key, whole=whole)

    def confirm_unchanged(self) -> None:
        now = self.client.look_up(self.name)
        if (now.full_name, now.is_private()) != (self.name, self.private):
            raise PermissionError(f"{self.name} changed its name or visibility during the call. Look it up again.")

    def issues(self, state: str, limit: int | None) -> list[records.Issue]:
        found = self.items("issues", replies.Issue, lambda issue: issue.number, whole=limit is None, state=state)
        return first((issue.record() for issue in found if issue.pull_request is None), limit)

    def issue(self, number: int) -> records.Issue:
        return self.get(f"issues/{names.number(number)}", f"issue {number}", replies.Issue).record()

    def comments(self, number: int) -> list[records.Comment]:
        request = self.request(f"issues/{names.number(number)}/comments", f"the comments on issue {number}")
        found = self.client.items(request, replies.Comment, lambda comment: comment.id, whole=True)
        return [comment.record() for comment in found]

    def pulls(self, state: str, limit: int | None) -> list[records.Pull]:
        found = self.items("pulls", replies.Pull, lambda pull: pull.number, whole=limit is None, state=state)
        return first((pull.record() for pull in found), limit)

    def create_issue(self, title: str, body: str) -> records.Issue:
        return self.write("POST", "issues", "a new issue", {"title": title, "body": body}, replies.Issue).record()

    def comment(self, number: int, body: str) -> records.Comment:
        path = f"issues/{names.number(number)}/comments"
        return self.write("POST", path, f"issue {number}", {"body": body}, replies.Comment).record()

    def close_issue(self, number: int) -> None:
        # The reply has the issue's text, and a write does not taint: so nothing is returned.
        self.write("PATCH", f"issues/{names.number(number)}", f"issue {number}", {"state": "closed"}, object)
