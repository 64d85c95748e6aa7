"""The protected paths that running commands have made, on disk, so that the next server removes them after a kill."""

from __future__ import annotations

import fcntl
import os
from contextlib import closing, suppress

from tacit.contracts.context import Environment
from tacit.workspace.project import Project

_FOLDER = "commands/made-1"  # the number is the format's: an inode, a space and a path, ending in NUL


class MadeList:
    """For one command. Its file is locked for as long as it is open."""

    def __init__(self, environment: Environment) -> None:
        self._project, self._descriptor, self._path = environment.shared(Project), -1, ""

    def add(self, path: str) -> None:
        with suppress(OSError):  # the command's end removes it all the same
            if self._descriptor < 0:
                os.makedirs(folder := self._project.make_state() / _FOLDER, 0o700, exist_ok=True)
                self._path = f"{folder}/{os.urandom(8).hex()}"
                self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
                fcntl.flock(self._descriptor, fcntl.LOCK_EX)
            os.write(self._descriptor, b"%d %s\0" % (os.lstat(path).st_ino, os.fsencode(path)))

    def clear(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            with suppress(OSError):
                os.unlink(self._path)
            os.close(descriptor)


def remove_abandoned(environment: Environment) -> None:
    folder = environment.shared(Project).state / _FOLDER
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        with suppress(OSError), open(folder / name, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if records := [record.partition(b" ") for record in file.read().split(b"\0")[:-1]]:
                _remove({os.fsdecode(path): inode for inode, _, path in records}, environment)
                os.unlink(file.name)


def _remove(inodes: dict[str, bytes], environment: Environment) -> None:
    from tacit.capabilities.commands.paths import remove, status_of
    from tacit.workspace.history import Recording
    from tacit.workspace.locks import Locks

    with closing(Recording(environment)) as recording, environment.shared(Locks).changing:
        for path, inode in inodes.items():
            if (status := status_of(path)) and b"%d" % status.st_ino == inode:
                with recording.changing(path, below=True):
                    remove(path)
                environment.warn(f"a command made {path}, and its server was killed: it has been moved to the history")
