"""The parts of GitHub's replies that are used. Enterprise servers lag behind, so little is required."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from tacit.capabilities.github import records


class Owner(Struct):
    """A user or an organization."""

    login: str = ""
    username: str = ""  # as Gitea says it

    @property
    def name(self) -> str:
        return (self.login or self.username).lower()


class Membership(Struct):
    state: str


class Author(Struct):
    login: str = "ghost"  # GitHub's own name for a deleted account


class Repository(Struct):
    full_name: str
    private: Any = None
    visibility: Any = None
    internal: Any = None  # as Gitea says it
    size: int = 0
    default_branch: str = ""
    fork: bool = False
    parent: Repository | None = None
    source: Repository | None = None  # the top of the fork network
    empty: bool = False  # only Gitea says it, and then lists every path as an empty folder

    def is_private(self) -> bool | None:
        """None if the reply does not say, or contradicts itself."""
        if self.visibility in ("private", "internal") or self.internal is True:
            return True
        if self.private is True:
            return None if self.visibility == "public" else True
        return False if self.private is False and self.visibility in (None, "public") else None

    def record(self) -> records.Repo:
        return records.Repo(self.full_name, self.is_private() is not False, self.size)


class Label(Struct):
    name: str = ""


class _Post(Struct, kw_only=True):
    user: Author | None = None
    body: str | None = None
    created_at: str = ""
    html_url: str = ""

    @property
    def author(self) -> str:
        return (self.user or Author()).login


class Comment(_Post, kw_only=True):
    id: int

    def record(self) -> records.Comment:
        return records.Comment(self.author, self.body or "", self.created_at, self.html_url)


class Issue(_Post, kw_only=True):
    number: int
    title: str
    state: str
    labels: list[Label | str] | None = None
    pull_request: dict[str, Any] | None = None

    def record(self) -> records.Issue:
        labels = [label if isinstance(label, str) else label.name for label in self.labels or ()]
        return records.Issue(
            self.number, self.title, self.body or "", self.state, self.author, labels, self.created_at, self.html_url
        )


class Side(Struct):
    ref: str
    sha: str
    label: str | None = None
    repo: Repository | None = None  # None once a fork is deleted


class Pull(_Post, kw_only=True):
    number: int
    title: str
    state: str
    head: Side
    base: Side
    draft: bool = False
    merged_at: str | None = None

    def record(self) -> records.Pull:
        head, base = self.head, self.base
        at_home = head.repo and base.repo and head.repo.full_name == base.repo.full_name
        return records.Pull(
            number=self.number,
            title=self.title,
            body=self.body or "",
            state=self.state,
            author=self.author,
            head=head.ref if at_home else head.label or head.ref,
            base=base.ref,
            draft=self.draft,
            merged=self.merged_at is not None,
            created_at=self.created_at,
            url=self.html_url,
        )


class Signature(Struct):
    name: str = ""
    date: str = ""


class CommitDetails(Struct):
    message: str
    author: Signature | None = None


class Commit(Struct):
    sha: str
    commit: CommitDetails

    def record(self) -> records.Commit:
        author = self.commit.author or Signature()
        return records.Commit(self.sha, self.commit.message, author.name, author.date)


class Tip(Struct):
    sha: str = ""
    id: str = ""  # as Gitea says it


class Ref(Struct):
    """A branch or a tag."""

    name: str
    commit: Tip

    @property
    def sha(self) -> str:
        return self.commit.sha or self.commit.id


class Comparison(Struct):
    total_commits: int


class TreeEntry(Struct):
    path: str
    type: str
    sha: str
    mode: str = ""


class Tree(Struct):
    tree: list[TreeEntry] | None
    truncated: bool = False


class Content(Struct):
    """A file or a blob."""

    sha: str
    path: str = ""
    size: int = 0
    type: str = "file"
    encoding: str | None = None
    content: str | None = None
    submodule_git_url: str | None = None
