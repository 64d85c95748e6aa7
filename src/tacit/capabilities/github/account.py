"""The token's view of GitHub, for as long as one handle lives."""

from __future__ import annotations

from collections.abc import Callable
from fnmatch import fnmatchcase

from tacit.capabilities.github import replies
from tacit.capabilities.github.client import Client, Request


class Account:
    def __init__(self, client: Client) -> None:
        self.client = client
        # What cannot change, or hardly does, by repository and name.
        self.trees: dict[tuple[str, str], list[replies.TreeEntry]] = {}
        self.commits: dict[tuple[str, str], str] = {}
        self.links: dict[tuple[str, str], dict[str, str]] = {}
        self.targets: dict[str, str] = {}  # of links, by blob
        self._owners: dict[str, bool] = {}

    def repositories(self, include_private: bool) -> list[replies.Repository]:
        request = Request("user/repos", "the token's repositories", {} if include_private else {"visibility": "public"})
        found = self.client.items(request, replies.Repository, lambda each: each.full_name, whole=True)
        return [each for each in found if include_private or each.is_private() is False]

    def distrust(self, repository: replies.Repository) -> str | None:
        """Why a stranger may read a private repository, or None if it is the user's own."""
        settings, name = self.client.settings, repository.full_name
        if settings.repos is not None and not self._is_named(name):
            return "github.repos does not name it"
        if settings.repos is None and not self._is_owned(name):
            return "the token does not show that its user or their organization owns it"
        if not repository.fork or name.lower() in map(str.lower, settings.repos or ()):
            return None
        # The owners of a fork's ancestors can read it, and its commits are served under their names.
        ancestors = [each.full_name for each in (repository.parent, repository.source) if each]
        if ancestors and all(self._is_named(each) or self._is_owned(each) for each in ancestors):
            return None
        return "it is a fork of a repository that is not the user's, whose owner can read it"

    def is_own(self, repository: replies.Repository) -> bool:
        """Whether only the user's own people write there, whatever `repos` allows."""
        if repository.is_private() is not True:
            return False
        names = [each.full_name for each in (repository, repository.parent, repository.source) if each]
        return all(self._is_named(name) or self._is_owned(name) for name in names)

    def _is_named(self, full_name: str) -> bool:
        return any(fnmatchcase(full_name.lower(), pattern.lower()) for pattern in self.client.settings.repos or ())

    def _is_owned(self, full_name: str) -> bool:
        owner = full_name.partition("/")[0].lower()
        if owner not in self._owners:
            self._owners[owner] = any(
                _if_allowed(test, owner) for test in (self._is_user, self._is_listed, self._is_member)
            )
        return self._owners[owner]

    def _is_user(self, owner: str) -> bool:
        return self.client.fetch(Request("user", "the token's user"), replies.Owner).name == owner

    def _is_listed(self, owner: str) -> bool:
        listed = self.client.items(Request("user/orgs", "the user's organizations"), replies.Owner, lambda o: o.name)
        return any(organization.name == owner for organization in listed)

    def _is_member(self, owner: str) -> bool:
        """A fine-grained token lists no organizations. An invitation, which a stranger can send, is not `active`."""
        request = Request(f"user/memberships/orgs/{owner}", f"the user's membership of {owner}")
        return self.client.fetch(request, replies.Membership).state == "active"


def _if_allowed(test: Callable[[str], bool], owner: str) -> bool:
    try:
        return test(owner)
    except (PermissionError, FileNotFoundError):
        return False
