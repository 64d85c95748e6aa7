"""Where the code that runs outside the sandbox lives. An agent that could write there would own the broker."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator

import tacit
from tacit.config.model import McpServer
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


def server_programs(servers: Iterable[McpServer]) -> set[str]:
    """The files that the gateway's servers are started from, which are run again whenever one dies."""
    words = (word for server in servers for word in (server.command, *server.args))
    return {word for word in words if os.path.isfile(word)}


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


def _prefixes() -> set[str]:
    return {os.path.realpath(each) for each in {sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix}}


def _descendants(cls: type) -> Iterator[type]:
    children: list[type] = cls.__subclasses__()
    for child in children:
        yield child
        yield from _descendants(child)
