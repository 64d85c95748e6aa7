"""Commands that outlive their snippet. Each has a thread that collects its output, and finishes it when it ends."""

from __future__ import annotations

import codecs
import itertools
import math
import os
import select
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from tacit.capabilities.commands import rules, streams
from tacit.capabilities.commands.confined import Confined
from tacit.capabilities.commands.ports import Port
from tacit.capabilities.commands.request import Request
from tacit.capabilities.commands.runner import Runner
from tacit.capabilities.commands.running import Progress
from tacit.capabilities.network.ports import HeldPorts
from tacit.contracts.context import Context, Environment

MAX_RUNNING = 16
_MAX_ENDED = 64
_MAX_UNREAD = 2**20  # characters: the latest
_GRACE_SECONDS = 2.0  # after SIGTERM
_LEFTOVER_SECONDS = 1.0  # a protected path that a job makes is taken away after this


class Jobs:
    """`environment.shared(Jobs)`."""

    def __init__(self, environment: Environment) -> None:
        self._lock, self._numbers = threading.Lock(), itertools.count(1)
        self._jobs: list[RunningJob] = []

    def all(self) -> list[RunningJob]:
        return list(self._jobs)

    def start(self, runner: Runner, request: Request) -> RunningJob:
        for port in sorted(request.ports):
            if not 1024 <= port < 65536:
                raise ValueError(f"a job's ports run from 1024 to 65535, so {port} is not one")
            runner.context.require_untainted(f"offering port {port}")
            runner.context.require(rules.refuse_port(runner.context, port))
        if len(running := [job for job in self._jobs if job.status is None]) >= MAX_RUNNING:
            raise PermissionError(f"{len(running)} jobs are running, which is the most. Stop one: see ex.jobs().")
        job = RunningJob(runner, request, self._numbers.__next__)
        with self._lock:
            old = [each for each in self._jobs if each.status is not None][:-_MAX_ENDED]
            self._jobs = [*(each for each in self._jobs if each not in old), job]
        return job

    def close(self) -> None:
        for job in self._jobs:
            job.stop(gently=False)


