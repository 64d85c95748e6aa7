"""All that the user sees. Text from the model or a snippet gets here only as `Text`, with its controls escaped.

One thread does the drawing, and callers only queue for it. Otherwise the time that a classified value takes to show
would delay the next request, and the model could read its length from the clock.
"""

from __future__ import annotations

import queue
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from typing import Concatenate, ParamSpec

from rich.cells import chop_cells
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.segment import Segment, Segments
from rich.spinner import Spinner
from rich.style import Style
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from tacit.agent import markdown, questions
from tacit.agent.questions import hanging
from tacit.contracts.api import TAINTED, UNTRUSTED
from tacit.contracts.questions import Answer, Question
from tacit.harness.results import Result, render
from tacit.terminal import one_line, printable

P = ParamSpec("P")

# Characters and lines of one plan's output. Classified text has its own share, as it can be read nowhere else.
_SHARES = {False: (4_000, 30), True: (50_000, 1_000)}
_MARKS = {False: Segment("  │ ", Style(dim=True)), True: Segment("  classified │ ", Style(color="magenta", bold=True))}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_MEANINGS = {
    TAINTED: ("tainted", "Nothing goes to a public place from now on."),
    UNTRUSTED: ("saw untrusted text", "Tools whose rules ask for a clean conversation are restricted from now on."),
}


def standing(flags: Mapping[str, str]) -> tuple[str, str]:
    """The conversation's flags in a few words, and their colour."""
    words = ["tainted" if TAINTED in flags else "untainted", *(_MEANINGS[each][0] for each in flags if each != TAINTED)]
    return ", ".join(words), "yellow" if flags else "green"


def _queued(draw: Callable[Concatenate[Screen, P], None]) -> Callable[Concatenate[Screen, P], None]:
    @wraps(draw)
    def enqueue(screen: Screen, /, *arguments: P.args, **keywords: P.kwargs) -> None:
        screen._queue.put(lambda: draw(screen, *arguments, **keywords))

    return enqueue


