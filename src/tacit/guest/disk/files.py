"""`open`: CPython's own buffers and text layer, over a file that the broker holds."""

from __future__ import annotations

import abc
import contextlib
import io
import operator
import os
import sys
import weakref
from _io import FileIO as _KernelFile
from _io import open as _kernel_open
from collections.abc import Callable
from typing import Any

from tacit.guest.disk import descriptors, places
from tacit.guest.disk.descriptors import OpenFile
from tacit.guest.proxies import Remote

_BUFFER = 2**17  # each refill is a round trip


class _Raw(io.RawIOBase):
    """In place of `io.FileIO`."""

    def __init__(self, file: OpenFile, name: Any, kind: str, updating: bool, closefd: bool) -> None:
        self._file, self.name, self.closefd = file, name, closefd
        self._reads, self._writes = kind == "r" or updating, kind != "r" or updating
        self.mode = ("r" if kind == "w" and updating else kind) + "b" + "+" * updating
        self._is_dead = False
        self._finalizing = False  # Python sets it

    def readable(self) -> bool:
        return self._allows(self._reads)

    def writable(self) -> bool:
        return self._allows(self._writes)

    def seekable(self) -> bool:
        return self._allows(True)

    def read(self, size: int | None = -1) -> bytes:
        return self.readall() if size is None or size < 0 else self._for("reading", self._reads).read(size)

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        whole = io.BytesIO()
        while whole.write(self.read(descriptors.PIECE)) == descriptors.PIECE:
            pass
        return whole.getvalue()

    def write(self, data: Any) -> int:
        return int(self._unmissed(self._for("writing", self._writes).write, data))

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._for("seeking", True).seek(operator.index(offset), whence)

    def truncate(self, size: int | None = None) -> int:
        size = self.tell() if size is None else operator.index(size)
        self._for("writing", self._writes).truncate(size)
        return size

    def fileno(self) -> int:
        file, is_copying = self._for("", True), sys._getframe(1).f_globals.get("__name__") in ("shutil", "pathlib._os")
        if places.asker() == "__main__" and not is_copying:
            return file.number
        # A package, or a fast copy, hands the number to C code. Told of none, most read and write the object.
        if self._writes or is_copying:
            raise io.UnsupportedOperation("a file of request_filesystem has no descriptor for native code to write")
        try:
            return file.native_copy()
        except OSError as error:
            raise io.UnsupportedOperation(f"native code needs a copy in the temporary folder: {error}") from None

    def close(self) -> None:
        if not self.closed:
            super().close()
            if self.closefd:
                self._unmissed(self._file.close)

    def _dealloc_warn(self, _: object) -> None:
        """The layers above call this when they are dropped while open."""
        self._finalizing = True

    def _unmissed(self, action: Callable[..., Any], *arguments: Any) -> Any:
        """Python would swallow the refusal of `open(name, "w").write(text)`. The end of the block raises it."""
        try:
            return action(*arguments)
        except OSError as error:
            if self._finalizing:
                self._file.block.failures.append(error)
            raise

    @property
    def closed(self) -> bool:
        # Every layer above asks this before it does anything, so here a dead file can say what has happened to it.
        if self._is_dead:
            raise places.ended("this file")
        return super().closed

    def _allows(self, allowed: bool) -> bool:
        if self.closed:
            raise ValueError("I/O operation on closed file")
        return allowed

    def _for(self, use: str, allowed: bool) -> OpenFile:
        if not self._allows(allowed):
            raise io.UnsupportedOperation(f"File not open for {use}")
        return self._file

    def __reduce__(self) -> Any:
        raise TypeError("cannot pickle an open file")


