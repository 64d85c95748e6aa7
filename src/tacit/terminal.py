"""Keeps text from outside as text, wherever a person reads it."""

from __future__ import annotations

import os
import re
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TextIO

# Control characters, those that break or reorder a line, lone surrogates, and text that a model reads and no eye sees.
_UNSAFE = r"\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2060-\u2069\ud800-\udfff\U000e0000-\U000e0fff"


def printable(text: str) -> str:
    """`text`, with all that a terminal would act on written as an escape. Tabs and line ends stay."""
    return re.sub(rf"[{_UNSAFE}]|\r(?!\n)", _escape, text)


def one_line(text: str) -> str:
    """As `printable`, with tabs and line ends escaped too, so that `text` cannot pose as a line of its own."""
    return re.sub(rf"[{_UNSAFE}\t\r\n]", _escape, text)


def _escape(found: re.Match[str]) -> str:
    return found[0].encode("unicode_escape").decode()


def wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def local_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def agrees(question: str) -> bool:
    """Ask on the terminal. With none, the answer is no."""
    try:
        return sys.stdin.isatty() and input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False
