"""The files of a repository, under the same labels as the project's."""

from __future__ import annotations

import base64
import difflib
from contextlib import closing, suppress
from typing import Any, cast

from tacit.capabilities.github import history, labels, names, replies, trees
from tacit.capabilities.github.account import Account
from tacit.capabilities.github.client import Client
from tacit.capabilities.github.repository import Repository
from tacit.contracts.context import Classified
from tacit.contracts.questions import Question
from tacit.workspace.patterns import CLASSIFIED, CLOSED, PRIVATE, PROTECTED, TOKENS
from tacit.workspace.tokens import could_hold_token

LARGEST_FILE = 32 * 2**20
_LARGEST_SHOWN = 2**18
_WORKFLOWS = (".github/workflows/", ".gitea/workflows/", ".forgejo/workflows/")
_OBJECT = "application/vnd.github.object+json"  # the only JSON in which GitHub describes a file past 1 MB
_FILE_OR_FOLDER: Any = replies.Content | list[Any]
_READING = CLASSIFIED | PRIVATE | TOKENS


def paths(repository: Repository, ref: str | None) -> list[str]:
    """A classified folder is shown, and not entered."""
    if not (commit := _commit(repository, ref)):
        return []
    spelled, shown = labels.Labels(repository, None).spelled, set()
    for entry in trees.files(repository, commit):
        path, found = entry.path, spelled(entry.path)
        if found & CLASSIFIED:
            path = next(each for each in labels.ancestry(path) if spelled(each) & CLASSIFIED)
        labels.admit(repository, path, found & PRIVATE)
        shown.add(path)
    return sorted(shown)


def read(repository: Repository, path: str, ref: str | None) -> bytes:
    path = names.path(path)
    commit, found = _locate(repository, path, ref)
    labels.admit(repository, path, found)
    return _plain_content(repository, path, _describe(repository, path, commit), found)


def read_classified(repository: Repository, path: str, ref: str | None) -> Classified[str]:
    path, client = names.path(path), repository.client
    commit, found = _locate(repository, path, ref)
    labels.admit(repository, path, found & PRIVATE)

    def work() -> str:
        with closing(Client(client.settings, client.context, classified=True)) as own:
            again = Repository(Account(own), repository.facts)
            return _content(again, path, _describe(again, path, commit)).decode(errors="surrogateescape")

    return client.context.later(work, places=["network"])


def write(repository: Repository, path: str, data: bytes, message: str, branch: str | None) -> None:
    path = names.path(path)
    _require_small(path, len(data))
    fields = {"message": message, "content": base64.b64encode(data).decode()}
    # The default branch goes unnamed, since in an empty repository it does not exist yet.
    if branch is not None and (branch := names.branch(branch)) != repository.facts.default_branch:
        commit: str | None = history.tip(repository, branch)
        fields["branch"] = branch
    else:
        commit = _commit(repository, None)
    found = labels.Labels(repository, commit).of(path, _READING | PROTECTED | CLOSED)
    labels.admit(repository, path, found & ~PRIVATE)
    if found & CLOSED:
        raise PermissionError(f"{path} is Tacit's own configuration, which only the user changes.")
    if found & PRIVATE and not repository.private:
        raise PermissionError(f"{path} is a private path, so it is not written to {repository.name}, which is public.")
    labels.admit(repository, path, found)
    if found & PRIVATE:
        repository.require_writable()
    old = None
    with suppress(FileNotFoundError):
        old = _describe(repository, path, commit)
        fields["sha"] = old.sha  # GitHub refuses the write if the file is no longer this
    if found & PROTECTED or path.lower().startswith(_WORKFLOWS):
        before = None if old is None else _plain_content(repository, path, old, found)
        _confirm(repository, path, branch or repository.facts.default_branch, before, data)
    repository.write("PUT", _address(path), f"the file {path}", fields, object)


def _confirm(repository: Repository, path: str, branch: str, before: bytes | None, after: bytes) -> None:
    denial = f"{path} of {repository.name} is protected, since it is run or obeyed outside the sandbox."
    if len(before or b"") + len(after) > _LARGEST_SHOWN:
        raise PermissionError(f"{denial} Its change is too long to show, so ask the user to make it.")
    old, new = (_lines(data) for data in (before or b"", after))
    diff = "".join(difflib.unified_diff(old, new, "/dev/null" if before is None else f"a/{path}", f"b/{path}"))
    items = [f"commit this change of {path} to the branch {branch} of {repository.name}"]
    if path.lower().startswith(_WORKFLOWS):
        items.append("a workflow runs with the repository's secrets and the network, and `tacit undo` cannot stop it")
    question = Question("The agent wants to change a protected file:", tuple(items), detail=diff)
    repository.client.context.confirm(question, denial)
    repository.confirm_unchanged()  # the user may have thought for long
    repository.require_writable()


def _lines(data: bytes) -> list[str]:
    *whole, last = data.decode(errors="backslashreplace").split("\n")
    return [f"{line}\n" for line in whole] + [f"{last}\n\\ No newline at end of file\n"] * bool(last)


def _commit(repository: Repository, ref: str | None) -> str | None:
    if ref is None:
        return history.find_branch(repository, repository.facts.default_branch)
    return history.resolve(repository, ref)


def _locate(repository: Repository, path: str, ref: str | None) -> tuple[str | None, int]:
    """The commit to read it at, and its labels there."""
    commit = _commit(repository, ref)
    if repository.is_watched():
        trees.require_listed(repository, commit or history.tip(repository, repository.facts.default_branch), path)
    return commit, labels.Labels(repository, commit).of(path, _READING)


def _plain_content(repository: Repository, path: str, file: replies.Content, found: int) -> bytes:
    real = file.path or path  # of a link, GitHub describes the target
    found |= labels.Labels(repository, None).spelled(real)
    labels.admit(repository, path, found)
    data = _content(repository, path, file)
    if found & TOKENS and (could_hold_token(path, data) or could_hold_token(real, data)):
        raise labels.classified(repository, path)
    return data


def _content(repository: Repository, path: str, file: replies.Content) -> bytes:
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
