"""The functions of `os` that take a path."""

from __future__ import annotations

import errno
import os
import posix
import stat
import types
from collections.abc import Iterator
from typing import Any

from tacit.guest.disk import descriptors, files, places
from tacit.guest.disk.descriptors import error

_FOLDER = [stat.S_IFDIR | 0o555, *[0] * 9]


def _stat(path: Any, *, dir_fd: int | None = None, follow_symlinks: bool = True) -> os.stat_result:
    if isinstance(path, int):
        return os.fstat(path)
    if dir_fd is None and places.is_on_the_way(path):
        return descriptors.stat_result(_FOLDER)
    try:
        block, where = places.locate(path, dir_fd=dir_fd)
        if block is None:
            return descriptors.of_the_kernel(posix.stat(where, dir_fd=dir_fd, follow_symlinks=follow_symlinks))
        return descriptors.stat_result(block.call("stat", (path,), path=where, follow=bool(follow_symlinks)))
    except PermissionError as refusal:
        if places.asker() == "__main__":
            raise
        # A package looks for its settings in many places, and expects of each only that it may be missing.
        raise FileNotFoundError(errno.ENOENT, str(refusal)) from None


def _lstat(path: Any, *, dir_fd: int | None = None) -> os.stat_result:
    return _stat(os.fspath(path), dir_fd=dir_fd, follow_symlinks=False)


def _access(path: Any, mode: int, **options: Any) -> bool:
    try:
        block, where = places.locate(path, dir_fd=options.get("dir_fd"))
        return bool(block.call("access", path=where, mode=mode)) if block else posix.access(where, mode, **options)
    except OSError:
        return False


class DirEntry:
    """What `scandir` gives. It knows its kind, and asks the broker for the rest."""

    __class_getitem__ = classmethod(types.GenericAlias)  # type: ignore[var-annotated]
    __module__ = "os"

    def __init__(self, folder: Any, name: Any, kind: int, block: places.Block | None, where: str) -> None:
        self.name, self.path = name, os.path.join(folder, name)
        self._kind, self._block, self._where = kind, block, os.path.join(where, os.fsdecode(name))
        self._known: dict[bool, os.stat_result] = {}

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        follow = bool(follow_symlinks) and self.is_symlink()
        if follow not in self._known and self._block:
            figures = self._block.call("stat", (self.path,), path=self._where, follow=follow)
            self._known[follow] = descriptors.stat_result(figures)
        return self._known.get(follow) or _stat(self._where, follow_symlinks=follow)

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self._is(stat.S_IFDIR, follow_symlinks)

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self._is(stat.S_IFREG, follow_symlinks)

    def is_symlink(self) -> bool:
        return self._kind == stat.S_IFLNK

    def is_junction(self) -> bool:
        return False

    def inode(self) -> int:
        return self.stat(follow_symlinks=False).st_ino

    def __fspath__(self) -> Any:
        return self.path

    def __repr__(self) -> str:
        return f"<DirEntry {self.name!r}>"

    def _is(self, kind: int, follow: bool) -> bool:
        if not (follow and self.is_symlink()):
            return self._kind == kind
        try:
            return stat.S_IFMT(self.stat().st_mode) == kind
        except (FileNotFoundError, PermissionError):  # it leads nowhere, or out of the root
            return False


class _Scan(Iterator[DirEntry]):
    def __init__(self, entries: list[DirEntry]) -> None:
        self._entries = iter(entries)

    def __next__(self) -> DirEntry:
        return next(self._entries)

    def __enter__(self) -> _Scan:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())


def _scandir(path: Any = None) -> Any:
    folder = "." if path is None else os.fspath(path)
    block, where = places.locate(folder)
    if block:
        listed = block.call("scandir", (folder,), path=where)
    else:
        with posix.scandir(os.fsdecode(where)) as entries:
            listed = sorted((each.name, stat.S_IFMT(each.stat(follow_symlinks=False).st_mode)) for each in entries)
    return _Scan([DirEntry(folder, _like(folder, name), kind, block, os.fsdecode(where)) for name, kind in listed])


def _listdir(path: Any = None) -> list[Any]:
    return [entry.name for entry in _scandir(path)]


def _like(path: Any, text: str) -> Any:
    return os.fsencode(text) if isinstance(os.fspath(path), bytes) else text


def _readlink(path: Any, *, dir_fd: int | None = None) -> Any:
    block, where = places.locate(path, dir_fd=dir_fd)
    return _like(path, block.call("readlink", (path,), path=where)) if block else posix.readlink(where, dir_fd=dir_fd)


