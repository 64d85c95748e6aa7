"""Branches, tags and commits.

GitHub resolves a ref in the whole fork network, which can hold commits of private forks and of strangers. So a
ref from agent code is never left to GitHub: it becomes the id of a commit that this repository's own refs reach.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain, islice

from tacit.capabilities.github import names, records, replies
from tacit.capabilities.github.client import MOST_ITEMS, first
from tacit.capabilities.github.repository import Repository

_BRANCHES_SEARCHED = 30
_COMMITS_SEARCHED = 1000
_TAGS_LISTED = 100


def resolve(repository: Repository, ref: str) -> str:
    """The commit that a branch, a tag, `pull/N/head` or a commit id stands for."""
    names.ref(ref)
    if ref == "HEAD":
        return tip(repository, repository.facts.default_branch)
    if pull := re.fullmatch(r"(?:refs/)?pull/([0-9]+)/head", ref):
        number = names.number(int(pull[1]))
        return repository.get(f"pulls/{number}", f"pull request {number}", replies.Pull).head.sha
    known = repository.account.commits
    if (repository.name, ref) in known:
        return known[repository.name, ref]
    if not ref.startswith("refs/tags/") and (sha := find_branch(repository, names.branch(ref))):
        return sha  # not remembered, since branches move
    sha = _find_tag(repository, ref.removeprefix("refs/tags/")) or _find_commit(repository, ref.lower())
    if not sha:
        raise FileNotFoundError(
            f"{repository.name} has no branch or tag {ref!r}, and no such commit was found on its branches. "
            "For a pull request's files, use the ref 'pull/NUMBER/head'."
        )
    known[repository.name, ref] = sha
    return sha


def find_branch(repository: Repository, name: str) -> str | None:
    if name != repository.facts.default_branch and repository.is_watched():
        return next((branch.sha for branch in _refs(repository, "branches") if branch.name == name), None)
    try:
        return repository.get(f"branches/{names.segment(name)}", f"the branch {name}", replies.Ref).sha
    except FileNotFoundError:
        return None


def tip(repository: Repository, branch: str) -> str:
    if sha := find_branch(repository, branch):
        return sha
    if branch == repository.facts.default_branch:
        raise FileNotFoundError(f"{repository.name} is empty: write_file makes its first commit")
    raise FileNotFoundError(f"{repository.name} has no branch {branch!r}")


def commits(repository: Repository, ref: str | None, limit: int | None) -> list[records.Commit]:
    start = {} if ref is None else {"sha": resolve(repository, ref)}
    return first((commit.record() for commit in _log(repository, limit is None, start)), limit)


def create_branch(repository: Repository, name: str) -> None:
    name = names.branch(name)
    body = {"ref": f"refs/heads/{name}", "sha": tip(repository, repository.facts.default_branch)}
    repository.write("POST", "git/refs", f"the branch {name}", body, object)


def create_pull(repository: Repository, title: str, head: str, base: str, body: str) -> records.Pull:
    owner, colon, branch = head.rpartition(":")
    if colon and owner.lower() != repository.name.partition("/")[0].lower():
        raise ValueError(f"head must be a branch of {repository.name} itself: another repository's could be private")
    head, base = names.branch(branch), names.branch(base)
    for name in (head, base):
        tip(repository, name)  # GitHub would take a commit id too
    fields = {"title": title, "head": head, "base": base, "body": body}
    return repository.write("POST", "pulls", f"a pull request from {head}", fields, replies.Pull).record()


def _log(repository: Repository, whole: bool, query: dict[str, str]) -> Iterator[replies.Commit]:
    try:
        yield from repository.items("commits", replies.Commit, lambda commit: commit.sha, whole=whole, **query)
    except records.GitHubError as error:
        if error.status_code != 409:  # the repository is empty
            raise


def _refs(repository: Repository, kind: str) -> Iterator[replies.Ref]:
    return repository.items(kind, replies.Ref, lambda ref: ref.name)


def _find_tag(repository: Repository, name: str) -> str | None:
    if repository.is_watched():  # the name may not be sent
        tags = islice(_refs(repository, "tags"), MOST_ITEMS)
        return next((tag.sha for tag in tags if tag.name == name), None)
    newest = list(islice(_refs(repository, "tags"), _TAGS_LISTED))
    found = next((tag.sha for tag in newest if tag.name == name), None)
    return found if found or len(newest) < _TAGS_LISTED else _full_id(repository, f"refs/tags/{name}")


def _find_commit(repository: Repository, prefix: str) -> str | None:
    if not re.fullmatch(r"[0-9a-f]{7,64}", prefix):
        return None
    branches = (branch.sha for branch in _refs(repository, "branches"))
    if repository.is_watched():
        recent = (commit.sha for commit in islice(_log(repository, False, {}), _COMMITS_SEARCHED))
        return next((sha for sha in chain(recent, branches) if sha.startswith(prefix)), None)
    commit = _full_id(repository, prefix)
    default = commit and find_branch(repository, repository.facts.default_branch)
    if not (commit and default):
        return None
    tips = chain([default], islice((sha for sha in branches if sha != default), _BRANCHES_SEARCHED))
    return commit if any(_reaches(repository, sha, commit) for sha in tips) else None


def _full_id(repository: Repository, start: str) -> str | None:
    try:
        return next((commit.sha for commit in _log(repository, False, {"sha": start})), None)
    except FileNotFoundError:
        return None


def _reaches(repository: Repository, start: str, commit: str) -> bool:
    try:
        ahead = repository.get(f"compare/{start}...{commit}", "the history", replies.Comparison, per_page="1")
    except FileNotFoundError:
        return False
    return ahead.total_commits == 0
