"""The files of a repository."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, cast

from tacit.capabilities.github import history, names, replies
from tacit.capabilities.github.repository import Repository

LARGEST_FILE = 32 * 2**20
MOST_FILES = 200_000
_WORKFLOWS = (".github/workflows/", ".gitea/workflows/")
_OBJECT = "application/vnd.github.object+json"  # the only JSON in which GitHub describes a file past 1 MB
_FILE_OR_FOLDER: Any = replies.Content | list[Any]


def paths(repository: Repository, ref: str | None) -> list[str]:
    if ref is not None:
        commit = history.resolve(repository, ref)
    elif not (commit := history.find_branch(repository, repository.facts.default_branch) or ""):
        return []
    found = list(islice(_walk(repository, commit, ""), MOST_FILES + 1))
    if len(found) > MOST_FILES:
        raise ValueError(f"the files of {repository.name} go past the limit of {MOST_FILES:,}")
    return sorted(found)


def read(repository: Repository, path: str, ref: str | None) -> bytes:
    path = names.path(path)
    commit = None if ref is None else history.resolve(repository, ref)
    if repository.is_watched():
        commit = commit or history.tip(repository, repository.facts.default_branch)
        _require_listed(repository, commit, path)
    file = _describe(repository, path, commit)
    if file.type != "file" or file.submodule_git_url:
        kind = "a link to something that is not a file there" if file.type == "symlink" else "a submodule"
        raise OSError(f"{path} of {repository.name} is {kind}")
    _require_small(path, file.size)
    if file.size and not file.content:  # past 1 MB, GitHub leaves the content out
        file = repository.get(f"git/blobs/{names.segment(file.sha)}", f"the file {path}", replies.Content)
    data = base64.b64decode(file.content or "")
    if file.size and not data:
        raise OSError(f"the server does not give out the content of {path}, which has {file.size:,} bytes")
    return repository.client.transport.blanked(data)


def write(repository: Repository, path: str, data: bytes, message: str, branch: str | None) -> None:
    path = names.path(path)
    _require_small(path, len(data))
    if repository.private is not False and path.lower().startswith(_WORKFLOWS):
        raise PermissionError(
            f"{path} would run outside the sandbox, with the private files of {repository.name} and the network. "
            "Write it to another path, and ask the user to move it."
        )
    fields = {"message": message, "content": base64.b64encode(data).decode()}
    commit = None
    # The default branch goes unnamed, since in an empty repository it does not exist yet.
    if branch is not None and (branch := names.branch(branch)) != repository.facts.default_branch:
        commit, fields["branch"] = history.tip(repository, branch), branch
    with suppress(FileNotFoundError):
        fields["sha"] = _describe(repository, path, commit).sha
    repository.write("PUT", _address(path), f"the file {path}", fields, object)


def _address(path: str) -> str:
    return "contents/" + "/".join(map(names.segment, path.split("/")))


def _describe(repository: Repository, path: str, commit: str | None) -> replies.Content:
    request = repository.request(_address(path), f"the file {path}", {"ref": commit} if commit else {}, accept=_OBJECT)
    found = repository.client.fetch(request, _FILE_OR_FOLDER)
    if found == [] and repository.facts.empty:
        raise FileNotFoundError(f"{repository.name} is empty")
    if isinstance(found, list) or found.type == "dir":
        raise IsADirectoryError(f"{path} of {repository.name} is a folder: files() lists what is in it")
    return cast(replies.Content, found)


def _require_small(path: str, size: int) -> None:
    if size > LARGEST_FILE:
        raise ValueError(f"{path} has {size:,} bytes, which is past the limit of {LARGEST_FILE // 2**20} MiB")


def _require_listed(repository: Repository, commit: str, path: str) -> None:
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


def _walk(repository: Repository, sha: str, prefix: str) -> Iterator[str]:
    whole = _tree(repository, sha, recursive="1")
    for entry in _folder(repository, sha) if whole.truncated else whole.tree or ():
        if entry.type == "blob":
            yield prefix + entry.path
        elif entry.type == "tree" and whole.truncated:
            yield from _walk(repository, entry.sha, f"{prefix}{entry.path}/")
