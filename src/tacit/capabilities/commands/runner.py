"""Takes a permitted command from its request to its result."""

from __future__ import annotations

import errno
import os
import shlex
import socket
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from tacit.capabilities.commands import bubblewrap, gitindex
from tacit.capabilities.commands.paths import inside
from tacit.capabilities.commands.process import STREAM_LIMIT, Job, Outcome, Stream, run_unconfined
from tacit.capabilities.commands.request import Request
from tacit.capabilities.commands.survey import Findings, Surveyor
from tacit.capabilities.commands.sweep import Sweeper
from tacit.capabilities.commands.toolchain import Toolchain, git_folder, host_path, search
from tacit.capabilities.commands.view import Access, View
from tacit.capabilities.filesystem import FileSystem
from tacit.capabilities.network import Network
from tacit.contracts.context import Context
from tacit.guest.processes import ProcessResult
from tacit.workspace.locks import Locks
from tacit.workspace.patterns import within
from tacit.workspace.policy import PathPolicy

if TYPE_CHECKING:
    from tacit.capabilities.commands.proxy import Proxy

_AUTHORITIES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"),
    *("NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "PIP_CERT"),
)
# Python knows stale bytecode by a source's size and second, and an agent can edit twice in one.
_ENVIRONMENT = {"LANG": "C.UTF-8", "TERM": "dumb", "PYTHONDONTWRITEBYTECODE": "1"}
_MAX_REPORTS = 10
_LAST_WORDS = 2000  # of each stream, to show where a command hung
_RETRIES = 4