def open(
    file: Any,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    closefd: bool = True,
    opener: Any = None,
) -> Any:
    options = (mode, buffering, encoding, errors, newline)
    if isinstance(file, int):
        held = descriptors.find(file)
        return _wrap(held, file, closefd, *options) if held else _kernel_open(file, *options, closefd)
    name, flags = os.fspath(file), _flags(*options)
    if not closefd:
        raise ValueError("Cannot use closefd=False with file name")
    if opener:
        number = opener(name, flags)
        held = descriptors.find(number)
        return _wrap(held, name, True, *options) if held else _kernel_open(name, *options, opener=lambda *_: number)
    block, path = places.locate(name, changing=flags != os.O_RDONLY)
    if block is None:
        return _kernel_open(path, *options)
    return _wrap(OpenFile(block, path, flags, 0o666, name), name, True, *options)


class _AsFileIO(abc.ABCMeta):
    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        return (_open_raw if cls is FileIO else super().__call__)(*arguments, **keywords)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, _KernelFile) if cls is FileIO else super().__instancecheck__(value)


class FileIO(_KernelFile, metaclass=_AsFileIO):
    """Calling it opens a file as `open` does. For `isinstance`, and as a base, it is the real class."""


def _open_raw(file: Any, mode: str = "r", closefd: bool = True, opener: Any = None) -> Any:
    return open(file, mode.replace("b", "") + "b", 0, closefd=closefd, opener=opener)


def open_entry(remote: Remote, mode: str, buffering: int, encoding: Any, errors: Any, newline: Any) -> Any:
    """`FileEntry.open`, which goes through the entry's own block."""
    options, path = (mode, buffering, encoding, errors, newline), os.fsdecode(remote._ref.key or b"")
    block = places.block_of(remote._ref.scope)
    return _wrap(OpenFile(block, path, _flags(*options), 0o666, path), path, True, *options)


class _Flags(Exception):
    pass


def _give_flags(_: object, flags: int) -> int:
    raise _Flags(flags)


def _flags(mode: str, buffering: int, encoding: Any, errors: Any, newline: Any) -> int:
    """The real `open` checks the options, and works out the flags. Bad ones are refused before a file is emptied."""
    try:
        _kernel_open("", mode, buffering, encoding, errors, newline, opener=_give_flags)
    except _Flags as given:
        flags: int = given.args[0]
    if "b" not in mode:
        if buffering == 0:
            raise ValueError("can't have unbuffered text I/O")
        io.TextIOWrapper(io.BytesIO(), encoding, errors, newline)
    return flags & ~os.O_CLOEXEC


def _wrap(file: OpenFile, name: Any, closefd: bool, mode: str, buffering: int, *text: Any) -> Any:
    kind = next(letter for letter in mode if letter in "rwxa")
    raw = _Raw(file, name, kind, "+" in mode, closefd)
    if kind == "a":
        raw.seek(0, os.SEEK_END)
    stream: Any = raw
    if buffering:
        layer = io.BufferedRandom if "+" in mode else io.BufferedReader if kind == "r" else io.BufferedWriter
        stream = layer(raw, buffering if buffering > 1 else _BUFFER)
    if "b" not in mode:
        encoding, errors, newline = text
        stream = io.TextIOWrapper(stream, encoding, errors, newline, line_buffering=buffering == 1)
        stream.mode = mode
    _end_with_block(file, weakref.ref(stream), weakref.ref(raw))
    return stream


def _end_with_block(file: OpenFile, stream: weakref.ref[Any], raw: weakref.ref[_Raw]) -> None:
    def end() -> None:
        bottom = raw()
        left_open = bottom is not None and not bottom.closed
        try:
            with contextlib.suppress(ValueError):  # detached
                if left_open and (top := stream() or bottom):
                    _let_logging_reopen(top)
                    top.close()
        finally:
            if bottom and left_open:
                bottom._is_dead = True
            file.close()

    file.block.closers[file.number] = end


def _let_logging_reopen(stream: object) -> None:
    """A handler outlasts the block. With a dead file it would drop its records; with none it opens it again."""
    for handler in (each() for each in getattr(sys.modules.get("logging"), "_handlerList", ())):
        if getattr(handler, "stream", None) is stream and hasattr(handler, "baseFilename"):
            handler.stream, handler.mode = None, "a"
