"""Following a path through its links, as text."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tacit.workspace.patterns import join, within

MAX_LINKS = 40


class Trail(NamedTuple):
    """Where a path leads, and what it passes on the way."""

    real: str  # if it does not exist, the first step that is missing
    exists: bool
    links: dict[str, str]  # by real place, in the order met, with their text
    folders: frozenset[str]
    end: str  # where it would be made


def follow(path: str) -> Trail:
    real, waiting = "/", path.split("/")[::-1]
    links: dict[str, str] = {}
    folders: set[str] = set()
    hops = 0
    while waiting:
        if (name := waiting.pop()) in ("", "."):
            continue
        folders.add(real)
        step = os.path.dirname(real) if name == ".." else join(real, name)
        try:
            text = os.readlink(step)
        except OSError as error:
            if error.errno != errno.EINVAL:
                return Trail(step, False, links, frozenset(folders), os.path.normpath("/".join([step, *waiting[::-1]])))
            real = step
            continue
        links[step], hops = text, hops + 1
        if hops > MAX_LINKS:
            return Trail(step, False, links, frozenset(folders), step)
        waiting += text.split("/")[::-1]
        real = "/" if text.startswith("/") else real
    return Trail(real, True, links, frozenset(folders), real)


def inside(path: str, folders: Iterable[str]) -> bool:
    return any(within(path, folder) for folder in filter(path.startswith, folders))


def upwards(path: str) -> Iterator[str]:
    """The path, and then each folder above it."""
    while path != "/":
        yield path
        path = path.rpartition("/")[0] or "/"
    yield path


def outermost(folders: Iterable[str]) -> list[str]:
    kept: list[str] = []
    for folder in sorted(folders, key=len):
        if not inside(folder, kept):
            kept.append(folder)
    return kept
