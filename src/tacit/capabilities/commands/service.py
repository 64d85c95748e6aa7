"""A long-lived process of the user's choosing, such as a gateway's server, under the same masks as commands."""

from __future__ import annotations

import os
import shlex
import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from functools import partial

from tacit.capabilities.commands import bubblewrap
from tacit.capabilities.commands.command import Command, with_retries
from tacit.capabilities.commands.confined import Confined
from tacit.capabilities.commands.home import HOME, list_of_users
from tacit.capabilities.commands.paths import remove_changed
from tacit.capabilities.commands.process import Launch
from tacit.capabilities.commands.tool_settings import ToolSettings
from tacit.capabilities.commands.toolchain import SYSTEM, Toolchain
from tacit.capabilities.commands.unattended import unattended
from tacit.contracts.context import Context, Environment
from tacit.workspace.policy import PathPolicy
from tacit.workspace.trails import inside, outermost

_RUNTIMES = {"npx": ("node", "npm"), "pnpx": ("node", "pnpm"), "uvx": ("uv", "python3"), "uv": ("python3",)}


class Service:
    """It has the host's network, can write the allowed roots, and sees `readable` and `writable` besides.

    `home` is a folder of its own, which is made if need be. Any thread may call any method.
    """

    def __init__(
        self,
        environment: Environment,
        argv: Sequence[str],
        *,
        env: Mapping[str, str],
        home: str,
        cwd: str | None = None,
        readable: Collection[str] = (),
        writable: Collection[str] = (),
        shows_private: bool = False,
    ) -> None:
        self._environment, self._policy = environment, environment.shared(PathPolicy)
        self._argv, self._env, self._cwd = list(argv), env, os.path.realpath(cwd or os.getcwd())
        self._readable, self._writable, self._shows_private = readable, writable, shows_private
        self._program = bubblewrap.find(self._policy.known_roots())
        os.makedirs(home, 0o700, exist_ok=True)
        self._home = os.path.realpath(home)
        self._lock = threading.RLock()
        self._is_closed = False
        self._command, self._process = with_retries(self._start)
        self.pid, self.stdin, (self.stdout, self.stderr) = self._process.pid, self._process.stdin, self._process.outputs

    @property
    def exposed(self) -> str | None:
        """The secret that came into its sight, for which it was killed. What it has said since must be dropped."""
        guard = self._command.guard
        return None if guard.catch_up() else guard.exposed or str(guard.trouble)

    @property
    def sees_private(self) -> bool:
        self._command.guard.catch_up()
        return self._shows_private and bool(self._command.view.private or self._command.guard.private)

    def is_stale(self) -> bool:
        """Whether it should be started again, to have the masks that a command would have now."""
        return bool(self.exposed) or self._command.guard.is_outdated

    def wait(self, seconds: float | None = None) -> int | None:
        if self._process.has_ended(seconds):
            self._process.finish()
        return self._process.returncode

    def freeze(self, frozen: bool) -> None:
        self._command.freeze(frozen)

    def settle(self, context: Context) -> None:
        """Put what it has changed in the roots into this snippet's history, and take away what it may not leave."""
        with self._lock:
            self._command.attend(context)
            try:
                if not self._is_closed:
                    self._command.finish() if self.exposed or self._process.has_ended() else self._command.settle()
            finally:
                self._command.attend(None)
                for report in self._command.take_reports():
                    context.tell(f"About a server: {report}.")

    def close(self) -> None:
        self._process.kill()
        with self._lock:
            self._is_closed = True
            self._command.close()

    def _start(self) -> tuple[Command, Confined]:
        policy, title = self._policy, shlex.join(self._argv)[:200]
        roots = outermost([*policy.roots, *filter(os.path.exists, map(os.path.realpath, self._writable))])
        toolchain = Toolchain(policy, roots, (), self._env.get("PATH"))
        program = toolchain.locate(self._argv[0], self._cwd)
        toolchain.show_program(os.path.join(self._cwd, program))
        toolchain.include_installed(_RUNTIMES.get(os.path.basename(program), ()))
        tools = ToolSettings([program, "pip"], policy.known_roots())
        for path in (*self._readable, *tools.shown, "/etc/resolv.conf"):
            toolchain.show(os.path.abspath(path))
        toolchain.show_authorities()
        named = [*roots, *map(os.path.realpath, self._readable)]
        whole = [path for path in named if os.path.isdir(path) and not inside(path, [*policy.known_roots(), *SYSTEM])]
        command = Command(self._environment, roots, title, writable=True, is_agents=False)
        with ExitStack() as failing, bubblewrap.Sandbox(self._program, host_network=True) as sandbox:
            failing.callback(command.close)
            command.look(toolchain.folders, whole=whole, hides_private=not self._shows_private)
            command.confine(sandbox, toolchain.links)
            # It is told that there is no taint, so that git shows it no private history.
            with unattended(self._environment, command.reports.append, is_tainted=False) as context:
                loan = command.borrow_git(sandbox, context, self._argv, names_git=False)
            shown = {mount.target for mount in loan.mounts}.union(roots)
            for path in {f"{folder}/.git" for folder in command.found.repositories} - shown:
                if inside(path, roots) and os.path.isdir(path) and not os.path.islink(path):
                    sandbox.empty(path)
            sandbox.bind(self._home, HOME, writable=True)
            command.take_back_home = partial(remove_changed, self._home)
            for path, content in (list_of_users() | tools.files | toolchain.files).items():
                sandbox.replace(path, content)
            env = {"LANG": "C.UTF-8", **tools.env, **toolchain.env, **loan.env, **self._env, "HOME": HOME}
            env["PATH"] = ":".join([*filter(None, [loan.path]), self._env.get("PATH") or ":".join(toolchain.path())])
            cwd = self._cwd if inside(self._cwd, [*roots, *toolchain.folders]) else HOME
            process = command.start(sandbox, Launch([program, *self._argv[1:]], cwd, env), freezable=True)
            process.release()
            failing.pop_all()
        return command, process
