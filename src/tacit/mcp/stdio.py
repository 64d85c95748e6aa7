"""The two pipes to the client, which nothing else in the process can read or write."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import sys
import threading
from collections.abc import AsyncIterator, Callable

# Requests that were piped in just before the end of input still get their replies, if they are this quick.
_LAST_REPLIES_SECONDS = 0.5
_POLL_SECONDS = 0.025


class Pipes:
    """Takes over stdin and stdout. From then on, reading stdin finds nothing and printing goes to stderr.

    It has the methods of a file that the SDK's transport uses. The SDK's own wrapper waits on threads that cannot
    be interrupted, and would keep a stopped server alive until the client's next line.
    """

    def __init__(self) -> None:
        self.closed = threading.Event()
        self.busy: Callable[[], bool] = lambda: False
        self._input, self._output = (fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 3) for fd in (0, 1))
        os.set_blocking(self._input, True)
        os.set_blocking(self._output, True)
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr

    async def __aiter__(self) -> AsyncIterator[str]:
        import asyncio

        loop = asyncio.get_running_loop()
        lines: asyncio.Queue[str | None] = asyncio.Queue()
        threading.Thread(
            target=self._read, args=[lambda line: loop.call_soon_threadsafe(lines.put_nowait, line)], daemon=True
        ).start()
        while (line := await lines.get()) is not None:
            if refusal := _refusal(line):
                await self.write(refusal + "\n")
            else:
                yield line
        for _ in range(round(_LAST_REPLIES_SECONDS / _POLL_SECONDS)):
            await asyncio.sleep(_POLL_SECONDS)
            if not self.busy():
                break
        await asyncio.sleep(_POLL_SECONDS)

    def _read(self, deliver: Callable[[str | None], object]) -> None:
        try:
            with open(self._input, encoding="utf-8-sig", errors="replace", newline="\n") as file:
                for line in file:
                    if not line.isspace():
                        deliver(line)
        except OSError:
            pass  # a socket, which Node.js gives its children, can end with a reset, and a terminal with EIO
        finally:
            self.closed.set()
            deliver(None)

    async def write(self, text: str) -> None:
        data = memoryview(text.encode())
        try:
            while data:
                data = data[os.write(self._output, data) :]
        except OSError:
            self.closed.set()

    async def flush(self) -> None:
        """`write` keeps nothing back."""


def _refusal(line: str) -> str | None:
    """The error for a line that is no JSON-RPC message, which the SDK would drop without a word."""
    number, error = None, {"code": -32700, "message": "Parse error: the line is not JSON"}
    with contextlib.suppress(ValueError, RecursionError):
        message = json.loads(line)
        fields = message if isinstance(message, dict) else {}
        if fields.get("jsonrpc") == "2.0" and fields.keys() & {"method", "result", "error"}:
            return None
        number = fields.get("id") if type(fields.get("id")) in (int, str) else None
        error = {"code": -32600, "message": "Invalid Request: that is no JSON-RPC 2.0 message"}
    return json.dumps({"jsonrpc": "2.0", "id": number, "error": error})
