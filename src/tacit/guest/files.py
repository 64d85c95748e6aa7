"""The sandbox's half of the greps. A regular expression can run for ever, so it runs where it can be killed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from re import _parser  # type: ignore[attr-defined]
from typing import Any

_MAX_LITERALS, _MAX_LITERAL_CHARACTERS = 16, 16


@dataclass(frozen=True, order=True, slots=True)
class GrepMatch:
    file: str
    line_number: int
    line: str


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
    literals, fold = required_literals(expression)
    matches = []
    for file, first, block in remote("search", literals=literals, fold=fold, **arguments):
        if literals and (not fold or block.isascii()):
            lines = _lines_holding(block, block.lower() if fold else block, literals)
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


def required_literals(expression: re.Pattern[str]) -> tuple[list[bytes], bool]:
    """Texts of which every match holds one, or none if there is no telling, and whether to compare in lower case."""
    fold = bool(expression.flags & re.IGNORECASE)
    found = _required(_parser.parse(expression.pattern, expression.flags), fold)
    return sorted({(text.lower() if fold else text)[:_MAX_LITERAL_CHARACTERS].encode() for text in found}), fold


def _required(sequence: Iterable[tuple[Any, Any]], fold: bool) -> list[str]:
    choices: list[list[str]] = []
    run = ""
    for code, value in sequence:
        if code.name == "LITERAL" and _survives_decoding(chr(value), fold):
            run += chr(value)
            continue
        if code.name == "BRANCH":
            branches = [_required(branch, fold) for branch in value[1]]
            choices.append([text for branch in branches for text in branch] if all(branches) else [])
        elif code.name == "SUBPATTERN" and not value[1] & re.IGNORECASE:
            choices.append(_required(value[3], fold))
        elif code.name.endswith("_REPEAT") and value[0] > 0:
            choices.append(_required(value[2], fold))
        choices.append([run] if run else [])
        run = ""
    choices.append([run] if run else [])
    usable = (choice for choice in choices if 0 < len(choice) <= _MAX_LITERALS)
    # The longest is likely the rarest, and spaces are everywhere.
    return max(usable, key=lambda choice: (min(len(text.strip()) for text in choice), -len(choice)), default=[])


def _survives_decoding(character: str, fold: bool) -> bool:
    return character.isascii() if fold else character != "\ufffd" and not "\ud800" <= character <= "\udfff"
