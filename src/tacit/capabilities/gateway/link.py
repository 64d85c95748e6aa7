"""One life of a connection to a server, on a thread of its own, so that no server can stall another."""

from __future__ import annotations

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from typing import TYPE_CHECKING, Any

from tacit.capabilities.gateway import process
from tacit.capabilities.gateway.schemas import outline
from tacit.capabilities.gateway.tools import NotSent, Tool, ToolError
from tacit.config.model import McpServer

if TYPE_CHECKING:
    from tacit.capabilities.gateway.protocol import Peer

_Request = tuple[Tool, dict[str, Any], "Future[Any]"]


class Link:
    """Its ConnectionErrors complete the sentence "The server ...", and hold nothing that the server said.

    `report` gets the real cause of an end that was not asked for.
    """

    def __init__(self, settings: McpServer, report: Callable[[str], object], after: Link | None = None) -> None:
        self.tools: Future[dict[str, Tool]] = Future()
        self.born = time.monotonic()
        self.is_over = self.has_started = False
        self._settings, self._report = settings, report
        self._is_closed = False
        self._waiting: set[Future[Any]] = set()
        self._requests: asyncio.Queue[_Request | None] = asyncio.Queue()
        self._closing = asyncio.Event()
        self._lock = threading.RLock()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, args=(after,), name=process.THREAD_NAME, daemon=True)
        self._thread.start()

    def call(self, tool: Tool, arguments: dict[str, Any]) -> Future[Any]:
        """It is sent as soon as the server has started, unless the future has been cancelled by then."""
        reply: Future[Any] = Future()
        with self._lock:
            if self.is_over:
                reply.set_exception(NotSent("has ended" if self.has_started else "did not start"))
            else:
                self._waiting.add(reply)
                reply.add_done_callback(self._waiting.discard)
                self._loop.call_soon_threadsafe(self._requests.put_nowait, (tool, arguments, reply))
        return reply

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
        last_words, cause = bytearray(), "it ended"
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                self._loop.set_exception_handler(lambda *_: None)
                runner.run(self._live(last_words))
        except (Exception, asyncio.CancelledError) as error:
            cause = _cause(error)
        if not self._is_closed:
            said = last_words.decode(errors="replace").strip()
            self._report(f"{'has stopped' if self.has_started else 'did not start'}: {said or cause}")
        with self._lock:
            self.is_over = True
            failure = "ended before it answered" if self.has_started else "did not start"
            for future in [*self._waiting.copy(), self.tools]:
                _settle(future.set_exception, ConnectionError(failure))

    async def _live(self, last_words: bytearray) -> None:
        settings = self._settings
        async with process.running(settings, last_words) if settings.command else contextlib.nullcontext() as child:
            serving, closing = asyncio.create_task(self._serve(child)), asyncio.create_task(self._closing.wait())
            await asyncio.wait([serving, closing], return_when=asyncio.FIRST_COMPLETED)
            self.is_over = True
            serving.cancel()
            await serving

    async def _serve(self, child: asyncio.subprocess.Process | None) -> None:
        from tacit.capabilities.gateway.protocol import connect

        async with connect(self._settings, child, self._wind_down) as peer, asyncio.TaskGroup() as calls:
            tools = await peer.tools()
            self.has_started = True
            self.tools.set_result(tools)
            while request := await self._requests.get():
                if not request[2].done():
                    calls.create_task(self._call(peer, tools, *request))

    def _wind_down(self) -> None:
        """Take no more calls. Those under way may still get replies that have arrived."""
        self.is_over = True
        self._requests.put_nowait(None)

    async def _call(
        self, peer: Peer, tools: dict[str, Tool], tool: Tool, arguments: dict[str, Any], reply: Future[Any]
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
            _settle(reply.set_result, await peer.call(tool, arguments))
        except Exception as error:
            if isinstance(error, ConnectionError):
                self._wind_down()
            _settle(reply.set_exception, error)


def _settle(setter: Callable[[Any], None], value: Any) -> None:
    with contextlib.suppress(InvalidStateError):  # nobody waits for it any more
        setter(value)


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return ": ".join(filter(None, (str(error) or type(error).__name__, str(error.__cause__ or ""))))
