"""Between text and bytes, with codecs that agent code names.

A codec holds the interpreter until it is done, and an error handler can make it slow and its result huge. So with one,
the work goes in pieces, between which other sessions run and the time limit is kept.
"""

from __future__ import annotations

import codecs
import contextlib
import io
from collections.abc import Iterator
from typing import AnyStr

from tacit.capabilities.filesystem.boundary import Boundary
from tacit.capabilities.filesystem.paced import STEP, pace
from tacit.guest import wire

MAX_ENCODED_BYTES = 512 * 2**20
WIDE = ("utf-16", "utf-32")
_LOSSLESS = ("utf-8", "surrogateescape")
_AS_KEPT = ("utf-8", "surrogatepass")  # as `wire.encode_text` does it
_WITH_MARKS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")  # the first's mark starts with the third's
_OTHER_ENCODING = "pass the file's encoding=, or errors='surrogateescape', which keeps every byte"
_PIECE = 2**14
_MAX_NAME = 64


def check_codec(encoding: str | None, errors: str | None) -> tuple[str, str]:
    """Refuse now what would fail later whatever the content is."""
    encoding, errors = encoding or "utf-8", errors or "strict"
    if max(len(encoding), len(errors)) > _MAX_NAME:  # Python would remember the name for ever
        raise LookupError(f"the name of an encoding or an error handler has at most {_MAX_NAME} characters")
    name = codecs.lookup(encoding).name
    if name in ("idna", "punycode"):  # they take quadratic time
        raise LookupError(f"{encoding!r} is an encoding for host names, not for files")
    "".encode(name)
    codecs.lookup_error(errors)
    return name, errors


def as_saved(encoding: str, start: bytes) -> str:
    """The codec that changes a file which begins with `start`, and leaves its byte order and its BOM as they are."""
    if encoding == "utf-8" and (marked := _marked(start)):
        return marked
    if encoding in WIDE:
        return encoding + ("-be" if start.startswith("\ufeff".encode(encoding + "-be")) else "-le")
    return "utf-8" if encoding == "utf-8-sig" else encoding


def _marked(start: bytes) -> str | None:
    return next((name for name in _WITH_MARKS if start.startswith("\ufeff".encode(name))), None)


def explained(error: UnicodeDecodeError) -> UnicodeDecodeError:
    """With the way forward."""
    marked = _marked(error.object)
    advice = f"the file is {marked[:6].upper()}, so pass encoding={marked[:6]!r}" if marked else _OTHER_ENCODING
    error.reason += f"; {advice}" if error.encoding == "utf-8" else ""
    error.args = (*error.args[:4], error.reason)
    return error


def secret_text(scope: Boundary, data: bytes, encoding: str, errors: str) -> wire.Text:
    """In the queue, so in paced steps."""
    if encoding == "utf-8" and (marked := _marked(data)):
        wide = marked[:6]
        scope.context.report(
            f"a file in {wide.upper()} was read as UTF-8, so no text in it matches: pass encoding={wide!r}"
        )
    if encoding in WIDE:  # in pieces, these would insist on a BOM
        encoding = as_saved(encoding, data)
        data = data.removeprefix("\ufeff".encode(encoding))
    return wire.Text(_recoded(scope, data, (encoding, errors), _AS_KEPT))


def secret_bytes(scope: Boundary, text: wire.Text, encoding: str, errors: str) -> bytes:
    return _recoded(scope, text.data, _AS_KEPT, (encoding, errors))


def _recoded(scope: Boundary, data: bytes, source: tuple[str, str], target: tuple[str, str]) -> bytes:
    """Valid UTF-8 is what a classified text is kept as, so a gigabyte of it needs no second copy."""

    def steps() -> Iterator[bytes]:
        for start in range(0, len(data), STEP):
            pace(scope.context, min(STEP, len(data)))
            yield data[start : start + STEP]

    if source[0] == target[0] == "utf-8":
        with contextlib.suppress(UnicodeDecodeError):
            for _ in codecs.iterdecode(steps(), "utf-8"):
                pass
            return data
    result = io.BytesIO()
    for piece in codecs.iterencode(codecs.iterdecode(steps(), *source), *target):
        result.write(piece)
        if result.tell() >> 20 > scope.context.config.memory_limit_mb:
            raise MemoryError("the text is past memoryLimitMb")
    return result.getvalue()


def decode(scope: Boundary, data: bytes, encoding: str, errors: str) -> str:
    if errors == "strict" or len(data) <= _PIECE or (encoding, errors) == _LOSSLESS:
        try:
            return data.decode(encoding, errors)
        except UnicodeDecodeError as error:
            raise explained(error) from None
    if encoding in WIDE:  # in pieces, these would insist on a BOM
        return decode(scope, data, as_saved(encoding, data), errors).removeprefix("\ufeff")
    return "".join(codecs.iterdecode(_pieces(scope, data), encoding, errors))


def encode(scope: Boundary, text: str, encoding: str, errors: str) -> bytes:
    if errors == "strict" or len(text) <= _PIECE or (encoding, errors) == _LOSSLESS:
        return text.encode(encoding, errors)
    data = bytearray()
    for piece in codecs.iterencode(_pieces(scope, text), encoding, errors):
        data += piece
        if len(data) > MAX_ENCODED_BYTES:
            raise ValueError(f"with errors={errors!r}, the text is past the limit of {MAX_ENCODED_BYTES >> 20} MiB")
    return bytes(data)


def _pieces(scope: Boundary, whole: AnyStr) -> Iterator[AnyStr]:
    for start in range(0, len(whole), _PIECE):
        scope.keep_time()
        yield whole[start : start + _PIECE]
