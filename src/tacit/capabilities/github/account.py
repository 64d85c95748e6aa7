"""The token's view of GitHub, for as long as one handle lives."""

from __future__ import annotations

from functools import cached_property

from tacit.capabilities.github import replies
from tacit.capabilities.github.client import Client, Request


class Account:
    def __init__(self, client: Client) -> None:
        self.client = client
        # What cannot change, or hardly does, by repository and name.
        self.trees: dict[tuple[str, str], list[replies.TreeEntry]] = {}
        self.commits: dict[tuple[str, str], str] = {}

    def repositories(self, include_private: bool) -> list[replies.Repository]:
        request = Request("user/repos", "the token's repositories", {} if include_private else {"visibility": "public"})
        found = self.client.items(request, replies.Repository, lambda each: each.full_name, whole=True)
        return [each for each in found if include_private or each.is_private() is False]

    def distrust(self, full_name: str) -> str | None:
        """Why a private repository may be a stranger's, or None if it is the user's own."""
        settings = self.client.settings
        if settings.repos is not None:
            return None if settings.names(full_name) else "github.repos does not name it"
        owner = full_name.partition("/")[0].lower()
        try:
            if owner == self._login or owner in self._organizations:
                return None
        except (PermissionError, FileNotFoundError):
            return "the token lacks the scope to tell its user and their organizations"
        return "neither the token's user nor an organization that the token lists owns it"

    @cached_property
    def _login(self) -> str:
        return self.client.fetch(Request("user", "the token's user"), replies.Owner).name

    @cached_property
    def _organizations(self) -> set[str]:
        found = self.client.items(Request("user/orgs", "the user's organizations"), replies.Owner, lambda o: o.name)
        return {each.name for each in found}
