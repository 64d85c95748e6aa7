"""Bounds the work on terms. The analysis counts its steps, but one step can walk terms that double on every line."""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Iterator

MAX_WORK = 1_000_000


class TooComplex(Exception):
    """The analysis has used up its steps, or its work on terms."""


class _Budget(threading.local):
    left: float = math.inf


_budget = _Budget()


@contextlib.contextmanager
def limited_work() -> Iterator[None]:
    _budget.left = MAX_WORK
    try:
        yield
    finally:
        _budget.left = math.inf


def spend(work: int = 1) -> None:
    """A unit is about one part of a term that is made or visited."""
    _budget.left = left = _budget.left - work
    if left < 0:
        raise TooComplex
