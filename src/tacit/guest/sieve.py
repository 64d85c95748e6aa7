"""Finds text that every match of a regular expression holds, so that a search can pass over all the rest."""

from __future__ import annotations

import re
import string
from collections.abc import Iterable, Iterator
from re import _parser  # type: ignore[attr-defined]
from typing import Any, NamedTuple

_MAX_LITERALS, _MAX_CHARACTERS = 16, 16
_RARE_ENOUGH = 3  # characters
_LARGEST_CLASS = 36

_Nodes = Iterable[tuple[Any, Any]]


class Sieve(NamedTuple):
    """Every match holds one of `literals`, once its bytes have been translated by `table`, if there is one."""

    literals: list[bytes]  # none if there is no telling
    table: bytes = b""
    only_ascii: bool = False  # it says nothing about other text, where more characters are digits, or fold to "k"


def sieve_for(expression: re.Pattern[str]) -> Sieve:
    nodes = _parser.parse(expression.pattern, expression.flags)
    if expression.flags & re.IGNORECASE:
        return _sieve(nodes, bytes(range(256)).lower(), only_ascii=True)
    plain = _sieve(nodes, b"", only_ascii=False)
    classes = [value for value in _classes(nodes) if _members(value)]
    if _length(plain) >= _RARE_ENOUGH or not classes:
        return plain
    # With every digit read as 0, \d{4}-\d\d is the literal 0000-00.
    members = _members(classes[0])
    table = bytes.maketrans(members, members[:1] * len(members))
    merged = _sieve(nodes, table, only_ascii=any(code.name == "CATEGORY" for each in classes for code, _ in each))
    return max(plain, merged, key=_length)


def _length(sieve: Sieve) -> int:
    return min((len(literal.strip()) for literal in sieve.literals), default=0)


def _sieve(nodes: _Nodes, table: bytes, *, only_ascii: bool) -> Sieve:
    texts = _required(nodes, table or bytes(range(256)), only_ascii)
    return Sieve(sorted({b"".join(text[:_MAX_CHARACTERS]) for text in texts}), table, only_ascii)


def _required(nodes: _Nodes, table: bytes, only_ascii: bool) -> list[list[bytes]]:
    """Alternatives, each a list of characters."""
    choices: list[list[list[bytes]]] = []
    run: list[bytes] = []
    for code, value in nodes:
        if character := _character(code, value, table, only_ascii):
            run.append(character)
            continue
        following: list[bytes] = []
        if code.name == "BRANCH":
            branches = [_required(branch, table, only_ascii) for branch in value[1]]
            choices.append([text for branch in branches for text in branch] if all(branches) else [])
        elif code.name == "SUBPATTERN" and not value[1] & re.IGNORECASE:
            choices.append(_required(value[3], table, only_ascii))
        elif code.name.endswith("_REPEAT") and value[0] > 0:
            least, most, repeated = value
            if len(repeated) == 1 and (character := _character(repeated[0][0], repeated[0][1], table, only_ascii)):
                following = [character] * min(least, _MAX_CHARACTERS)
                run += following
                if most == len(following):
                    continue
            else:
                choices.append(_required(repeated, table, only_ascii))
        choices.append([run] if run else [])
        run = following
    choices.append([run] if run else [])
    usable = (choice for choice in choices if 0 < len(choice) <= _MAX_LITERALS)
    # The longest is likely the rarest, and spaces are everywhere.
    return max(usable, key=lambda texts: (min(len(b"".join(t).strip()) for t in texts), -len(texts)), default=[])


def _character(code: Any, value: Any, table: bytes, only_ascii: bool) -> bytes:
    """What all that a node matches is translated to, if that is one character."""
    if code.name == "IN":
        translated = set(_members(value).translate(table))
        return bytes(translated) if len(translated) == 1 else b""
    if code.name != "LITERAL" or value == 0xFFFD or 0xD800 <= value <= 0xDFFF or (only_ascii and value > 127):
        return b""
    return chr(value).encode().translate(table)


def _classes(nodes: _Nodes) -> Iterator[_Nodes]:
    for code, value in nodes:
        if code.name == "IN":
            yield value
        elif code.name == "BRANCH":
            yield from (each for branch in value[1] for each in _classes(branch))
        elif code.name == "SUBPATTERN" or code.name.endswith("_REPEAT"):
            yield from _classes(value[-1])


def _members(parts: _Nodes) -> bytes:
    """Those of a small class of ASCII characters, with \\d taken as 0 to 9. Nothing for any other class."""
    members: set[int] = set()
    for code, value in parts:
        if code.name == "LITERAL" and value < 128:
            members.add(value)
        elif code.name == "RANGE" and value[1] < 128:
            members.update(range(value[0], value[1] + 1))
        elif code.name == "CATEGORY" and value.name == "CATEGORY_DIGIT":
            members.update(string.digits.encode())
        else:
            return b""
    return bytes(sorted(members)) if len(members) <= _LARGEST_CLASS and ord("\n") not in members else b""
