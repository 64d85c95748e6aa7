"""The project's own home for commands, which lasts, and the user's download caches below it."""

from __future__ import annotations

import fcntl
import functools
import os
import pwd
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from tacit.capabilities.commands import bubblewrap
from tacit.capabilities.commands.linux import file_clock
from tacit.capabilities.commands.paths import Identity, identity_of, make_below, read_settings, remove, remove_changed
from tacit.contracts.context import Environment
from tacit.workspace.project import Project

HOME = "/run/home"


class Cache(NamedTuple):
    users: str | None  # where the user's own is, if there is one
    place: str  # relative to the home
    path: str | None = None  # at which it is shown instead, as the project's files record it


class Storage:
    """`environment.shared(Storage)`: the part of the project's state that is for commands."""

    def __init__(self, environment: Environment) -> None:
        self._project, self._real = environment.shared(Project), ""

    def folder(self) -> str | None:
        """None if it cannot be written: commands then run with nothing that lasts."""
        try:
            for name in ("home", "caches", "tainted", "masks", "work"):
                if not self._real or not os.path.isdir(f"{self._real}/{name}"):
                    self._real = os.path.realpath(self._project.make_state() / "commands")
                    os.makedirs(f"{self._real}/{name}", 0o700, exist_ok=True)
        except OSError:
            return None
        return self._real


class Home(ExitStack):
    """For one command. Close it when its last process is gone."""

    def __init__(self, environment: Environment, sandbox: bubblewrap.Sandbox, *, lasting: bool) -> None:
        super().__init__()
        self._sandbox, self._state = sandbox, environment.shared(Storage).folder()
        self._folder = f"{self._state}/home"
        self._known: set[tuple[str, Identity | None]] = set()
        self._is_tainted = False
        self._is_readable = bool(self._state) and (self._clear_taints() or environment.is_tainted())
        self.is_lasting = self._is_readable and lasting
        if self.is_lasting:
            self._known = {(path, identity_of(path)) for path in _top_folders(self._folder)}
        self._show(self._folder, HOME)

    def _show(self, folder: str, target: str) -> None:
        if self.is_lasting:
            self._sandbox.bind(folder, target, writable=True)
        elif self._is_readable and self._sandbox.has_overlays():
            self._sandbox.overlay([folder], target)
        else:
            self._sandbox.scratch(target)

    def show_caches(self, caches: Sequence[Cache], *, downloads: bool) -> None:
        """Each is read where the project has no copy of its own, and is never written."""
        for users, place, path in caches:
            # Not in the home, where a running command could swap it for a link to any folder of the user's.
            own, target = f"{self._state}/caches/{place.replace('/', '-')}", path or f"{HOME}/{place}"
            if self._is_readable:
                make_below(self._folder, place)
                os.makedirs(own, exist_ok=True)
            if users is None or not self._sandbox.has_overlays():
                if path:
                    self._show(own, path)
                continue
            # An overlay that lasts has its disk flushed at the end. Maven keeps what it builds among its downloads.
            if self.is_lasting and (downloads or place.startswith(".m2/")):
                self.callback(remove, work := tempfile.mkdtemp(dir=f"{self._state}/work"))
                self._sandbox.overlay([users], target, (own, work))
            else:
                self._sandbox.overlay([users, own] if self._is_readable else [users], target)

    def show_file(self, place: str, content: bytes) -> None:
        if self._is_readable:
            make_below(self._folder, place, is_file=True)
        self._sandbox.replace(f"{HOME}/{place}", content)

    def take_back_since(self, since_ns: int) -> None:
        if self.is_lasting:
            self._remove_changed(since_ns)

    def notice_taint(self) -> None:
        """What the command writes from now on is thrown away when it ends, or by the next one if we are killed."""
        if self.is_lasting and not self._is_tainted:
            self._is_tainted, since = True, file_clock()
            descriptor, path = tempfile.mkstemp(prefix=f"{since}-", dir=f"{self._state}/tainted")
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            self.callback(os.close, descriptor)
            self.callback(remove, path)
            self.callback(self.take_back_since, since)

    def _remove_changed(self, since_ns: int) -> None:
        for top in (self._folder, *_top_folders(f"{self._state}/caches", 1)):
            remove_changed(top, since_ns, self._known)

    def _clear_taints(self) -> bool:
        """False while a tainted command can write the home."""
        is_clear = True
        for name in os.listdir(folder := f"{self._state}/tainted"):
            with suppress(FileNotFoundError), open(f"{folder}/{name}") as mark:
                try:
                    fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    is_clear = False
                    continue
                self._remove_changed(int(name.partition("-")[0]))
                os.unlink(mark.name)
        return is_clear


@functools.cache
def list_of_users() -> dict[str, bytes]:
    """By its path. Java and ssh take the home from there, and not from $HOME."""
    users, number = read_settings(path := os.path.realpath("/etc/passwd")).splitlines(), os.getuid()
    try:
        name = pwd.getpwuid(number).pw_name
    except KeyError:
        name = "user"
    others = (line for line in users if line.split(":")[2:3] != [str(number)])
    return (
        {path: "\n".join([f"{name}:x:{number}:{os.getgid()}::{HOME}:/bin/sh", *others, ""]).encode()} if users else {}
    )


def _top_folders(top: str, depth: int = 2) -> Iterator[str]:
    with suppress(OSError), os.scandir(top) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield entry.path
                yield from _top_folders(entry.path, depth - 1) if depth > 1 else ()
