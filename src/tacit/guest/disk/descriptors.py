"""The functions of `os` that take a descriptor. One that stands for a file in the broker is far above the kernel's."""

from __future__ import annotations

import errno
import itertools
import os
import posix
import stat
from collections.abc import Callable
from typing import Any

from tacit.guest import link
from tacit.guest.disk import places

FIRST = 2**20
PIECE = 2**24  # the most that one message carries
_FLAGS = os.O_ACCMODE | os.O_CREAT | os.O_EXCL | os.O_TRUNC | os.O_APPEND | os.O_NOFOLLOW
_numbers = itertools.count(FIRST)
_open: dict[int, OpenFile] = {}


class OpenFile:
    """A file that the broker holds open. The position is kept here."""

    def __init__(self, block: places.Block, path: str, flags: int, mode: int, shown: Any) -> None:
        if path.endswith("/") and flags & os.O_CREAT:
            raise error(errno.EISDIR, shown)
        self._handle = block.call("open", (shown,), path=path, flags=flags & _FLAGS, mode=mode)
        self.block, self.path, self.position = block, path, 0
        self._appends = bool(flags & os.O_APPEND)
        self._copy: int | None = None  # which, once made, has the position too, since native code moves it
        self.number = next(_numbers)
        _open[self.number] = self
        block.closers[self.number] = self.close

    def native_copy(self) -> int:
        """For a file that is only read: the kernel's descriptor of a copy in the temporary folder."""
        if self._copy is None:
            position, self.position = self.position, 0
            copy = -1
            try:
                copy = posix.open(places.SCRATCH, os.O_TMPFILE | os.O_RDWR, 0o600)
                while piece := memoryview(self.read(PIECE)):
                    while piece:
                        piece = piece[posix.write(copy, piece) :]
                posix.lseek(copy, position, os.SEEK_SET)
                self._copy = copy
            finally:
                self.position = position
                if self._copy is None and copy >= 0:
                    posix.close(copy)
        return self._copy

    def read(self, size: int) -> bytes:
        if self._copy is not None:
            return posix.read(self._copy, min(size, PIECE))
        data: bytes = self.block.call("read", handle=self._handle, offset=self.position, size=min(size, PIECE))
        self.position += len(data)
        return data

    def write(self, data: Any) -> int:
        view = memoryview(data)
        view = view.cast("B") if view.nbytes else memoryview(b"")
        for start in range(0, len(view), PIECE):
            offset, piece = -1 if self._appends else self.position, bytes(view[start : start + PIECE])
            self.position = self.block.call("write", handle=self._handle, offset=offset, data=piece)
        return len(view)

    def seek(self, offset: int, whence: int) -> int:
        if self._copy is not None:
            return posix.lseek(self._copy, offset, whence)
        if whence not in (os.SEEK_SET, os.SEEK_CUR, os.SEEK_END):
            raise error(errno.EINVAL)
        position = offset + (self.stat().st_size if whence == os.SEEK_END else self.position if whence else 0)
        if position < 0:
            raise error(errno.EINVAL)
        self.position = position
        return position

    def stat(self) -> os.stat_result:
        return stat_result(self.block.call("fstat", handle=self._handle))

    def truncate(self, size: int) -> None:
        self.block.call("truncate", handle=self._handle, size=size)

    def chmod(self, mode: int) -> None:
        self.block.call("chmod", path=self.path, mode=stat.S_IMODE(mode))

    def sync(self) -> None:
        """The broker has all that was written."""

    def close(self) -> None:
        if _open.pop(self.number, None):
            self.block.closers.pop(self.number, None)
            if self._copy is not None:
                posix.close(self._copy)
                self._copy = None
            self.block.call("close", handle=self._handle)


def error(number: int, *path: Any) -> OSError:
    return OSError(number, os.strerror(number), *map(os.fspath, path))


def stat_result(figures: list[int]) -> os.stat_result:
    """From the first seven fields of one, and its three times in nanoseconds."""
    *fields, accessed, modified, changed = figures
    named: dict[str, float] = {"st_blksize": 4096, "st_blocks": (fields[6] + 511) // 512, "st_rdev": 0}
    for name, time in (("atime", accessed), ("mtime", modified), ("ctime", changed)):
        fields.append(time // 10**9)
        named |= {f"st_{name}": time // 10**9 + time % 10**9 * 1e-9, f"st_{name}_ns": time}
    return os.stat_result(fields, named)


def of_the_kernel(found: os.stat_result) -> os.stat_result:
    """Each temporary folder gets the lowest free device number, which would tell whether a vault is at work."""
    return stat_result([*found[:2], 1, *found[3:7], found.st_atime_ns, found.st_mtime_ns, found.st_ctime_ns])


def _fstat(fd: int) -> os.stat_result:
    return file.stat() if (file := find(fd)) else of_the_kernel(posix.fstat(fd))


def find(descriptor: int) -> OpenFile | None:
    """None if it is the kernel's."""
    if descriptor >= FIRST and descriptor not in _open:
        raise error(errno.EBADF)
    if link.channel and descriptor == link.channel.socket.fileno():
        raise error(errno.EBADF)
    return _open.get(descriptor)


def _open_path(path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> int:
    if flags & os.O_TMPFILE == os.O_TMPFILE:  # tempfile then makes a name, and removes it
        raise error(errno.EISDIR, path)
    block, where = places.locate(path, changing=bool(flags & (os.O_ACCMODE | os.O_CREAT)), dir_fd=dir_fd)
    if block is None:
        return posix.open(where, flags, mode, dir_fd=dir_fd)
    return OpenFile(block, where, flags, mode, path).number


def _routed(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    kernel = getattr(posix, name)

    def function(descriptor: Any, /, *arguments: Any) -> Any:
        file = find(descriptor.fileno() if hasattr(descriptor, "fileno") else descriptor)
        return method(file, *arguments) if file else kernel(descriptor, *arguments)

    return function


FUNCTIONS: dict[str, Any] = {
    "open": _open_path,
    "close": _routed("close", OpenFile.close),
    "fchmod": _routed("fchmod", OpenFile.chmod),
    "fstat": _fstat,
    "fsync": _routed("fsync", OpenFile.sync),
    "ftruncate": _routed("ftruncate", OpenFile.truncate),
    "lseek": _routed("lseek", OpenFile.seek),
    "read": _routed("read", OpenFile.read),
    "write": _routed("write", OpenFile.write),
}
