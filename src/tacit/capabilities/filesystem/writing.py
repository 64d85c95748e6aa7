"""Changing one file or folder. A write that fails leaves the old content whole."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterable, Iterator

from tacit.capabilities.filesystem.boundary import WRITE_CLASSIFIED, Scope
from tacit.capabilities.filesystem.encoding import WIDE, as_saved, decode, encode
from tacit.capabilities.filesystem.places import Place, os_error
from tacit.capabilities.filesystem.reading import read_bytes
from tacit.workspace.patterns import CLASSIFIED, within
from tacit.workspace.policy import TEMPORARY_PREFIX


def replace(place: Place, pieces: Iterable[bytes], *, new_mode: int = 0o666) -> None:
    """Put new content in the place of a file in one step. An old file passes on its mode and its owner."""
    old = place.info and place.regular()
    place.make_parents()
    temporary = TEMPORARY_PREFIX + os.urandom(12).hex()
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    descriptor = os.open(temporary, flags, 0o600 if old else new_mode, dir_fd=place.folder)
    try:
        with open(descriptor, "wb") as file:
            file.writelines(pieces)
            if old:
                with contextlib.suppress(OSError):  # only root can give a file away
                    os.fchown(descriptor, old.st_uid, old.st_gid)
                os.fchmod(descriptor, old.st_mode & 0o777)
                file.flush()
                os.fsync(descriptor)
        os.replace(temporary, place.name, src_dir_fd=place.folder, dst_dir_fd=place.folder)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary, dir_fd=place.folder)
        raise


def require_writable(place: Place) -> None:
    """Replacing a file needs only the folder's permission, but people mark a file read-only for a reason."""
    if place.info and not os.access(place.name, os.W_OK, dir_fd=place.folder):
        raise os_error(errno.EACCES, place.path)


def pieces_of(scope: Scope, descriptor: int) -> Iterator[bytes]:
    while piece := os.read(descriptor, 2**20):
        scope.keep_time()
        yield piece


def write(scope: Scope, path: str, data: bytes) -> None:
    with scope.change(path) as place:
        require_writable(place)
        replace(place, [data])


def append(scope: Scope, path: str, text: str, encoding: str, errors: str) -> None:
    data = encode(scope, text, encoding, errors)
    with scope.change(path) as place:
        if place.info is None:
            replace(place, [data])
            return
        require_writable(place)
        _unshare(scope, place)
        if encoding in WIDE and place.existing().st_size:
            with open(place.open_file(), "rb") as file:
                data = encode(scope, text, as_saved(encoding, file.read(4)), errors)
        descriptor = place.open_file(os.O_WRONLY | os.O_APPEND)
        size = place.existing().st_size
        try:
            rest = memoryview(data.removeprefix("".encode(encoding)) if size else data)  # one BOM is enough
            while rest:
                rest = rest[os.write(descriptor, rest) :]
        except OSError:
            os.ftruncate(descriptor, size)
            raise
        finally:
            os.close(descriptor)


def replace_text(scope: Scope, path: str, old: str, new: str, count: int | None, encoding: str, errors: str) -> int:
    if not old:
        raise ValueError("the text to replace is empty")
    with scope.change(path) as place:
        data = read_bytes(scope, path)
        encoding = as_saved(encoding, data)
        text = decode(scope, data, encoding, errors)
        found = text.count(old)
        if count is not None and found != count:
            advice = " Give more of the text around it, or count=None for all." if found > count else ""
            if not found and old.replace("\n", "\r\n") in text:
                advice = r" The file's lines end in \r\n, and so must those of `old`."
            raise ValueError(f"found {found} occurrences in {scope.relative(path)!r}, and expected {count}.{advice}")
        if found * (len(new) - len(old)) > 2**28:
            raise os_error(errno.EFBIG, path)
        if found:
            require_writable(place)
            replace(place, [encode(scope, text.replace(old, new), encoding, errors)])
    return found


def touch(scope: Scope, path: str, *, exist_ok: bool) -> None:
    with scope.change(path) as place:
        if place.info is None:
            replace(place, [])
        elif exist_ok:
            _unshare(scope, place)
            os.utime(place.name, dir_fd=place.folder, follow_symlinks=False)
        else:
            raise os_error(errno.EEXIST, path)


def make_folder(scope: Scope, path: str, mode: int, *, parents: bool, exist_ok: bool) -> None:
    with scope.change(path, WRITE_CLASSIFIED) as place:
        if place.labels & CLASSIFIED:
            require_classified_write(scope, path)
        if place.is_folder and exist_ok:
            return
        if place.missing and not parents:
            raise os_error(errno.ENOENT, path)
        place.make_parents()
        os.mkdir(place.name, mode & 0o777, dir_fd=place.folder)


def remove_folder(scope: Scope, path: str) -> None:
    with scope.change(path, follow=False) as place:
        place.existing()
        require_no_root(scope, place)
        os.rmdir(place.name, dir_fd=place.folder)


def unlink(scope: Scope, path: str, *, missing_ok: bool) -> None:
    with scope.change(path, follow=False) as place:
        if place.info or not missing_ok:
            place.existing()
            os.unlink(place.name, dir_fd=place.folder)


def chmod(scope: Scope, path: str, mode: int) -> None:
    if not 0 <= mode <= 0o177777:
        raise ValueError(f"{mode} is not a file mode")
    with scope.change(path) as place:
        if mode & (stat.S_ISUID | stat.S_ISGID):
            raise PermissionError("the set-user-ID and set-group-ID bits cannot be set. Use a mode within 0o777.")
        if not place.is_folder:
            place.regular()
            _unshare(scope, place)
        os.chmod(place.name, stat.S_IMODE(mode), dir_fd=place.folder, follow_symlinks=False)


def require_classified_write(scope: Scope, path: str) -> None:
    if not scope.context.config.library_config.classified_write:
        raise PermissionError(
            f"{scope.relative(path)!r} is classified, and classifiedWrite is off. Print the value for the user instead."
        )


def require_no_root(scope: Scope, place: Place) -> None:
    if any(within(root, place.real) for root in scope.policy.known_roots()):
        raise PermissionError(
            f"{scope.relative(place.path)!r} is or holds an allowed root, which stays where it is. "
            "Move or remove what is inside it."
        )


def _unshare(scope: Scope, place: Place) -> None:
    """Give a file with other hard links a copy of its own: those may be protected, or outside the root."""
    if not place.is_folder and place.regular().st_nlink > 1:
        with open(place.open_file(), "rb") as file:
            replace(place, pieces_of(scope, file.fileno()))
