"""The sandbox's half of file operations: what could take for ever, or a lot of memory, runs under its limits."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

from tacit.guest.prefilter import prefilter_for


@dataclass(frozen=True, order=True, slots=True)
class GrepMatch:
    file: str
    line_number: int
    line: str


def read_lines(remote: Callable[..., Any], encoding: Any, errors: Any) -> list[str]:
    text: str = remote("read_text", encoding=encoding, errors=errors, newline=None)
    lines = text.removeprefix("\ufeff").split("\n")
    return lines if lines[-1] else lines[:-1]


def grep(remote: Callable[..., Any], path: Any, pattern: Any, encoding: Any, errors: Any) -> list[GrepMatch]:
    return _search(remote, pattern, path=path, glob=None, ignored=True, encoding=encoding, errors=errors)


def grep_recursive(
    remote: Callable[..., Any], dir: Any, pattern: Any, glob: Any, ignored: Any, encoding: Any, errors: Any
) -> list[GrepMatch]:
    glob = "*" if glob is None else glob
    return _search(remote, pattern, path=dir, glob=glob, ignored=ignored, encoding=encoding, errors=errors)


def _search(remote: Callable[..., Any], pattern: Any, **arguments: Any) -> list[GrepMatch]:
    expression = re.compile(pattern)
    if not isinstance(expression.pattern, str):
        raise TypeError("the pattern must be text, not bytes")
    literals, table, only_ascii = prefilter_for(expression)
    matches = []
    for file, packed, text in remote("search", literals=literals, table=table, only_ascii=only_ascii, **arguments):
        listed = memoryview(packed).cast("Q")
        lines = zip(chain(listed, count(listed[-1] + 1)), text.decode(errors="replace").split("\n"), strict=False)
        matches += [GrepMatch(file, number, line) for number, line in lines if expression.search(line)]
    return matches
