"""How `tacit watch` looks. Every line that is not Tacit's own is escaped, and starts with a bar."""

from __future__ import annotations

import itertools
import shutil
import sys
import time
from base64 import b64decode
from collections.abc import Iterable

from tacit.cli.diff import classified_now
from tacit.config import ConfigError
from tacit.contracts.questions import Question
from tacit.storage import StateError
from tacit.terminal import local_time, one_line, printable, wants_colour
from tacit.workspace.history.diffs import coloured
from tacit.workspace.history.log import Log
from tacit.workspace.project import Project
from tacit.workspace.taint import KeptTaint
from tacit.workspace.watch.protocol import Message

_BOLD, _DIM, _RED, _GREEN, _YELLOW, _MAGENTA = "1", "2", "1;31", "1;32", "1;33", "35"
_SHOWN_LINES = 60  # of a diff, a result, or a plan's plain output. Plans, questions and classified output are whole
_MARK = "classified"


class Screen:
    def __init__(self, project: Project, *, is_full: bool) -> None:
        self._project = project
        self._limit = sys.maxsize if is_full else _SHOWN_LINES
        self._is_terminal, self._has_colour = sys.stdout.isatty(), wants_colour(sys.stdout)
        self._printing: int | None = None  # the conversation whose output is under the last heading
        self._line, self._line_is_classified = "", False  # output that waits for its line's end
        self._has_progress, self._next_progress = False, 0.0
        self._plain_lines: dict[int, int] = {}

    def begin(self, *, answers: bool) -> None:
        print(one_line(f"Watching {self._project.folder}. Ctrl-C ends it."))
        if not answers:
            print("With no terminal, questions cannot be answered here.")
        if taint := KeptTaint().read():
            self.remark(one_line(f"Tainted since {local_time(taint.time)}, by {taint.cause}: see `tacit untaint`."))
        sys.stdout.flush()

    def remark(self, text: str) -> None:
        print(self._paint(text, _YELLOW))

    def show(self, who: int, message: Message | None) -> None:
        match message:
            case None:
                self._heading(who, "ended", _DIM)
                self._plain_lines.pop(who, None)
            case Message(kind="hello"):
                self._heading(who, f"{message.text}, process {message.number}", _DIM)
            case Message(kind="plan"):
                self._plain_lines[who] = 0
                self._heading(who, "plan", _BOLD)
                self._quote(_lines(message.text))
                for effect in filter(None, message.more.split("\n")):
                    print(f"  uses {one_line(effect)}")
            case Message(kind="output"):
                self._output(who, message.text, is_classified=message.is_classified)
            case Message(kind="progress"):
                self._progress(who, message.text)
            case Message(kind="result"):
                self._heading(who, message.text, _GREEN if message.text == "ok" else _RED)
                self._quote(_lines(message.more), self._limit, "--full shows them")
            case Message(kind="taint"):
                self._heading(who, f"tainted by {message.text}", _YELLOW)
            case Message(kind="problem"):
                self._heading(who, f"problem: {message.text}", _RED)
                self._quote(_lines(message.more))
            case Message(kind="changes"):
                self._changes(who, message.number)
            case Message(kind="image"):
                self._image(who, message)
            case Message(kind="skipped"):
                self._heading(who, f"{message.number:,} events came too fast to show", _YELLOW)
            case Message(question=Question() as question):
                self._question(who, question)

    def prompt(self, question: Question, complaint: str = "") -> None:
        choices = ", ".join(f"[{choice[0]}]{choice[1:]}" for choice in question.choices)
        print(self._paint(f"{complaint}Allow? {choices}: ", _YELLOW), end="")

    def _question(self, who: int, question: Question) -> None:
        self._heading(who, f"question: {question.title}", _YELLOW)
        for item in question.items:
            print(f"  - {one_line(item)}")
        is_diff = "\n@@ " in question.detail and not question.is_classified
        self._quote(map(self._diff_line if is_diff else str, _lines(question.detail)))
        if question.covers:
            print(f"  {one_line(question.covers)}")
        print("\a" * self._has_colour, end="")
        self.prompt(question)

    def _output(self, who: int, text: str, *, is_classified: bool) -> None:
        for line in printable(text).replace("\r\n", "\n").splitlines(keepends=True):
            count = self._plain_lines.get(who, 0)
            if not is_classified:
                self._plain_lines[who] = count + line.endswith("\n")
                if count >= self._limit:
                    if count == self._limit and line.endswith("\n"):
                        self._heading(who, "the rest of the plain output is not shown: --full shows it", _DIM)
                    continue
            if self._printing != who:
                self._heading(who, "output", _BOLD)
                self._printing = who
            body = line.removesuffix("\n")
            self._line += self._paint(body, _MAGENTA) if is_classified else body
            self._line_is_classified |= is_classified
            if body != line:
                self._end_line()

    def _end_line(self) -> None:
        """The margins have one width, and it is a tab's, so that the columns of a table line up."""
        mark, colour = (_MARK, _MAGENTA) if self._line_is_classified else ("", _DIM)
        print(self._paint(f"{mark:>13} | ", colour) + self._line)
        self._line, self._line_is_classified = "", False

    def _progress(self, who: int, text: str) -> None:
        """One line, which the next replaces. A pipe gets one every ten seconds."""
        if self._has_colour:
            room = max(shutil.get_terminal_size().columns - 20, 10)
            self._heading(who, "... " + one_line(text).encode("ascii", "replace").decode()[:room], _DIM, end="")
            self._has_progress = True
        elif time.monotonic() > self._next_progress:
            self._heading(who, f"... {text[:200]}", _DIM)
            self._next_progress = time.monotonic() + 10

    def _changes(self, who: int, number: int) -> None:
        try:
            with Log(self._project, None if self._is_terminal else classified_now()) as history:
                for entry in history.entries(after=number - 1, last=number):
                    if entry.paths:
                        way = f"taken back by {entry.undone_by}" if entry.undone_by else f"`tacit undo {number}`"
                        self._heading(who, f"changed {_count(len(entry.paths), 'path')} ({way})", _BOLD)
                        lines = map(self._diff_line, history.diff(entry, classified=self._is_terminal))
                        self._quote(lines, self._limit, f"`tacit diff {number}` has them")
        except (StateError, ConfigError) as error:
            self._heading(who, str(error), _RED)

    def _image(self, who: int, message: Message) -> None:
        try:
            self._heading(who, f"image: {self._project.keep_image(b64decode(message.text))}", _BOLD)
        except (OSError, ValueError) as error:
            self._heading(who, f"an image could not be saved: {error}", _RED)

    def _heading(self, who: int, text: str, colour: str, end: str = "\n") -> None:
        if self._line:
            self._end_line()
        print("\r\x1b[K" * self._has_progress, end="")
        self._printing, self._has_progress = None, False
        print(self._paint(f"{time.strftime('%H:%M:%S')} [{who}]", _DIM), self._paint(one_line(text), colour), end=end)

    def _quote(self, escaped: Iterable[str], limit: int = sys.maxsize, way: str = "") -> None:
        lines = iter(escaped)
        for line in itertools.islice(lines, limit):
            print(self._bar() + line)
        if next(lines, None) is not None:
            print(self._paint(f"  There are more lines: {way}.", _DIM))

    def _bar(self) -> str:
        return self._paint("  | ", _DIM)

    def _diff_line(self, line: str) -> str:
        return coloured(line) if self._has_colour else line

    def _paint(self, text: str, colour: str) -> str:
        return f"\x1b[{colour}m{text}\x1b[0m" if self._has_colour and text else text


def _lines(text: str) -> list[str]:
    return printable(text).replace("\r\n", "\\r\n").splitlines()


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
