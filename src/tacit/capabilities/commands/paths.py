"""Following and opening paths that a command may have changed."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tacit.workspace.patterns import join, within

_MAX_LINKS = 40


class Trail(NamedTuple):
    """Where a path leads, and what it passes on the way."""

    real: str
    exists: bool
    links: dict[str, str]  # by real place, in the order met, with their text
    folders: frozenset[str]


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
                return Trail(step, False, links, frozenset(folders))
            real = step
            continue
        links[step], hops = text, hops + 1
        if hops > _MAX_LINKS:
            return Trail(step, False, links, frozenset(folders))
        waiting += text.split("/")[::-1]
        real = "/" if text.startswith("/") else real
    return Trail(real, True, links, frozenset(folders))


def open_exactly(real: str) -> int:
    """A descriptor for what is at this very place: none of its parts may have become a link."""
    descriptor = os.open(real, os.O_PATH)
    if os.readlink(f"/proc/self/fd/{descriptor}") != real:
        os.close(descriptor)
        raise PermissionError(f"{real} has been moved or replaced by a link. Request it again.")
    return descriptor


def inside(path: str, folders: Iterable[str]) -> bool:
    return any(within(path, folder) for folder in folders)


def upwards(path: str) -> Iterator[str]:
    """The path, and then each folder above it."""
    while path != "/":
        yield path
        path = os.path.dirname(path)
    yield path
