"""A finished command, as agent code holds it. The names and their behaviour are subprocess's."""

from __future__ import annotations

import re
import shlex
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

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


def wait_for(remote: Callable[..., Any], pattern: str | re.Pattern[str], timeout: float | None) -> str:
    """`Job.wait_for`. If it raises, the output stays unread."""
    expression, position = re.compile(pattern, 0 if isinstance(pattern, re.Pattern) else re.MULTILINE), -1
    deadline = None if timeout is None else time.monotonic() + timeout
    while True:
        left = None if deadline is None else max(deadline - time.monotonic(), 0.0)
        text, position, status = remote("unread", known=position, timeout=left)
        if expression.search(text):
            remote("mark_read", position=position)
            return str(text)
        said = f" It said:\n{text[-_QUOTED_OUTPUT:]}" if text.strip() else " It has said nothing."
        if status is not None:
            raise ChildProcessError(f"the job ended with status {status}, and never said {expression.pattern!r}.{said}")
        if left == 0:
            raise TimeoutError(f"the job has not said {expression.pattern!r} after {timeout:g} seconds.{said}")
