"""The endpoints that Tacit uses, with the behaviour that GitHub documents for them."""

import base64
import difflib
import posixpath
import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlencode

from .schemas import MOMENT, check, complete
from .world import Link, object_id

_INLINE_BYTES = 2**20
_ACCOUNT_ROUTES = {"user": "user", "user/orgs": "organizations", "user/repos": "repositories"}
_REPOSITORY_ROUTES = {
    "GET ": "repository",
    "GET /issues": "issues",
    "POST /issues": "create_issue",
    r"GET /issues/(\d+)": "issue",
    r"PATCH /issues/(\d+)": "update_issue",
    r"GET /issues/(\d+)/comments": "comments",
    r"POST /issues/(\d+)/comments": "create_comment",
    "GET /pulls": "pulls",
    "POST /pulls": "create_pull",
    r"GET /pulls/(\d+)": "pull",
    "GET /commits": "commits",
    r"GET /compare/(\w+)\.\.\.(\w+)": "compare",
    "GET /branches": "branches",
    "GET /branches/(.+)": "branch",
    "GET /tags": "tags",
    "POST /git/refs": "create_ref",
    r"GET /git/trees/(\w+)": "tree",
    r"GET /git/blobs/(\w+)": "blob",
    "GET /contents/(.+)": "content",
    "PUT /contents/(.+)": "put_content",
}


@dataclass
class Reply:
    status: int
    body: object
    headers: dict = field(default_factory=dict)

    @classmethod
    def of(cls, model, fields, status=200):
        return cls(status, complete(model, fields))

    @classmethod
    def error(cls, status, message, headers=None):
        return cls(status, complete("BasicError", {"message": message}), headers or {})


class _NotFound(Exception):
    pass


def _found(value):
    if value is None:
        raise _NotFound
    return value


