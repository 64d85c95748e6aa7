"""`run` and `run_classified`: a command that is waited for."""

from __future__ import annotations

import shlex
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from operator import attrgetter

from tacit.capabilities.commands import bubblewrap, caps, streams
from tacit.capabilities.commands.command import Command
from tacit.capabilities.commands.confined import Confined, Observer, SetupError
from tacit.capabilities.commands.home import Home
from tacit.capabilities.commands.process import Process
from tacit.capabilities.commands.request import Request
from tacit.capabilities.commands.runner import PROXY_PORT, Runner
from tacit.capabilities.commands.streams import Stream
from tacit.capabilities.commands.view import Access, View
from tacit.contracts.context import Classified, Context
from tacit.guest.processes import ProcessResult
from tacit.workspace.scan import Tree

_MAX_REPORTS = 10
_LAST_WORDS = 2000  # of each stream, to show where a command hung
_PROGRESS_SECONDS = 1.0


def run(runner: Runner, request: Request) -> ProcessResult:
    context, output = runner.context, (Stream(), Stream())
    command, proxy = runner.start(request)
    with closing(command):
        progress = Progress(
            context, command, request.argv, lambda: max(output, key=attrgetter("written_at")).last_line()
        )
        is_in_time = _wait(context, command.process, request, output, progress)
        try:
            command.finish()
        finally:
            reports = [*command.take_reports(), *(proxy.take_denials() if proxy else ())]
            for report in reports[:_MAX_REPORTS]:
                context.tell(f"About a command: {report.rstrip('.')}.")
        command.check()
        result = _result(context, command.process, request, output, reports, is_in_time)
        if result.returncode and command.stand_ins:
            said = result.stdout[-_LAST_WORDS:] + result.stderr[-_LAST_WORDS:]
            if note := command.stand_ins.explain(command.guard.masks_opened, said):
                context.tell(note)
        return result


def run_classified(
    runner: Runner, request: Request, given: Classified[str | bytes] | None
) -> Classified[ProcessResult]:
    """All that can be refused is settled now. What happens later, the model must not learn."""
    context, program, cwd = runner.context, runner.bubblewrap, runner.directory(request.cwd)
    if program is None:
        raise PermissionError("run_classified needs bubblewrap to hold the secrets in, and unconfinedCommands is set")
    equipment = runner.equip(request, cwd)
    installed = sorted(equipment.toolchain.folders)
    found = context.shared(Tree).scan(installed, runner.keep_time)
    accesses = [Access.SCRATCH] * bubblewrap.has_overlays(program) + [Access.READ]
    views = [View(runner.policy, found, runner.roots, installed, each, shows_secrets=True) for each in accesses]
    if views[0].private:
        runner.taint(request)
    proxy = None
    if runner.net:
        from tacit.capabilities.commands.proxy import Proxy

        proxy = Proxy(runner.net.gate, request.argv, classified=True)

    def attempt(view: View, request: Request) -> ProcessResult:
        limits, output = _Capped(caps.Caps(context.config)), (Stream(), Stream())
        with ExitStack() as stack:
            sandbox = stack.enter_context(bubblewrap.Sandbox(program, memory=limits.caps.memory))
            sandbox.lay_out(view.mounts, [], equipment.toolchain.links | equipment.tools.links)
            launch = equipment.furnish(sandbox, Home(context, sandbox, lasting=False), proxy, request, cwd, {}, None)
            process = stack.enter_context(closing(sandbox.start(launch, limits, freezable=True, lockless=True)))
            listener = stack.enter_context(process.listen(PROXY_PORT)) if proxy else None
            process.release()
            if proxy and listener:
                stack.callback(proxy.close)
                proxy.serve(listener, process.connect)
            with context.on_freeze(process.freeze):
                is_in_time = _wait(context, process, request, output)
            process.finish()
            reports = [*limits.reports, *(proxy.take_denials() if proxy else ())]
            return _result(context, process, request, output, reports, is_in_time)

    def work(data: str | bytes = request.input) -> ProcessResult:
        whole = request._replace(
            input=data.encode(request.encoding, "surrogateescape") if isinstance(data, str) else data
        )
        for view in views[:-1]:
            with suppress(SetupError):  # no overlay can be laid over a folder with a mount in it
                return attempt(view, whole)
        return attempt(views[-1], whole)

    return context.later(work, *filter(None, [given]))


def _wait(
    context: Context,
    process: Process,
    request: Request,
    output: tuple[Stream, Stream],
    meanwhile: Callable[[], None] = lambda: None,
) -> bool:
    """By the snippet's clock, which stops while the user is asked."""
    last_moment, stopped = max(context.time_left() - request.timeout, 0), []

    def seconds_left() -> float:
        meanwhile()
        return context.time_left() - last_moment

    def stop() -> None:
        stopped.append(True)
        process.kill()

    with context.on_stop(stop):
        return streams.pump(process, output, request.input, seconds_left) and not stopped


def _result(
    context: Context,
    process: Process,
    request: Request,
    output: tuple[Stream, Stream],
    reports: list[str],
    is_in_time: bool,
) -> ProcessResult:
    streams.drain(process, output)
    if isinstance(process, Confined) and is_in_time:
        process.require_success(output[1].text)
    if len(reports) > _MAX_REPORTS:
        reports = [*reports[:_MAX_REPORTS], "and more of the same"]
    notes = "".join(f"tacit: {report}\n" for report in reports)
    if not is_in_time:
        line = shlex.join(request.argv)[:200]
        when = f"after {request.timeout:g} seconds" if context.time_left() > 0 else "with its snippet"
        said = filter(None, (text.strip()[-_LAST_WORDS:] for text in (*(each.text() for each in output), notes)))
        raise TimeoutError("\n".join([f"Command {line!r} timed out {when}, and was killed.", *said]))
    stdout, stderr = (stream.text(request.encoding, request.errors) for stream in output)
    stderr += "\n" if notes and stderr and not stderr.endswith("\n") else ""
    assert process.returncode is not None
    return ProcessResult(process.returncode, stdout, stderr + notes, request.argv)


class Progress:
    """Call it often. Once a second, it shows a command's latest line."""

    def __init__(self, context: Context, command: Command, argv: list[str], latest: Callable[[], str]) -> None:
        self._context, self._command, self._name, self._latest = context, command, shlex.join(argv[:3])[:40], latest
        self._started = self._shown = time.monotonic()

    def __call__(self) -> None:
        if (now := time.monotonic()) >= self._shown + _PROGRESS_SECONDS:
            self._shown, line = now, self._latest()
            with suppress(OSError):  # it is being stopped
                self._command.check()
                self._context.progress(f"{self._name} ({now - self._started:.0f} s){line and ': '}{line}")


class _Capped(Observer):
    def __init__(self, limits: caps.Caps) -> None:
        self.caps = limits
        self.reports: list[str] = []

    def attach(self, process: Confined) -> None:
        self._process = process
        self.caps.prepare(process.first_pid)

    def patience(self) -> float:
        return caps.INTERVAL

    def tick(self) -> None:
        if not self.reports and self._process.members and (report := self.caps.exceeded(self._process.members)):
            self.reports.append(report)
            self._process.kill()
