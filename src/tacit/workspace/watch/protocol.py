"""What both ends agree on."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal

import msgspec
from msgspec import Struct

from tacit.contracts.questions import Answer, Question

if TYPE_CHECKING:
    import socket

# A socket's name is the protocol's version, what its watcher can do, and a number: "1-shows-answers-4711".
VERSION, SHOWS, ANSWERS = "1", "shows", "answers"

Kind = Literal[
    "hello", "plan", "output", "progress", "result", "changes", "taint", "problem", "image", "skipped",
    "question", "withdrawn", "answer",
]  # fmt: skip


class Message(Struct, frozen=True, omit_defaults=True):
    kind: Kind
    text: str = ""
    more: str = ""
    is_classified: bool = False
    number: int = 0  # of a question, or of an entry in the history
    question: Question | None = None
    answer: Answer | None = None

    def line(self) -> bytes:
        return json.dumps(msgspec.to_builtins(self)).encode() + b"\n"  # msgspec's own refuses a lone surrogate


def parse(line: bytes) -> Message:
    """Or ValueError."""
    return msgspec.convert(json.loads(line), Message)


@contextmanager
def address(folder: str, name: str) -> Iterator[str]:
    """A socket's address has room for about a hundred bytes, which a state folder's path can exceed."""
    if len(os.fsencode(path := f"{folder}/{name}")) < 100:
        yield path
        return
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}/{name}"
    finally:
        os.close(descriptor)


def connect(folder: str, name: str) -> socket.socket:
    """Never waits: a watcher that has been stopped with Ctrl-Z accepts nobody."""
    import socket

    link = socket.socket(socket.AF_UNIX)
    try:
        link.setblocking(False)
        with address(folder, name) as path:
            link.connect(path)
        link.setblocking(True)
    except OSError:
        link.close()
        raise
    return link
