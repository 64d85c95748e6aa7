"""Gets a command past the mounts on masked and protected files, where they would only strand honest work.

Nothing here lets it write one. Git is told that a checkout has removed or written the file, and the broker follows the
index afterwards. For `rm -rf` of a nested checkout, the broker removes what the mounts hold.
"""

from __future__ import annotations

import errno
import itertools
import os
import stat
from collections.abc import Callable, Collection
from contextlib import suppress

from tacit.capabilities.commands.git import disk
from tacit.capabilities.commands.git.copy import PrivateCopy
from tacit.capabilities.commands.git.labels import GUARDED
from tacit.capabilities.commands.git.layout import Checkout
from tacit.capabilities.commands.git.ledger import read_ledger
from tacit.capabilities.commands.supervisor import DISCARD, Call
from tacit.contracts.context import Context
from tacit.workspace.history import Recording
from tacit.workspace.patterns import CLASSIFIED, join, within
from tacit.workspace.policy import PathPolicy
from tacit.workspace.trails import inside

# Outside the sparse checkout, these write a file only to put conflict markers in it.
_MERGING = ("merge", "rebase", "cherry-pick", "revert", "pull")
_CHECKING_OUT = (*_MERGING, "checkout", "switch", "reset", "rm", "bisect", "bisect--helper")


class Detours:
    """For one command. A repository that it has removed is taken out of `copies`."""

    def __init__(self, copies: list[PrivateCopy]) -> None:
        self._copies = copies
        self._checkouts = [(each, copy, _may_go(copy, each)) for copy in copies for each in copy.repository.checkouts]
        folders = (each.repository.path for each in copies)
        self._users = [os.path.normpath(f"{real}/{each}") for real in folders for each in read_ledger(real).users_files]
        self._removed: list[str] = []
        self._files: dict[str, tuple[str, int, bytes]] = {}  # the guarded ones, with their top, mode and content

    def answer(self, call: Call, context: Context | None, report: Callable[[str], object]) -> int | None:
        """For a call on a mounted path, as `Observer.before_change` answers."""
        path = call.paths[0]
        around = [each for each in self._checkouts if each[1].repository.path == path]  # a submodule's is not in it
        around = around or [each for each in self._checkouts if within(path, each[0].top)]
        checkout, copy, may_go = max(around, key=lambda each: len(each[0].top), default=(None, None, False))
        subcommand = _git_subcommand(call.thread, checkout.top) if checkout and not path.endswith("/.git") else None
        if subcommand in _CHECKING_OUT and call.removes:
            return 0
        if checkout and subcommand in _MERGING and call.opens:
            name = os.path.relpath(path, checkout.top)
            report(
                f"commands cannot write {name}, so it has no conflict markers. `git show :2:{name}` and `:3:` give the "
                "two sides. Write the result with a file operation, and git add it"
            )
            return DISCARD
        if subcommand in _CHECKING_OUT and call.opens:
            return errno.EROFS  # it was told that the file had gone
        if not call.removes or not context:
            return None
        with suppress(OSError):
            if copy and checkout and may_go:
                self._remove(path, copy, checkout, context.for_snippet(Recording))
            if any(within(each, path) and each != path for each in self._removed):
                _remove_folder(path)
        return None if os.path.lexists(path) else 0

    def restore(self, context: Context) -> Collection[str]:
        """Guarded files go only with their whole checkout. Returns those that are back."""
        files, self._files = (
            {path: each for path, each in self._files.items() if f"{each[0]}/.git" not in self._removed},
            {},
        )
        for path, (_, mode, content) in files.items():
            policy = context.shared(PathPolicy)
            for protect in list(policy.before_secret) if policy.labels(path) & CLASSIFIED else ():
                protect(path)
            with context.for_snippet(Recording).changing(path):
                if stat.S_ISLNK(mode):
                    disk.link(path, os.fsdecode(content))
                else:
                    disk.write(path, content, mode=stat.S_IMODE(mode))
        for top in {top for top, _, _ in files.values()}:
            context.tell(f"git: the checkout at {top} stays, so its masked and protected files were put back.")
        return files

    def _remove(self, path: str, copy: PrivateCopy, checkout: Checkout, kept: Recording) -> None:
        (top, prefix), real = checkout, copy.repository.path
        if path == real and not os.listdir(copy.folder) and read_ledger(real).is_adopted:
            self._copies.remove(copy)
            for outer in (each for each in self._copies if within(real, each.repository.path)):
                disk.remove(outer.folder + real[len(outer.repository.path) :])
        elif path != f"{top}/.git" or not os.path.isfile(path):
            for name in copy.labels.guarded(top, copy.store.paths):
                file, is_tracked = join(top, name), (name, 0) in copy.baseline.indexes[prefix]
                if is_tracked and within(file, path) and not inside(file, self._users):
                    content = os.fsencode(os.readlink(file)) if os.path.islink(file) else disk.read(file)
                    if content is not None:
                        self._files[file] = top, os.lstat(file).st_mode, content
                        self._unlink(file, kept)
                        disk.remove_empty_folders(file, os.path.dirname(path))
            return
        self._unlink(path, kept)

    def _unlink(self, path: str, kept: Recording) -> None:
        """Removing a path here takes away the command's mount on it."""
        with kept.changing(path, below=True):
            disk.remove(path)
        self._removed.append(path)


def _may_go(copy: PrivateCopy, checkout: Checkout) -> bool:
    """A linked worktree, a submodule, or a repository that a command has made, but never the user's own."""
    top, real = checkout.top, copy.repository.path
    is_plain = inside(os.path.dirname(top), copy.roots) and not copy.labels.policy.labels(top) & GUARDED
    return is_plain and (real != f"{top}/.git" or read_ledger(real).is_adopted)


def _remove_folder(path: str) -> None:
    with disk.folder_at(os.path.dirname(path)) as folder:
        os.rmdir(os.path.basename(path), dir_fd=folder)


def _git_subcommand(thread: int, top: str) -> str | None:
    """If the caller is a git at work in this checkout. A program that poses as one only deceives itself."""
    with suppress(OSError), open(f"/proc/{thread}/cmdline", "rb") as file:
        words = os.fsdecode(file.read(2**16)).split("\0")
        if os.path.basename(words[0]) == "git" and os.readlink(f"/proc/{thread}/cwd") == top:
            pairs = itertools.pairwise(words)
            return next((word for last, word in pairs if word[:1] != "-" and last not in ("-c", "-C")), None)
    return None
