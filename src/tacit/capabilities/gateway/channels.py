"""Keeps a server running, and bounds each wait for it."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from tacit.capabilities.gateway.link import Endpoint, Link, Progress
from tacit.capabilities.gateway.tools import NotSent, Tool
from tacit.contracts.context import Context

T = TypeVar("T")

_CLOSING_SECONDS = 5
_LONGEST_WAIT = 3600.0


class Channel:
    """A connection that is made again when it has ended. A call that may have arrived is never sent twice."""

    def __init__(self, endpoint: Endpoint, on_start: Callable[[Link], object] = lambda _: None) -> None:
        self._endpoint, self._on_start = endpoint, on_start
        self._links: list[Link] = []  # the last is the current one, and the others are on their way out
        self._is_closed = self._is_frozen = False
        self._lock = threading.Lock()

    def link(self) -> Link:
        with self._lock:
            if self._links and not self._links[-1].is_over and self._links[-1].is_stale():
                self._links[-1].close()
            if not self._is_closed and (not self._links or self._links[-1].is_over):
                link = Link(self._endpoint, self._links[-1] if self._links else None)
                self._links = [*(each for each in self._links if not each.join(0)), link]
                link.freeze(self._is_frozen)
                link.tools.add_done_callback(lambda tools: tools.exception() or self._on_start(link))
            if not self._links:
                raise ConnectionError("the conversation has ended")
            return self._links[-1]

    def tools(self, context: Context) -> dict[str, Tool]:
        link = self.link()
        return self._wait(context, link, link.tools, "", Progress())

    def call(self, context: Context, tool: Tool, arguments: dict[str, Any], ready: Callable[[Link], object]) -> Any:
        """`ready` is called when the server has started, just before the call goes to it."""
        with contextlib.suppress(NotSent):
            return self._call(context, tool, arguments, ready)
        return self._call(context, tool, arguments, ready)

    def _call(self, context: Context, tool: Tool, arguments: dict[str, Any], ready: Callable[[Link], object]) -> Any:
        link, progress = self.link(), Progress()
        self._wait(context, link, link.tools, "", progress)
        link.settle(context)  # which also shows it the commits that others have made
        ready(link)
        reply = link.call(tool, arguments, progress)
        doubt = f" The call of {tool.name!r} may have been carried out."
        try:
            return self._wait(context, link, reply, doubt, progress)
        finally:
            reply.cancel()
            link.settle(context)
            if link.is_exposed():
                raise ConnectionError(
                    f"The server {self._endpoint.name!r} was stopped, since a classified file came into its sight."
                    f"{doubt} The next call starts it again, with that file hidden."
                )

    def _wait(self, context: Context, link: Link, future: Future[T], doubt: str, progress: Progress) -> T:
        """`timeoutMs` is for silence, by the snippet's clock. Each report of progress starts it afresh."""
        limit, left = self._endpoint.settings.timeout_ms / 1000, context.time_left()
        spare = min(left / 5, 1)  # so that the snippet can catch the error and go on
        stopped, until = threading.Event(), max(left - limit, spare)
        future.add_done_callback(lambda _: progress.woken.set())

        def stop() -> None:
            stopped.set()
            progress.woken.set()

        with context.on_stop(stop):
            while not (future.done() or stopped.is_set()) and (left := context.time_left()) > until:
                progress.woken.wait(min(left - until, _LONGEST_WAIT))
                progress.woken.clear()
                if line := progress.take():
                    until = max(context.time_left() - limit, spare)
                    if not link.is_exposed():
                        context.progress(f"{self._endpoint.name}: {self._endpoint.redactor.text(line)}")
        server = f"The server {self._endpoint.name!r}"
        if future.done() and not future.cancelled():
            try:
                return future.result()
            except ConnectionError as error:
                doubt = doubt if link.has_started and not isinstance(error, NotSent) else ""
                raise type(error)(f"{server} {error}.{doubt} The next call starts it again.") from None
        if not stopped.is_set() and (link.has_started or time.monotonic() - link.born >= limit):
            self._endpoint.report("did not answer in time, so it is started again")
            link.close()
        if link.has_started:
            raise TimeoutError(f"{server} did not answer in time.{doubt} The next call starts it again.")
        raise TimeoutError(f"{server} has not started yet.")

    def freeze(self, frozen: bool) -> None:
        self._is_frozen = frozen
        for link in self._links:
            link.freeze(frozen)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for link in self._links:
            link.close()

    def join(self) -> None:
        for link in self._links:
            link.join(_CLOSING_SECONDS)
