"""The folders that a snapshot does not enter, since they can be made again."""

from __future__ import annotations

import functools
import os
from contextlib import suppress

from tacit.storage import file_stamp
from tacit.workspace.defaults import is_build_folder, is_dependency_folder
from tacit.workspace.history.versions import ancestors
from tacit.workspace.repositories import own_folders, top_above
from tacit.workspace.tracked import is_ignored, tracked_files

_SOURCE_FOLDERS = frozenset({"src", "lib", "pkg", "cmd", "internal", "scripts", "tools"})


class LeftOut:
    def __init__(self, environment: object = None) -> None:
        self._tracked: dict[str, tuple[object, frozenset[str]]] = {}
        self._kept: set[str] = set()
        self._is_ignored = functools.cache(is_ignored)

    def __call__(self, folder: str, was_kept: bool) -> bool:
        """One that was kept stays so, from whichever root: the agent can take its files out of git's index."""
        name = folder.rpartition("/")[2]
        if name == ".git":  # refs and the index are recorded as they come back from a command's own copy
            return True
        if name != ".venv" and not is_dependency_folder(folder) and not is_build_folder(folder):
            return False
        with suppress(OSError):  # if git cannot say, it is kept
            is_kept = was_kept or folder in self._kept or (name.isalpha() and self._may_be_source(folder))
            if not is_kept and folder not in self._folders_with_tracked_files(folder):
                return True
        self._kept.add(folder)
        return False

    def _may_be_source(self, folder: str) -> bool:
        """`build`, `dist` and `target` are names that people give to their own folders too."""
        above = os.path.dirname(folder)
        if os.path.basename(above) in _SOURCE_FOLDERS:
            return True
        top = top_above(above)
        return top is not None and top != above and not self._is_ignored(top, f"{folder}/any")

    def _folders_with_tracked_files(self, folder: str) -> frozenset[str]:
        top = top_above(os.path.dirname(folder))
        if top is None:
            return frozenset()
        stamp = file_stamp(own_folders(top)[0] + "/index")
        if top not in self._tracked or self._tracked[top][0] != stamp:
            parents = {path.rpartition("/")[0] for path in tracked_files(top)}
            self._tracked[top] = stamp, frozenset(parents.union(*map(ancestors, parents)))
        return self._tracked[top][1]
