"""A finished command, as agent code holds it. The names and their behaviour are subprocess's."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, field

_QUOTED_OUTPUT = 2000


@dataclass(frozen=True)
class ProcessResult:
    returncode: int
    stdout: str
    stderr: str
    args: list[str] = field(default_factory=list, repr=False, compare=False)

    def check_returncode(self) -> None:
        if self.returncode:
            said = (self.stderr.strip() or self.stdout.strip())[-_QUOTED_OUTPUT:]
            error = CalledProcessError(
                f"Command {shlex.join(self.args)[:200]!r} returned non-zero exit status {self.returncode}."
                + (said and f"\n{said}")
            )
            error.returncode, error.cmd, error.stdout, error.stderr = (
                self.returncode,
                self.args,
                self.stdout,
                self.stderr,
            )
            raise error


class CalledProcessError(Exception):
    """From check=True. It has .returncode, .stdout and .stderr."""

    returncode = 1
    cmd: list[str] | None = None
    stdout = stderr = ""

    @property
    def output(self) -> str:
        return self.stdout
