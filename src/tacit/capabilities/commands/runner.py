"""Takes a permitted command from its request to a running process."""

from __future__ import annotations

import errno
import os
import shlex
import socket
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from tacit.capabilities.commands import bubblewrap
from tacit.capabilities.commands.caps import Caps
from tacit.capabilities.commands.command import Command, with_retries
from tacit.capabilities.commands.confined import SetupError
from tacit.capabilities.commands.equipment import ENVIRONMENT, PROXY_PORT, Equipment, with_request
from tacit.capabilities.commands.home import Home
from tacit.capabilities.commands.ports import lead_to_local_ports
from tacit.capabilities.commands.process import Launch
from tacit.capabilities.commands.request import Request
from tacit.capabilities.commands.toolchain import AUTHORITIES, host_path, search
from tacit.capabilities.filesystem import FileSystem
from tacit.capabilities.network import Network
from tacit.contracts.context import Context
from tacit.workspace.locks import Locks
from tacit.workspace.policy import PathPolicy
from tacit.workspace.trails import inside

if TYPE_CHECKING:
    from tacit.capabilities.commands.proxy import Proxy


class Runner:
    """For one scope."""

    def __init__(self, context: Context, programs: Sequence[str], fs: FileSystem | None, net: Network | None) -> None:
        self.context, self._programs, self.net = context, programs, net
        self.policy = policy = context.shared(PathPolicy)
        self.roots = (fs.root_path,) if fs else policy.usable_roots(context)
        self.writable = bool(fs and not fs.read_only)
        self._overlays = True
        is_confined = not context.config.library_config.unconfined_commands
        self.bubblewrap = bubblewrap.find(policy.known_roots()) if is_confined else None

    def start(self, request: Request, *, is_job: bool = False) -> tuple[Command, Proxy | None]:
        """The caller must close the command."""
        return with_retries(lambda: self._attempt(request, is_job))

    def _attempt(self, request: Request, is_job: bool) -> tuple[Command, Proxy | None]:
        context, cwd = self.context, self.directory(request.cwd)
        command = Command(context, self.roots, shlex.join(request.argv)[:200], writable=self.writable)
        command.attend(context)
        command.on_private = lambda: self.taint(request)
        with ExitStack() as failing, ExitStack() as starting:
            failing.callback(command.close)
            holder = starting if is_job else command.resources
            holder.enter_context(context.shared(Locks).commands_running(context.time_left()))
            start = self._confined if self.bubblewrap else self._unconfined
            try:
                proxy = start(command, request, cwd, is_job)
            except SetupError as error:  # a cache can lie on a file system that takes no overlay
                self._overlays &= "overlay" not in error.cause
                raise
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
                f"cwd {cwd[:200]!r} is classified, so no command starts there. Start in another folder."
            )
        return real

    def taint(self, request: Request) -> None:
        self.context.taint(f"running {request.argv[0]} where it could read private files")

    def keep_time(self) -> None:
        if self.context.time_left() <= 0:
            raise TimeoutError("time ran out while looking for the files to hide from a command")

    def equip(self, request: Request, cwd: str) -> Equipment:
        return Equipment(self.context, self.roots, self._programs, request, cwd, has_network=bool(self.net))

    def _confined(self, command: Command, request: Request, cwd: str, is_job: bool) -> Proxy | None:
        assert self.bubblewrap
        context, equipment = self.context, self.equip(request, cwd)
        if command.look(equipment.toolchain.folders, self.keep_time).private:
            self.taint(request)
        with bubblewrap.Sandbox(
            self.bubblewrap, memory=Caps(context.config).memory, overlays=self._overlays
        ) as sandbox:
            command.confine(sandbox, equipment.links)
            names_git = "git" in map(os.path.basename, self._programs)
            loan = command.borrow_git(sandbox, context, request.argv, names_git=names_git)
            loan.has_network = bool(self.net)
            proxy = self._proxy(command, request)
            home = command.resources.enter_context(Home(context, sandbox, lasting=not context.is_tainted()))
            command.take_back_home = home.take_back_since
            command.resources.enter_context(context.on_taint(home.notice_taint))
            if context.is_tainted():
                home.notice_taint()
            launch = equipment.furnish(sandbox, home, proxy, loan)
            process = command.start(sandbox, launch._replace(joins_streams=is_job), freezable=is_job)
        if proxy and self.net:
            own = {PROXY_PORT, *request.ports}
            led_in = set(lead_to_local_ports(self.net.gate, process, own, proxy.connections, command.check))
            # The proxy must not take one of those for the command's own server, or it would add no credential.
            proxy.serve(process.listen(PROXY_PORT), lambda port: None if port in led_in else process.connect(port))
        process.release()
        return proxy

    def _unconfined(self, command: Command, request: Request, cwd: str, is_job: bool) -> Proxy | None:
        folders, name = host_path(self.policy.known_roots()), request.argv[0]
        if (path := name if "/" in name else search(name, folders)) is None:
            raise FileNotFoundError(errno.ENOENT, "No such program on the server's PATH", name)
        if command.look((), self.keep_time, sees_all=True).private:
            self.taint(request)
        env = {"HOME": os.path.expanduser("~"), **ENVIRONMENT}
        if proxy := self._proxy(command, request):
            folder = command.resources.enter_context(tempfile.TemporaryDirectory())
            for file, content in proxy.files(folder).items():
                Path(file).write_bytes(content)
            listener = socket.create_server(("127.0.0.1", 0))
            env |= {name: os.environ[name] for name in AUTHORITIES if name in os.environ}
            env |= proxy.environment(listener.getsockname()[1], folder)
            proxy.serve(listener)
        command.start_unconfined(Launch([path, *request.argv[1:]], cwd, with_request(env, [*folders], request), is_job))
        return proxy

    def _proxy(self, command: Command, request: Request) -> Proxy | None:
        if self.net is None:
            return None
        from tacit.capabilities.commands.proxy import Proxy

        proxy = Proxy(self.net.gate, request.argv, before_passing=command.check)
        command.resources.callback(proxy.close)
        return proxy
