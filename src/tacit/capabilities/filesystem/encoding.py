"""Between text and bytes, with codecs that agent code names.

A codec holds the interpreter until it is done, and an error handler can make it slow and its result huge. So with one,
the work goes in pieces, between which other sessions run and the time limit is kept.
"""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from typing import AnyStr

from tacit.capabilities.filesystem.boundary import Scope

MAX_ENCODED_BYTES = 512 * 2**20
WIDE = ("utf-16", "utf-32")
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
    if encoding in WIDE:
        return encoding + ("-be" if start.startswith("\ufeff".encode(encoding + "-be")) else "-le")
    return "utf-8" if encoding == "utf-8-sig" else encoding


def decode(scope: Scope, data: bytes, encoding: str, errors: str) -> str:
    if errors == "strict" or len(data) <= _PIECE:
        return data.decode(encoding, errors)
    if encoding in WIDE:  # in pieces, these would insist on a BOM
        return decode(scope, data, as_saved(encoding, data), errors).removeprefix("\ufeff")
    return "".join(codecs.iterdecode(_pieces(scope, data), encoding, errors))


def encode(scope: Scope, text: str, encoding: str, errors: str) -> bytes:
    if errors == "strict" or len(text) <= _PIECE:
        return text.encode(encoding, errors)
    data = bytearray()
    for piece in codecs.iterencode(_pieces(scope, text), encoding, errors):
        data += piece
        if len(data) > MAX_ENCODED_BYTES:
            raise ValueError(f"with errors={errors!r}, the text is past the limit of {MAX_ENCODED_BYTES >> 20} MiB")
    return bytes(data)


def _pieces(scope: Scope, whole: AnyStr) -> Iterator[AnyStr]:
    for start in range(0, len(whole), _PIECE):
        scope.keep_time()
        yield whole[start : start + _PIECE]
