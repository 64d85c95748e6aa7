"""The declaration of GitHub. Its taint rules are the contracts below, and nothing else."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from tacit.capabilities.github.records import Comment, Commit, GitHubError, Issue, Pull, Repo
from tacit.capabilities.network.hosts import is_loopback
from tacit.capabilities.network.policy import HostPolicy
from tacit.contracts.api import TAINTED, UNTRUSTED, FlagEffect
from tacit.contracts.capability import Capability, ends, ensures, mark, requires, taints
from tacit.contracts.context import Classified, Context, Environment
from tacit.contracts.forecast import Forecast, Use
from tacit.workspace.patterns import PRIVATE
from tacit.workspace.policy import PathPolicy

if TYPE_CHECKING:
    from tacit.capabilities.github.account import Account
    from tacit.capabilities.github.repository import Repository

State = Literal["open", "closed", "all"]

reads = mark(raises_flags=(FlagEffect(TAINTED, "repo.private"), FlagEffect(UNTRUSTED, "not repo.private")))
writes = requires(
    "repo.private or not is_tainted()",
    "Write to a private repository, from private_repo(), or show the result to the user. "
    "Public writes must come before private data is read.",
)
titled = requires("len(title) > 0", "Give a title that is not empty.")
all_titled = ensures("all(len(each.title) > 0 for each in result)")

_LOOKUPS = ("repo", "public_repo", "private_repo")
_WRITES = ("create_issue", "comment", "close_issue", "create_branch", "write_file", "create_pull")


class GitHub(Capability, request="request_github", linear=True):
    """Look a Repo up by "owner/name". Lists are whole: past 10,000 entries they raise, unless `limit` is given."""

    errors = (GitHubError,)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        settings = context.config.library_config.github
        if not (settings and settings.token):
            raise PermissionError("GitHub has no token: the user must set github.token, under libraryConfig.")
        self._settings = settings
        self._connected: Account | None = None
        # What GitHub said during this call, so that a contract and its operation agree. Both go by the identity of a
        # record, and the next call's records are new objects, so no answer serves two calls.
        self._opened: tuple[Repo, Repository] | None = None
        self._listed: dict[int, Repo] = {}

    @classmethod
    def prepare(cls, environment: Environment) -> None:
        settings, server = environment.config.library_config.github, environment.shared(HostPolicy).github_server()
        if settings and not settings.token:
            environment.warn("github.token is empty, so GitHub cannot be used")
        elif settings and server and settings.base_url.startswith("http:") and not is_loopback(server[0]):
            environment.warn("github.baseUrl is not https, so the token travels unencrypted")

    @classmethod
    def describe(cls, environment: Environment) -> str | None:
        settings = environment.config.library_config.github
        if not (settings and settings.token):
            return None
        start = "GitHub: every read taints, and once" if _is_private_host(environment) else "GitHub: once"
        if settings.repos == ():
            return f"{start} tainted, no writes."
        which = f"match {', '.join(settings.repos)}" if settings.repos else "the user or their organizations own"
        return f"{start} tainted, writes go only to private repositories that {which}."

    @classmethod
    def foresee(cls, environment: Environment, use: Use) -> Forecast:
        if not use.owner:
            return Forecast(effects=("github",))
        if use.operation == "repos":
            private = use.arguments.get("include_private") is not False
            return Forecast(effects=(f"github: list {'all' if private else 'public'} repositories",))
        if use.operation in _LOOKUPS:
            name = use.arguments.get("name")
            return Forecast(effects=(f"github: look up {name if isinstance(name, str) else 'a computed name'}",))
        if "repo" not in use.arguments:
            return Forecast()
        if use.operation in _WRITES:
            return Forecast(effects=(f"github: write ({use.operation})",))
        path = use.arguments.get("path")
        is_private = isinstance(path, str) and bool(environment.shared(PathPolicy).repository_labels(path) & PRIVATE)
        return Forecast(effects=("github: read",), taints=is_private or _is_private_host(environment))

    def release(self, failed: bool) -> None:
        if self._connected:
            self._connected.client.close()

    def measure(self, record: Any, field: str) -> Any:
        if not isinstance(record, Repo) or id(record) in self._listed:
            return getattr(record, field)
        # A lookup that fails raises, and the call ends there: a rate limit must not taint the conversation.
        repository = self._open(record)
        if field != "private":
            return getattr(repository.facts.record(), field)
        return None if repository.private is False and _is_private_host(self.context) else repository.private

    def repo(self, name: str) -> Repo:
        return self._account().client.look_up(name).record()

    @ensures("not result.private")
    def public_repo(self, name: str) -> Repo:
        return self._repo_that_is(name, private=False)

    @ensures("result.private")
    def private_repo(self, name: str) -> Repo:
        return self._repo_that_is(name, private=True)

    @taints("include_private")
    @ensures("include_private or all(not each.private for each in result)")
    def repos(self, include_private: bool = False) -> list[Repo]:
        listed = [each.record() for each in self._account().repositories(include_private)]
        self._listed = {id(repo): repo for repo in listed}
        return listed

    @reads
    def default_branch(self, repo: Repo) -> str:
        return self._open_to_read(repo).facts.default_branch

    @reads
    @all_titled
    def issues(self, repo: Repo, state: State = "open", *, limit: int | None = None) -> list[Issue]:
        return self._open_to_read(repo).issues(state, limit)

    @reads
    @ensures("len(result.title) > 0")
    def issue(self, repo: Repo, number: int) -> Issue:
        return self._open_to_read(repo).issue(number)

    @reads
    def comments(self, repo: Repo, number: int) -> list[Comment]:
        return self._open_to_read(repo).comments(number)

    @reads
    @all_titled
    def pulls(self, repo: Repo, state: State = "open", *, limit: int | None = None) -> list[Pull]:
        return self._open_to_read(repo).pulls(state, limit)

    @reads
    def pull_diff(self, repo: Repo, number: int) -> str:
        from tacit.capabilities.github import diffs

        return diffs.pull_diff(self._open_to_read(repo), number)

    @reads
    def files(self, repo: Repo, ref: str | None = None) -> list[str]:
        """A ref is a branch, a tag, a commit id or "pull/N/head"."""
        from tacit.capabilities.github import contents

        return contents.paths(self._open_to_read(repo), ref)

    @reads
    def read_file(self, repo: Repo, path: str, ref: str | None = None) -> str:
        try:
            return self.read_bytes(repo, path, ref).decode()
        except UnicodeDecodeError as error:
            reason = f"{path} is not UTF-8 text, so use read_bytes()"
            raise UnicodeDecodeError("utf-8", error.object[: error.end], error.start, error.end, reason) from None

    @reads
    def read_bytes(self, repo: Repo, path: str, ref: str | None = None) -> bytes:
        from tacit.capabilities.github import contents

        return contents.read(self._open_to_read(repo), path, ref)

    @reads
    def read_classified(self, repo: Repo, path: str, ref: str | None = None) -> Classified[str]:
        """Paths have the same labels as the project's files."""
        from tacit.capabilities.github import contents

        return contents.read_classified(self._open_to_read(repo), path, ref)

    @reads
    def commits(self, repo: Repo, ref: str | None = None, *, limit: int | None = None) -> list[Commit]:
        from tacit.capabilities.github import history

        return history.commits(self._open_to_read(repo), ref, limit)

    @writes
    @titled
    def create_issue(self, repo: Repo, title: str, body: str = "") -> Issue:
        return self._open_to_write(repo).create_issue(title, body)

    @writes
    def comment(self, repo: Repo, number: int, body: str) -> Comment:
        return self._open_to_write(repo).comment(number, body)

    @writes
    def close_issue(self, repo: Repo, number: int) -> None:
        self._open_to_write(repo).close_issue(number)

    @writes
    def create_branch(self, repo: Repo, name: str) -> None:
        from tacit.capabilities.github import history

        history.create_branch(self._open_to_write(repo), name)

    @writes
    def write_file(self, repo: Repo, path: str, text: str, message: str, branch: str | None = None) -> None:
        from tacit.capabilities.github import contents

        contents.write(self._open_to_write(repo), path, text.encode(), message, branch)

    @writes
    @titled
    def create_pull(self, repo: Repo, title: str, head: str, base: str, body: str = "") -> Pull:
        from tacit.capabilities.github import history

        return history.create_pull(self._open_to_write(repo), title, head, base, body)

    @ends
    def close(self) -> None:
        pass

    def _account(self) -> Account:
        if self._connected is None:
            from tacit.capabilities.github.account import Account
            from tacit.capabilities.github.client import Client

            self._connected = Account(Client(self._settings, self.context))
        return self._connected

    def _open(self, repo: Repo) -> Repository:
        """What GitHub says of the repository. Only the record's name is believed."""
        from tacit.capabilities.github.repository import Repository

        if self._opened is None or self._opened[0] is not repo:
            account = self._account()
            self._opened = repo, Repository(account, account.client.look_up(repo.full_name))
        return self._opened[1]

    def _open_to_read(self, repo: Repo) -> Repository:
        """The contract cannot know that a private repository is a stranger's."""
        repository = self._open(repo)
        if not self.context.saw_untrusted() and not repository.account.is_own(repository.facts):
            self.context.distrust(f"reading {repository.name}")
        return repository

    def _open_to_write(self, repo: Repo) -> Repository:
        repository = self._open(repo)
        repository.require_writable()
        return repository

    def _repo_that_is(self, name: str, *, private: bool) -> Repo:
        facts = self._account().client.look_up(name)
        actual = facts.is_private()
        if actual is None:
            raise ValueError(f"GitHub does not say whether {name} is public or private: use repo()")
        if actual != private:
            kind = "private" if actual else "public"
            raise ValueError(f"{name} is {kind}: use {kind}_repo() or repo()")
        return facts.record()


def _is_private_host(environment: Environment) -> bool:
    """There a public repository is both private data and a public place, which is what unknown visibility means."""
    policy = environment.shared(HostPolicy)
    return bool(policy.private and (server := policy.github_server()) and policy.is_private(*server))
