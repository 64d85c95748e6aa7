"""All that the user sees. Text from the model or a snippet gets here only as `Text`, with its controls escaped."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.panel import Panel
from rich.status import Status
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from tacit.contracts.api import TAINTED, UNTRUSTED
from tacit.contracts.questions import Question
from tacit.harness.results import Result, render
from tacit.terminal import one_line, printable

# Characters and lines of one plan's output. Classified text has its own share, as it can be read nowhere else.
_SHARES = {False: (4_000, 30), True: (50_000, 1_000)}
_MEANINGS = {
    TAINTED: ("tainted", "Nothing goes to a public place from now on."),
    UNTRUSTED: ("saw untrusted text", "Tools whose rules ask for a clean conversation are restricted from now on."),
}


def standing(flags: Mapping[str, str]) -> tuple[str, str]:
    """The conversation's flags in a few words, and their colour."""
    words = ["tainted" if TAINTED in flags else "untainted", *(_MEANINGS[each][0] for each in flags if each != TAINTED)]
    return ", ".join(words), "yellow" if flags else "green"


class Screen:
    def __init__(self, console: Console) -> None:
        self.console = console
        # Only a terminal gets classified text: a pipe or a log may well be read by another model.
        self.is_terminal = console.file.isatty()
        self._lock = threading.RLock()  # a snippet's printing comes from other threads
        self._spinner: Status | None = None
        self._in_sentence = False
        self._line, self._line_is_classified = Text(), False
        self._left, self._was_cut = dict(_SHARES), False

    def say(self, text: str = "", style: str = "") -> None:
        self._print(Text(printable(text), style))

    def problem(self, text: str) -> None:
        self.say(text, "red")

    def table(self, rows: Mapping[str, str]) -> None:
        grid = Table.grid(padding=(0, 2))
        grid.add_column(style="bold", no_wrap=True)
        grid.add_column(overflow="fold")
        for name, text in rows.items():
            grid.add_row(Text(name), Text(printable(text)))
        self._print(grid)

    @contextmanager
    def busy(self, activity: str, flags: Mapping[str, str]) -> Iterator[None]:
        if self.console.is_interactive:
            self._spinner = self.console.status(Text(f"{activity} · {standing(flags)[0]} · Ctrl-C stops", "dim"))
            self._spinner.start()
        try:
            yield
        finally:
            self._stop_spinner()
            self._end_sentence()

    def stream(self, text: str) -> None:
        if text := text if self._in_sentence else text.lstrip():
            self._stop_spinner()
            self._in_sentence = True
            self.console.file.write(printable(text))
            self.console.file.flush()

    def plan(self, code: str, effects: tuple[str, ...]) -> None:
        """The code is never cut: the user may be about to approve it."""
        source = printable(code.replace("\r\n", "\n").replace("\r", "\n")).rstrip()
        parts: list[RenderableType] = [Syntax(source, "python", theme="ansi_dark", line_numbers=True, word_wrap=True)]
        if effects:
            parts.append(_labelled("\neffects", Text("\n" + "\n".join(map(one_line, effects)), "cyan"), "dim"))
        self._print(Panel(Group(*parts), title="plan", title_align="left", border_style="dim"))
        self._left, self._was_cut = dict(_SHARES), False

    def printed(self, text: str, classified: bool) -> None:
        """What the running snippet prints, for `User.show`."""
        with self._lock:
            characters, lines = self._left[classified]
            pieces = text[:characters].split("\n", lines)
            shown = "\n".join(pieces[:lines]) + ("\n" if len(pieces) > lines > 0 else "")
            self._left[classified] = (characters - len(shown), lines - shown.count("\n"))
            self._was_cut |= len(shown) < len(text)
            for index, piece in enumerate(printable(shown).replace("\r\n", "\n").split("\n")):
                if index:
                    self._end_line(even_if_empty=True)
                self._line.append(piece, "magenta" if classified else "")
                self._line_is_classified |= classified and bool(piece)
            if not classified and len(shown) < len(text) and "\n" in text:
                self._end_line()

    def result(self, result: Result | None, code: str, flags: Mapping[str, str]) -> None:
        """The end of a plan. None means that the user stopped it."""
        with self._lock:
            if result and not self.is_terminal:
                self.printed(result.output, False)
            self._end_line()
            if result and result.value is not None:
                self.printed(result.value + "\n", False)
                self._end_line()
            if self._was_cut:
                self.say("  ... more output is not shown", "dim")
        if result and result.status == "rejected":
            for line in render(result, code).split("\n")[2:]:
                style = "red" if line.startswith("error[") else "cyan" if line.startswith("  help:") else ""
                margin = "    " if line.startswith("  ") else "  "
                self._print(_labelled(margin, Text(printable(line.removeprefix("  ")), style), gap=0))
        elif result and result.error:
            self._print_marked(Text(printable(result.error.rstrip()[-4000:]), "red"), classified=False)
        status = result.status if result else "stopped"
        words = {"ok": "✓ ok", "rejected": "✗ rejected, nothing ran"}.get(status, f"✗ {status}")
        self._print(Text.assemble((words, "green" if status == "ok" else "red"), (" · ", "dim"), standing(flags), "\n"))

    def flag(self, name: str, cause: str) -> None:
        word, consequence = _MEANINGS[name]
        start = f"The conversation is {word}, by" if name == TAINTED else f"The conversation {word}:"
        self.say(f"{start} {one_line(cause)}. {consequence}\n", "yellow")

    @contextmanager
    def asking(self, question: Question) -> Iterator[None]:
        """Show the question, and let nothing be printed over it until it is answered."""
        with self._lock:
            spinner = self._spinner
            self._stop_spinner()
            self._end_line()
            lines = [Text(one_line(question.title), "bold")]
            items = [_labelled("  •", Text(one_line(item)), gap=1) for item in question.items]
            self._print(Panel(Group(*lines, *items), title="approval", title_align="left", border_style="yellow"))
            yield
            if spinner:
                self._spinner = spinner
                spinner.start()

    def _end_line(self, *, even_if_empty: bool = False) -> None:
        if self._line or even_if_empty:
            self._print_marked(self._line, classified=self._line_is_classified)
        self._line, self._line_is_classified = Text(), False

    def _print_marked(self, text: Text, *, classified: bool) -> None:
        mark = Text("  classified │ ", "bold magenta") if classified else Text("  │ ", "dim")
        # Wrapped here, so that every row on the screen has its mark.
        rows = text.wrap(self.console, max(self.console.width - len(mark), 10))
        self._print(Text("\n").join(Text.assemble(mark, row) for row in rows))

    def _end_sentence(self) -> None:
        if self._in_sentence:
            self._in_sentence = False
            self.console.print("\n")

    def _stop_spinner(self) -> None:
        spinner, self._spinner = self._spinner, None
        if spinner:
            spinner.stop()

    def _print(self, renderable: RenderableType) -> None:
        with self._lock:
            self._end_sentence()
            self.console.print(renderable)


def _labelled(label: str, text: Text, style: str = "", gap: int = 2) -> Table:
    """`text` with a hanging indent."""
    grid = Table.grid(padding=(0, gap))
    grid.add_column(style=style, no_wrap=True)
    grid.add_column(overflow="fold")
    grid.add_row(Text(label), text)
    return grid
