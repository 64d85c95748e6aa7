"""The labels of a repository's paths. The patterns for files apply from its top, and follow its links."""

from __future__ import annotations

import base64
import posixpath
from contextlib import suppress

from tacit.capabilities.github import names, replies, trees
from tacit.capabilities.github.repository import Repository
from tacit.workspace.patterns import CLASSIFIED, PRIVATE, within
from tacit.workspace.policy import PathPolicy

_MOST_LINKS = 40


class Labels:
    """At one commit. With none, as in an empty repository, only a path's spelling counts."""

    def __init__(self, repository: Repository, commit: str | None) -> None:
        self._repository = repository
        self.spelled = repository.client.context.shared(PathPolicy).repository_labels
        self._links: dict[str, str] = {}
        with suppress(FileNotFoundError):
            self._links = trees.links(repository, commit) if commit else {}

    def of(self, path: str, wanted: int) -> int:
        """Those of `wanted`: its own, those of where it leads, and those of the labelled links that lead to it."""
        real, found = self._resolve(path)
        for link in self._links:
            if self.spelled(link) & wanted & ~found:
                target = self._resolve(link)[0]
                if within(f"/{real}", f"/{target}"):
                    found |= self.spelled(link)
        return found & wanted

    def _resolve(self, path: str) -> tuple[str, int]:
        found = self.spelled(path)
        for _ in range(_MOST_LINKS):
            link = next((each for each in ancestry(path) if each in self._links), None)
            if link is None:
                break
            # Past the top it leads out of the repository, where GitHub does not follow.
            path = posixpath.normpath(f"/{posixpath.dirname(link)}/{self._target(link)}{path[len(link) :]}").lstrip("/")
            found |= self.spelled(path)
        return path, found

    def _target(self, link: str) -> str:
        known, sha = self._repository.account.targets, self._links[link]
        if sha not in known:
            blob = self._repository.get(f"git/blobs/{names.segment(sha)}", f"the link {link}", replies.Content)
            known[sha] = base64.b64decode(blob.content or "").decode(errors="replace")
        return known[sha]


def ancestry(path: str) -> list[str]:
    """From the top folder down to the path itself."""
    parts = path.split("/")
    return ["/".join(parts[: count + 1]) for count in range(len(parts))]


def admit(repository: Repository, path: str, labels: int) -> None:
    """For a plain read or write."""
    if labels & CLASSIFIED:
        raise classified(repository, path)
    if labels & PRIVATE:
        repository.client.context.taint(f"using {path} of {repository.name}")


def classified(repository: Repository, path: str) -> PermissionError:
    return PermissionError(
        f"{path} of {repository.name} is classified, so it is neither read as plain text nor written. "
        "Use gh.read_classified(repo, path), and work on it with .map(...)."
    )
