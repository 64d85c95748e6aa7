"""Where the code that runs outside the sandbox lives. An agent that could write there would own the broker."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import stat
import sys
from collections.abc import Iterable, Iterator

import msgspec

import tacit
from tacit.contracts.capability import Capability
from tacit.workspace.patterns import within


def installation(roots: Iterable[str], plugins: Iterable[str]) -> set[str]:
    """This package, the interpreter and the plugins."""
    found = {os.path.dirname(tacit.__file__), *(name for name in plugins if name.endswith(".py"))}
    for prefix in _prefixes():
        if any(within(root, prefix) for root in roots):  # a project in /usr/src is no part of Python
            found.update(os.path.join(prefix, part) for part in ("bin", "lib", "lib64", "pyvenv.cfg"))
        else:
            found.add(prefix)
    for module in {cls.__module__ for cls in _descendants(Capability)}:
        top = sys.modules.get(module.partition(".")[0])
        files = [getattr(top, "__file__", None), getattr(top, "__cached__", None)]
        found.update(getattr(top, "__path__", None) or filter(None, files))
    return found


def import_folders(roots: Iterable[str]) -> set[str]:
    """What else is on the import path, less the project itself."""
    folders = {os.path.realpath(entry) for entry in sys.path}
    prefixes = _prefixes()
    return {
        folder
        for folder in folders
        if not any(within(root, folder) for root in roots)
        and not any(within(folder, os.path.join(prefix, "lib")) for prefix in prefixes)
    }


def shared_packages(folder: str) -> list[str]:
    """The packages in a site-packages folder that are this server's own code, by hard links.

    uv links every virtual environment to one copy of a package.
    """
    found = []
    for package, sample, identity in _linked_packages():
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(os.path.join(folder, sample)), identity):
                found.append(os.path.join(folder, package))
    return found


@functools.cache
def _linked_packages() -> list[tuple[str, str, os.stat_result]]:
    """Each one's name, with one of its files. A package is linked whole or not at all."""
    top, found = os.path.dirname(os.path.dirname(msgspec.__file__)), []
    if os.stat(msgspec.__file__).st_nlink == 1:
        return []
    for package in os.listdir(top):
        below = (os.path.join(folder, name) for folder, _, names in os.walk(f"{top}/{package}") for name in names)
        for path in () if package.endswith(".dist-info") else itertools.chain([f"{top}/{package}"], below):
            if stat.S_ISREG((status := os.lstat(path)).st_mode) and status.st_nlink > 1:
                found.append((package, os.path.relpath(path, top), status))
                break
    return found


def _prefixes() -> set[str]:
    return {os.path.realpath(each) for each in {sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix}}


def _descendants(cls: type) -> Iterator[type]:
    children: list[type] = cls.__subclasses__()
    for child in children:
        yield child
        yield from _descendants(child)
