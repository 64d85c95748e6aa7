"""The entries of a commit, as GitHub lists them."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from tacit.capabilities.github import names, replies
from tacit.capabilities.github.repository import Repository

MOST_FILES = 200_000


def files(repository: Repository, commit: str) -> list[replies.TreeEntry]:
    """Files and links at any depth, each with its whole path."""
    found = list(islice(_walk(repository, commit, ""), MOST_FILES + 1))
    if len(found) > MOST_FILES:
        raise ValueError(f"the files of {repository.name} go past the limit of {MOST_FILES:,}")
    return found


def links(repository: Repository, commit: str) -> dict[str, str]:
    """The blob of each link, by its path."""
    known = repository.account.links
    if (repository.name, commit) not in known:
        entries = _walk(repository, commit, "")
        known[repository.name, commit] = {entry.path: entry.sha for entry in entries if entry.mode == "120000"}
    return known[repository.name, commit]


def require_listed(repository: Repository, commit: str, path: str) -> None:
    """Find the path without sending it, since one that does not exist could be made of private data."""
    entry: replies.TreeEntry | None = replies.TreeEntry("", "tree", commit)
    for name in path.split("/"):
        entries = _folder(repository, entry.sha) if entry and entry.type == "tree" else []
        entry = next((each for each in entries if each.path == name), None)
    if entry is None:
        raise FileNotFoundError(f"the file {path} of {repository.name} does not exist")


def _tree(repository: Repository, sha: str, **query: str) -> replies.Tree:
    return repository.get(f"git/trees/{names.segment(sha)}", "the files", replies.Tree, **query)


def _folder(repository: Repository, sha: str) -> list[replies.TreeEntry]:
    known = repository.account.trees
    if (repository.name, sha) not in known:
        tree = _tree(repository, sha)
        if tree.truncated:
            raise ValueError(f"a folder of {repository.name} has more entries than GitHub lists")
        known[repository.name, sha] = tree.tree or []
    return known[repository.name, sha]


def _walk(repository: Repository, sha: str, prefix: str) -> Iterator[replies.TreeEntry]:
    whole = _tree(repository, sha, recursive="1")
    for entry in _folder(repository, sha) if whole.truncated else whole.tree or ():
        if entry.type == "blob":
            yield replies.TreeEntry(prefix + entry.path, entry.type, entry.sha, entry.mode)
        elif entry.type == "tree" and whole.truncated:
            yield from _walk(repository, entry.sha, f"{prefix}{entry.path}/")
