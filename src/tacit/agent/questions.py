"""Puts a question to the user in the terminal, for `tacit run`, `tacit repl` and `tacit agent`."""

from __future__ import annotations

import sys
import termios

from rich.console import Console, Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from tacit.contracts.questions import Answer, Question
from tacit.terminal import one_line, printable

_LABELS = {"once": "[o]nce", "conversation": "for this [c]onversation", "always": "[a]lways", "no": "[n]o"}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def can_ask(console: Console) -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and console.file.isatty())


def ask(console: Console, question: Question, *, takes_reason: bool = False) -> Answer:
    """Only an answer typed after the question has appeared allows anything. Call it only if `can_ask`."""
    console.print(panel(question))
    choices = {spelling: choice for choice in question.choices for spelling in (choice, choice[0])}
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    while True:
        reply = _line(console, f"Allow? {', '.join(_LABELS[choice] for choice in question.choices)}: ")
        choice = choices.get(reply.lower()) if reply else "no"
        if choice == "no" and takes_reason:
            return Answer("no", _line(console, "Tell the model why, or press Enter: "))
        if choice:
            return Answer(choice)


def panel(question: Question) -> Panel:
    """Nothing is cut: the answer covers all of it."""
    parts: list[RenderableType] = [Text(one_line(question.title), "bold")]
    parts += [hanging("  •", Text(one_line(item)), gap=1) for item in question.items]
    if question.detail:
        is_diff = not question.is_classified and "\n@@ " in question.detail
        # A carriage return is part of what is being approved.
        lines = printable(question.detail.replace("\r", "\\r")).removesuffix("\n").expandtabs(4).split("\n")
        styles = ("magenta" if question.is_classified else _DIFF_STYLES.get(line[:1], "") * is_diff for line in lines)
        parts += [Text(), *(Text(*pair, overflow="fold") for pair in zip(lines, styles, strict=True))]
    if question.covers:
        parts += [Text(), Text(one_line(question.covers), "dim")]
    return Panel(Group(*parts), title="approval", title_align="left", border_style="yellow")


def hanging(label: str, text: Text, style: str = "", gap: int = 2) -> Table:
    """`text` with a hanging indent."""
    grid = Table.grid(padding=(0, gap))
    grid.add_column(style=style, no_wrap=True)
    grid.add_column(overflow="fold")
    grid.add_row(Text(label), text)
    return grid


def _line(console: Console, prompt: str) -> str:
    console.print(Text(prompt, "bold"), end="")
    line = sys.stdin.buffer.readline().decode(errors="replace")
    if not line:
        console.print()
    return line.strip()
