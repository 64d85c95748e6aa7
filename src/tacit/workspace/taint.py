"""The taint that outlasts a conversation: the project's own, and that of the files which were written under it."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Collection, Iterable
from pathlib import Path

import msgspec
from msgspec import Struct

from tacit.contracts.context import Environment
from tacit.storage import StateError, file_stamp, locked, make_private_folder, replace_file, state_folder
from tacit.workspace.patterns import within
from tacit.workspace.project import Project
from tacit.workspace.trails import upwards

_VERSION = 1
_HEADER = b"tacit private files %d\0" % _VERSION


class _Damaged(StateError, PermissionError):
    """A refusal for agent code, and one line for the user."""


class Taint(Struct, frozen=True):
    cause: str
    time: float
    version: int = _VERSION


class KeptTaint:
    """`environment.shared(KeptTaint)`. A client can restart a server and keep the chat, with all that was read."""

    def __init__(self, environment: Environment | None = None) -> None:
        self.project = environment.shared(Project) if environment else Project()
        self._file = self.project.state / "taint.json"

    def read(self) -> Taint | None:
        """A record that cannot be read is a taint too."""
        try:
            taint = msgspec.json.decode(self._file.read_bytes(), type=Taint)
            if taint.version == _VERSION:
                return taint
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError):
            pass
        return Taint("something whose record can no longer be read", time.time())

    def keep(self, cause: str) -> None:
        """On disk when it returns, or PermissionError. The first cause stays. Cheap to call before each read."""
        if os.path.exists(self._file):
            return
        try:
            self.project.make_state()
            taint = Taint(cause.encode(errors="backslashreplace").decode(), time.time())
            replace_file(self._file, msgspec.json.encode(taint), private=True)
        except OSError as error:
            raise PermissionError(
                f"{cause} would taint the conversation, and that cannot be recorded in Tacit's state folder "
                f"({error.strerror}). Tell the user."
            ) from None

    def clear(self) -> None:
        self._file.unlink(missing_ok=True)


class TaintedFiles:
    """`environment.shared(TaintedFiles)`: the real paths that were written under taint. A folder covers all below it.

    The list is the user's, not one project's, so that a file is private wherever the server that reads it started.
    It is a header, and then pairs of a project and a path, each ending in NUL. Additions are appended. An "="
    before the project marks a path that was only edited.
    """

    def __init__(self, environment: Environment | None = None) -> None:
        self._project = environment.shared(Project) if environment else Project()
        self._file = os.path.join(state_folder(), "private-files")
        self._lock = threading.RLock()
        self._stamp: object = None
        self._writers: dict[str, str] = {}  # from each path to the project whose conversation wrote it
        self._paths: frozenset[str] = frozenset()
        self.edited: frozenset[str] = frozenset()  # those that were there before, so that their names say nothing
        self._whole = 0  # bytes of the file that are whole records

    def paths(self) -> frozenset[str]:
        """As of now, for the cost of one `stat`. It is the same object until it changes."""
        if file_stamp(self._file) != self._stamp:
            with self._lock:
                self._load()
        return self._paths

    def covers(self, path: str) -> bool:
        return not self.paths().isdisjoint(upwards(path))

    def add(self, paths: Iterable[str], edited: Collection[str] = ()) -> None:
        """Call it before the write where that is possible. On disk when it returns, or PermissionError."""
        known = self.paths()
        if not (new := [path for path in dict.fromkeys(paths) if known.isdisjoint(upwards(path))]):
            return
        try:
            make_private_folder(self._project.state)
            with self._lock, locked(self._file + ".lock"):
                self.paths()
                if not self._whole:
                    replace_file(Path(self._file), _HEADER, private=True)
                    self._load()
                writers = {path: "=" * (path in edited) + str(self._project.folder) for path in new}
                with open(self._file, "r+b") as file:
                    file.truncate(self._whole)  # what a kill or a full disk cut short
                    file.seek(self._whole)
                    file.write(_encode(writers))
                    file.flush()
                    os.fdatasync(file.fileno())
                    self._whole = file.tell()
                self._writers |= writers
                self.edited |= {path for path in new if path in edited}
                self._paths = self._paths.union(new)
                self._stamp = file_stamp(self._file)
        except OSError as error:
            raise PermissionError(
                "what a tainted conversation writes is private, and that cannot be recorded in Tacit's state folder "
                f"({error.strerror or error}). Tell the user."
            ) from None

    def of_project(self) -> list[str]:
        """Those that are in the project, or that its conversations wrote."""
        self.paths()
        folder = str(self._project.folder)
        ours = (folder, f"={folder}")
        return sorted(path for path, writer in self._writers.items() if writer in ours or within(path, folder))

    def remove(self, paths: Iterable[str]) -> None:
        if gone := set(paths):
            with self._lock, locked(self._file + ".lock"):
                self.paths()
                rest = {path: writer for path, writer in self._writers.items() if path not in gone}
                replace_file(Path(self._file), _HEADER + _encode(rest), private=True)

    def _load(self) -> None:
        stamp = file_stamp(self._file)
        data = Path(self._file).read_bytes() if stamp else b""
        if stamp and not data.startswith(_HEADER):
            raise _Damaged(
                f"the list of files that were written under taint is damaged, so none can be told from the rest. "
                f"The user can delete {self._file}, which makes them all plain."
            )
        fields = data[len(_HEADER) :].split(b"\0")[:-1]
        del fields[len(fields) & ~1 :]
        names = list(map(os.fsdecode, fields))
        self._writers = dict(zip(names[1::2], names[::2], strict=True))
        self._whole = len(_HEADER) + sum(map(len, fields)) + len(fields) if stamp else 0
        self.edited = frozenset(path for path, writer in self._writers.items() if writer[:1] == "=")
        self._paths, self._stamp = frozenset(self._writers), stamp


def _encode(writers: dict[str, str]) -> bytes:
    return os.fsencode("".join(f"{writer}\0{path}\0" for path, writer in writers.items()))