class Runner:
    """For one scope."""

    def __init__(self, context: Context, programs: Sequence[str], fs: FileSystem | None, net: Network | None) -> None:
        self._context, self._programs, self._net = context, programs, net
        self._policy = policy = context.shared(PathPolicy)
        self._locks = context.shared(Locks)
        self._roots = (fs.root_path,) if fs else policy.usable_roots(context)
        self._writable = bool(fs and not fs.read_only)
        is_confined = not context.config.library_config.unconfined_commands
        self._bubblewrap = bubblewrap.find(policy.known_roots()) if is_confined else None

    def run(self, request: Request) -> ProcessResult:
        reports: list[str] = []
        outcome = self._with_retries(request, reports)
        if len(reports) > _MAX_REPORTS:
            reports[_MAX_REPORTS:] = ["and more of the same"]
        notes = "".join(f"tacit: {report}\n" for report in reports)
        stdout, stderr = (_decode(stream, request) for stream in (outcome.stdout, outcome.stderr))
        if outcome.returncode is None:
            line = shlex.join(request.argv)[:200]
            when = f"after {request.timeout:g} seconds" if self._context.time_left() > 0 else "with its snippet"
            said = filter(None, (text.strip()[-_LAST_WORDS:] for text in (stdout, stderr, notes)))
            raise TimeoutError("\n".join([f"Command {line!r} timed out {when}, and was killed.", *said]))
        stderr += "\n" if notes and stderr and not stderr.endswith("\n") else ""
        return ProcessResult(outcome.returncode, stdout, stderr + notes, request.argv)

    def _with_retries(self, request: Request, reports: list[str]) -> Outcome:
        for _ in range(_RETRIES):
            try:
                return self._attempt(request, reports)
            except bubblewrap.SetupError as error:  # another command may have moved what was to be bound
                if not error.cause.startswith("bwrap: "):  # only then is it certain that nothing ran
                    raise
        return self._attempt(request, reports)

    def _attempt(self, request: Request, reports: list[str]) -> Outcome:
        with ExitStack() as stack:
            stack.enter_context(self._locks.commands_running(self._context.time_left()))
            cwd = self._directory(request.cwd)
            if self._writable:
                stack.enter_context(self._context.shared(Sweeper).watching(self._roots[0], reports))
            if self._bubblewrap:
                return self._confined(self._bubblewrap, request, cwd, stack, reports)
            return self._unconfined(request, cwd, stack, reports)

    def _directory(self, cwd: str) -> str:
        if not self._roots:
            raise PermissionError("no allowed root exists, so a command has nowhere to start. Tell the user.")
        real = os.path.realpath(os.path.join(self._roots[0], cwd))
        if not inside(real, self._roots):
            raise PermissionError(
                f"cwd {cwd[:200]!r} is outside what the command can see, which is {', '.join(self._roots)}. "
                "Hand request_exec an fs that holds it."
            )
        if self._policy.is_classified(os.path.join(self._roots[0], cwd)):
            raise PermissionError(
                f"cwd {cwd[:200]!r} is classified, so no command can see it. Start in another folder."
            )
        return real

    def _survey(self, request: Request, roots: Sequence[str], installed: set[str]) -> tuple[Findings, View]:
        found = self._context.shared(Surveyor).survey(installed, self._check_time)
        view = View(self._policy, found, roots, installed, writable=self._writable)
        if view.private:
            self._context.taint(f"running {request.argv[0]} where it could read private files")
        return found, view

    def _check_time(self) -> None:
        if self._context.time_left() <= 0:
            raise TimeoutError("time ran out while looking for the files to hide from a command")

    def _confined(self, program: str, request: Request, cwd: str, stack: ExitStack, reports: list[str]) -> Outcome:
        toolchain = Toolchain(self._policy, self._roots, self._policy.usable_roots(self._context))
        path = toolchain.locate(request.argv[0], cwd)
        for name in self._programs:  # `make` may need the `cargo` that was requested with it
            if "/" not in name:
                toolchain.include(name)
        env = {"HOME": bubblewrap.HOME, **_ENVIRONMENT, **toolchain.env}
        if self._net:
            for name in _AUTHORITIES:
                if (place := os.environ.get(name, "")).startswith("/"):
                    toolchain.show(place)
                    env[name] = place
        if "git" in map(os.path.basename, self._programs):
            toolchain.show_worktrees()
        found, view = self._survey(request, self._roots, toolchain.folders)
        # The free space would give away the size of a classified value that was written or printed.
        is_telling = self._locks.writes_secrets or bool(self._context.config.library_config.secure_output)
        sandbox = stack.enter_context(bubblewrap.Sandbox(program, hide_free_space=is_telling))
        # A command that is still running could swap a folder of its own for a link, just as that is being pinned.
        settled = view.pins & self._context.shared(Sweeper).settled_folders() if view.pins else set()
        sandbox.lay_out(view.mounts, [settled, view.pins - settled], toolchain.links)
        for repository in found.repositories:
            _hide_masks_from_git(repository, view, sandbox, stack, reports)
        deadline = self._deadline(request)
        proxy = self._proxy(deadline, stack, reports)
        env |= proxy.environment(bubblewrap.PROXY_PORT) if proxy else {}
        env = _with_request(env, toolchain.path(), request)
        name = request.argv[0]
        # A program's messages start with the name that it was called by.
        first = name if "/" in name or toolchain.is_plainly_found(name, path) else path
        job = Job([first, *request.argv[1:]], cwd, env, request.input, deadline, self._context.on_stop)
        return sandbox.run(job, proxy.serve if proxy else None)

    def _unconfined(self, request: Request, cwd: str, stack: ExitStack, reports: list[str]) -> Outcome:
        folders, name = host_path(self._policy.known_roots()), request.argv[0]
        if (path := name if "/" in name else search(name, folders)) is None:
            raise FileNotFoundError(errno.ENOENT, "No such program on the server's PATH", name)
        self._survey(request, self._policy.known_roots(), set())
        env = {"HOME": os.path.expanduser("~"), **_ENVIRONMENT}
        deadline = self._deadline(request)
        if proxy := self._proxy(deadline, stack, reports):
            listener = socket.create_server(("127.0.0.1", 0))
            env |= proxy.environment(listener.getsockname()[1])
            env |= {name: os.environ[name] for name in _AUTHORITIES if name in os.environ}
            proxy.serve(listener)
        argv = [path, *request.argv[1:]]
        return run_unconfined(
            Job(argv, cwd, _with_request(env, folders, request), request.input, deadline, self._context.on_stop)
        )

    def _deadline(self, request: Request) -> float:
        return time.monotonic() + min(request.timeout, self._context.time_left())

    def _proxy(self, deadline: float, stack: ExitStack, reports: list[str]) -> Proxy | None:
        if self._net is None:
            return None
        from tacit.capabilities.commands.proxy import Proxy

        proxy = Proxy(self._net.gate, deadline)
        stack.callback(lambda: reports.extend(sorted(proxy.denials)))
        stack.callback(proxy.close)
        return proxy


def _with_request(env: dict[str, str], path: list[str], request: Request) -> dict[str, str]:
    # What agent code adds comes last, so that it cannot change what `#!/usr/bin/env node` means.
    return env | request.env | {"PATH": ":".join(filter(None, [*path, request.env.get("PATH")]))}


def _hide_masks_from_git(
    repository: str, view: View, sandbox: bubblewrap.Sandbox, stack: ExitStack, reports: list[str]
) -> None:
    git = git_folder(repository)
    index = os.path.join(git, "index")
    masked = tuple(
        os.fsencode(os.path.relpath(path, repository))
        for path, access in view.mounts.items()
        if access is Access.MASKED and within(path, repository)
    )
    access = view.access(index)
    if masked and access is Access.WRITE:
        stack.enter_context(gitindex.marked_in_place(git, masked, reports))
    elif masked and access is Access.READ and (copy := gitindex.marked_copy(git, masked)):
        sandbox.replace(index, copy)


def _decode(stream: Stream, request: Request) -> str:
    text = stream.data.decode(request.encoding, "replace" if stream.cut else request.errors)
    return f"{text}\n[truncated: a stream keeps its first {STREAM_LIMIT >> 20} MiB]\n" if stream.cut else text
