"""Two contents as the lines of a unified diff, for the history and for questions. Nothing here is escaped."""

from __future__ import annotations

import re
from collections.abc import Iterator

_CONTEXT = 3


def unified(before: bytes, after: bytes, first: str, second: str, longest: int = 20_000) -> Iterator[str]:
    """Past `longest` lines, all are shown as replaced: at worst difflib takes time with the square of them."""
    if before != after:
        yield from (f"--- {first}", f"+++ {second}")
        for line in _hunks(_lines(before), _lines(after), longest):
            yield from [line[:-1]] if line.endswith("\n") else [line, "\\ No newline at end of file"]


def _lines(data: bytes) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", data.decode(errors="backslashreplace"))


def _common_start(old: list[str], new: list[str]) -> int:
    return next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))


def _hunks(old: list[str], new: list[str], longest: int) -> Iterator[str]:
    """The lines that both start and end with are set aside first, which makes a small edit to a long file quick."""
    import difflib

    start = max(_common_start(old, new) - _CONTEXT, 0)
    end = max(_common_start(old[start:][::-1], new[start:][::-1]) - 2 * _CONTEXT, 0)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if min(len(old), len(new)) > longest:
        yield f"@@ -{start + 1},{len(old)} +{start + 1},{len(new)} @@\n"
        yield from (sign + line for sign, lines in (("-", old), ("+", new)) for line in lines)
        return
    for at, line in enumerate(difflib.unified_diff(old, new, n=_CONTEXT)):
        if at >= 2:
            is_range = line.startswith("@@")
            yield re.sub(r"(?<=[-+])\d+", lambda found: str(int(found[0]) + start), line) if is_range else line
