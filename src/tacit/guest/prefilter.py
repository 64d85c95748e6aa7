"""Finds text that every match of a regular expression holds, so that a search can pass over all the rest."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from tacit.guest.expressions import Item, parse

_MAX_LITERALS, _MAX_CHARACTERS = 16, 16
_RARE_ENOUGH = 3  # characters


class Prefilter(NamedTuple):
    """Every match holds one of `literals`, once its bytes have been translated by `table`, if there is one."""

    literals: list[bytes]  # none if there is no telling
    table: bytes = b""
    only_ascii: bool = False  # it says nothing about other text, where more characters are digits, or fold to "k"


def prefilter_for(expression: re.Pattern[str]) -> Prefilter:
    items = [] if expression.flags & re.VERBOSE else parse(expression.pattern)
    if expression.flags & re.IGNORECASE:
        return _prefilter(items, bytes(range(256)).lower(), only_ascii=True)
    plain, classes = _prefilter(items, b"", only_ascii=False), list(_classes(items))
    if _length(plain) >= _RARE_ENOUGH or not classes:
        return plain
    # With every digit read as 0, \d{4}-\d\d is the literal 0000-00.
    members = classes[0].members.encode()
    table = bytes.maketrans(members, members[:1] * len(members))
    return max(plain, _prefilter(items, table, only_ascii=any(each.has_digits for each in classes)), key=_length)


def _length(prefilter: Prefilter) -> int:
    return min((len(literal.strip()) for literal in prefilter.literals), default=0)


def _prefilter(items: list[Item], table: bytes, *, only_ascii: bool) -> Prefilter:
    texts = _required(items, table or bytes(range(256)), only_ascii)
    return Prefilter(sorted({b"".join(text[:_MAX_CHARACTERS]) for text in texts}), table, only_ascii)


def _required(items: list[Item], table: bytes, only_ascii: bool) -> list[list[bytes]]:
    """Alternatives, each a list of characters."""
    choices: list[list[list[bytes]]] = []
    run: list[bytes] = []
    for item in items:
        following: list[bytes] = []
        if character := _character(item, table, only_ascii):
            following = [character] * min(item.least, _MAX_CHARACTERS)
            run += following
            if item.is_exact and item.least == len(following):
                continue
        elif item.branches and item.least:
            branches = [_required(branch, table, only_ascii) for branch in item.branches]
            choices.append([text for branch in branches for text in branch] if all(branches) else [])
        choices.append([run] if run else [])
        run = following
    choices.append([run] if run else [])
    usable = (choice for choice in choices if 0 < len(choice) <= _MAX_LITERALS)
    # The longest is likely the rarest, and spaces are everywhere.
    return max(usable, key=lambda texts: (min(len(b"".join(t).strip()) for t in texts), -len(texts)), default=[])


def _character(item: Item, table: bytes, only_ascii: bool) -> bytes:
    """What all that an item matches is translated to, if that is one character."""
    text = item.members
    if item.is_class:
        translated = set(text.encode().translate(table))
        return bytes(translated) if len(translated) == 1 else b""
    if text == "\ufffd" or "\ud800" <= text <= "\udfff" or (only_ascii and not text.isascii()):
        return b""
    return text.encode().translate(table)


def _classes(items: list[Item]) -> Iterator[Item]:
    for item in items:
        if item.is_class:
            yield item
        for branch in item.branches:
            yield from _classes(branch)
