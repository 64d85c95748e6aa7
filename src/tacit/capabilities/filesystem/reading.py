"""Reading files: whole, by lines, or in blocks for a search."""

from __future__ import annotations

import codecs
import errno
import io
import os
from collections.abc import Iterator

from tacit.capabilities.filesystem.boundary import Scope

MAX_READ_BYTES = 64 * 2**20
MAX_LINE = 16 * 2**20
_BLOCK = 2**20
_BOM = "\ufeff"


def read_all(descriptor: int, path: str) -> bytes:
    """Closes the descriptor."""
    with open(descriptor, "rb") as file:
        size = os.fstat(descriptor).st_size
        data = b"" if size > MAX_READ_BYTES else file.read(size + 1)
        if len(data) > size:  # it is growing, or does not know its size
            data += file.read(MAX_READ_BYTES + 1 - len(data))
    if max(size, len(data)) > MAX_READ_BYTES:
        advice = f"File too large to read whole (over {MAX_READ_BYTES >> 20} MiB); use iter_lines or grep"
        raise OSError(errno.EFBIG, advice, path)
    return data


def read_bytes(scope: Scope, path: str) -> bytes:
    return read_all(scope.open(path)[0], path)


class Lines:
    """Opens at once, so that errors come from the call, and holds the file only while there is more to read."""

    def __init__(self, scope: Scope, path: str, encoding: str, errors: str) -> None:
        self._path, self._first = path, True
        self._file = open(scope.open(path)[0], encoding=encoding, errors=errors)  # noqa: SIM115

    def __iter__(self) -> Lines:
        return self

    def __next__(self) -> str:
        try:
            line = "" if self._file.closed else self._file.readline(MAX_LINE + 1)
            if self._first:
                line, self._first = line.removeprefix(_BOM), False
            if not line:
                raise StopIteration
            if len(line) > MAX_LINE:
                raise _line_too_long(self._path)
        except BaseException:
            self.close()
            raise
        return line.removesuffix("\n")

    def close(self) -> None:
        self._file.close()


def blocks(
    scope: Scope, path: str, opened: tuple[int, os.stat_result], codec: tuple[str, str], *, skip_binary: bool
) -> Iterator[bytes]:
    """A file as UTF-8, in pieces of whole lines that end in "\\n" alone, with no BOM. Closes the descriptor."""
    (descriptor, info), (encoding, errors) = opened, codec
    try:
        if info.st_size < _BLOCK and (encoding, errors) == ("utf-8", "replace"):  # most files
            data = os.read(descriptor, info.st_size)
            if not (skip_binary and b"\0" in data):
                data = data.removeprefix(codecs.BOM_UTF8)
                yield data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
            return
        if skip_binary and encoding == "utf-8" and b"\0" in os.pread(descriptor, 4096, 0):
            return  # before the cost of decoding it
        with open(descriptor, encoding=encoding, errors=errors, closefd=False) as file:
            if skip_binary and _has_nul(scope, file):
                return
            text = file.read(_BLOCK).removeprefix(_BOM)
            while text:
                scope.keep_time()
                if len(rest := file.readline(MAX_LINE + 1)) > MAX_LINE:
                    raise _line_too_long(path)
                yield (text + rest).encode(errors="replace")
                text = file.read(_BLOCK)
    finally:
        os.close(descriptor)


def _has_nul(scope: Scope, file: io.TextIOWrapper) -> bool:
    while text := file.read(_BLOCK):
        scope.keep_time()
        if "\0" in text:
            return True
    file.seek(0)
    return False


def _line_too_long(path: str) -> OSError:
    return OSError(errno.EFBIG, f"A line is over {MAX_LINE >> 20} MiB long", path)
