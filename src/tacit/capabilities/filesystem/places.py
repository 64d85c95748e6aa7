"""Reaching a resolved path through descriptors, one component at a time, without following any link."""

from __future__ import annotations

import errno
import os
import stat
from typing import Self

from tacit.workspace.history.versions import PASS_THROUGH, SAFELY, TO_LIST


def os_error(code: int, path: str) -> OSError:
    return OSError(code, os.strerror(code), path)


def path_of(descriptor: int) -> str:
    """Where an open file is now, or last was."""
    return os.readlink(f"/proc/self/fd/{descriptor}")


class Place:
    """A name in an open folder. If folders on the way are `missing`, `folder` is the deepest that exists.

    As a context manager it closes the folder, and makes errors name `path`, as the agent spelled it.
    """

    def __init__(self, start: int, below: str, real: str, path: str) -> None:
        """Raises ELOOP if a folder on the way from `start` to `below` is a link."""
        self.real, self.path = real, path
        self.labels = self.linked_labels = 0  # as `Boundary.locate` found them: all, and those of its other hard links
        self.needs_review = False
        self.folder, self.owned = start, False
        self.info: os.stat_result | None = None
        *folders, self.name = (below or ".").split("/")
        self.missing = folders
        try:
            self._descend(create=False)
            self.info = os.stat(self.name, dir_fd=self.folder, follow_symlinks=False)
        except FileNotFoundError:
            pass
        except OSError as error:
            self.__exit__(None, error, None)
            raise

    @classmethod
    def from_top(cls, real: str) -> Place:
        top = os.open("/", PASS_THROUGH)
        place = None
        try:
            place = cls(top, real[1:], real, real)
        finally:
            if place is None or place.owned:
                os.close(top)
        place.owned = True
        return place

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close()
        if isinstance(error, OSError) and error.errno and not str(error.filename).startswith("/"):
            error.filename = self.path
            del error.filename2

    def close(self) -> None:
        if self.owned:
            self.owned = False
            os.close(self.folder)

    @property
    def is_link(self) -> bool:
        return self.info is not None and stat.S_ISLNK(self.info.st_mode)

    @property
    def is_folder(self) -> bool:
        return self.info is not None and stat.S_ISDIR(self.info.st_mode)

    def existing(self) -> os.stat_result:
        if self.info is None:
            raise os_error(errno.ENOENT, self.path)
        return self.info

    def regular(self) -> os.stat_result:
        return self._regular(self.existing())

    def make_parents(self) -> None:
        self._descend(create=True)

    def open_file(self, flags: int = os.O_RDONLY, mode: int = 0o666) -> int:
        """Open a regular file, and make `info` describe what was opened."""
        if self.info is not None or not flags & os.O_CREAT:
            self.regular()
        descriptor = os.open(self.name, flags | SAFELY, mode, dir_fd=self.folder)
        try:
            self.info = self._regular(os.fstat(descriptor))
        except OSError:
            os.close(descriptor)
            raise
        return descriptor

    def require_folder(self) -> None:
        if not stat.S_ISDIR(self.existing().st_mode):
            raise os_error(errno.ENOTDIR, self.path)

    def open_folder(self, *, to_list: bool = True) -> int:
        self.existing()
        return os.open(self.name, TO_LIST if to_list else PASS_THROUGH, dir_fd=self.folder)

    def _regular(self, info: os.stat_result) -> os.stat_result:
        if stat.S_ISREG(info.st_mode):
            return info
        if stat.S_ISDIR(info.st_mode):
            raise os_error(errno.EISDIR, self.path)
        raise PermissionError(f"{self.path} is not a regular file. Pipes, sockets and devices cannot be opened.")

    def _descend(self, *, create: bool) -> None:
        while self.missing:
            name = self.missing[0]
            try:
                inner = os.open(name, PASS_THROUGH, dir_fd=self.folder)
            except FileNotFoundError:
                if not create:
                    raise
                os.mkdir(name, dir_fd=self.folder)
                inner = os.open(name, PASS_THROUGH, dir_fd=self.folder)
            except NotADirectoryError:
                # A folder here is one that has just replaced a link.
                mode = os.stat(name, dir_fd=self.folder, follow_symlinks=False).st_mode
                if stat.S_ISLNK(mode) or stat.S_ISDIR(mode):
                    raise os_error(errno.ELOOP, self.path) from None
                raise
            self.close()
            self.folder, self.owned = inner, True
            del self.missing[0]
