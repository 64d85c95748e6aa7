"""What the stand-in holds. A test arranges and inspects it directly."""

import hashlib
from dataclasses import dataclass, field


def object_id(*parts):
    return hashlib.sha1(repr(parts).encode()).hexdigest()


class Link(bytes):
    """A file's content, where the file is a link to that path."""


@dataclass
class Commit:
    sha: str
    parent: str | None
    message: str
    files: dict[str, bytes]


@dataclass
class Issue:
    """With a `head`, it is a pull request."""

    number: int
    title: str
    body: str | None = None
    author: str | None = "visitor"  # None: a deleted account
    state: str = "open"
    labels: tuple[str, ...] = ()
    comments: list[str] = field(default_factory=list)
    head: str | None = None
    head_repository: "Repository | None" = None
    base: str = "main"


@dataclass(eq=False)
class Repository:
    id: int
    full_name: str
    visibility: str = "public"
    size: int = 1
    default_branch: str = "main"
    branches: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    issues: list[Issue] = field(default_factory=list)
    commits: dict[str, Commit] = field(default_factory=dict)  # shared by a whole fork network, as on GitHub
    parent: "Repository | None" = None
    former_names: list[str] = field(default_factory=list)

    def commit(self, files, message="Change files", branch=None):
        """A new branch starts from the default one."""
        branch = branch or self.default_branch
        parent = self.branches.get(branch) or self.branches.get(self.default_branch)
        changed = {path: data.encode() if isinstance(data, str) else data for path, data in files.items()}
        sha = object_id(self.id, len(self.commits), message)
        self.commits[sha] = Commit(sha, parent, message, (self.commits[parent].files if parent else {}) | changed)
        self.branches[branch] = sha
        return sha

    def open_issue(self, title, body=None, **details):
        self.issues.append(Issue(len(self.issues) + 1, title, body, **details))
        return self.issues[-1]

    def rename(self, full_name):
        self.former_names.append(self.full_name)
        self.full_name = full_name

    def find(self, ref=None):
        """The commit for a ref, as leniently as GitHub finds it: any id of the network will do."""
        ref = (ref or self.default_branch).removeprefix("refs/tags/")
        start = self.branches.get(ref) or self.tags.get(ref) or ref
        return next((commit for sha, commit in self.commits.items() if sha.startswith(start)), None)

    def log(self, commit):
        while commit:
            yield commit
            commit = self.commits.get(commit.parent)
