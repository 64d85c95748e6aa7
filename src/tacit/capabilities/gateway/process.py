"""A server that is given by `command`. The SDK is not imported here, so that it loads while the server does."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import subprocess
from collections.abc import AsyncIterator, Sequence
from typing import IO, TYPE_CHECKING, NamedTuple, TypeAlias

from tacit.sandbox.lifeline import Lifeline

if TYPE_CHECKING:
    from tacit.capabilities.commands.service import Service
    from tacit.contracts.context import Context

MAX_MESSAGE = 64 * 2**20
THREAD_NAME = "tacit-gateway"
EXIT_SECONDS = 3
_GRACE_SECONDS = 0.5  # for the server to leave when its input ends, and again after SIGTERM
_LAST_WORDS = 2000


class Unconfined:
    """For `confined: false`. Its process group dies with Tacit."""

    exposed, sees_private = None, False

    def __init__(self, argv: Sequence[str], env: dict[str, str], cwd: str | None) -> None:
        self._lifeline, pipe = Lifeline(), subprocess.PIPE
        try:
            self._popen = popen = subprocess.Popen(
                argv, 0, None, pipe, pipe, pipe, cwd=cwd, env=env, pass_fds=[self._lifeline.end], start_new_session=True
            )
        except BaseException:
            self._lifeline.cut()
            raise
        self._lifeline.tie(popen.pid)
        assert popen.stdin and popen.stdout and popen.stderr
        self.stdin, self.stdout, self.stderr = popen.stdin, popen.stdout, popen.stderr

    def is_stale(self) -> bool:
        return False

    def settle(self, context: Context) -> None:
        pass

    def wait(self, seconds: float | None = None) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._popen.wait(seconds)
        return self._popen.returncode

    def freeze(self, frozen: bool, /) -> None:
        self._signal(signal.SIGSTOP if frozen else signal.SIGCONT)

    def close(self) -> None:
        self._signal(signal.SIGTERM)  # Docker's client passes it on to the container
        self.wait(_GRACE_SECONDS)
        self._signal(signal.SIGKILL)
        self._lifeline.cut()
        self.wait()

    def _signal(self, number: int) -> None:
        if not self._lifeline.is_cut:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._popen.pid, number)


Process: TypeAlias = "Service | Unconfined"


class Pipes(NamedTuple):
    lines: asyncio.StreamReader
    input: asyncio.WriteTransport


@contextlib.asynccontextmanager
async def attached(process: Process, last_words: bytearray) -> AsyncIterator[Pipes]:
    """At the end the process is gone, and `last_words` holds the end of its stderr."""
    loop = asyncio.get_running_loop()
    with contextlib.ExitStack() as stack:

        async def reader(pipe: IO[bytes]) -> asyncio.StreamReader:
            stream = asyncio.StreamReader(MAX_MESSAGE)
            transport, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(stream), _copy(pipe, "rb"))
            stack.callback(transport.close)
            return stream

        stack.callback(process.close)
        listening = asyncio.create_task(_keep_end(await reader(process.stderr), last_words))
        writer, _ = await loop.connect_write_pipe(asyncio.Protocol, _copy(process.stdin, "wb"))
        process.stdin.close()
        try:
            yield Pipes(await reader(process.stdout), writer)
        finally:
            if not writer.is_closing():
                writer.abort()
            await asyncio.wait([listening], timeout=_GRACE_SECONDS)


def _copy(pipe: IO[bytes], mode: str) -> IO[bytes]:
    """The loop closes what it is given, and so does the process."""
    return os.fdopen(os.dup(pipe.fileno()), mode, 0)


async def _keep_end(stream: asyncio.StreamReader, kept: bytearray) -> None:
    while chunk := await stream.read(2**16):
        kept[:] = (kept + chunk)[-_LAST_WORDS:]
