"""Takes a permitted command from its request to a running process."""

from __future__ import annotations

import errno
import os
import re
import shlex
import socket
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from tacit.capabilities.commands import bubblewrap, rules
from tacit.capabilities.commands.caps import Caps
from tacit.capabilities.commands.command import Command, with_retries
from tacit.capabilities.commands.home import HOME, Home, show_home_to_programs
from tacit.capabilities.commands.process import Launch
from tacit.capabilities.commands.request import Request
from tacit.capabilities.commands.tool_settings import ToolSettings
from tacit.capabilities.commands.toolchain import AUTHORITIES, Toolchain, host_path, search
from tacit.capabilities.filesystem import FileSystem
from tacit.capabilities.network import Network
from tacit.contracts.context import Context
from tacit.workspace.locks import Locks
from tacit.workspace.policy import PathPolicy
from tacit.workspace.trails import inside

if TYPE_CHECKING:
    from tacit.capabilities.commands.proxy import Proxy

PROXY_PORT = 3128
# Python knows stale bytecode by a source's size and second, and an agent can edit twice in one.
_ENVIRONMENT = {"LANG": "C.UTF-8", "TERM": "dumb", "PYTHONDONTWRITEBYTECODE": "1"}
_SHELLS = ("sh", "bash", "dash", "zsh", "env", "timeout", "xargs")
_MAX_WORDS = 200
# What a project's scripts are likely to call, by the file that shows it.
_CALLED = {
    "package.json": ("node", "npm", "npx"),
    "pnpm-lock.yaml": ("pnpm",),
    "yarn.lock": ("yarn",),
    "Cargo.toml": ("cargo",),
    "go.mod": ("go",),
    "pom.xml": ("mvn", "java"),
    "gradlew": ("gradle", "java"),
    "uv.lock": ("uv",),
    **dict.fromkeys(("pyproject.toml", "requirements.txt", "setup.py"), ("python3", "pip")),
}