def _change(operation: str, path: Any, dir_fd: int | None, **arguments: Any) -> None:
    block, where = places.locate(path, changing=True, dir_fd=dir_fd)
    if block:
        block.call(operation, (path,), path=where, **arguments)
    else:
        getattr(posix, operation)(where, dir_fd=dir_fd, **arguments)


def _mkdir(path: Any, mode: int = 0o777, *, dir_fd: int | None = None) -> None:
    if places.is_on_the_way(path):
        raise error(errno.EEXIST, path)
    _change("mkdir", path, dir_fd, mode=mode)


def _rmdir(path: Any, *, dir_fd: int | None = None) -> None:
    _change("rmdir", path, dir_fd)


def _unlink(path: Any, *, dir_fd: int | None = None) -> None:
    _change("unlink", path, dir_fd)


def _remove(path: Any, *, dir_fd: int | None = None) -> None:
    _change("unlink", path, dir_fd)


def _chmod(path: Any, mode: int, *, dir_fd: int | None = None, follow_symlinks: bool = True) -> None:
    if isinstance(path, int):
        return os.fchmod(path, mode)
    if not follow_symlinks and os.path.islink(path):
        raise NotImplementedError("chmod: follow_symlinks unavailable on this platform")
    return _change("chmod", path, dir_fd, mode=stat.S_IMODE(mode))


def _chown(*_: object, **__: object) -> None:
    """Files stay the user's. tarfile asks for this under root, and after a refusal would not set their modes."""


def _listxattr(*_: object, **__: object) -> list[str]:
    return []


def _utime(path: Any, times: Any = None, **options: Any) -> None:
    block, where = (None, path) if isinstance(path, int) else places.locate(path, changing=True)
    if block is None:
        return posix.utime(where, times, **options)
    if times is not None and "ns" in options:
        raise ValueError("utime: you may specify either 'times' or 'ns' but not both")
    accessed, modified = (int(each * 10**9) for each in times) if times else options.get("ns", (None, None))
    follow = bool(options.get("follow_symlinks", True))
    block.call("utime", (path,), path=where, atime_ns=accessed, mtime_ns=modified, follow=follow)
    return None


def _truncate(path: Any, length: int) -> None:
    with files.open(path, "r+b", 0, closefd=not isinstance(path, int)) as file:
        file.truncate(length)


def _symlink(src: Any, dst: Any, target_is_directory: bool = False, *, dir_fd: int | None = None) -> None:
    block, where = places.locate(dst, changing=True, dir_fd=dir_fd)
    if block:
        block.call("symlink", (src, dst), text=os.fsdecode(src), path=where)
    else:
        posix.symlink(src, where, dir_fd=dir_fd)


def _from_to(operation: str, src: Any, dst: Any, options: dict[str, Any]) -> None:
    source_block, source = places.locate(src, changing=True, dir_fd=options.get("src_dir_fd"))
    block, target = places.locate(dst, changing=True, dir_fd=options.get("dst_dir_fd"))
    if source_block and block:
        block.call(operation, (src, dst), src=source, dst=target)
    elif source_block is block:
        getattr(posix, operation)(source, target, **options)
    elif operation == "rename" and stat.S_ISREG(_lstat(src).st_mode) and not os.path.isdir(dst):
        # A file is often written under a temporary name and then put in place, which works where /tmp is on the disk.
        import shutil

        shutil.copyfile(src, dst)
        _unlink(src)
    else:
        raise error(errno.EXDEV, src)


def _rename(src: Any, dst: Any, **options: Any) -> None:
    _from_to("rename", src, dst, options)


def _replace(src: Any, dst: Any, **options: Any) -> None:
    _from_to("rename", src, dst, options)


def _link(src: Any, dst: Any, **options: Any) -> None:
    _from_to("link", src, dst, options)


def _chdir(path: Any) -> None:
    if os.fsdecode(path) == places.first_directory():  # going back there needs no block
        return places.change_directory("")
    if not stat.S_ISDIR(_stat(path).st_mode):
        raise error(errno.ENOTDIR, path)
    block, where = places.locate(path)
    return places.change_directory(
        block.call("realpath", (path,), path=where) if block else os.path.abspath(os.fsdecode(where))
    )


def _getcwd() -> str:
    return places.working_directory()


def _getcwdb() -> bytes:
    return os.fsencode(places.working_directory())


FUNCTIONS: dict[str, Any] = {
    function.__name__[1:]: function
    for function in (
        *(_access, _chdir, _getcwd, _getcwdb, _listdir, _listxattr, _lstat, _readlink, _scandir, _stat),
        *(_chmod, _chown, _link, _mkdir, _remove, _rename, _replace, _rmdir, _symlink, _truncate, _unlink, _utime),
    )
} | {"DirEntry": DirEntry}
