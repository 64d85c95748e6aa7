"""The sandbox's half of file operations: what could take for ever, or a lot of memory, runs under its limits."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from tacit.guest.sieve import sieve_for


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
    literals, table, only_ascii = sieve_for(expression)
    matches = []
    for file, first, block in remote("search", literals=literals, table=table, only_ascii=only_ascii, **arguments):
        if literals and (not only_ascii or block.isascii()):
            lines = _lines_holding(block, block.translate(table) if table else block, literals)
        else:
            lines = enumerate(block.decode(errors="replace").removesuffix("\n").split("\n") if block else ())
        matches += [GrepMatch(file, first + index, line) for index, line in lines if expression.search(line)]
    return matches


def _lines_holding(block: bytes, searched: bytes, literals: list[bytes]) -> Iterator[tuple[int, str]]:
    ends = {}  # of each such line, by its start
    for literal in literals:
        at = searched.find(literal)
        while at >= 0:
            end = block.find(b"\n", at)
            end = len(block) if end < 0 else end
            ends[block.rfind(b"\n", 0, at) + 1] = end
            at = searched.find(literal, end + 1)
    index = counted = 0
    for start in sorted(ends):
        index, counted = index + block.count(b"\n", counted, start), start
        yield index, block[start : ends[start]].decode(errors="replace")
