"""The model's words as rendered Markdown, a block at a time while they stream in."""

from __future__ import annotations

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import Markdown
from rich.segment import Segment

from tacit.terminal import printable

# With HTML on, all that looks like a tag, such as the <T> of List<T>, would be left out.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable("image")


class Rendered:
    def __init__(self, text: str) -> None:
        # A link shows its address, so that no word can hide one.
        self._markdown = Markdown("", code_theme="ansi_dark", hyperlinks=False)
        self._markdown.parsed = _PARSER.parse(printable(text))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        # Once more, since an entity such as &#x202e; has been decoded meanwhile.
        lines = console.render_lines(self._markdown, options, pad=False)
        filled = [index for index, line in enumerate(lines) if any(segment.text.strip() for segment in line)]
        for line in lines[filled[0] : filled[-1] + 1] if filled else ():
            yield from (Segment(printable(segment.text), segment.style) for segment in line)
            yield Segment.line()


def split_finished(text: str) -> tuple[str, str]:
    """The blocks that no further text can change, and the rest."""
    lines = text.replace("\r\n", "\n").split("\n")
    whole = "\n".join(lines[:-1]).replace("\r", " ")
    starts = [token.map[0] for token in _PARSER.parse(whole) if token.level == 0 and token.map]
    if len(starts) < 2:
        return "", text
    return "\n".join(lines[: starts[-1]]), "\n".join(lines[starts[-1] :])
