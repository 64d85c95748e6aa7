"""A server that is given by `command`. The SDK is not imported here, so that it loads while the server does."""

from __future__ import annotations

import asyncio
import contextlib
import marshal
import os
import sys
from collections.abc import AsyncIterator

from msgspec import structs

from tacit.config.model import McpServer

MAX_MESSAGE = 64 * 2**20
THREAD_NAME = "tacit-gateway"
_KEEPER = os.path.join(os.path.dirname(__file__), "keeper.py")
_INHERITED = ("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER")  # as the SDKs' clients pass
_LAST_WORDS = 2000
EXIT_SECONDS = 3


@contextlib.asynccontextmanager
async def running(settings: McpServer, last_words: bytearray) -> AsyncIterator[asyncio.subprocess.Process]:
    """The server, under its keeper. `last_words` holds the end of its stderr."""
    environment = _ours(*_INHERITED) | settings.env
    theirs, ours = os.pipe()
    with open(ours, "wb") as lifeline:
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-S", _KEEPER, str(theirs)),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                env=_ours("LD_LIBRARY_PATH") | {"PATH": environment.get("PATH", os.defpath)},
                pass_fds=[theirs],
                start_new_session=True,
                limit=MAX_MESSAGE,
            )
        finally:
            os.close(theirs)
        assert process.stdin and process.stdout and process.stderr
        listening = asyncio.create_task(_keep_end(process.stderr, last_words))
        try:
            marshal.dump(([settings.command, *settings.args], environment), lifeline)
            lifeline.flush()
            yield process
        finally:
            process.stdin.close()
            lifeline.close()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(EXIT_SECONDS):
                    await asyncio.gather(_keep_end(process.stdout, bytearray()), listening, process.wait())


def with_safe_path(settings: McpServer) -> McpServer:
    """`python -m NAME` looks in the working directory first, where an agent could put a NAME for the next start.

    That stays only for a module which is there now, before any agent code has run.
    """
    if len(settings.args) < 2 or settings.args[0] != "-m":
        return settings
    top = settings.args[1].partition(".")[0]
    if os.path.isdir(top) or os.path.isfile(f"{top}.py"):
        return settings
    return structs.replace(settings, env={"PYTHONSAFEPATH": "1"} | settings.env)


def _ours(*names: str) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


async def _keep_end(stream: asyncio.StreamReader, kept: bytearray) -> None:
    while chunk := await stream.read(2**16):
        kept[:] = (kept + chunk)[-_LAST_WORDS:]
