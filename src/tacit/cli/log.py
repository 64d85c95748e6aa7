"""What the operator reads on stderr."""

from __future__ import annotations

import logging
import sys

from tacit.terminal import one_line, printable


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        try:
            print(f"tacit: {label}{printable(self.format(record))}", file=sys.stderr, flush=True)
        except OSError:
            self.handleError(record)


_HANDLER = _Stderr()


def to_stderr() -> None:
    """Show warnings, whatever `quiet` says."""
    logger = logging.getLogger("tacit")
    logger.addHandler(_HANDLER)
    logger.setLevel(logging.WARNING)
    logger.propagate = False


def show_requests() -> None:
    """Show the banner and the request log too."""
    logging.getLogger("tacit").setLevel(logging.INFO)


def complain(message: str) -> None:
    print(f"tacit: {one_line(message)}", file=sys.stderr)
