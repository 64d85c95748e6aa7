"""AsyncHarness and AsyncSession: the same methods, awaited. Tools that are coroutines run on the caller's loop."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import inspect
import threading
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import CancelledError, Future
from typing import Any, Self, TypeVar

from tacit.broker.user import Signal, User
from tacit.capabilities.tools import Caller, Tools
from tacit.config import Config
from tacit.contracts.questions import Answer, Question
from tacit.harness.results import Result
from tacit.harness.sessions import Harness, Session, as_answer

T = TypeVar("T")
Ask = Callable[[Question], str | Answer | Awaitable[str | Answer]]


class AsyncHarness:
    """One conversation. Cancelling the task that awaits `execute` stops its snippet."""

    def __init__(self, config: Config | None = None, *, tools: Tools = (), ask: Ask | None = None) -> None:
        self._harness, self._ask = Harness(config, tools=tools), ask
        self.config = self._harness.config

    async def __aenter__(self) -> Self:
        await _on_thread(self._harness.__enter__)
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        await _on_thread(functools.partial(self._harness.__exit__, kind))

    async def execute(
        self, code: str, *, inputs: Mapping[str, Any] | None = None, timeout: float | None = None
    ) -> Result:
        return await _execute(self._harness, self._ask, code, inputs, timeout)

    async def check(self, code: str, *, inputs: Mapping[str, Any] | None = None) -> Result:
        return await _on_thread(lambda: self._harness.check(code, inputs=inputs))

    async def interface(self, topic: str | None = None) -> str:
        return await _on_thread(lambda: self._harness.interface(topic))

    def session(self) -> AsyncSession:
        """For `async with`, or to be awaited."""
        return AsyncSession(self._harness.session(), self._ask)

    async def wait_classified(self, timeout: float | None = None) -> bool:
        return await _on_thread(lambda: self._harness.wait_classified(timeout))

    async def close(self, timeout: float | None = None) -> None:
        await _on_thread(lambda: self._harness.close(timeout))


class AsyncSession:
    def __init__(self, session: Session, ask: Ask | None) -> None:
        self._session, self._ask = session, ask

    def __await__(self) -> Any:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def execute(
        self, code: str, *, inputs: Mapping[str, Any] | None = None, timeout: float | None = None
    ) -> Result:
        return await _execute(self._session, self._ask, code, inputs, timeout)

    async def check(self, code: str, *, inputs: Mapping[str, Any] | None = None) -> Result:
        return await _on_thread(lambda: self._session.check(code, inputs=inputs))

    async def close(self) -> None:
        await _on_thread(self._session.close)


async def _execute(
    target: Harness | Session, ask: Ask | None, code: str, inputs: Mapping[str, Any] | None, timeout: float | None
) -> Result:
    loop, cancel = asyncio.get_running_loop(), Signal()

    def ask_and_wait(question: Question) -> Answer:
        async def awaited(answer: Awaitable[str | Answer]) -> str | Answer:
            return await answer

        answer = ask(question) if ask else "no"
        if not inspect.isawaitable(answer):
            return as_answer(answer)
        future = asyncio.run_coroutine_threadsafe(awaited(answer), loop)
        try:
            with cancel.watch(future.cancel):
                return as_answer(future.result())
        except CancelledError:
            return Answer("no")

    def run() -> Result:
        Caller.loop.set(loop)
        user = User(ask=ask_and_wait if ask else None, cancel=cancel, wants_data=True)
        return target.execute(code, inputs=inputs, timeout=timeout, user=user)

    running = _on_thread(run)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        _on_thread(cancel.fire)  # its watchers kill processes, which the loop must not wait for
        await asyncio.wait([running])
        raise


def _on_thread(work: Callable[[], T]) -> asyncio.Future[T]:
    """A thread of its own: snippets that filled the loop's executor would starve the tools that use it."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), name="tacit-async", daemon=True).start()
    return asyncio.wrap_future(future)
