"""`request_exec`: programs, run with only the capabilities handed to them. docs/commands.md has the rules."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from tacit.capabilities.commands import forecast, rules
from tacit.capabilities.commands.abandoned import remove_abandoned
from tacit.capabilities.filesystem import FileEntry, FileSystem
from tacit.capabilities.network import Network
from tacit.contracts.capability import Capability, hidden, in_guest, mark, unlisted
from tacit.contracts.context import Classified, Context, Environment
from tacit.contracts.forecast import Forecast, Use
from tacit.guest.processes import CalledProcessError, ProcessResult

if TYPE_CHECKING:
    from tacit.capabilities.commands.jobs import RunningJob
    from tacit.capabilities.commands.request import Request

_no_shell = mark(hints={"argv": rules.BOTH_FORMS})
_habitual = unlisted("capture_output", "text", "universal_newlines", "encoding", "errors", "shell")


class RunOptions(TypedDict, total=False):
    cwd: str | FileEntry | None
    input: str | bytes | None
    env: dict[str, str] | None
    timeout: float | None
    check: bool
    capture_output: bool
    text: bool | None
    universal_newlines: bool | None
    encoding: str | None
    errors: str | None
    shell: bool


class StartOptions(TypedDict, total=False):
    cwd: str | FileEntry | None
    env: dict[str, str] | None
    ports: list[int]


class ClassifiedOptions(TypedDict, total=False):
    cwd: str | FileEntry | None
    input: str | bytes | Classified[str | bytes] | None
    env: dict[str, str] | None
    timeout: float | None


class Job(Capability):
    """A process that outlives its snippet, until stop(). Get it again with ex.job(id)."""

    id: int
    args: list[str]

    def __init__(self, context: Context, running: RunningJob) -> None:
        super().__init__(context)
        self.id, self.args, self._running = running.id, running.argv, running
        running.attend(context)

    def poll(self) -> int | None:
        return self._running.wait(self.context, 0)

    def wait(self, timeout: float | None = 30.0) -> int:
        if (status := self._running.wait(self.context, timeout)) is None:
            raise TimeoutError(f"job {self.id} is still running. Wait again, or stop() it.")
        return status

    def read(self) -> str:
        """Both streams, since the last read."""
        return self._running.read()

    @in_guest("tacit.guest.processes:wait_for")
    def wait_for(self, pattern: str, timeout: float | None = 30.0) -> str:
        """read() until the regular expression matches."""
        raise NotImplementedError

    @hidden
    def unread(self, known: int, timeout: float | None) -> tuple[str, int, int | None]:
        return self._running.unread(self.context, known, timeout)

    @hidden
    def mark_read(self, position: int) -> None:
        self._running.mark_read(position)

    def send(self, text: str | bytes) -> None:
        self._running.send(self.context, text.encode() if isinstance(text, str) else text)

    def stop(self) -> None:
        self._running.stop()


class Exec(Capability, request="request_exec"):
    """Like subprocess.run, with no shell. Output is text; env adds to a clean environment; $HOME lasts."""

    errors = (CalledProcessError,)

    def __init__(
        self, context: Context, commands: list[str] | str, *, fs: FileSystem | None = None, net: Network | None = None
    ) -> None:
        """Program names. They start in `fs`. With no `fs` they can only read, and with no `net` reach nothing."""
        from tacit.capabilities.commands.runner import Runner

        super().__init__(context)
        self._programs = list(dict.fromkeys([commands] if isinstance(commands, str) else commands))
        for program in self._programs:
            rules.check_name(program)
            context.require(rules.refuse_program(context, program))
        self._runner = Runner(context, self._programs, fs, net)

    @classmethod
    def prepare(cls, environment: Environment) -> None:
        remove_abandoned(environment)
        if environment.config.library_config.unconfined_commands:
            environment.warn(
                "unconfinedCommands is set: a command can read classified files, write anywhere and reach any host"
            )

    @classmethod
    def describe(cls, environment: Environment) -> str | None:
        return forecast.describe(environment)

    @classmethod
    def foresee(cls, environment: Environment, use: Use) -> Forecast:
        if use.operation == cls._request:
            return forecast.foresee_scope(environment, use)
        return forecast.foresee_run(environment, use) if "argv" in use.arguments else Forecast()

    @_no_shell
    @_habitual
    def run(self, argv: list[str | FileEntry], **options: Unpack[RunOptions]) -> ProcessResult:
        return self._run(argv, options)

    @_no_shell
    @_habitual
    def output(self, argv: list[str | FileEntry], **options: Unpack[RunOptions]) -> str:
        """run(...).stdout"""
        return self._run(argv, options).stdout

    @_no_shell
    def start(self, argv: list[str | FileEntry], **options: Unpack[StartOptions]) -> Job:
        """For a server or a watcher. It answers on the user's 127.0.0.1 at `ports`, as does request_network there."""
        from tacit.capabilities.commands.jobs import Jobs

        request = self._permitted(argv, options)
        return Job(self.context, self.context.shared(Jobs).start(self._runner, request))

    def job(self, id: int) -> Job:
        for job in (jobs := self._jobs()):
            if job.id == id:
                return Job(self.context, job)
        known = ", ".join(f"{job.id} ({job.argv[0]})" for job in jobs) or "none"
        raise LookupError(f"there is no job {id} whose program this scope names. It has: {known}")

    def jobs(self) -> list[Job]:
        return [Job(self.context, job) for job in self._jobs()]

    @_no_shell
    def run_classified(
        self, argv: list[str | FileEntry], **options: Unpack[ClassifiedOptions]
    ) -> Classified[ProcessResult]:
        """It sees classified files. Its writes are thrown away, and it reaches only classifiedHosts."""
        from tacit.capabilities.commands.classified import ClassifiedRun

        secret = given if isinstance(given := options.get("input"), Classified) else None
        request = self._permitted(argv, {**options, "input": None} if secret else options)
        return self.context.later(ClassifiedRun(self._runner, request).work, *filter(None, [secret]))

    def _run(self, argv: list[str | FileEntry], options: Mapping[str, Any]) -> ProcessResult:
        from tacit.capabilities.commands.running import run

        result = run(self._runner, self._permitted(argv, options))
        if options.get("check"):
            result.check_returncode()
        return result

    def _permitted(self, argv: list[str | FileEntry], options: Mapping[str, Any]) -> Request:
        from tacit.capabilities.commands.request import parse

        request = parse(argv, options)
        refusal = rules.refuse_line(self.context, request.argv)
        if {request.argv[0], os.path.basename(request.argv[0])} & {*self._programs}:
            self.context.require(refusal)
        if cause := rules.refuse_outside(self.context, self._programs, request.argv):
            raise PermissionError(cause)
        return request

    def _jobs(self) -> list[RunningJob]:
        from tacit.capabilities.commands.jobs import Jobs

        jobs = self.context.shared(Jobs).all()
        return [job for job in jobs if {job.argv[0], os.path.basename(job.argv[0])} & {*self._programs}]
