"""What a path holds, and how that is read without following a link.

A running command can swap any folder for a link. So every path is walked from the top, one name at a time.
"""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal

import msgspec
from msgspec import Struct

# "secret" is a classified path that was not opened. "unknown" equals nothing, so it is always a conflict.
Kind = Literal["absent", "file", "folder", "link", "pipe", "ref", "secret", "unknown"]
# Takes an open file and its size. Gives the digest of its content, or None to leave it unread.
Reader = Callable[[int, int], bytes | None]

PASS_THROUGH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
TO_LIST = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# O_NONBLOCK: a FIFO swapped in after a check must not hold the broker.
SAFELY = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
UNREACHABLE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES, errno.ENAMETOOLONG)
MAX_DEPTH = 200
# An empty file with this time, 2000-01-02, was made for a classified value that never came. It is the one time that is
# put back, since the file would otherwise pass for a good backup.
UNWRITTEN_NS = 946_771_200 * 10**9


class Version(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    kind: Kind
    content: bytes = b""  # a file's digest, a link's target or a ref's value
    mode: int = 0
    size: int = 0
    owner: tuple[int, int] = (-1, -1)
    attributes: tuple[tuple[bytes, bytes], ...] = ()  # extended ones, which include ACLs
    is_unread: bool = False  # then `content` only tells this file from another
    is_unwritten: bool = False

    @property
    def digest(self) -> bytes | None:
        return self.content if self.kind == "file" and not self.is_unread else None

    def same(self, other: Version) -> bool:
        """Leaves out the owner and the attributes, which cannot always be put back."""
        return self.kind == other.kind != "unknown" and (self.content, self.mode) == (other.content, other.mode)


ABSENT, UNKNOWN = Version("absent"), Version("unknown")
encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(Version).decode


def _open_folder(path: str) -> int:
    with suppress(OSError):  # the kernel says where a descriptor is, which is quicker than the walk
        folder = os.open(path or "/", PASS_THROUGH)
        with suppress(OSError):
            if os.readlink(f"/proc/self/fd/{folder}") == path:
                return folder
        os.close(folder)
    folder = os.open("/", PASS_THROUGH)
    for name in filter(None, path.split("/")):
        try:
            inner = os.open(name, PASS_THROUGH, dir_fd=folder)
        finally:
            os.close(folder)
        folder = inner
    return folder


@contextmanager
def parent_of(path: str) -> Iterator[tuple[int, str]]:
    above, _, name = path.rpartition("/")
    folder = _open_folder(above)
    try:
        yield folder, name or "."
    except OSError as error:
        if error.errno:
            error.filename = path
            del error.filename2
        raise
    finally:
        os.close(folder)


def status_of(path: str, folder: int | None = None) -> os.stat_result | None:
    try:
        return os.lstat(path, dir_fd=folder)
    except OSError:
        return None


def stamp(path: str) -> int:
    """A number that differs after an edit, but not after a new hard link or a new name in a folder. 0 for nothing."""
    if (info := status_of(path)) is None:
        return 0
    return hash((info.st_ino, info.st_mode, *(() if stat.S_ISDIR(info.st_mode) else (info.st_size, info.st_mtime_ns))))


def version_at(path: str, read: Reader) -> Version:
    above, _, name = path.rpartition("/")
    try:
        folder = _open_folder(above)
    except OSError as error:
        if error.errno in UNREACHABLE:
            return ABSENT
        raise
    try:
        return version_in(folder, name or ".", read)
    finally:
        os.close(folder)


def version_in(folder: int, name: str, read: Reader, info: os.stat_result | None = None) -> Version:
    try:
        info = info or os.lstat(name, dir_fd=folder)
        if stat.S_ISLNK(info.st_mode):
            return Version("link", os.fsencode(os.readlink(name, dir_fd=folder)))
        if stat.S_ISFIFO(info.st_mode):
            return Version("pipe", b"", stat.S_IMODE(info.st_mode))
        if not stat.S_ISREG(info.st_mode) and not stat.S_ISDIR(info.st_mode):
            return ABSENT  # a socket or a device holds nothing
        descriptor = os.open(name, SAFELY, dir_fd=folder)
    except OSError as error:
        if error.errno == errno.EACCES and info:
            return _described(info, None, ())
        if error.errno in (*UNREACHABLE, errno.EINVAL, errno.ENXIO):
            return ABSENT
        raise
    try:
        info = os.fstat(descriptor)
        digest = read(descriptor, info.st_size) if stat.S_ISREG(info.st_mode) else None
        return _described(info, digest, attributes_of(descriptor))
    finally:
        os.close(descriptor)


def _described(info: os.stat_result, digest: bytes | None, attributes: tuple[tuple[bytes, bytes], ...]) -> Version:
    mode, owner = stat.S_IMODE(info.st_mode), (info.st_uid, info.st_gid)
    if stat.S_ISDIR(info.st_mode):
        return Version("folder", b"", mode, 0, owner, attributes)
    content = digest or b"%d %d %d" % (info.st_ino, info.st_size, info.st_mtime_ns)
    is_unwritten = info.st_size == 0 and info.st_mtime_ns == UNWRITTEN_NS
    return Version("file", content, mode, info.st_size, owner, attributes, digest is None, is_unwritten)


def attributes_of(descriptor: int) -> tuple[tuple[bytes, bytes], ...]:
    with suppress(OSError, AttributeError):  # not every file system or platform has them
        return tuple((os.fsencode(name), os.getxattr(descriptor, name)) for name in sorted(os.listxattr(descriptor)))
    return ()


def names_in(path: str) -> list[str]:
    """None for what is not a folder, or cannot be listed."""
    try:
        with parent_of(path) as (folder, name):
            descriptor = os.open(name, TO_LIST, dir_fd=folder)
    except OSError as error:
        if error.errno in UNREACHABLE:
            return []
        raise
    try:
        return os.listdir(descriptor)
    finally:
        os.close(descriptor)


def paths_below(top: str, enters: Callable[[str], bool] = lambda path: True) -> Iterator[str]:
    """Each folder comes before what is in it."""
    waiting = [top]
    while waiting:
        folder = waiting.pop()
        for name in names_in(folder):
            yield (path := f"{folder}/{name}")
            if enters(path):
                waiting.append(path)


def ancestors(path: str) -> Iterator[str]:
    """From the nearest, and without "/"."""
    while path := path.rpartition("/")[0]:
        yield path


def no_content(descriptor: int, size: int) -> None:
    """The `Reader` that leaves every file unread."""
