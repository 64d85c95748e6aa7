"""`request_exec`: programs, run with only the capabilities handed to them. docs/commands.md has the rules."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypedDict, Unpack

from tacit.capabilities.commands import forecast, rules
from tacit.capabilities.filesystem import FileEntry, FileSystem
from tacit.capabilities.network import Network
from tacit.contracts.capability import Capability, unlisted
from tacit.contracts.context import Context, Environment
from tacit.contracts.forecast import Forecast, Use
from tacit.guest.processes import CalledProcessError, ProcessResult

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


class Exec(Capability, request="request_exec"):
    """Like subprocess.run, with no shell. Output is text; timeout is 30 s; env adds to a clean environment."""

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
            rules.enforce(rules.refuse_program(context, program))
        self._runner = Runner(context, self._programs, fs, net)

    @classmethod
    def prepare(cls, environment: Environment) -> None:
        if environment.config.library_config.unconfined_commands:
            environment.warn(
                "unconfinedCommands is set: a command can read classified files, write anywhere and reach any host"
            )

    @classmethod
    def describe(cls, environment: Environment) -> str:
        return forecast.describe(environment)

    @classmethod
    def foresee(cls, environment: Environment, use: Use) -> Forecast:
        foresee = forecast.foresee_scope if use.operation == cls._request else forecast.foresee_run
        return foresee(environment, use)

    @_habitual
    def run(self, argv: list[str | FileEntry], **options: Unpack[RunOptions]) -> ProcessResult:
        return self._run(argv, options)

    @_habitual
    def output(self, argv: list[str | FileEntry], **options: Unpack[RunOptions]) -> str:
        """run(...).stdout"""
        return self._run(argv, options).stdout

    def _run(self, argv: list[str | FileEntry], options: Mapping[str, Any]) -> ProcessResult:
        from tacit.capabilities.commands.request import parse

        request = parse(argv, options)
        if request.argv[0] not in self._programs:
            named = ", ".join(self._programs) or "no command"
            raise PermissionError(
                f"{request.argv[0][:100]!r} is outside this scope, which names {named}. Add it to request_exec."
            )
        rules.enforce(rules.refuse_line(self.context, request.argv))
        result = self._runner.run(request)
        if options.get("check"):
            result.check_returncode()
        return result