class RunningJob:
    def __init__(self, runner: Runner, request: Request, number: Callable[[], int]) -> None:
        context, self.argv, ports = runner.context, request.argv, request.ports
        self.status: int | None = None  # set last, when its changes have been dealt with
        self._settling = threading.RLock()
        self._changed = threading.Condition()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unread, self._position = "", 0  # which counts all characters so far
        self._notes: list[str] = []
        self._is_stopped = False
        self._left_since: float | None = None
        with ExitStack() as stack:
            self._ports: list[Port] = []
            stack.callback(self._close_ports)
            for number_of_port in ports:
                if runner.bubblewrap:
                    self._ports.append(Port(context, number_of_port))
                else:  # it listens on the user's loopback by itself
                    stack.enter_context(context.shared(HeldPorts).holding(number_of_port))
            self._command, self._proxy = runner.start(request, is_job=True)
            stack.callback(self._command.close)
            self._process = self._command.process
            stack.enter_context(context.outlasting(self._freeze))
            if ports:
                stack.enter_context(context.on_taint(self._withdraw_ports))
                context.require_untainted(f"offering port {min(ports)}")  # its own start may have tainted
            if isinstance(self._process, Confined):
                for port in self._ports:
                    port.serve(self._process.connect, self._command.check)
            self.id, self._resources = number(), stack.pop_all()
        os.set_blocking(self._process.stdin.fileno(), False)
        self._thread = threading.Thread(target=self._run, name="tacit-job", daemon=True)
        self._thread.start()

    def attend(self, context: Context) -> None:
        """Until this snippet ends, the job's changes go into its entry, and its questions to its user."""
        self._command.attend(context)
        context.for_snippet(_Attended).jobs.add(self)

    def leave(self, context: Context) -> None:
        with self._settling:
            if self.status is None:
                self._command.attend(context)
                self._settle()
            self._command.attend(None)
            notes, self._notes = self._notes, []
        for note in notes:
            context.tell(note)

    def wait(self, context: Context, seconds: float | None) -> int | None:
        self._wait_until(context, seconds, lambda: False)
        return self.status

    def read(self) -> str:
        text, position, _ = self._checked()
        self.mark_read(position)
        return text

    def unread(self, context: Context, known: int, seconds: float | None) -> tuple[str, int, int | None]:
        """Once there is more than up to the position `known`. With the new position, and the status."""
        self._wait_until(context, seconds, lambda: self._position > known)
        return self._checked()

    def mark_read(self, position: int) -> None:
        with self._changed:
            left = max(self._position - position, 0)
            self._unread = self._unread[-left:] if left else ""

    def send(self, context: Context, data: bytes) -> None:
        unsent = memoryview(data)
        while unsent:
            with self._settling:  # which keeps the pipe open
                if self.status is not None:
                    raise BrokenPipeError(f"job {self.id} has ended, with status {self.status}")
                unsent = unsent[streams.send(self._process.stdin.fileno(), unsent) :]
                poll = select.poll()
                poll.register(self._process.stdin, select.POLLOUT)
            if unsent and not poll.poll(50) and context.time_left() <= 0:
                raise TimeoutError(f"job {self.id} does not read its input")

    def stop(self, *, gently: bool = True) -> None:
        self._is_stopped = True
        if gently:
            self._process.terminate()
            self._thread.join(_GRACE_SECONDS)
        self._process.kill()
        self._thread.join()

    def add(self, chunk: bytes) -> None:
        self._append(self._decoder.decode(chunk))

    def _append(self, text: str) -> None:
        with self._changed:
            self._unread += text
            self._position += len(text)
            if len(self._unread) > 2 * _MAX_UNREAD:
                self._unread = f"[tacit: earlier output was dropped]\n{self._unread[-_MAX_UNREAD:]}"
            self._changed.notify_all()

    def _checked(self) -> tuple[str, int, int | None]:
        with self._changed:
            taken = self._unread, self._position, self.status
        if taken[2] is None:
            try:
                self._command.check()
            except OSError:  # its thread is about to withhold the output, and to say why
                self._thread.join()
                return self._checked()
        return taken

    def _wait_until(self, context: Context, seconds: float | None, is_enough: Callable[[], bool]) -> None:
        if seconds is not None and math.isnan(seconds):
            raise ValueError("timeout must be a number of seconds, or None")
        last_moment = max(context.time_left() - (math.inf if seconds is None else seconds), 0)
        progress = Progress(context, self._command, self.argv, lambda: streams.last_line(self._unread))
        while self.status is None and not is_enough() and (left := context.time_left() - last_moment) > 0:
            with self._changed:
                self._changed.wait_for(lambda: self.status is not None or is_enough(), min(left, 0.1))
            progress()

    def _run(self) -> None:
        command, process = self._command, self._process
        try:
            with self._resources:
                streams.pump(process, [self], None, self._look_after)
                self._close_ports()
                process.finish()
                streams.drain(process, [self])
                self._settling.acquire()
                try:
                    command.finish()
                finally:
                    self._withhold_if_exposed()
                if isinstance(process, Confined):
                    process.require_success(lambda: self._unread)
                if process.returncode and command.stand_ins and not self._is_stopped:
                    self._notes += filter(None, [command.stand_ins.explain(command.guard.masks_opened, self._unread)])
        except OSError as error:
            command.reports.append(str(error))
        finally:
            self._pass_on_reports()
            with self._changed:
                self.status = 1 if process.returncode is None else process.returncode
                self._changed.notify_all()
            with suppress(RuntimeError):  # it failed before it had the lock
                self._settling.release()

    def _withhold_if_exposed(self) -> None:
        try:
            self._command.check()
        except OSError:
            with self._changed:
                self._unread = ""
            raise

    def _look_after(self) -> float:
        if not self._command.guard.has_left_something:
            self._left_since = None
        elif self._left_since is None:
            self._left_since = time.monotonic()
        elif time.monotonic() > self._left_since + _LEFTOVER_SECONDS:
            self._settle()
        self._pass_on_reports()
        return math.inf

    def _settle(self) -> None:
        with self._settling:
            try:
                self._command.settle()
            except OSError as error:
                self._command.reports.append(str(error))
            self._pass_on_reports()

    def _pass_on_reports(self) -> None:
        for report in (*self._command.take_reports(), *(self._proxy.take_denials() if self._proxy else ())):
            self._append(f"\ntacit: {report}\n")
            self._notes = [*self._notes[-9:], f"About job {self.id}: {report.rstrip('.')}."]

    def _freeze(self, frozen: bool) -> None:
        if not frozen and isinstance(self._process, Confined):
            self._process.drop_file_events()
        self._command.freeze(frozen)

    def _withdraw_ports(self) -> None:
        self._close_ports()
        self._command.reports.append("its ports were closed, because the conversation is now tainted")

    def _close_ports(self) -> None:
        for port in self._ports:
            port.close()


class _Attended:
    """`context.for_snippet(_Attended)`: the jobs that a snippet has a handle of."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.jobs: set[RunningJob] = set()

    def ended(self) -> None:
        for job in self.jobs:
            job.leave(self._context)
