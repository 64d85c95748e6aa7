"""The user at the terminal of `tacit run` or `tacit repl`: questions, a line of progress, and the last wait."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tacit.broker.user import User
from tacit.cli import log
from tacit.contracts.questions import Answer, Question
from tacit.harness import Harness
from tacit.terminal import one_line

_CLEAR = "\r\x1b[K"


class _Terminal:
    """Stderr. The line of progress is written over itself, and makes way for all else."""

    def __init__(self) -> None:
        self._lock, self._has_line, self.is_over = threading.RLock(), False, False

    def progress(self, line: str) -> None:
        # While a question waits the line is dropped, and the work that reports it is not held up.
        if not self.is_over and self._lock.acquire(blocking=False):
            from rich.cells import chop_cells

            try:
                fitting = chop_cells(one_line(line), max((os.get_terminal_size(2).columns or 80) - 1, 1))[:1]
                print(_CLEAR, *fitting, sep="", end="", file=sys.stderr, flush=True)
                self._has_line = True
            finally:
                self._lock.release()

    def say(self, line: str) -> None:
        self.clear()
        print(line, file=sys.stderr, flush=True)

    def ask(self, question: Question) -> Answer:
        from rich.console import Console

        from tacit.agent import questions

        with self._lock:
            self.clear()
            return questions.ask(Console(stderr=True), question)

    def clear(self) -> None:
        if self._has_line:
            self._has_line = False
            print(_CLEAR, end="", file=sys.stderr, flush=True)


@contextmanager
def attending() -> Iterator[User]:
    """With no terminal nobody is asked here, so a question goes to `tacit watch`, if that is running."""
    if not sys.stderr.isatty():
        yield User()
        return
    terminal, can_ask = _Terminal(), bool(sys.stdin and sys.stdin.isatty())
    can_redraw = os.environ.get("TERM") != "dumb"
    with log.through(terminal.say):
        try:
            yield User(ask=terminal.ask if can_ask else None, progress=terminal.progress if can_redraw else None)
        finally:
            terminal.is_over = True
            terminal.clear()


def wait_classified(harness: Harness) -> None:
    """After the result is out, so that it comes no later for what the work meets."""
    if not harness.wait_classified(1):
        if sys.stderr.isatty():
            print("Waiting for classified work. Ctrl-C cuts it off.", file=sys.stderr)
        harness.wait_classified()
