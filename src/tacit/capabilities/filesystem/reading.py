"""Reading files: whole, by lines, or in blocks for a search."""

from __future__ import annotations

import codecs
import errno
import io
import os
from collections.abc import Iterator

from tacit.capabilities.filesystem.boundary import Boundary, PlainFile
from tacit.capabilities.filesystem.encoding import as_saved, explained

MAX_READ_BYTES = 64 * 2**20
MAX_LINE = 128 * 2**20
_BLOCK = 2**20
_BOM = "\ufeff"


class Binary(Exception):
    """The file is no text. `start` is as much of it as a search looks at."""

    def __init__(self, start: bytes) -> None:
        self.start = start


def read_bytes(scope: Boundary, path: str, limit: int | None = None) -> bytes:
    """`limit` is what memoryLimitMb leaves for a classified value."""
    most = MAX_READ_BYTES if limit is None else limit
    with scope.open(path) as file:
        size = file.info.st_size
        data = b"" if size > most else file.read(size + 1)
        if len(data) != size <= most:  # it is growing, does not know its size, or came in parts
            data += io.BufferedReader(file).read(max(size - len(data), min(most, MAX_READ_BYTES) + 1))
        else:
            file.confirm()
    if max(size, len(data)) > most:
        advice = f"File too large to read whole (over {most >> 20} MiB); use open, iter_lines or grep"
        raise OSError(errno.EFBIG, advice if limit is None else "Too large for memoryLimitMb", path)
    return data


class Lines:
    """Opens at once, so that errors come from the call, and holds the file only while there is more to read."""

    def __init__(self, scope: Boundary, path: str, encoding: str, errors: str) -> None:
        self._path, self._first = path, True
        self._file = io.TextIOWrapper(io.BufferedReader(scope.open(path), 2**16), encoding, errors)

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
        except BaseException as error:
            self.close()
            if isinstance(error, UnicodeDecodeError):
                explained(error)
            raise
        return line.removesuffix("\n")

    def close(self) -> None:
        self._file.close()


def blocks(scope: Boundary, opened: PlainFile, codec: tuple[str, str], *, only_text: bool) -> Iterator[bytes]:
    """A file as UTF-8, in pieces of whole lines that end in "\\n" alone, with no BOM. Closes the file."""
    (encoding, errors), size = codec, opened.info.st_size
    with opened:
        start = os.pread(opened.fileno(), min(size, _BLOCK), 0)
        if encoding == "utf-8" and start[:1] in (b"\xff", b"\xfe", b"\0"):
            encoding = as_saved(encoding, start)
        if only_text and encoding == "utf-8" and (size > _BLOCK or b"\0" in start) and _is_binary(scope, opened):
            raise Binary(start)
        if size < _BLOCK and (encoding, errors) == ("utf-8", "replace"):  # most files
            data = start.removeprefix(codecs.BOM_UTF8)
            yield data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
            return
        if only_text and encoding == codec[0] != "utf-8" and _is_mostly_nul(start.decode(encoding, "ignore").encode()):
            raise Binary(start)
        file = io.TextIOWrapper(io.BufferedReader(opened, _BLOCK), encoding, errors)
        text = file.read(_BLOCK).removeprefix(_BOM)
        while text:
            scope.keep_time()
            if len(rest := file.readline(MAX_LINE + 1)) > MAX_LINE:
                raise _line_too_long(opened.path)
            yield (text + rest).encode(errors="replace")
            text = file.read(_BLOCK)


def _is_binary(scope: Boundary, opened: PlainFile) -> bool:
    """A NUL makes it so, but for a stray one in valid UTF-8, as in source code that spells the character out."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    for offset in range(0, opened.info.st_size, _BLOCK):
        scope.keep_time()
        if b"\0" in (block := os.pread(opened.fileno(), _BLOCK, offset)):
            try:
                decoder.reset()
                decoder.decode(block.lstrip(bytes(range(0x80, 0xC0))) if offset else block)
            except UnicodeDecodeError:
                return True
            if _is_mostly_nul(block):
                return True
    return False


def _is_mostly_nul(data: bytes) -> bool:
    return data.count(b"\0") > 2 + len(data) // 50


def _line_too_long(path: str) -> OSError:
    return OSError(errno.EFBIG, f"A line is over {MAX_LINE >> 20} MiB long", path)