class Runner:
    """For one scope."""

    def __init__(self, context: Context, programs: Sequence[str], fs: FileSystem | None, net: Network | None) -> None:
        self.context, self._programs, self.net = context, programs, net
        self.policy = policy = context.shared(PathPolicy)
        self.roots = (fs.root_path,) if fs else policy.usable_roots(context)
        self.writable = bool(fs and not fs.read_only)
        is_confined = not context.config.library_config.unconfined_commands
        self.bubblewrap = bubblewrap.find(policy.known_roots()) if is_confined else None

    def start(self, request: Request, *, is_job: bool = False) -> tuple[Command, Proxy | None]:
        """The caller must close the command."""
        return with_retries(lambda: self._attempt(request, is_job))

    def _attempt(self, request: Request, is_job: bool) -> tuple[Command, Proxy | None]:
        context, cwd = self.context, self.directory(request.cwd)
        command = Command(context, self.roots, shlex.join(request.argv)[:200], writable=self.writable)
        command.attend(context)
        command.on_private = lambda path: self.taint(request)
        with ExitStack() as failing, ExitStack() as starting:
            failing.callback(command.close)
            holder = starting if is_job else command.resources
            holder.enter_context(context.shared(Locks).commands_running(context.time_left()))
            start = self._confined if self.bubblewrap else self._unconfined
            proxy = start(command, request, cwd, is_job)
            failing.pop_all()
        return command, proxy

    def directory(self, cwd: str) -> str:
        if not self.roots:
            raise PermissionError(
                self.policy.no_root_reason
                or "no allowed root exists, so a command has nowhere to start. Tell the user."
            )
        real = os.path.realpath(os.path.join(self.roots[0], cwd))
        if not inside(real, self.roots):
            raise PermissionError(
                f"cwd {cwd[:200]!r} is outside what the command can see, which is {', '.join(self.roots)}. "
                "Hand request_exec an fs that holds it."
            )
        if self.policy.is_classified(os.path.join(self.roots[0], cwd)):
            raise PermissionError(
                f"cwd {cwd[:200]!r} is classified, so no command can see it. Start in another folder."
            )
        return real

    def taint(self, request: Request) -> None:
        self.context.taint(f"running {request.argv[0]} where it could read private files")

    def keep_time(self) -> None:
        if self.context.time_left() <= 0:
            raise TimeoutError("time ran out while looking for the files to hide from a command")

    def equip(self, request: Request, cwd: str) -> Equipment:
        toolchain = Toolchain(self.policy, self.roots, self.policy.usable_roots(self.context))
        path = toolchain.locate(request.argv[0], cwd)
        for name in self._programs:  # `make` may need the `cargo` that was requested with it
            if "/" not in name:
                toolchain.include(name)
        likely = [name for name in self._likely_calls(request, cwd) if not rules.refuse_program(self.context, name)]
        toolchain.include_installed(likely)
        tools = ToolSettings([request.argv[0], *self._programs, *likely], self.policy.known_roots())
        for folder in tools.shown:
            toolchain.show(folder)
        if self.net:
            toolchain.show_authorities()
        return Equipment(toolchain, tools, path)

    def _likely_calls(self, request: Request, cwd: str) -> list[str]:
        is_shell = os.path.basename(request.argv[0]) in _SHELLS
        words = re.findall(r"[A-Za-z][\w.+-]*", " ".join(request.argv[1:])[: 100 * _MAX_WORDS]) if is_shell else []
        files = (name for name in _CALLED for folder in {cwd, self.roots[0]} if os.path.exists(f"{folder}/{name}"))
        return list(dict.fromkeys([*(program for name in files for program in _CALLED[name]), *words]))[:_MAX_WORDS]

    def _confined(self, command: Command, request: Request, cwd: str, is_job: bool) -> Proxy | None:
        assert self.bubblewrap
        context, equipment = self.context, self.equip(request, cwd)
        if command.look(equipment.toolchain.folders, self.keep_time).private:
            self.taint(request)
        with bubblewrap.Sandbox(self.bubblewrap, memory=Caps(context.config).memory) as sandbox:
            command.confine(sandbox, equipment.toolchain.links | equipment.tools.links)
            names_git = "git" in map(os.path.basename, self._programs)
            loan = command.borrow_git(sandbox, context, request.argv, names_git=names_git, has_network=bool(self.net))
            proxy = self._proxy(command, request)
            command.home = home = command.resources.enter_context(
                Home(context, sandbox, lasting=not context.is_tainted())
            )
            command.resources.enter_context(context.on_taint(home.notice_taint))
            if context.is_tainted():
                home.notice_taint()
            launch = equipment.furnish(sandbox, home, proxy, request, cwd, loan.env, loan.path)
            process = command.start(sandbox, launch._replace(joins_streams=is_job), freezable=is_job)
        if proxy:
            proxy.serve(process.listen(PROXY_PORT), process.connect)
        process.release()
        return proxy

    def _unconfined(self, command: Command, request: Request, cwd: str, is_job: bool) -> Proxy | None:
        folders, name = host_path(self.policy.known_roots()), request.argv[0]
        if (path := name if "/" in name else search(name, folders)) is None:
            raise FileNotFoundError(errno.ENOENT, "No such program on the server's PATH", name)
        if command.look((), self.keep_time, sees_all=True).private:
            self.taint(request)
        env = {"HOME": os.path.expanduser("~"), **_ENVIRONMENT}
        if proxy := self._proxy(command, request):
            folder = command.resources.enter_context(tempfile.TemporaryDirectory())
            for file, content in proxy.files(folder).items():
                Path(file).write_bytes(content)
            listener = socket.create_server(("127.0.0.1", 0))
            env |= {name: os.environ[name] for name in AUTHORITIES if name in os.environ}
            env |= proxy.environment(listener.getsockname()[1], folder)
            proxy.serve(listener)
        command.start_unconfined(Launch([path, *request.argv[1:]], cwd, _with_request(env, folders, request), is_job))
        return proxy

    def _proxy(self, command: Command, request: Request) -> Proxy | None:
        if self.net is None:
            return None
        from tacit.capabilities.commands.proxy import Proxy

        proxy = Proxy(self.net.gate, request.argv, before_passing=command.check)
        command.resources.callback(proxy.close)
        return proxy


class Equipment:
    """What a confined command is given beside the project."""

    def __init__(self, toolchain: Toolchain, tools: ToolSettings, program: str) -> None:
        self.toolchain, self.tools, self._program = toolchain, tools, program

    def furnish(
        self,
        sandbox: bubblewrap.Sandbox,
        home: Home,
        proxy: Proxy | None,
        request: Request,
        cwd: str,
        git_env: dict[str, str],
        git_path: str | None,
    ) -> Launch:
        toolchain, tools = self.toolchain, self.tools
        show_home_to_programs(sandbox)
        home.show_caches(tools.caches)
        if settings := tools.maven_settings(PROXY_PORT if proxy else None):
            home.show_file(".m2/settings.xml", settings)
        for path, content in (tools.files | toolchain.files | (proxy.files() if proxy else {})).items():
            sandbox.replace(path, content)
        env = {"HOME": HOME, **_ENVIRONMENT, **tools.env, **toolchain.env, **git_env}
        if proxy:
            env |= proxy.environment(PROXY_PORT) | {"JAVA_TOOL_OPTIONS": " ".join(proxy.java_options(PROXY_PORT))}
        name = request.argv[0]
        # A program's messages start with the name that it was called by.
        first = name if "/" in name or toolchain.is_plainly_found(name, self._program) else self._program
        first = f"{git_path}/git" if git_path and name == "git" else first
        folders = [*filter(None, [git_path]), *toolchain.path()]
        return Launch([first, *request.argv[1:]], cwd, _with_request(env, folders, request))


def _with_request(env: dict[str, str], path: list[str], request: Request) -> dict[str, str]:
    # What agent code adds comes last, so that it cannot change what `#!/usr/bin/env node` means.
    return env | request.env | {"PATH": ":".join(filter(None, [*path, request.env.get("PATH")]))}
