"""The broker's git when it reaches a remote: from an empty repository, with the user's login or with none."""

from __future__ import annotations

import os
import re
import signal
import subprocess
from contextlib import ExitStack, suppress
from urllib.parse import unquote

from tacit.capabilities.commands.git.loan import Loan
from tacit.capabilities.commands.git.program import Git, GitError, Setting
from tacit.capabilities.commands.git.settings import Settings, local_path, without_login
from tacit.capabilities.commands.toolchain import host_path
from tacit.capabilities.network.remotes import admit_remote
from tacit.contracts.context import Context
from tacit.contracts.forecast import Grant, Refusal
from tacit.redaction import Redactor, configured_redactor
from tacit.workspace.policy import PathPolicy
from tacit.workspace.trails import inside

REMOTE = "tacit"
_LOGIN_GRANT = "git-login"
_CONNECTION = re.compile(
    r"http\.(.+\.)?(proxy|proxyauthmethod|sslverify|sslcainfo|sslcapath|sslbackend|version|postbuffer)"
)
_LOGIN = re.compile(
    r"credential\..+|http\.(.+\.)?(extraheader|cookiefile|sslcert|sslkey)|core\.sshcommand|ssh\.variant"
)
_CONNECTION_ENV = re.compile(r"(https?|all|no)_proxy|(git_)?ssl_\w+|curl_ca_bundle", re.IGNORECASE)
_LOGIN_ENV = re.compile(r"(?!GIT_).*|GIT_(SSH|SSL|ASKPASS).*")
_NEEDS_LOGIN = re.compile(r"could not read (Username|Password)|Authentication failed|error: 40[13]|not found")


class NeedsLogin(GitError):
    """The remote wants a login, and it is not one that the user has set up for this project."""


class Transport:
    """One remote. `is_users` says that the user, and not a command, has named it."""

    def __init__(
        self, loan: Loan, context: Context, url: str, users: Settings, top: str, *, is_users: bool, pushes: bool
    ) -> None:
        self._context, self._users, self._connections = context, users, loan.connections
        self._roots = context.shared(PathPolicy).known_roots()
        self._url, self._is_users = _rewritten(url, users, pushes), is_users
        self.name = without_login(self._url)
        self.has_login = is_users or self.name in context.granted(_LOGIN_GRANT)
        self._anonymous_url = self._url if self._url == url else self.name  # a rewriting may have put a token in
        if path := local_path(self._url, top):
            if not is_users or inside(path, self._roots):
                raise PermissionError(f"{self.name} is outside the sandbox, and is no remote that the user has set up")
            if pushes:
                context.require_untainted(f"a push to {self.name}")
            self._url, self._admitted = f"file://{path}", []
        else:
            # The user's own URL carries nothing of the command's, so the question about the push covers its host.
            self._admitted = admit_remote(context, self._url, loan.argv, pushes=pushes and is_users)
        self.is_local = bool(path)
        self._was_tainted = context.is_tainted()
        self.said = ""

    @property
    def is_anonymous(self) -> bool:
        return not self.has_login and not any(key.lower().endswith("extraheader") for key, _ in self._admitted)

    def ask_for_login(self) -> None:
        grant = Grant(_LOGIN_GRANT, self.name, f"read {self.name} with your own git login")
        message = f"{self.name} needs a login, and the user's is only for the remotes that they have set up"
        self._context.require(Refusal(message, "Ask the user to add it as a remote, or to set `credentials`.", grant))
        self.has_login = True

    def run(self, git: Git, *arguments: str, stdin: bytes = b"", may_fail: bool = False) -> str:
        """`git` is an empty repository, in which REMOTE names this one."""
        if not self.has_login and not self._url.startswith(("http://", "https://", "git://")):
            raise NeedsLogin(f"{self.name} needs a login")  # ssh would offer the user's keys by itself
        git = git.with_settings(self._settings())
        passed = _LOGIN_ENV if self.has_login else _CONNECTION_ENV
        env = {name: value for name, value in os.environ.items() if passed.fullmatch(name)} | git.environment()
        env["PATH"] = ":".join(host_path(self._roots))
        with ExitStack() as stack:
            process = stack.enter_context(
                subprocess.Popen(
                    [git.program, *arguments],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    env=env,
                    cwd=git.git_dir,
                    start_new_session=True,  # so that ssh finds no terminal to ask on
                )
            )

            def stop() -> None:
                if process.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)

            stack.callback(stop)
            stack.enter_context(self._connections.until_closed(stop))
            if self._context.is_tainted() != self._was_tainted:
                raise PermissionError("the conversation has been tainted meanwhile: run the command again")
            output, errors = process.communicate(stdin)
        self.said = self._blanked(errors.decode(errors="replace"))
        if process.returncode and not (may_fail and output):
            kind = NeedsLogin if not self.has_login and _NEEDS_LOGIN.search(self.said) else GitError
            raise kind(self.said.strip()[-2000:] or "git was stopped")
        return self._blanked(os.fsdecode(output)) if may_fail else os.fsdecode(output)

    def _settings(self) -> list[Setting]:
        # A helper in the project could have been written by the agent.
        entries = [each for each in self._users.entries if not any(root in each[1] for root in self._roots)]
        kept = [
            each for each in entries if _CONNECTION.fullmatch(each[0]) or (self.has_login and _LOGIN.fullmatch(each[0]))
        ]
        if not self._is_users:  # these name no host, and are meant for the user's own remotes
            kept = [each for each in kept if each[0] not in ("http.extraheader", "http.cookiefile")]
        if any(key.lower().endswith("extraheader") for key, _ in self._admitted):
            kept = [each for each in kept if not each[0].endswith("extraheader")]
        schemes = ("file",) if self.is_local else ("http", "https", "ssh", "git")
        url = self._url if self.has_login else self._anonymous_url
        allowed = ((f"protocol.{each}.allow", "always") for each in schemes)
        return [*kept, *self._admitted, *allowed, (f"remote.{REMOTE}.url", url)]

    def _blanked(self, text: str) -> str:
        login = re.match(r"https?://([^/]*)@", self._url)
        secrets = [login[1].rpartition(":")[2], unquote(login[1].rpartition(":")[2])] if login else []
        secrets += [
            value.split()[-1] for key, value in self._users.entries if key.endswith("extraheader") and value.split()
        ]
        text = text.replace(self._url, self.name)
        return self._context.shared(configured_redactor).text(Redactor(secrets).text(text))


def _rewritten(url: str, users: Settings, pushes: bool) -> str:
    """By the user's `insteadOf` settings."""
    for ending in (".pushinsteadof", ".insteadof")[not pushes :]:
        rules = [(start, key[4 : -len(ending)]) for key, start in users.entries if key.endswith(ending)]
        if matching := [rule for rule in rules if url.startswith(rule[0])]:
            start, replacement = max(matching, key=lambda rule: len(rule[0]))
            return replacement + url[len(start) :]
    return url
