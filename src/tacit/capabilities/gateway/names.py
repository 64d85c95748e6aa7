"""Python names for what a server has named."""

from __future__ import annotations

import keyword
import unicodedata
from collections.abc import Iterable

from tacit.contracts.api import FLAGS
from tacit.contracts.language import FRAME_ATTRIBUTES

# A contract has its own meaning for these, or safe mode refuses them.
_RESERVED = frozenset({"self", *FLAGS, *FRAME_ATTRIBUTES, *keyword.kwlist})


def python_names(names: Iterable[str]) -> dict[str, str]:
    """A different identifier for each. A name that is fine as it is always stays, and order does not matter."""
    chosen: dict[str, str] = {}
    taken: set[str] = set()
    for name in sorted(names, key=lambda name: (identifier(name) != name, name)):
        base = spelled = identifier(name)
        number = 1
        while spelled in taken:
            number += 1
            spelled = f"{base}_{number}"
        chosen[name] = spelled
        taken.add(spelled)
    return chosen


def identifier(name: str) -> str:
    normal = unicodedata.normalize("NFKC", name)  # as the parser does
    word = "".join(letter if f"a{letter}".isidentifier() else "_" for letter in normal).lstrip("_")
    word = word if word.isidentifier() else f"n{word}"
    return f"{word}_" if word in _RESERVED else word


def class_names(servers: Iterable[str]) -> dict[str, str]:
    """No built-in or preloaded name ends in "Server"."""
    chosen: dict[str, str] = {}
    for server in servers:
        name = "".join(word[:1].upper() + word[1:] for word in identifier(server).split("_")) + "Server"
        while name in chosen.values():
            name += "_"
        chosen[server] = name
    return chosen
