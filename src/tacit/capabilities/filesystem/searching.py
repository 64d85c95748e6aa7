"""The broker's half of the greps: it passes on the text that could match, and runs no expression."""

from __future__ import annotations

import os
from array import array
from collections.abc import Iterator
from stat import S_IFREG

from tacit.capabilities.filesystem.boundary import PEEK, Scope
from tacit.capabilities.filesystem.places import Place
from tacit.capabilities.filesystem.reading import blocks
from tacit.capabilities.filesystem.walking import Found, files, kind_of
from tacit.guest.sieve import Sieve
from tacit.workspace.patterns import CLASSIFIED, PRIVATE

_MAX_LITERALS, _MAX_LITERAL_BYTES = 16, 64


def search(
    scope: Scope, top: str, glob: str | None, ignored: bool, sieve: Sieve, codec: tuple[str, str]
) -> Iterator[tuple[str, bytes, bytes]]:
    """The lines that the sieve does not rule out, by blocks: the file, an array of line numbers, and the lines.

    Lines that follow the last number are numbered on from it.

    With no `glob`, `top` is the one file to search.
    """
    if len(sieve.literals) > _MAX_LITERALS or any(len(literal) > _MAX_LITERAL_BYTES for literal in sieve.literals):
        sieve = Sieve([])
    if glob is None or kind_of(scope, top) == S_IFREG:
        opened = iter([(top, scope.open(top))])
    else:
        opened = _open_each(scope, sorted(files(scope, top, glob, ignored)))
    for path, file in opened:
        number, previous = 1, b""
        for block in blocks(scope, path, file, codec, skip_binary=glob is not None):
            number, previous = number + previous.count(b"\n"), block
            if lines := sifted(block, number, sieve):
                yield path, *lines


def sifted(block: bytes, first_number: int, sieve: Sieve) -> tuple[bytes, bytes] | None:
    literals, table, only_ascii = sieve
    if not literals or (only_ascii and not block.isascii()):
        return (array("Q", [first_number]).tobytes(), block.removesuffix(b"\n")) if block else None
    ends = _lines_holding(block, block.translate(table) if table else block, literals)
    return _numbered(block, first_number, ends) if ends else None


def _lines_holding(block: bytes, searched: bytes, literals: list[bytes]) -> dict[int, int]:
    """The end of each such line, by its start."""
    ends = {}
    for literal in literals:
        at = searched.find(literal)
        while 0 <= at < len(block):
            end = block.find(b"\n", at)
            end = len(block) if end < 0 else end
            ends[block.rfind(b"\n", 0, at) + 1] = end
            at = searched.find(literal, end + 1)
    return ends


def _numbered(block: bytes, number: int, ends: dict[int, int]) -> tuple[bytes, bytes]:
    numbers, lines, counted = array("Q"), [], 0
    for start in sorted(ends):
        number, counted = number + block.count(b"\n", counted, start), start
        numbers.append(number)
        lines.append(block[start : ends[start]])
    return numbers.tobytes(), b"\n".join(lines)


def _open_each(scope: Scope, found: list[Found]) -> Iterator[tuple[str, tuple[int, os.stat_result]]]:
    """Those that may be read. Files of one folder share the walk down to it."""
    neighbour: Place | None = None
    try:
        for path, real, _, kind, labels in found:
            scope.keep_time()
            try:
                opened = None
                if kind == S_IFREG and not labels & (CLASSIFIED | PRIVATE):
                    folder, _, name = real.rpartition("/")
                    if not _is_in(neighbour, folder):
                        previous, neighbour = neighbour, scope.locate(real, PEEK, follow=False)
                        if previous:
                            previous.close()
                    if neighbour and _is_in(neighbour, folder):
                        opened = scope.open_beside(neighbour, name)
                opened = opened or scope.open(path)
            except (PermissionError, FileNotFoundError):
                continue
            yield path, opened
    finally:
        if neighbour:
            neighbour.close()


def _is_in(place: Place | None, folder: str) -> bool:
    return place is not None and not place.missing and place.real.rpartition("/")[0] == folder
