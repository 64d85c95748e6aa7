"""Keeps a server running, and bounds each wait for it."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from tacit.capabilities.gateway.link import Link
from tacit.capabilities.gateway.tools import NotSent, Tool
from tacit.config.model import McpServer
from tacit.contracts.context import Context

T = TypeVar("T")

_QUANTUM = 0.05
_CLOSING_SECONDS = 5


class Channel:
    """A connection that is made again when it has ended. A call that may have arrived is never sent twice."""

    def __init__(
        self, name: str, settings: McpServer, report: Callable[[str], object], on_start: Callable[[Link], object]
    ) -> None:
        self._name, self._settings, self._report, self._on_start = name, settings, report, on_start
        self._links: list[Link] = []  # the last is the current one, and the others are on their way out
        self._is_closed = False
        self._lock = threading.Lock()

    def link(self) -> Link:
        with self._lock:
            if not self._is_closed and (not self._links or self._links[-1].is_over):
                link = Link(self._settings, self._report, self._links[-1] if self._links else None)
                self._links = [*(each for each in self._links if not each.join(0)), link]
                link.tools.add_done_callback(lambda tools: tools.exception() or self._on_start(link))
            if not self._links:
                raise ConnectionError("the conversation has ended")
            return self._links[-1]

    def tools(self, context: Context) -> dict[str, Tool]:
        link = self.link()
        return self.wait(context, link, link.tools, "")

    def call(self, context: Context, tool: Tool, arguments: dict[str, Any]) -> Any:
        link = self.link()
        try:
            return self.reply(context, link, link.call(tool, arguments), tool)
        except NotSent:
            link = self.link()
            return self.reply(context, link, link.call(tool, arguments), tool)

    def send(self, tool: Tool, arguments: dict[str, Any]) -> tuple[Link, Future[Any]]:
        """A call whose reply is asked for later. Its time limit holds meanwhile."""
        link = self.link()
        reply = link.call(tool, arguments)
        expiry = threading.Timer(min(self._settings.timeout_ms / 1000, threading.TIMEOUT_MAX), self._give_up, [link])
        expiry.daemon = True
        expiry.start()
        reply.add_done_callback(lambda _: expiry.cancel())
        return link, reply

    def reply(self, context: Context, link: Link, reply: Future[T], tool: Tool) -> T:
        try:
            return self.wait(context, link, reply, f" The call of {tool.name!r} may have been carried out.")
        finally:
            reply.cancel()

    def wait(self, context: Context, link: Link, future: Future[T], doubt: str) -> T:
        limit, left = self._settings.timeout_ms / 1000, context.time_left()
        woken = threading.Event()
        future.add_done_callback(lambda _: woken.set())
        # A little of the snippet's time is kept back, so that it can catch the error and go on.
        with context.on_stop(woken.set):
            timed_out = not woken.wait(min(limit, left - min(left / 5, 1), threading.TIMEOUT_MAX))
        server = f"The server {self._name!r}"
        if future.done() and not future.cancelled():
            try:
                return future.result()
            except ConnectionError as error:
                doubt = doubt if link.has_started and not isinstance(error, NotSent) else ""
                raise type(error)(f"{server} {error}.{doubt} The next call starts it again.") from None
        if timed_out and (link.has_started or time.monotonic() - link.born >= limit):
            self._give_up(link)
        if link.has_started:
            raise TimeoutError(f"{server} did not answer in time.{doubt} The next call starts it again.")
        raise TimeoutError(f"{server} has not started yet.")

    def _give_up(self, link: Link) -> None:
        self._report("did not answer in time, so it is started again")
        link.close()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for link in self._links:
            link.close()

    def join(self) -> None:
        for link in self._links:
            link.join(_CLOSING_SECONDS)


class Turn:
    """Lets a call wait for the classified one before it, so that a server acts in the order of the plan.

    Only the time can differ: it is rounded up to a power of two, and the second half of a snippet's time is never
    spent here, so that a call which hangs on a secret fails no other.
    """

    def __init__(self, reply: Future[Any]) -> None:
        self._sent, self._ended = time.monotonic(), math.inf
        reply.add_done_callback(self._end)

    def _end(self, _: object) -> None:
        self._ended = time.monotonic()

    def wait(self, context: Context) -> None:
        spare = context.time_left() - context.config.execution_timeout_ms / 2000
        deadline = time.monotonic() + min(spare, threading.TIMEOUT_MAX)
        stopped, release = threading.Event(), self._sent + _QUANTUM
        with context.on_stop(stopped.set):
            while not stopped.wait(min(release, deadline) - time.monotonic()) and release < min(self._ended, deadline):
                release += release - self._sent
