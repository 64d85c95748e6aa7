"""Reads as much of a regular expression as a prefilter needs. The expression has compiled, so it is well formed."""

from __future__ import annotations

import re
import string
from typing import NamedTuple

_LARGEST_CLASS = 36
_CONTROLS = {"a": "\a", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_TOKEN = r"""(?xs)
    (?P<set> \[ \^?+ \]?+ (?: \\. | [^\]\\] )*+ \] )
  | (?P<escape> \\ (?: x.. | u.{4} | U.{8} | N\{[^}]*\} | [0-9]{1,3} | . ) )
  | (?P<open> \( (?: \? (?: P<\w+> | [a-zA-Z-]*: | [>=!] | <[=!] ) | (?!\?) ) )
  | (?P<flags> \(\?[a-zA-Z]+\) )
  | (?: (?P<sign>[*+?]) | \{ (?=[0-9,]) (?P<least>[0-9]*) (?P<comma>,)? (?P<most>[0-9]*) \} ) [?+]?
  | (?P<other> . )
"""


class Item(NamedTuple):
    """One character of `members`, or one of `branches`, or with neither anything at all."""

    members: str = ""
    branches: tuple[list[Item], ...] = ()
    is_class: bool = False
    has_digits: bool = False  # by \d, which takes those of other scripts too
    least: int = 1
    is_exact: bool = True  # it comes exactly `least` times


def parse(pattern: str) -> list[Item]:
    """Nothing, for an expression with comments, conditions or references by name."""
    groups: list[tuple[str, list[list[Item]]]] = [("(", [[]])]
    for token in re.finditer(_TOKEN, pattern):
        text, items = token[0], groups[-1][1][-1]
        if token["open"] or token["flags"]:
            if "x" in text and not text.startswith("(?P"):
                return []
            if token["open"]:
                groups.append((text, [[]]))
        elif token["other"] == "(":
            return []
        elif token["other"] == "|":
            groups[-1][1].append([])
        elif token["other"] == ")":
            opening, branches = groups.pop()
            is_plain = opening in ("(", "(?:", "(?>") or opening.startswith("(?P")
            groups[-1][1][-1].append(Item(branches=tuple(branches)) if is_plain else Item())
        elif token["sign"] or token["least"] is not None:
            least = int(token["least"] or token["sign"] == "+")
            is_exact = not token["sign"] and (not token["comma"] or token["most"] == token["least"] != "")
            items[-1] = items[-1]._replace(least=least, is_exact=is_exact)
        else:
            items.append(_set(text) if token["set"] else _single(text))
    branches = groups[0][1]
    return branches[0] if len(branches) == 1 else [Item(branches=tuple(branches))]


def _single(text: str) -> Item:
    if text == r"\d":
        return Item(string.digits, is_class=True, has_digits=True)
    if len(text) == 1:
        return Item("" if text in ".^$" else text)
    return Item(_CONTROLS.get(text[1], "") if text[1].isalnum() else text[1])


def _set(text: str) -> Item:
    """Only a small class of ASCII characters is of use. Python itself says which those are."""
    inner = re.sub(r"\\[^a-zA-Z0-9]|\\[dt]", "", text)
    if text[1] == "^" or "\\" in inner or not text.isascii():
        return Item()
    members = "".join(re.findall(text, "".join(map(chr, range(128)))))
    is_useful = len(members) <= _LARGEST_CLASS and "\n" not in members
    return Item(members, is_class=True, has_digits=r"\d" in text) if is_useful else Item()
