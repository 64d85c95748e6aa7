"""Stands in for a snippet, when a job or a service has changes to settle and no snippet is running."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar, cast

from tacit.contracts.context import Context, Environment
from tacit.contracts.forecast import Refusal
from tacit.contracts.questions import Question

T = TypeVar("T")
_NOBODY = "No snippet was running, so the user could not be asked."


@contextmanager
def unattended(
    environment: Environment, tell: Callable[[str], object], *, is_tainted: bool | None = None
) -> Iterator[Context]:
    """What is recorded in the block is one entry of the history. Every question's answer is no."""
    context = _Unattended(environment, tell, is_tainted)
    try:
        yield cast(Context, context)
    finally:
        for event in ("ended", "close"):
            for part in context.parts.values():
                getattr(part, event, lambda: None)()


class _Unattended:
    def __init__(self, environment: Environment, tell: Callable[[str], object], is_tainted: bool | None) -> None:
        self._environment, self.tell = environment, tell
        self.is_tainted = environment.is_tainted if is_tainted is None else lambda: is_tainted
        self.parts: dict[object, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._environment, name)

    def for_snippet(self, make: Callable[[Any], T]) -> T:
        if make not in self.parts:
            self.parts[make] = make(self)
        return cast(T, self.parts[make])

    def time_left(self) -> float:
        return math.inf

    def on_stop(self, interrupt: Callable[[], object]) -> AbstractContextManager[None]:
        return nullcontext()

    def progress(self, line: str) -> None:
        pass

    def require(self, refusal: Refusal | None) -> None:
        if refusal:
            raise PermissionError(f"{refusal.message}. {_NOBODY}")

    def confirm(self, question: Question, denial: str) -> None:
        raise PermissionError(f"{denial} {_NOBODY}")
