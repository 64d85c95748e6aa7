"""Opening, making and removing paths that a command may have changed."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

Identity = tuple[int, int]
_MAX_SETTINGS = 2**18
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def open_exactly(real: str) -> int:
    """A descriptor for what is at this very place: none of its parts may have become a link."""
    descriptor = os.open(real, os.O_PATH)
    if (found := os.readlink(f"/proc/self/fd/{descriptor}")) != real:
        os.close(descriptor)
        if found == f"{real} (deleted)":
            raise FileNotFoundError(real)
        raise PermissionError(f"{real} has been moved or replaced by a link. Request it again.")
    return descriptor


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def identity_of(path: str) -> Identity | None:
    return (status.st_dev, status.st_ino) if (status := status_of(path)) else None


def link_text(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None


def read_settings(real: str, size: int = _MAX_SETTINGS) -> str:
    try:
        with open(real, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK | os.O_NOFOLLOW)) as file:
            return (file.read(size) or b"").decode("utf-8-sig", "replace")
    except OSError:
        return ""


@contextmanager
def folder_of(path: str) -> Iterator[int]:
    """The folder that holds a real path, writable even if a command has made it read-only."""
    folder = open_exactly(os.path.dirname(path))
    handle, mode = f"/proc/self/fd/{folder}", stat.S_IMODE(os.fstat(folder).st_mode)
    is_locked = not os.access(handle, os.W_OK | os.X_OK)
    try:
        if is_locked:
            os.chmod(handle, mode | stat.S_IRWXU)
        yield folder
    finally:
        if is_locked:
            os.chmod(handle, mode | stat.S_IRUSR | stat.S_IXUSR)
        os.close(folder)


def open_up(real: str) -> None:
    """Give a folder's owner every right to it."""
    descriptor = open_exactly(real)
    try:
        os.chmod(f"/proc/self/fd/{descriptor}", stat.S_IMODE(os.fstat(descriptor).st_mode) | stat.S_IRWXU)
    finally:
        os.close(descriptor)


def make_below(top: str, relative: str, *, is_file: bool = False) -> None:
    """Make a folder or an empty file, and the folders above it. What is in the way is removed."""
    names, path = relative.split("/"), top
    for at, name in enumerate(names, 1):
        path, wants_file = f"{path}/{name}", is_file and at == len(names)
        status = status_of(path)
        if status and (stat.S_ISREG if wants_file else stat.S_ISDIR)(status.st_mode):
            continue
        remove(path)
        with folder_of(path) as folder, suppress(FileExistsError):
            if wants_file:
                os.close(os.open(name, os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder))
            else:
                os.mkdir(name, 0o700, dir_fd=folder)


def remove(real: str) -> None:
    """A file, a link or a tree, however deep it is and whatever its modes."""
    with suppress(FileNotFoundError, NotADirectoryError), folder_of(real) as folder:
        remove_from(folder, os.path.basename(real))


def remove_from(folder: int, name: str) -> None:
    if not stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
        os.unlink(name, dir_fd=folder)
        return
    # Folders are lifted to the top before they are emptied, so that depth costs no stack and no descriptors.
    top = _open_as_owner(folder, name)
    try:
        while names := os.listdir(top):
            for each in names:
                if not _is_folder(top, each):
                    os.unlink(each, dir_fd=top)
                    continue
                inner = _open_as_owner(top, each)
                try:
                    for child in os.listdir(inner):
                        if _is_folder(inner, child):
                            os.close(_open_as_owner(inner, child))
                            os.rename(child, os.urandom(8).hex(), src_dir_fd=inner, dst_dir_fd=top)
                        else:
                            os.unlink(child, dir_fd=inner)
                finally:
                    os.close(inner)
                os.rmdir(each, dir_fd=top)
    finally:
        os.close(top)
    os.rmdir(name, dir_fd=folder)


def _is_folder(folder: int, name: str) -> bool:
    return stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode)


def _open_as_owner(folder: int, name: str) -> int:
    handle = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
    try:
        if os.fstat(handle).st_mode & stat.S_IRWXU != stat.S_IRWXU:
            os.chmod(f"/proc/self/fd/{handle}", stat.S_IRWXU)
        return os.open(".", _FOLDER, dir_fd=handle)
    finally:
        os.close(handle)


def has_changed(top: str, since_ns: int) -> bool:
    """Whether anything in a tree has."""
    waiting = [top]
    try:
        while waiting:
            with os.scandir(waiting.pop()) as entries:
                for entry in entries:
                    if entry.stat(follow_symlinks=False).st_ctime_ns >= since_ns:
                        return True
                    waiting += [entry.path] * entry.is_dir(follow_symlinks=False)
    except OSError:
        return os.path.lexists(top)
    return False


def remove_changed(top: str, since_ns: int, known: Collection[tuple[str, Identity | None]] = ()) -> None:
    """Remove all below `top` that has changed since then.

    A folder that has changed may have been given a secret for a name, so it goes whole, unless it is `known` from
    before under that name.
    """
    waiting = [top]
    while waiting:
        folder = waiting.pop()
        try:
            if os.lstat(folder).st_ctime_ns >= since_ns:
                _reset(folder)
            paths = [f"{folder}/{name}" for name in os.listdir(folder)]
        except FileNotFoundError:
            continue
        except OSError:  # closed, or too deep to look into
            remove(folder)
            continue
        for path in paths:
            if not (status := status_of(path)):
                continue
            is_folder = stat.S_ISDIR(status.st_mode)
            if is_folder and (status.st_ctime_ns < since_ns or (path, (status.st_dev, status.st_ino)) in known):
                waiting.append(path)
            elif status.st_ctime_ns >= since_ns:
                remove(path)


def _reset(real: str) -> None:
    """A folder's mode, times and attributes can carry data too."""
    descriptor = open_exactly(real)
    try:
        os.chmod(handle := f"/proc/self/fd/{descriptor}", 0o755)
        os.utime(handle)
        for name in os.listxattr(handle):
            if name.startswith(("user.", "system.posix_acl")) and not name.startswith("user.overlay."):
                os.removexattr(handle, name)
    finally:
        os.close(descriptor)
