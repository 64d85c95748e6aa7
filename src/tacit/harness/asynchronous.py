"""AsyncHarness and AsyncSession: the same methods, awaited. Tools that are coroutines run on the caller's loop."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError, Future
from typing import Any, Generic, Self, TypeVar

from tacit.broker.user import Signal, User
from tacit.capabilities.tools import Caller, Tools
from tacit.config import Config
from tacit.contracts.questions import Answer, Question
from tacit.harness.inputs import Inputs
from tacit.harness.results import Result
from tacit.harness.sessions import Harness, Session, as_answer

T = TypeVar("T")
Target = TypeVar("Target", Harness, Session)
Ask = Callable[[Question], str | Answer | Awaitable[str | Answer]]


class _Runner(Generic[Target]):
    """What a harness and a session have in common."""

    def __init__(self, target: Target, ask: Ask | None) -> None:
        self._target: Target = target
        self._ask = ask

    async def check(self, code: str, *, inputs: Inputs = None) -> Result:
        return await _on_thread(lambda: self._target.check(code, inputs=inputs))

    async def execute(self, code: str, *, inputs: Inputs = None, timeout: float | None = None) -> Result:
        loop, cancel, ask = asyncio.get_running_loop(), Signal(), self._ask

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
            return self._target.execute(code, inputs=inputs, timeout=timeout, user=user)

        running = _on_thread(run)
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            _on_thread(cancel.fire)  # its watchers kill processes, which the loop must not wait for
            await asyncio.wait([running])
            raise


class AsyncHarness(_Runner[Harness]):
    """One conversation. Cancelling the task that awaits `execute` stops its snippet."""

    def __init__(self, config: Config | None = None, *, tools: Tools = (), ask: Ask | None = None) -> None:
        super().__init__(Harness(config, tools=tools), ask)
        self.config = self._target.config

    async def __aenter__(self) -> Self:
        await _on_thread(self._target.__enter__)
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        await _on_thread(functools.partial(self._target.__exit__, kind))

    async def interface(self, topic: str | None = None) -> str:
        return await _on_thread(lambda: self._target.interface(topic))

    def session(self) -> AsyncSession:
        """For `async with`, or to be awaited."""
        return AsyncSession(self._target.session(), self._ask)

    async def wait_classified(self, timeout: float | None = None) -> bool:
        return await _on_thread(lambda: self._target.wait_classified(timeout))

    async def close(self, timeout: float | None = None) -> None:
        await _on_thread(lambda: self._target.close(timeout))


class AsyncSession(_Runner[Session]):
    def __await__(self) -> Any:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await _on_thread(self._target.close)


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
