"""What a command reads in place of a classified file: nothing, its example, or its harmless lines."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from tacit.capabilities.commands.bubblewrap import BLANK
from tacit.capabilities.commands.git import disk
from tacit.capabilities.commands.home import Storage
from tacit.capabilities.commands.paths import read_settings
from tacit.capabilities.commands.tool_settings import npm_settings
from tacit.capabilities.commands.view import Access, View
from tacit.capabilities.commands.watcher import Watcher
from tacit.contracts.context import Environment
from tacit.storage import replace_file
from tacit.workspace.patterns import PROTECTED
from tacit.workspace.policy import PathPolicy
from tacit.workspace.trails import inside

_EXAMPLES = ("example", "sample", "template", "dist")
_MAX_EXAMPLE = 2**20
_MAX_NAMED = 3


class StandIns:
    """Each masked file of a root gets a file of its own, so that the watcher can tell which one was opened."""

    def __init__(self, environment: Environment, view: View, roots: Iterable[str], spellings: dict[str, str]) -> None:
        self._policy, self._view, self._roots = environment.shared(PathPolicy), view, tuple(roots)
        self._spellings = spellings  # of the links that lead to a masked file
        state = environment.shared(Storage).folder()
        self._folder = state and f"{state}/masks"
        environment.shared(Watcher).watch([self._folder] if self._folder else [])
        self.masking: dict[str, str] = {}  # from each stand-in to the path that it masks
        self._shown: dict[str, str] = {}

    def __call__(self, path: str) -> str:
        if not self._folder or not inside(path, self._roots):
            return BLANK
        content = self._content(path)
        stand_in = f"{self._folder}/{hashlib.sha256(os.fsencode(path) + bytes(1) + content).hexdigest()[:32]}"
        try:
            if not os.path.exists(stand_in):
                replace_file(Path(stand_in), content) if content else Path(stand_in).touch()
        except OSError:
            return BLANK
        self.masking[stand_in] = path
        return stand_in

    def explain(self, opened: Iterable[str], said: str) -> str | None:
        """The note for a command that has failed. A masked folder has no stand-in, so that goes by what it said."""
        masked = (path for path, access in self._view.mounts.items() if access is Access.MASKED)
        folders = (path for path in masked if inside(path, self._roots) and os.path.isdir(path))
        paths = sorted({*opened, *(path for path in folders if f"{os.path.basename(path)}/" in said)})
        if not paths:
            return None
        named = [f"{self._name(path)} ({self._shown.get(path, 'it saw it empty')})" for path in paths[:_MAX_NAMED]]
        more = " and more" * (len(paths) > _MAX_NAMED)
        return (
            f"The command failed after it opened what is classified: {', '.join(named)}{more}. "
            "If it needs the real content, use run_classified, or pass stand-in values with env."
        )

    def _name(self, path: str) -> str:
        return os.path.relpath(self._spellings.get(path, path), self._roots[0])

    def _content(self, path: str) -> bytes:
        # Agent code cannot write a protected file, so it cannot have put a secret where a registry belongs.
        if path.endswith("/.npmrc") and self._policy.labels(path) & PROTECTED and not self._policy.is_private(path):
            self._shown[path] = "it saw the registries, and no token"
            return npm_settings(read_settings(path)).encode()
        for example in _examples(self._spellings.get(path, path)):
            if os.path.isfile(example) and self._view.access(example) in (Access.READ, Access.WRITE):
                # No link, and no second name: a running command could have swapped either in.
                with suppress(OSError), disk.reading(example) as file:
                    if os.fstat(file.fileno()).st_nlink == 1:
                        self._shown[path] = f"it saw {os.path.basename(example)} instead"
                        return file.read(_MAX_EXAMPLE)
        return b""


def _examples(path: str) -> Iterator[str]:
    folder, name = os.path.split(path)
    stem, dot, ending = name[1:].rpartition(".")
    for word in _EXAMPLES:
        yield from (f"{path}{joint}{word}" for joint in ".-_")
        yield f"{folder}/{word}{name}" if name.startswith(".") else f"{folder}/{name[0]}{stem}.{word}{dot}{ending}"