class Endpoints:
    def __init__(self, stand_in, request):
        self.stand_in, self.request, self.query, self.body = stand_in, request, request.query, request.body

    def answer(self):
        if self.request.headers.get("authorization") != f"token {self.stand_in.token}":
            return Reply.error(401, "Bad credentials")
        try:
            return self._route(self.request.path)
        except _NotFound:
            return Reply.error(404, "Not Found")

    def _route(self, path):
        if path in _ACCOUNT_ROUTES:
            return getattr(self, _ACCOUNT_ROUTES[path])()
        name, number, rest = _found(re.fullmatch(r"(?:repos/([^/]+/[^/]+)|repositories/(\d+))(/.*|)", path)).groups()
        known = self.stand_in.repositories
        self.repo = next((r for r in known if str(r.id) == number or r.full_name.lower() == str(name).lower()), None)
        if self.repo is None:
            moved = _found(next((each for each in known if name in each.former_names), None))
            location = {"Location": f"{self.stand_in.url}/repositories/{moved.id}{rest}"}
            return Reply.error(301 if self.request.method == "GET" else 307, "Moved Permanently", location)
        for pattern, endpoint in _REPOSITORY_ROUTES.items():
            if match := re.fullmatch(pattern, f"{self.request.method} {rest}"):
                return getattr(self, endpoint)(*map(unquote, match.groups()))
        raise _NotFound

    def _page(self, model, items, fields):
        size = min(int(self.query.get("per_page", 30)), self.stand_in.largest_page)
        page, last = int(self.query.get("page", 1)), -(-len(items) // size)
        links = ", ".join(
            f'<{self.stand_in.url}/{self.request.path}?{urlencode({**self.query, "page": number})}>; rel="{relation}"'
            for relation, number in (("next", page + 1), ("last", last))
        )
        body = [complete(model, fields(item)) for item in items[(page - 1) * size : page * size]]
        return Reply(200, body, {"Link": links} if page < last else {})

    def user(self):
        return Reply.of("PublicUser", {"login": self.stand_in.user})

    def organizations(self):
        return self._page("OrganizationSimple", self.stand_in.organizations, lambda login: {"login": login})

    def repositories(self):
        only_public = self.query.get("visibility") == "public"
        listed = [each for each in self.stand_in.repositories if each.visibility == "public" or not only_public]
        return self._page("Repository", listed, _repository)

    def repository(self):
        ancestors = {"fork": True, "parent": _repository(self.repo.parent)} if self.repo.parent else {}
        return Reply.of("FullRepository", _repository(self.repo) | ancestors)

    def _numbered(self, number):
        return _found(next((issue for issue in self.repo.issues if issue.number == int(number)), None))

    def _in_state(self):
        return [issue for issue in self.repo.issues[::-1] if self.query.get("state", "open") in (issue.state, "all")]

    def _post(self, issue):
        return {
            "number": issue.number,
            "title": issue.title,
            "body": issue.body,
            "state": issue.state,
            "user": issue.author and {"login": issue.author},
            "html_url": f"https://github.example/{self.repo.full_name}/issues/{issue.number}",
        }

    def _issue(self, issue):
        marker = {"pull_request": {}} if issue.head else {}
        return self._post(issue) | marker | {"labels": [{"name": name} for name in issue.labels]}

    def _pull(self, issue):
        def side(repo, branch):
            label = f"{repo.full_name.partition('/')[0]}:{branch}"
            return {"ref": branch, "label": label, "sha": repo.branches[branch], "repo": _repository(repo)}

        head = side(issue.head_repository or self.repo, issue.head)
        return self._post(issue) | {"head": head, "base": side(self.repo, issue.base)}

    def issues(self):
        return self._page("Issue", self._in_state(), self._issue)

    def issue(self, number):
        return Reply.of("Issue", self._issue(self._numbered(number)))

    def create_issue(self):
        check("ReposOwnerRepoIssuesPostBody", self.body)
        issue = self.repo.open_issue(self.body["title"], self.body.get("body") or None, author=self.stand_in.user)
        return Reply.of("Issue", self._issue(issue), 201)

    def update_issue(self, number):
        check("ReposOwnerRepoIssuesIssueNumberPatchBody", self.body)
        self._numbered(number).state = self.body["state"]
        return self.issue(number)

    def _comment(self, numbered):
        return {"id": numbered[0], "body": numbered[1], "user": {"login": self.stand_in.user}}

    def comments(self, number):
        return self._page("IssueComment", list(enumerate(self._numbered(number).comments)), self._comment)

    def create_comment(self, number):
        check("ReposOwnerRepoIssuesIssueNumberCommentsPostBody", self.body)
        comments = self._numbered(number).comments
        comments.append(self.body["body"])
        return Reply.of("IssueComment", self._comment((len(comments) - 1, comments[-1])), 201)

    def pulls(self):
        return self._page("PullRequestSimple", [issue for issue in self._in_state() if issue.head], self._pull)

    def pull(self, number):
        issue = self._numbered(number)
        head = (issue.head_repository or self.repo).find(_found(issue.head))
        if "diff" not in self.request.headers["accept"]:
            return Reply.of("PullRequest", self._pull(issue))
        before, lines = self.repo.find(issue.base).files, []
        for path, data in head.files.items():
            old, new = before.get(path, b"").splitlines(True), data.splitlines(True)
            lines += [f"diff --git a/{path} b/{path}\n".encode()] * (old != new)
            lines += difflib.diff_bytes(difflib.unified_diff, old, new, f"a/{path}".encode(), f"b/{path}".encode())
        return Reply(200, b"".join(lines))

    def create_pull(self):
        check("ReposOwnerRepoPullsPostBody", self.body)
        issue = self.repo.open_issue(author=self.stand_in.user, **self.body)
        return Reply.of("PullRequest", self._pull(issue), 201)

    def commits(self):
        if not self.repo.branches:
            return Reply.error(409, "Git Repository is empty.")
        return self._page("Commit", list(self.repo.log(_found(self.repo.find(self.query.get("sha"))))), _commit)

    def compare(self, base, head):
        behind, ahead = ({commit.sha for commit in self.repo.log(_found(self.repo.find(ref)))} for ref in (base, head))
        return Reply.of("CommitComparison", {"total_commits": len(ahead - behind)})

    def branches(self):
        return self._page("ShortBranch", sorted(self.repo.branches.items()), _ref)

    def tags(self):
        return self._page("Tag", sorted(self.repo.tags.items()), _ref)

    def branch(self, name):
        return Reply.of("BranchWithProtection", _ref((name, _found(self.repo.branches.get(name)))))

    def create_ref(self):
        check("ReposOwnerRepoGitRefsPostBody", self.body)
        name = self.body["ref"].removeprefix("refs/heads/")
        if name in self.repo.branches:
            return Reply.error(422, "Reference already exists")
        self.repo.branches[name] = self.body["sha"]
        return Reply.of("GitRef", {"ref": self.body["ref"], "object": {"sha": self.body["sha"]}}, 201)

    def tree(self, sha):
        files = self.stand_in.trees.get(sha) or _found(self.repo.find(sha)).files
        entries, most = list(self._entries(files, "")), self.stand_in.largest_tree
        return Reply.of("GitTree", {"sha": sha, "tree": entries[:most], "truncated": len(entries) > most})

    def _entries(self, files, prefix):
        for name in sorted({path.partition("/")[0] for path in files}):
            if name in files:
                yield {"path": prefix + name, "type": "blob", "mode": _mode(files[name]), "sha": object_id(files[name])}
                continue
            below = {path.partition("/")[2]: data for path, data in files.items() if path.startswith(name + "/")}
            self.stand_in.trees[object_id(below)] = below
            yield {"path": prefix + name, "type": "tree", "sha": object_id(below)}
            if "recursive" in self.query:
                yield from self._entries(below, f"{prefix}{name}/")

    def blob(self, sha):
        blobs = (data for commit in self.repo.commits.values() for data in commit.files.values())
        return Reply.of("Blob", _blob(_found(next((data for data in blobs if object_id(data) == sha), None))))

    def content(self, path):
        files = _found(self.repo.find(self.query.get("ref"))).files
        if isinstance(files.get(path), Link):
            path = posixpath.normpath(posixpath.join(posixpath.dirname(path), files[path].decode()))
        if any(other.startswith(path + "/") for other in files):
            return Reply.of("ContentTree", {"type": "dir", "path": path})
        fields = _blob(_found(files.get(path))) | {"type": "file", "path": path}
        if fields["size"] <= _INLINE_BYTES:
            return Reply.of("ContentFile", fields)
        if "object" not in self.request.headers["accept"]:
            return Reply.error(403, "Only the raw and object media types give a file of this size")
        return Reply.of("ContentFile", fields | {"content": "", "encoding": "none"})

    def put_content(self, path):
        check("ReposOwnerRepoContentsPathPutBody", self.body)
        branch = self.body.get("branch")
        tip = self.repo.find(branch and _found(self.repo.branches.get(branch)))
        if tip and path in tip.files and self.body.get("sha") != object_id(tip.files[path]):
            return Reply.error(409, f"{path} does not match")
        sha = self.repo.commit({path: base64.b64decode(self.body["content"])}, self.body["message"], branch)
        return Reply.of("FileCommit", {"commit": {"sha": sha}}, 201)


def _repository(repo):
    return {
        "id": repo.id,
        "full_name": repo.full_name,
        "private": repo.visibility != "public",
        "visibility": repo.visibility,
        "size": repo.size,
        "default_branch": repo.default_branch,
        "description": f"About {repo.full_name}",
    }


def _commit(commit):
    return {"sha": commit.sha, "commit": {"message": commit.message, "author": {"name": "Dev", "date": MOMENT}}}


def _ref(named):
    return {"name": named[0], "commit": {"sha": named[1]}}


def _mode(data):
    return "120000" if isinstance(data, Link) else "100644"


def _blob(data):
    content = base64.encodebytes(data).decode()
    return {"sha": object_id(data), "size": len(data), "encoding": "base64", "content": content}
