"""Files in folders that a command can write. Every path is a real one, and no link on it is followed."""

from __future__ import annotations

import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from typing import BinaryIO

from tacit.capabilities.commands.paths import remove_from

Stamp = tuple[int, int, int, int]

MAX_BYTES = 2**29  # of a file that is read whole
_MAX_DEPTH, _MAX_FILES = 100, 500_000


@contextmanager
def folder_at(path: str, *, make: bool = False) -> Iterator[int]:
    if make and not os.path.lexists(path):
        with folder_at(os.path.dirname(path), make=True) as parent, suppress(FileExistsError):
            os.mkdir(os.path.basename(path), dir_fd=parent)
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        if os.readlink(f"/proc/self/fd/{descriptor}") != path:
            raise NotADirectoryError(errno.ENOTDIR, "a link stands in for a folder", path)
        yield descriptor
    finally:
        os.close(descriptor)


def reading(path: str) -> BufferedReader:
    with folder_at(os.path.dirname(path)) as folder:
        descriptor = os.open(os.path.basename(path), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise FileNotFoundError(errno.ENOENT, "not a file", path)
    return open(descriptor, "rb")


def read(path: str) -> bytes | None:
    """None unless a plain file is there."""
    try:
        file = reading(path)
    except OSError:
        return None
    with file:
        if (size := os.fstat(file.fileno()).st_size) > MAX_BYTES:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG), path)
        return file.read(size)


def read_line(path: str) -> str:
    return os.fsdecode(read(path) or b"").partition("\n")[0].partition("\0")[0].strip()


@contextmanager
def _replacing(path: str) -> Iterator[tuple[int, str]]:
    """A folder and a free name in it. What is made there takes the place of `path`."""
    temporary = f".tacit-tmp-{os.urandom(6).hex()}"
    with folder_at(os.path.dirname(path), make=True) as folder:
        try:
            yield folder, temporary
            os.rename(temporary, os.path.basename(path), src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException:
            with suppress(FileNotFoundError):
                os.unlink(temporary, dir_fd=folder)
            raise


def write(path: str, content: bytes | BinaryIO, *, mode: int = 0o666, modified: int | None = None) -> None:
    with _replacing(path) as (folder, name):
        with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder), "wb") as file:
            if isinstance(content, bytes):
                file.write(content)
            else:
                shutil.copyfileobj(content, file)
        if modified is not None:
            os.utime(name, ns=(modified, modified), dir_fd=folder, follow_symlinks=False)


def link(path: str, target: str) -> None:
    with _replacing(path) as (folder, name):
        os.symlink(target, name, dir_fd=folder)


def copy(source: str, target: str, *, mode: int = 0o666) -> None:
    with reading(source) as file:
        write(target, file, mode=mode)


def remove(path: str) -> None:
    """A file or a whole folder, even one that a command has made read-only."""
    with suppress(FileNotFoundError, NotADirectoryError), folder_at(os.path.dirname(path)) as folder:
        remove_from(folder, os.path.basename(path))


def remove_empty_folders(path: str, up_to: str) -> None:
    """Those that held `path`."""
    with suppress(OSError):
        while (path := os.path.dirname(path)) != up_to:
            with folder_at(os.path.dirname(path)) as folder:
                os.rmdir(os.path.basename(path), dir_fd=folder)


def listing(top: str, skips: Callable[[str], bool] = lambda name: False) -> dict[str, Stamp]:
    """All that is not a folder, by relative name. `skips` is asked about each folder."""
    found: dict[str, Stamp] = {}
    waiting = [""]
    while waiting:
        prefix = waiting.pop()
        if prefix.count("/") > _MAX_DEPTH or len(found) > _MAX_FILES:
            raise OSError(errno.E2BIG, "too many files or folders for a repository", top)
        with suppress(FileNotFoundError, NotADirectoryError), folder_at(f"{top}/{prefix}"[:-1]) as folder:
            for entry in list(os.scandir(folder)):
                name = prefix + entry.name
                if not entry.is_dir(follow_symlinks=False):
                    with suppress(FileNotFoundError):
                        found[name] = _stamp(entry.stat(follow_symlinks=False))
                elif not skips(name):
                    waiting.append(name + "/")
    return found


def stamp(path: str) -> Stamp | None:
    try:
        return _stamp(os.stat(path))
    except OSError:
        return None


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_ctime_ns, status.st_mtime_ns, status.st_ino, status.st_size
