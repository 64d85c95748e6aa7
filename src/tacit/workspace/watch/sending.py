"""A conversation's end. Nothing here waits for a watcher, but for the answer to a question."""

from __future__ import annotations

import itertools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from tacit.contracts.context import Environment
from tacit.contracts.questions import Answer, Question
from tacit.workspace.project import Project
from tacit.workspace.watch.protocol import ANSWERS, SHOWS, VERSION, Message, connect, parse

if TYPE_CHECKING:
    import socket

_BACKLOG_BYTES = 2**24  # for one watcher. Past it, events are counted and dropped
_LONGEST_TEXT = 2**20
_LAST_WORDS_SECONDS = 0.5
_HIDDEN = "Classified(***)"


class Watch:
    """`environment.shared(Watch)`. Any thread may call it. With no watcher, a call costs one failed listing."""

    def __init__(self, environment: Environment) -> None:
        self._folder = str(environment.shared(Project).state / "watch")
        self._lock = threading.Lock()
        self._changed = threading.Condition()  # an answer has come, or a watcher has gone
        self._links: dict[str, _Link] = {}
        self._numbers = itertools.count(1)
        self._taint = ""
        self._is_closed = False

    @property
    def is_watched(self) -> bool:
        return bool(self._watchers())

    def can_ask(self) -> bool:
        return any(link.answers for link in self._watchers())

    def plan(self, code: str, effects: Iterable[str] = ()) -> None:
        self._send(Message("plan", _shortened(code), "\n".join(effects)))

    def output(self, text: str, is_classified: bool = False) -> None:
        """As `User.show`."""
        self._send(
            Message("output", _shortened(text), is_classified=is_classified),
            Message("output", _HIDDEN + "\n" * text.endswith("\n")) if is_classified else None,
        )

    def progress(self, line: str) -> None:
        self._send(Message("progress", _shortened(line)))

    def result(self, status: str, text: str = "") -> None:
        """`text` is the value, the error or the diagnostics, as the model gets them."""
        self._send(Message("result", status, _shortened(text)))

    def tainted(self, cause: str) -> None:
        """A watcher that comes later is told too."""
        if not self._taint:
            self._send(Message("taint", cause))
            self._taint = cause

    def problem(self, text: str, cause: str = "") -> None:
        self._send(Message("problem", text, _shortened(cause), is_classified=True), Message("problem", text))

    def image(self, data: bytes, is_classified: bool = False) -> None:
        """PNG or JPEG. The watcher puts it in a private file, and names that."""
        if self.is_watched:
            from base64 import b64encode

            self._send(Message("image", b64encode(data).decode(), is_classified=is_classified))

    def changed(self, entry: int) -> None:
        """The watcher reads the diff from the history itself."""
        self._send(Message("changes", number=entry))

    def ask(self, question: Question, is_withdrawn: Callable[[], bool] = lambda: False) -> Answer | None:
        """The first answer from any watcher. None if there is nobody to give one, or it is no longer wanted."""
        number = next(self._numbers)
        asked = [link for link in self._watchers() if link.answers]
        for link in asked:
            link.send(Message("question", number=number, question=question).line(), may_drop=False)
        try:
            while not (is_withdrawn() or self._is_closed):
                with self._changed:
                    for link in asked:
                        if answer := link.received.pop(number, None):
                            return answer if answer.choice in question.choices else Answer("no")
                    if all(link.is_gone for link in asked):
                        break
                    self._changed.wait(0.1)
            return None
        finally:
            for link in asked:
                link.send(Message("withdrawn", number=number).line(), may_drop=False)

    def close(self) -> None:
        with self._lock:
            self._is_closed, links, self._links = True, self._links, {}
        for link in links.values():
            link.close()

    def _send(self, message: Message, for_pipes: Message | None = None) -> None:
        for link in self._watchers():
            if shown := for_pipes if message.is_classified and not link.shows else message:
                link.send(shown.line())

    def _watchers(self) -> list[_Link]:
        try:
            names = os.listdir(self._folder)
        except OSError:
            names = []
        if not names and not self._links:
            return []
        with self._lock:
            for name in [name for name, link in self._links.items() if link.is_gone]:
                self._links.pop(name).close()
            for name in names:
                if name not in self._links and name.startswith(VERSION + "-") and not self._is_closed:
                    with suppress(OSError):
                        link = self._links[name] = _Link(connect(self._folder, name), name.split("-"), self._changed)
                        link.send(Message("hello", _program(), number=os.getpid()).line())
                        if self._taint:
                            link.send(Message("taint", self._taint).line())
            return list(self._links.values())


class _Link:
    def __init__(self, link: socket.socket, abilities: list[str], changed: threading.Condition) -> None:
        self.shows, self.answers = SHOWS in abilities, ANSWERS in abilities
        self.received: dict[int, Answer] = {}
        self.is_gone = False
        self._socket, self._changed = link, changed
        self._ready = threading.Condition()
        self._waiting: deque[bytes | None] = deque()
        self._size = self._dropped = 0
        self._threads = [threading.Thread(target=f, name="tacit-watch", daemon=True) for f in (self._write, self._read)]
        for thread in self._threads:
            thread.start()

    def send(self, line: bytes, *, may_drop: bool = True) -> None:
        with self._ready:
            if may_drop and self._size > _BACKLOG_BYTES:
                self._dropped += 1
                return
            if self._dropped:
                line, self._dropped = Message("skipped", number=self._dropped).line() + line, 0
            self._waiting.append(line)
            self._size += len(line)
            self._ready.notify()

    def close(self) -> None:
        with self._ready:
            self._waiting.append(None)
            self._ready.notify()
        self._threads[0].join(_LAST_WORDS_SECONDS)
        with suppress(OSError):
            self._socket.shutdown(2)
        for thread in self._threads:
            thread.join()
        self._socket.close()

    def _write(self) -> None:
        with suppress(OSError):
            while True:
                with self._ready:
                    self._ready.wait_for(lambda: self._waiting)
                    if (line := self._waiting.popleft()) is None:
                        return
                    self._size -= len(line)
                self._socket.sendall(line)

    def _read(self) -> None:
        with suppress(OSError, ValueError), self._socket.makefile("rb") as lines:
            for message in map(parse, lines):
                with self._changed:
                    if message.answer:
                        self.received[message.number] = message.answer
                    self._changed.notify_all()
        with self._changed:
            self.is_gone = True
            self._changed.notify_all()


def _shortened(text: str) -> str:
    return (
        text
        if len(text) <= _LONGEST_TEXT
        else f"{text[:_LONGEST_TEXT]}\n[{len(text) - _LONGEST_TEXT:,} more characters]\n"
    )


def _program() -> str:
    name = os.path.basename(sys.argv[0]) if sys.argv else ""
    return " ".join(["tacit", *sys.argv[1:2]]) if name in ("tacit", "__main__.py") else name or "a program"
