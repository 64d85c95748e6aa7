"""`run_classified`: a command that sees the secrets. Nothing of how it goes may reach the model."""

from __future__ import annotations

import threading
from contextlib import ExitStack, closing, suppress
from typing import TYPE_CHECKING

from tacit.capabilities.commands import bubblewrap, caps
from tacit.capabilities.commands.confined import Confined, Observer, SetupError
from tacit.capabilities.commands.equipment import PROXY_PORT
from tacit.capabilities.commands.home import Home
from tacit.capabilities.commands.request import Request
from tacit.capabilities.commands.runner import Runner
from tacit.capabilities.commands.running import result_of, wait
from tacit.capabilities.commands.streams import Stream
from tacit.capabilities.commands.view import Access, View
from tacit.guest.processes import ProcessResult
from tacit.workspace.scan import Tree

if TYPE_CHECKING:
    from tacit.capabilities.commands.proxy import Proxy


class _InterruptedError(Exception):
    """A call came while the sandbox was being made, and may have moved what was to be mounted."""


class ClassifiedRun(Observer):
    """Making it settles all that can be refused. `work` is for `Context.later`."""

    def __init__(self, runner: Runner, request: Request) -> None:
        if runner.bubblewrap is None:
            raise PermissionError(
                "run_classified needs bubblewrap to hold the secrets in, and unconfinedCommands is set"
            )
        self._context, self._program, self._request = runner.context, runner.bubblewrap, request
        self._equipment = runner.equip(request, runner.directory(request.cwd))
        installed = sorted(self._equipment.toolchain.folders)
        found = self._context.shared(Tree).scan(installed, runner.keep_time)
        accesses = [Access.SCRATCH] * bubblewrap.has_overlays(self._program) + [Access.READ]
        self._views = [
            View(runner.policy, found, runner.roots, installed, each, shows_secrets=True) for each in accesses
        ]
        if self._views[0].private:
            runner.taint(request)
        self._proxy: Proxy | None = None
        if runner.net:
            from tacit.capabilities.commands import proxy

            self._proxy = proxy.Proxy(runner.net.gate, request.argv, classified=True)
        self._caps = caps.Caps(self._context.config)
        self._reports: list[str] = []
        self._lock = threading.Lock()
        self._is_frozen = self._was_frozen = self._is_running = False

    def work(self, given: str | bytes | None = None) -> ProcessResult:
        if given is not None:
            data = given.encode(self._request.encoding, "surrogateescape") if isinstance(given, str) else given
            self._request = self._request._replace(input=data)
        with self._context.on_freeze(self._freeze):  # so that no call waits for its start, or for its end
            for view in self._views[:-1]:
                with suppress(SetupError):  # no overlay can be laid over a folder with a mount in it
                    return self._run(view)
            return self._run(self._views[-1])

    def _run(self, view: View) -> ProcessResult:
        while True:
            self._context.pace(0)
            with self._lock:
                self._was_frozen = self._is_frozen
            with suppress(_InterruptedError):
                return self._attempt(view)

    def _attempt(self, view: View) -> ProcessResult:
        context, proxy, output = self._context, self._proxy, (Stream(), Stream())
        overlays = view is not self._views[-1]
        with ExitStack() as stack:
            sandbox = stack.enter_context(
                bubblewrap.Sandbox(self._program, memory=self._caps.memory, overlays=overlays)
            )
            sandbox.lay_out(view.mounts, [], self._equipment.links)
            launch = self._equipment.furnish(sandbox, Home(context, sandbox, lasting=False), proxy)
            process = stack.enter_context(closing(sandbox.start(launch, self, freezable=True, sealed=True)))
            listener = stack.enter_context(process.listen(PROXY_PORT)) if proxy else None
            process.release()
            if proxy and listener:
                stack.callback(proxy.close)
                proxy.serve(listener, process.connect)
            is_in_time = wait(context, process, self._request, output)
            process.finish()
            context.pace(sum(map(len, output)))
            reports = [*self._reports, *(proxy.take_denials() if proxy else ())]
            return result_of(context, process, self._request, output, reports, is_in_time)

    def _freeze(self, frozen: bool) -> None:
        with self._lock:
            self._is_frozen = frozen
            self._was_frozen |= frozen
            if self._is_running:
                self._process.freeze_at_once(frozen)

    def attach(self, process: Confined) -> None:
        self._process = process
        self._caps.prepare(process.first_pid)

    def on_start(self) -> None:
        with self._lock:
            if self._was_frozen:
                raise _InterruptedError
            self._is_running = True

    def patience(self) -> float:
        return caps.INTERVAL

    def tick(self) -> None:
        members = None if self._is_frozen or self._reports else self._process.members
        if members and (report := self._caps.exceeded(members)):
            self._reports.append(report)
            self._process.kill()
