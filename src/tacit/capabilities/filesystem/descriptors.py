"""The broker's half of `open` and `os`: open files by number, and what stat says. The sandbox keeps the buffers."""

from __future__ import annotations

import errno
import itertools
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager

from tacit.capabilities.filesystem import writing
from tacit.capabilities.filesystem.boundary import PEEK, PROPOSE, READ, Boundary
from tacit.capabilities.filesystem.changing import applying, asking
from tacit.capabilities.filesystem.places import Place, os_error, path_of
from tacit.capabilities.filesystem.reading import read_bytes
from tacit.capabilities.filesystem.replacing import require_writable
from tacit.capabilities.filesystem.reviews import MAX_REVIEWED_BYTES
from tacit.workspace.patterns import CLASSIFIED, CLOSED, PRIVATE, PRIVATE_NAME, within

MAX_OPEN = 256
MAX_PIECE = 16 * 2**20
_HIDDEN_TIME = 946_684_800 * 10**9  # the year 2000: at zero, zipfile would blame the date, and not the label


def status_of(scope: Boundary, path: str, *, follow: bool) -> list[int]:
    """A classified path gives its kind alone. So does a private folder whose name is public, which taints nothing."""
    with scope.locate(path, PEEK, follow=follow) as place:
        info = place.existing()
        labels = scope.all_labels(place)
        if labels & CLASSIFIED or (place.is_folder and labels & (PRIVATE | PRIVATE_NAME) == PRIVATE):
            mode = stat.S_IFMT(info.st_mode) | (0o700 if place.is_folder else 0o600)
            return [mode, hash(place.real) % 2**62, 0, 1, os.getuid(), os.getgid(), 0, *[_HIDDEN_TIME] * 3]
        if labels & PRIVATE:
            scope.context.taint(f"measuring {scope.relative(path)}")
        return _fields(info)


def _fields(info: os.stat_result) -> list[int]:
    times = info.st_atime_ns, info.st_mtime_ns, info.st_ctime_ns
    return [info.st_mode, info.st_ino, info.st_dev, info.st_nlink, info.st_uid, info.st_gid, info.st_size, *times]


def may_access(scope: Boundary, path: str, mode: int) -> bool:
    try:
        with scope.locate(path, READ if mode else PEEK) as place:
            place.existing()
            if mode & os.W_OK and (scope.read_only or place.labels & CLOSED):
                return False
            return os.access(place.name, mode & 7, dir_fd=place.folder)
    except OSError:
        return False


def read_link(scope: Boundary, path: str) -> str:
    with scope.locate(path, PEEK, follow=False) as place:
        place.existing()
        if place.is_link and (labels := place.labels & (CLASSIFIED | PRIVATE)):
            scope.admit(path, labels, READ)
        return os.readlink(place.name, dir_fd=place.folder)


def real_path(scope: Boundary, path: str) -> str:
    if scope.labels(path) & CLASSIFIED:  # a link's text is part of what a classified folder holds
        return path
    try:
        with scope.locate(path, PEEK) as place:
            return path if place.labels & CLASSIFIED else place.real
    except OSError as error:
        if error.errno in (errno.ENOTDIR, errno.ELOOP):
            return path
        raise


class _Open:
    def __init__(self, descriptor: int, path: str, real: str, flags: int, *, is_draft: bool = False) -> None:
        self.descriptor, self.path, self.real, self.flags = descriptor, path, real, flags
        self.is_draft = is_draft  # a copy, which the user reviews when it is closed
        self.adds_only = False


class OpenFiles:
    """Those of one scope."""

    def __init__(self, scope: Boundary) -> None:
        self._scope = scope
        self._files: dict[int, _Open] = {}
        self._numbers = itertools.count(1)

    def open(self, path: str, flags: int, mode: int) -> int:
        if len(self._files) >= MAX_OPEN:
            raise os_error(errno.EMFILE, path)
        if flags & os.O_NOFOLLOW:
            with self._scope.locate(path, PEEK, follow=False) as place:
                if place.is_link:
                    raise os_error(errno.ELOOP, path)
        if flags & (os.O_ACCMODE | os.O_CREAT | os.O_TRUNC):
            file = _open_to_change(self._scope, path, flags, mode & 0o777)
        else:
            with self._scope.open(path) as opened:
                file = _Open(os.dup(opened.fileno()), path, opened.real, flags)
        self._files[number := next(self._numbers)] = file
        return number

    def read(self, number: int, offset: int, size: int) -> bytes:
        file = self._file(number, barred=os.O_WRONLY)
        data = os.pread(file.descriptor, max(0, min(size, MAX_PIECE)), offset)
        self._confirm(file)
        return data

    def write(self, number: int, offset: int, data: bytes) -> int:
        return _write(self._scope, self._file(number, barred=os.O_RDONLY), offset, data)

    def truncate(self, number: int, size: int) -> None:
        _truncate(self._scope, self._file(number, barred=os.O_RDONLY), size)

    def status(self, number: int) -> list[int]:
        info = os.fstat((file := self._file(number)).descriptor)
        self._confirm(file)
        return _fields(info)

    def close(self, number: int) -> None:
        file = self._file(number)
        del self._files[number]
        try:
            data = os.pread(file.descriptor, 4 * MAX_REVIEWED_BYTES, 0) if file.is_draft else b""
        finally:
            os.close(file.descriptor)
        if file.adds_only:
            _append(self._scope, file.path, data)
        elif file.is_draft:
            writing.write(self._scope, file.path, data)

    def close_all(self) -> None:
        files, self._files = self._files, {}
        for file in files.values():
            os.close(file.descriptor)
            if file.is_draft:
                name = self._scope.relative(file.path)
                self._scope.context.tell(
                    f"{name!r} was not changed: it is reviewed when it is closed, and it never was."
                )

    def _file(self, number: int, barred: int | None = None) -> _Open:
        file = self._files.get(number)
        if file is None or file.flags & os.O_ACCMODE == barred:
            raise OSError(errno.EBADF, os.strerror(errno.EBADF))
        return file

    def _confirm(self, file: _Open) -> None:
        if not file.is_draft:
            self._scope.confirm_open(file.descriptor, file.path, file.real)