class Screen:
    def __init__(self, console: Console) -> None:
        self.console = console
        # Only a terminal gets classified text: a pipe or a log may well be read by another model.
        self.is_terminal = console.file.isatty()
        self._queue = queue.SimpleQueue[Callable[[], None] | None]()
        self._drawing = threading.Lock()  # a question holds it, so that nothing is printed over one
        self._failure: Exception | None = None
        self._status: Live | None = None
        self._activity, self._spinner = "", Spinner("dots")
        self._words, self._in_reply = "", False  # of the model: those that are not yet drawn for good
        self._line, self._line_is_classified = "", False
        self._left, self._was_cut = dict(_SHARES), False
        threading.Thread(target=self._draw, name="tacit-screen", daemon=True).start()

    def flush(self) -> None:
        """Wait until all is drawn. How long that takes can depend on classified text, so call it only for the user."""
        drawn = threading.Event()
        self._queue.put(drawn.set)
        drawn.wait()
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def close(self) -> None:
        self._queue.put(self._end_line)
        try:
            self.flush()
        finally:
            self._queue.put(None)

    @_queued
    def say(self, text: str = "", style: str = "") -> None:
        self._print(Text(printable(text), style))

    def problem(self, text: str) -> None:
        self.say(text, "red")

    @_queued
    def table(self, rows: Mapping[str, str]) -> None:
        grid = Table.grid(padding=(0, 2))
        grid.add_column(style="bold", no_wrap=True)
        grid.add_column(overflow="fold")
        for name, text in rows.items():
            grid.add_row(Text(one_line(name)), Text(printable(text)))
        self._print(grid)

    @contextmanager
    def busy(self, activity: str, flags: Mapping[str, str]) -> Iterator[None]:
        self._set_activity(f"{activity} · {standing(flags)[0]} · Ctrl-C stops")
        try:
            yield
        finally:
            self._set_activity("")

    @_queued
    def progress(self, line: str) -> None:
        """What long work is doing, for `User.progress`."""
        self._show_status(Text(f"  {one_line(line)}", "dim", no_wrap=True, overflow="ellipsis"))

    @_queued
    def stream(self, text: str) -> None:
        if not (text := text if self._in_reply else text.lstrip()):
            return
        self._in_reply = True
        if not self.console.is_interactive:
            self.console.out(printable(text), end="")
            return
        self._words += text
        if "\n" in text:
            finished, self._words = markdown.split_finished(self._words)
            if finished:
                self.console.print(markdown.Rendered(finished), "")
        room = max(self.console.height // 2, 1)
        latest = printable(self._words[-room * self.console.width // 2 :]).split("\n")[-room:]
        self._show_status(Text("\n".join(latest)), at_once=not self._words.removesuffix(text))

    @_queued
    def plan(self, code: str, effects: tuple[str, ...]) -> None:
        """The code is never cut: the user may be about to approve it."""
        source = printable(code.replace("\r\n", "\n").replace("\r", "\n")).rstrip()
        parts: list[RenderableType] = [Syntax(source, "python", theme="ansi_dark", line_numbers=True, word_wrap=True)]
        if effects:
            parts.append(hanging("\neffects", Text("\n" + "\n".join(map(one_line, effects)), "cyan"), "dim"))
        self._print(Panel(Group(*parts), title="plan", title_align="left", border_style="dim"))
        self._left, self._was_cut = dict(_SHARES), False

    @_queued
    def printed(self, text: str, classified: bool) -> None:
        """What a snippet prints, for `User.show`. Classified work may print long after its snippet."""
        self._add_output(text, classified)
        if classified and len(text) > _SHARES[True][0] and not self._activity:
            self._end_output()

    @_queued
    def diff(self, lines: Iterable[str], most: int | None = None) -> None:
        for number, line in enumerate(lines):
            if number == most:
                self._print(Text("  ... /diff shows all of it", "dim"))
                return
            is_heading = line.startswith(("--- ", "+++ ", "diff "))
            style = "bold" if is_heading else _DIFF_STYLES.get(line[:1], "")
            self._print(hanging(" ", Text(printable(line.removesuffix("\n")), style), gap=1))

    @_queued
    def output(self, result: Result | None, code: str) -> None:
        """What a plan gave, besides what it has printed on a terminal. None means that the user stopped it."""
        if result and not self.is_terminal:
            self._add_output(result.output, False)
        self._end_line()
        if result and result.value is not None:
            self._add_output(result.value + "\n", False)
        self._end_output()
        if result and result.status == "rejected":
            for line in render(Result("rejected", diagnostics=result.diagnostics), code).split("\n")[2:]:
                style = "red" if line.startswith("error[") else "cyan" if line.startswith("  help:") else ""
                margin = "    " if line.startswith("  ") else "  "
                self._print(hanging(margin, Text(printable(line.removeprefix("  ")), style), gap=0))
        elif result and result.error:
            self._print_marked(printable(result.error.rstrip()[-4000:]).split("\n"), "red", classified=False)
        for note in result.notes if result else ():
            self._print(hanging("  note:", Text(one_line(note), "cyan"), "dim", gap=1))

    @_queued
    def verdict(self, status: str, flags: Mapping[str, str]) -> None:
        words = {"ok": "✓ ok", "rejected": "✗ rejected, nothing ran"}.get(status, f"✗ {status}")
        self._print(Text.assemble((words, "green" if status == "ok" else "red"), (" · ", "dim"), standing(flags), "\n"))

    def flag(self, name: str, cause: str) -> None:
        word, consequence = _MEANINGS[name]
        start = f"The conversation is {word}, by" if name == TAINTED else f"The conversation {word}:"
        self.say(f"{start} {one_line(cause)}. {consequence}\n", "yellow")

    def ask(self, question: Question) -> Answer:
        self._queue.put(self._end_line)
        self.flush()
        with self._drawing:
            self._hide_status()
            answer = questions.ask(self.console, question, takes_reason=True)
            self._show_status()
        return answer

    def _draw(self) -> None:
        while draw := self._queue.get():
            try:
                with self._drawing:
                    draw()
            except (Exception, SystemExit) as error:  # rich exits when the reader has gone
                self._failure = error if isinstance(error, Exception) else BrokenPipeError()

    @_queued
    def _set_activity(self, activity: str) -> None:
        self._hide_status()
        self._end_reply()
        self._activity = activity
        self._show_status()

    def _show_status(self, detail: Text | None = None, *, at_once: bool = False) -> None:
        if not (self._activity and self.console.is_interactive):
            return
        self._spinner.update(text=Text(self._activity, "dim"))
        status = Group(detail, self._spinner) if detail else self._spinner
        if self._status is None:
            self._status = Live(
                status, console=self.console, transient=True, refresh_per_second=10, redirect_stdout=False
            )
            self._status.start()
        self._status.update(status, refresh=at_once)

    def _hide_status(self) -> None:
        status, self._status = self._status, None
        if status:
            status.update("")
            status.stop()

    def _add_output(self, text: str, classified: bool) -> None:
        characters, lines = self._left[classified]
        pieces = text[:characters].split("\n", lines)
        shown = "\n".join(pieces[:lines]) + ("\n" if len(pieces) > lines > 0 else "")
        self._left[classified] = (characters - len(shown), lines - shown.count("\n"))
        self._was_cut |= len(shown) < len(text)
        first, *others = printable(shown).replace("\r\n", "\n").split("\n")
        self._line += first
        self._line_is_classified |= classified and bool(first)
        if others:
            *whole, rest = others
            if self._line_is_classified == classified:
                whole.insert(0, self._line)  # a table's header stays with its rows
            else:
                self._end_line(even_if_empty=True)
            self._line = rest
            self._print_marked(whole, "magenta" * classified, classified=classified)
            self._line_is_classified = classified and bool(self._line)
        if not classified and len(shown) < len(text) and "\n" in text:
            self._end_line()

    def _end_output(self) -> None:
        self._end_line()
        if self._was_cut:
            self._was_cut = False
            self._print(Text("  ... more output is not shown", "dim"))

    def _end_line(self, *, even_if_empty: bool = False) -> None:
        line, classified = self._line, self._line_is_classified
        self._line, self._line_is_classified = "", False
        if line or even_if_empty:
            self._print_marked([line], "magenta" * classified, classified=classified)

    def _print_marked(self, lines: list[str], style: str, *, classified: bool) -> None:
        """Every row on the screen has its mark."""
        mark = _MARKS[classified]
        rows = _fitted([line.expandtabs() for line in lines], max(self.console.width - len(mark.text), 10))
        parsed = Style.parse(style or "none")
        self._print(Segments(each for row in rows for each in (mark, Segment(row, parsed), Segment.line())))

    def _end_reply(self) -> None:
        if self._in_reply:
            words, self._words, self._in_reply = self._words, "", False
            self.console.print(markdown.Rendered(words) if self.console.is_interactive else "")
            self.console.print()

    def _print(self, renderable: RenderableType) -> None:
        if not self.console.is_interactive or not isinstance(renderable, Segments):
            self._end_reply()
        self.console.print(renderable)


def _fitted(lines: list[str], width: int) -> list[str]:
    """Rows of at most `width`. A table that is too wide goes on below with its next columns, and stays a table."""
    if len(lines) < 3 or not width < max(map(len, lines)) < 20 * width:
        return _wrapped(lines, width)
    filled = 0
    for line in lines:
        filled |= int("0" + re.sub(r"[^ ]", "1", line).replace(" ", "0")[::-1], 2)
    # The last place that fits, at which every line has two spaces and most lines go on.
    gap = next((at for at in range(width, width // 3, -1) if not filled >> at & 3), None)
    if gap is None or 2 * sum(len(line) > gap for line in lines) < len(lines):
        return _wrapped(lines, width)
    left = _wrapped([line[:gap].rstrip() for line in lines], width)
    return [*left, "", *_fitted([line[gap:] for line in lines], width)]


def _wrapped(lines: list[str], width: int) -> list[str]:
    """Not by `Text.wrap`, which is slow enough on a long classified value to hold up the other threads."""
    words = re.compile(rf".{{1,{width}}}$|.{{1,{width - 1}}} |.{{{width}}}")
    return [row for line in lines for part in words.findall(line) or [""] for row in chop_cells(part, width) or [""]]
