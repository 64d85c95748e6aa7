"""One life of a connection to a server, on a thread of its own, so that no server can stall another."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import os
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from typing import TYPE_CHECKING, Any

from tacit.capabilities.gateway import process
from tacit.capabilities.gateway.launching import PROXIES, launch, with_safe_path
from tacit.capabilities.gateway.schemas import outline
from tacit.capabilities.gateway.tools import NotSent, Tool, ToolError, TurnedAway
from tacit.config.model import McpServer
from tacit.contracts.context import Context, Environment
from tacit.redaction import Redactor

if TYPE_CHECKING:
    from tacit.capabilities.gateway.protocol import Peer

_Request = tuple[Tool, dict[str, Any], "Progress", "Future[Any]"]
_KEY_NAME = r"(?i)(token|secret|passw(or)?d|key|_pat|credentials?)\Z"
_CONFINED = ' (It runs confined. If it needs another folder, add it to "writable". For Docker, set "confined": false.)'


class Endpoint:
    """A configured server. `tell` gets the real cause of an end that was not asked for."""

    def __init__(self, name: str, settings: McpServer, environment: Environment, tell: Callable[[str], object]) -> None:
        self.name, self.settings, self.environment, self._tell = name, with_safe_path(settings), environment, tell
        proxies = " ".join(os.environ.get(key, "") for key in PROXIES)
        passwords = re.findall(r"//[^/:@\s]*:([^/@\s]+)@", " ".join([proxies, *settings.args, *settings.env.values()]))
        # An entry that is pasted from a client has its keys written out.
        keys = [value for key, value in settings.env.items() if re.search(_KEY_NAME, key)]
        self.redactor = Redactor.of(environment.config, also=[*passwords, *keys])

    def report(self, text: str) -> None:
        self._tell(f"the MCP server {self.name!r} {self.redactor.text(text)}")


class Progress:
    """The latest report of a call, on its way from the link's thread to the caller's."""

    def __init__(self) -> None:
        self.woken = threading.Event()
        self._lines: collections.deque[str] = collections.deque(maxlen=1)

    async def report(self, progress: float, total: float | None, message: str | None) -> None:
        self._lines.append(message or f"{progress:g}" + (f" of {total:g}" if total else ""))
        self.woken.set()

    def take(self) -> str:
        return self._lines.pop() if self._lines else ""


class Link:
    """Its ConnectionErrors complete the sentence "The server ...", and hold nothing that the server said."""

    def __init__(self, endpoint: Endpoint, after: Link | None = None) -> None:
        self.tools: Future[dict[str, Tool]] = Future()
        self.born = time.monotonic()
        self.is_over = self.has_started = False
        self._endpoint = endpoint
        self._process: process.Process | None = None
        self._is_closed = self._is_frozen = False
        self._waiting: set[Future[Any]] = set()
        self._requests: asyncio.Queue[_Request | None] = asyncio.Queue()
        self._closing = asyncio.Event()
        self._lock = threading.RLock()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, args=(after,), name=process.THREAD_NAME, daemon=True)
        self._thread.start()

    def call(self, tool: Tool, arguments: dict[str, Any], progress: Progress) -> Future[Any]:
        reply: Future[Any] = Future()
        with self._lock:
            if self.is_over:
                reply.set_exception(NotSent("has ended" if self.has_started else "did not start"))
            else:
                self._waiting.add(reply)
                reply.add_done_callback(self._waiting.discard)
                self._loop.call_soon_threadsafe(self._requests.put_nowait, (tool, arguments, progress, reply))
        return reply

    @property
    def sees_private(self) -> bool:
        return bool(self._process and self._process.sees_private)

    def is_stale(self) -> bool:
        """Whether its masks are no longer those that it would be started with."""
        return bool(self._process and self._process.is_stale())

    def is_exposed(self) -> bool:
        return bool(self._process and self._process.is_stale() and self._process.exposed)

    def settle(self, context: Context) -> None:
        """Put what it wrote into the history."""
        if self._process:
            self._process.settle(context)

    def freeze(self, frozen: bool) -> None:
        with self._lock:
            if self._process and frozen != self._is_frozen:  # it counts its freezes
                self._process.freeze(frozen)
            self._is_frozen = frozen

    def close(self) -> None:
        with self._lock, contextlib.suppress(RuntimeError):  # the loop has ended
            self.is_over = self._is_closed = True
            self._loop.call_soon_threadsafe(self._closing.set)

    def join(self, seconds: float) -> bool:
        """Whether all of it has ended."""
        if self._thread is not threading.current_thread():
            self._thread.join(seconds)
        return not self._thread.is_alive()

    def _run(self, after: Link | None) -> None:
        if after:
            after.join(process.EXIT_SECONDS)  # its process may hold a lock or a port
        last_words, refusal = bytearray(), ""
        cause = "it ended"
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                self._loop.set_exception_handler(lambda *_: None)
                runner.run(self._live(last_words))
        except (Exception, asyncio.CancelledError) as error:
            first = _first(error)
            cause = ": ".join(filter(None, (str(first) or type(first).__name__, str(first.__cause__ or ""))))
            refusal = str(first) if isinstance(first, TurnedAway) else ""
        if not self._is_closed and not (self._process and self._process.exposed):
            self._endpoint.report(refusal or self._account_of_end(last_words.decode(errors="replace").strip() or cause))
        with self._lock:
            self.is_over = True
            failure = refusal or ("ended before it answered" if self.has_started else "did not start")
            for future in [*self._waiting.copy(), self.tools]:
                _settle(future.set_exception, ConnectionError(failure))

    def _account_of_end(self, cause: str) -> str:
        settings = self._endpoint.settings
        if self.has_started:
            return f"has stopped: {cause}"
        return f"did not start: {cause}{_CONFINED if settings.command and settings.confined else ''}"

    async def _live(self, last_words: bytearray) -> None:
        endpoint = self._endpoint
        if endpoint.settings.command:
            started = launch(endpoint.name, endpoint.settings, endpoint.environment)
            with self._lock:
                self._process = started
                if self._is_frozen:
                    started.freeze(True)
        async with process.attached(self._process, last_words) if self._process else contextlib.nullcontext() as pipes:
            serving, closing = asyncio.create_task(self._serve(pipes)), asyncio.create_task(self._closing.wait())
            await asyncio.wait([serving, closing], return_when=asyncio.FIRST_COMPLETED)
            self.is_over = True
            serving.cancel()
            await serving

    async def _serve(self, pipes: process.Pipes | None) -> None:
        from tacit.capabilities.gateway.protocol import connect

        async with connect(self._endpoint.settings, pipes, self._wind_down) as peer, asyncio.TaskGroup() as calls:
            tools = await peer.tools()
            self.has_started = True
            self.tools.set_result(tools)
            while request := await self._requests.get():
                if not request[3].done():
                    calls.create_task(self._call(peer, tools, *request))

    def _wind_down(self) -> None:
        """Take no more calls. Those under way may still get replies that have arrived."""
        self.is_over = True
        self._requests.put_nowait(None)

    async def _call(
        self,
        peer: Peer,
        tools: dict[str, Tool],
        tool: Tool,
        arguments: dict[str, Any],
        progress: Progress,
        reply: Future[Any],
    ) -> None:
        task = asyncio.current_task()

        def withdraw(_: object) -> None:
            if task and reply.cancelled():
                with contextlib.suppress(RuntimeError):
                    self._loop.call_soon_threadsafe(task.cancel)

        reply.add_done_callback(withdraw)
        try:
            now = tools.get(tool.name)
            if now is None or (now is not tool and outline(now.input_schema) != outline(tool.input_schema)):
                raise ToolError("the server has dropped this tool or changed its arguments: start a new conversation")
            _settle(reply.set_result, await peer.call(tool, arguments, progress.report))
        except Exception as error:
            if isinstance(error, ConnectionError):
                self._wind_down()
            _settle(reply.set_exception, error)


def _settle(setter: Callable[[Any], None], value: Any) -> None:
    with contextlib.suppress(InvalidStateError):  # nobody waits for it any more
        setter(value)


def _first(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
