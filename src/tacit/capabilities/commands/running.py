"""`run`: a command that is waited for."""

from __future__ import annotations

import shlex
import time
from collections.abc import Callable
from contextlib import closing, suppress
from operator import attrgetter

from tacit.capabilities.commands import streams
from tacit.capabilities.commands.command import Command
from tacit.capabilities.commands.confined import Confined
from tacit.capabilities.commands.process import Process
from tacit.capabilities.commands.request import Request
from tacit.capabilities.commands.runner import Runner
from tacit.capabilities.commands.streams import Stream
from tacit.contracts.context import Context
from tacit.guest.processes import ProcessResult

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

        def meanwhile() -> float:
            progress()
            return command.seconds_held()

        is_in_time = wait(context, command.process, request, output, meanwhile)
        try:
            command.finish()
        finally:
            reports = [*command.take_reports(), *(proxy.take_denials() if proxy else ())]
            for report in reports[:_MAX_REPORTS]:
                context.tell(f"About a command: {report.rstrip('.')}.")
        command.check()
        result = result_of(context, command.process, request, output, reports, is_in_time)
        if result.returncode and command.stand_ins:
            said = result.stdout[-_LAST_WORDS:] + result.stderr[-_LAST_WORDS:]
            if note := command.stand_ins.explain(command.guard.masks_opened, said):
                context.tell(note)
        return result


def wait(
    context: Context,
    process: Process,
    request: Request,
    output: tuple[Stream, Stream],
    meanwhile: Callable[[], float] = lambda: 0,
) -> bool:
    """By the snippet's clock, which stops while the user is asked. `meanwhile` gives the seconds not to count."""
    last_moment, stopped = max(context.time_left() - request.timeout, 0), []

    def seconds_left() -> float:
        return context.time_left() - max(last_moment - meanwhile(), 0)

    def stop() -> None:
        stopped.append(True)
        process.kill()

    with context.on_stop(stop):
        return streams.pump(process, output, request.input, seconds_left) and not stopped


def result_of(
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
