"""What the operator reads on stderr."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tacit.terminal import one_line, printable


class _Stderr(logging.Handler):
    show: Callable[[str], None] | None = None
    leaves_out_failures = False

    def emit(self, record: logging.LogRecord) -> None:
        label = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        try:
            line = f"tacit: {label}{printable(self.format(record))}"
            if (cause := getattr(record, "classified_cause", None)) is not None and self.leaves_out_failures:
                return
            if cause and sys.stderr.isatty():  # it may quote a secret
                line += f": {one_line(cause)}"
            self.show(line) if self.show else print(line, file=sys.stderr, flush=True)
        except OSError:
            self.handleError(record)


_HANDLER = _Stderr()


def to_stderr() -> None:
    """Show warnings, whatever `quiet` says."""
    logger = logging.getLogger("tacit")
    logger.addHandler(_HANDLER)
    logger.setLevel(logging.WARNING)
    logger.propagate = False


@contextmanager
def through(show: Callable[[str], None] | None, *, has_classified_failures: bool = False) -> Iterator[None]:
    """For a front end that draws the screen itself, and may get the failures of classified work by `User.show`."""
    _HANDLER.show, _HANDLER.leaves_out_failures = show, has_classified_failures
    try:
        yield
    finally:
        _HANDLER.show, _HANDLER.leaves_out_failures = None, False


def show_requests() -> None:
    """Show the banner and the request log too."""
    logging.getLogger("tacit").setLevel(logging.INFO)


def complain(message: str) -> None:
    print(f"tacit: {one_line(message)}", file=sys.stderr)