@asking
def _open_to_change(scope: Boundary, path: str, flags: int, mode: int) -> _Open:
    is_exclusive = bool(flags & os.O_CREAT and flags & os.O_EXCL)
    with scope.change(path, PROPOSE, follow=not is_exclusive) as place:
        if place.info and is_exclusive:
            raise os_error(errno.EEXIST, path)
        if place.missing or (place.info is None and not flags & os.O_CREAT):
            raise os_error(errno.ENOENT, path)
        if place.info:
            place.regular()
        require_writable(place)
        if place.needs_review:
            return _draft(scope, place, flags)
        with applying(scope, place):
            writing.unshare(scope, place)
            kept = flags & (os.O_ACCMODE | os.O_APPEND) | (0 if place.info else os.O_CREAT | os.O_EXCL)
            return _Open(place.open_file(kept | flags & os.O_TRUNC, mode), path, place.real, flags)


def _draft(scope: Boundary, place: Place, flags: int) -> _Open:
    import tempfile

    adds_only = flags & (os.O_ACCMODE | os.O_APPEND | os.O_TRUNC) == os.O_WRONLY | os.O_APPEND
    is_kept = place.info and not flags & os.O_TRUNC and not adds_only
    content = read_bytes(scope, place.path) if is_kept else b""
    _require_reviewable(len(content), place.path)
    with tempfile.TemporaryFile(buffering=0) as draft:
        draft.write(content)
        file = _Open(os.dup(draft.fileno()), place.path, place.real, flags, is_draft=True)
    file.adds_only = adds_only
    return file


@asking
def _append(scope: Boundary, path: str, data: bytes) -> None:
    with scope.change(path, PROPOSE) as place:
        writing.append_bytes(scope, place, data)


@asking
def _write(scope: Boundary, file: _Open, offset: int, data: bytes) -> int:
    with _changing(scope, file):
        if offset < 0 or file.flags & os.O_APPEND:
            offset = os.fstat(file.descriptor).st_size
        if file.is_draft:
            _require_reviewable(offset + len(data), file.path)
        rest = memoryview(data)
        while rest:
            written = os.pwrite(file.descriptor, rest, offset)
            rest, offset = rest[written:], offset + written
    return offset


@asking
def _truncate(scope: Boundary, file: _Open, size: int) -> None:
    if file.is_draft:
        _require_reviewable(size, file.path)
    with _changing(scope, file):
        os.ftruncate(file.descriptor, size)


@contextmanager
def _changing(scope: Boundary, file: _Open) -> Iterator[None]:
    """An open file is judged by the name that it has now."""
    with scope.locks.changing:
        if file.flags & os.O_APPEND and not file.is_draft and not os.fstat(file.descriptor).st_nlink:
            _follow_replacement(scope, file)
        info = os.fstat(file.descriptor)
        if file.is_draft or not info.st_nlink:
            yield
            return
        real = path_of(file.descriptor)
        if within(real, scope.root):
            with scope.change(real, follow=False) as place:
                if place.info and os.path.samestat(place.info, info):
                    with applying(scope, place):
                        yield
                    return
    raise PermissionError(f"{scope.relative(file.path)!r} has moved out of this file system since it was opened.")


def _follow_replacement(scope: Boundary, file: _Open) -> None:
    """Another server's edit puts a new file in the place of this one, and what is then added here would be lost."""
    with scope.change(file.real, follow=False) as place:
        if place.info and place.regular().st_nlink == 1:
            old, file.descriptor = file.descriptor, place.open_file(file.flags & (os.O_ACCMODE | os.O_APPEND))
            os.close(old)


def _require_reviewable(size: int, path: str) -> None:
    if size > 4 * MAX_REVIEWED_BYTES:
        raise OSError(errno.EFBIG, "Too large for the user to review", path)
