"""A started process with all that it starts in turn, none of which outlives the server."""

from __future__ import annotations

import os
import signal
import subprocess
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import IO, NamedTuple

from tacit.capabilities.commands.linux import is_readable, open_process
from tacit.sandbox.lifeline import Lifeline


class Launch(NamedTuple):
    argv: Sequence[str]
    cwd: str
    env: dict[str, str]
    joins_streams: bool = False  # whether stderr goes to stdout


class Process:
    """Any thread may call any method. Someone must call `close`."""

    def __init__(self) -> None:
        self._resources = ExitStack()
        self._lock = threading.RLock()
        self._is_finished = False
        self.returncode: int | None = None  # after `finish`

    def _spawn(self, argv: Sequence[str], launch: Launch, **options: object) -> None:
        """On pipes of its own: the server's standard streams may be the protocol."""
        pipe = subprocess.PIPE
        errors = subprocess.STDOUT if launch.joins_streams else pipe
        self._popen: subprocess.Popen[bytes] = subprocess.Popen(  # type: ignore[call-overload]
            argv, stdin=pipe, stdout=pipe, stderr=errors, bufsize=0, start_new_session=True, **options
        )
        self._resources.enter_context(self._popen)
        assert self._popen.stdin and self._popen.stdout
        self.pid = self._popen.pid
        self.stdin: IO[bytes] = self._popen.stdin
        self.outputs: list[IO[bytes]] = [each for each in (self._popen.stdout, self._popen.stderr) if each]
        self.ended = open_process(self.pid)  # readable once it has
        self._resources.callback(os.close, self.ended)

    def has_ended(self, seconds: float | None = 0) -> bool:
        return self._is_finished or is_readable(self.ended, seconds)

    def kill(self) -> None:
        """Does not wait."""
        raise NotImplementedError

    def terminate(self) -> None:
        """Ask every process to leave."""
        raise NotImplementedError

    def freeze(self, frozen: bool) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """Kill what is left, and wait until it is gone. The pipes keep what they hold."""
        self.kill()
        with self._lock:
            if not self._is_finished:
                try:
                    self.returncode = self._reap()
                finally:
                    self._is_finished = True

    def _reap(self) -> int:
        return self._popen.wait()

    def close(self) -> None:
        with self._lock, self._resources:
            self.finish()


class Unconfined(Process):
    def __init__(self, launch: Launch) -> None:
        super().__init__()
        lifeline = Lifeline()
        try:
            self._spawn(launch.argv, launch, cwd=launch.cwd, env=launch.env, pass_fds=[lifeline.end])
        except BaseException:
            lifeline.cut()
            raise
        lifeline.tie(self.pid)
        self._resources.callback(lifeline.cut)

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    def terminate(self) -> None:
        self._signal(signal.SIGTERM)

    def freeze(self, frozen: bool) -> None:
        self._signal(signal.SIGSTOP if frozen else signal.SIGCONT)

    def _signal(self, number: int) -> None:
        with self._lock, suppress(ProcessLookupError):
            if not self._is_finished:  # the leader is not reaped yet, so the number is still ours
                os.killpg(self.pid, number)
